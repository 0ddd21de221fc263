//! Time ranges, the plain holder, and alarms in memory and on a store.

mod bad_input;
mod clocks;
mod crashes;
mod failures;
mod firing;
mod holder_model;
mod range;
mod range_model;
mod recurring;
mod stored;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use callboard::alarms::jiff::Timestamp;
use callboard::alarms::{Moment, SignedDuration};
use callboard::prelude::*;
use callboard::testkit::{self, Kit};
use callboard::{Clock, Health, Listener};
use tempfile::TempDir;

const MILLI: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

fn date(text: &str) -> SystemTime {
    text.parse::<Timestamp>().unwrap().system_time()
}

/// The first and last times that Linux and macOS can hold.
fn ends_of_time() -> [SystemTime; 2] {
    let far = Duration::new(i64::MAX as u64, 999_999_999);
    [SystemTime::UNIX_EPOCH - far, SystemTime::UNIX_EPOCH + far]
}

/// A listener that keeps what it is offered, and treats each payload as it was told to.
#[derive(Clone)]
struct Recorder(Arc<Mutex<Recorded>>, Clock);

#[derive(Default)]
struct Recorded {
    offers: Vec<(SystemTime, Fired<u32>)>,
    scripts: HashMap<u32, VecDeque<Reaction>>,
}

#[derive(Clone)]
enum Reaction {
    Say(Outcome),
    /// Says so after this long.
    Slowly(Duration, Outcome),
    Hang,
    Panic,
}

fn retry() -> Reaction {
    Reaction::Say(Outcome::Retry("it is down".into()))
}

fn reject() -> Reaction {
    Reaction::Say(Outcome::Reject("no such user".into()))
}

impl Listener<Fired<u32>> for Recorder {
    async fn receive(&mut self, alarm: Fired<u32>) -> Outcome {
        let script =
            self.0.lock().unwrap().scripts.get_mut(&alarm.payload).map(VecDeque::pop_front);
        self.0.lock().unwrap().offers.push((self.1.wall(), alarm));
        match script.flatten() {
            None => Outcome::Done,
            Some(Reaction::Say(outcome)) => outcome,
            Some(Reaction::Slowly(wait, outcome)) => {
                self.1.sleep(wait).await;
                outcome
            }
            Some(Reaction::Hang) => std::future::pending().await,
            Some(Reaction::Panic) => panic!("a bug in the listener"),
        }
    }
}

/// A virtual clock, a listener, and a place for alarms.
struct Rig {
    kit: Kit,
    /// The wall time at which the test began.
    zero: SystemTime,
    recorder: Recorder,
    /// `None` keeps alarms in memory.
    folder: Option<TempDir>,
}

/// Runs `test` with alarms in memory, and again with alarms on a store.
fn in_both_homes(test: impl AsyncFn(Rig)) {
    testkit::run(async |kit| test(Rig::new(kit, None)).await);
    on_a_store(test);
}

fn on_a_store(test: impl AsyncFnOnce(Rig)) {
    testkit::run(async |kit| test(Rig::new(kit, Some(tempfile::tempdir().unwrap()))).await);
}

async fn start<H>(alarms: Child<H>) -> (System, H) {
    let mut app = Supervisor::new("app");
    let alarms = app.child("alarms", alarms);
    (app.start().await.unwrap(), alarms)
}

fn health(system: &System) -> Health {
    system.inspect().snapshot_of("app/alarms/holder").unwrap().health
}

impl Rig {
    fn new(kit: Kit, folder: Option<TempDir>) -> Self {
        let recorder = Recorder(Arc::default(), kit.clock().clone());
        Self { zero: kit.clock().wall(), kit, recorder, folder }
    }

    /// Retries come after exactly 1, 2, 4 seconds and so on.
    fn alarms<T>(&self) -> Alarms<T>
    where
        T: serde::Serialize + serde::de::DeserializeOwned + Clone + Send + 'static,
    {
        let on_disk = |folder: &TempDir| Alarms::at(folder.path().join("alarms"));
        let alarms = self.folder.as_ref().map_or_else(Alarms::in_memory, on_disk);
        alarms.backoff(Backoff::new(SECOND, DAY).jitter(0.0))
    }

    async fn start(&self) -> (System, AlarmsHandle<u32>) {
        self.start_with(self.alarms()).await
    }

    async fn start_with(&self, alarms: Alarms<u32>) -> (System, AlarmsHandle<u32>) {
        start(alarms.deliver_to(self.recorder.clone())).await
    }

    /// An alarm for so many seconds into the test.
    fn at(&self, seconds: u32, payload: u32) -> Alarm<u32> {
        Alarm::at(self.zero + SECOND * seconds, payload)
    }

    fn react(&self, payload: u32, reactions: impl IntoIterator<Item = Reaction>) {
        self.recorder.0.lock().unwrap().scripts.entry(payload).or_default().extend(reactions);
    }

    /// Lets `time` pass, and takes the offers made so far.
    async fn offers_after(&self, time: Duration) -> Vec<(SystemTime, Fired<u32>)> {
        self.kit.advance(time).await;
        std::mem::take(&mut self.recorder.0.lock().unwrap().offers)
    }

    /// The same as payloads, each with the wall clock's seconds into the test.
    async fn fired_after(&self, time: Duration) -> Vec<(u32, i64)> {
        let seconds = |at| SignedDuration::system_until(self.zero, at).unwrap().as_secs();
        let offers = self.offers_after(time).await;
        offers.into_iter().map(|(at, alarm)| (alarm.payload, seconds(at))).collect()
    }

    async fn payloads_after(&self, time: Duration) -> Vec<u32> {
        self.offers_after(time).await.into_iter().map(|(_, alarm)| alarm.payload).collect()
    }
}
