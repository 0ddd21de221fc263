//! The outbox, its batcher and its courier.

mod batcher;
mod batching;
mod codecs;
mod dead_letters;
mod disk;
mod durability;
mod http;
mod lanes;
mod limits;
mod model;
mod outcomes;
mod pacing;
mod reach;
mod refusals;
mod retries;
mod shipper;
mod transports;
mod trimming;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use callboard::delivery::{
    Answer, Codec, Destination, Event, Lines, Origin, OutboxStatus, Transport, Verdict,
};
use callboard::prelude::*;
use callboard::testkit::{self, Kit};
use tempfile::TempDir;

use crate::time::{ms, secs};

const SECOND: Duration = Duration::from_secs(1);

/// A destination that keeps what it is offered, and answers as it was told to.
#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Recorded>>);

#[derive(Default)]
struct Recorded {
    offers: Vec<(Instant, Batch)>,
    script: VecDeque<Reaction>,
    is_down: bool,
}

#[derive(Clone)]
enum Reaction {
    Say(Verdict),
    Hang,
    Panic,
}

fn retry() -> Reaction {
    Reaction::Say(Verdict::Retry("it is down".into()))
}

impl Destination for Recorder {
    type Transport = Self;

    fn open(&self, _: Origin) -> Result<Self, callboard::BoxError> {
        Ok(self.clone())
    }
}

impl Transport for Recorder {
    async fn send(&mut self, batch: Batch) -> Answer {
        let reaction = {
            let mut recorded = self.0.lock().unwrap();
            recorded.offers.push((tokio::time::Instant::now().into_std(), batch));
            recorded.script.pop_front().or(recorded.is_down.then(retry))
        };
        match reaction {
            None => Verdict::Done.into(),
            Some(Reaction::Say(verdict)) => verdict.into(),
            Some(Reaction::Hang) => std::future::pending().await,
            Some(Reaction::Panic) => panic!("a bug in the listener"),
        }
    }
}

impl Recorder {
    fn react(&self, reactions: impl IntoIterator<Item = Reaction>) {
        self.0.lock().unwrap().script.extend(reactions);
    }

    fn set_down(&self, is_down: bool) {
        self.0.lock().unwrap().is_down = is_down;
    }

    /// Takes the offers made so far.
    fn offers(&self) -> Vec<(Instant, Batch)> {
        std::mem::take(&mut self.0.lock().unwrap().offers)
    }

    fn batches(&self) -> Vec<Batch> {
        self.offers().into_iter().map(|(_, batch)| batch).collect()
    }

    fn counts(&self) -> Vec<usize> {
        self.batches().iter().map(Batch::count).collect()
    }

    fn items(&self) -> Vec<String> {
        self.batches().iter().flat_map(texts).collect()
    }
}

/// Delivered, pending, dead, trimmed and damaged, which must add up to what was accepted.
async fn ledger<C>(outbox: &OutboxHandle<C>) -> [u64; 5] {
    let OutboxStatus { accepted, delivered, pending, dead, trimmed, damaged, .. } =
        outbox.status().await.unwrap();
    assert_eq!(accepted, delivered + pending + dead + trimmed + damaged);
    [delivered, pending, dead, trimmed, damaged]
}

/// An outbox's events, in a few words each.
#[derive(Clone, Default)]
struct Events(Arc<Mutex<Vec<String>>>);

impl Events {
    fn of<C: Codec>(&self, outbox: Outbox<C>) -> Outbox<C> {
        let events = self.clone();
        outbox.on_event(move |event| {
            events.0.lock().unwrap().push(match event {
                Event::Stored { items, .. } => format!("stored {items}"),
                Event::StoreFailed(_) => "failed".into(),
                Event::Attempted { batch, answer, .. } => {
                    format!("attempt {} {:?}", batch.attempt(), answer.status)
                }
                Event::Emptied { .. } => "emptied".into(),
                Event::Trimmed { old, new, .. } => {
                    format!("trimmed({}, {})", old.batches, new.batches)
                }
                Event::Dead { items, .. } => format!("dead {items}"),
                Event::Damaged { items, .. } => format!("damaged {items}"),
                other => format!("{other:?}"),
            });
        })
    }

    /// Takes all the events, and gives those that start with `kind`.
    fn take(&self, kind: &str) -> Vec<String> {
        self.0.lock().unwrap().drain(..).filter(|event| event.starts_with(kind)).collect()
    }
}

/// An item of `size` bytes that does not compress.
fn noise(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::fill(&mut bytes);
    bytes.iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = 0);
    bytes
}

fn texts(batch: &Batch) -> Vec<String> {
    batch.items().map(|item| String::from_utf8(item.to_vec()).unwrap()).collect()
}

fn numbers(range: std::ops::Range<usize>) -> Vec<String> {
    range.map(|n| n.to_string()).collect()
}

/// A real store file and a recorder, under the virtual clock.
struct Rig {
    kit: Kit,
    folder: TempDir,
    recorder: Recorder,
    system: RefCell<Option<System>>,
}

fn rig(test: impl AsyncFnOnce(&Rig)) {
    testkit::run(async |kit| {
        let rig = Rig {
            kit,
            folder: tempfile::tempdir().unwrap(),
            recorder: Recorder::default(),
            system: None.into(),
        };
        // Virtual time passes only while everything waits, so this turns a hang into a failure.
        tokio::time::timeout(SECOND * 86_400 * 30, test(&rig)).await.expect("the test hung");
    });
}

impl Rig {
    fn path(&self) -> PathBuf {
        self.folder.path().join("store")
    }

    fn outbox(&self, batching: Batching) -> Outbox<Lines> {
        Outbox::at(self.path()).codec(Lines).batch(batching)
    }

    /// Starts `outbox` with the recorder as its default lane.
    async fn try_start<C: Codec>(&self, outbox: Outbox<C>) -> Result<OutboxHandle<C>, String> {
        self.launch(outbox.deliver_to(self.recorder.clone())).await
    }

    async fn launch<C: Codec>(&self, outbox: Outbox<C>) -> Result<OutboxHandle<C>, String> {
        let (system, outbox) = start(outbox).await.map_err(|error| error.to_string())?;
        self.system.replace(Some(system));
        Ok(outbox)
    }

    /// Starts an outbox with a batch for each item, and `lane` as its default lane.
    async fn start_lane(&self, lane: impl FnOnce(Lane) -> Lane) -> OutboxHandle<Lines> {
        let lane = lane(Lane::to(self.recorder.clone()).backoff(steady(SECOND)));
        self.launch(self.outbox(Batching::up_to(1)).deliver_to(lane)).await.unwrap()
    }

    fn health(&self) -> callboard::Health {
        self.inspect().snapshot_of("shop/clicks/outbox").unwrap().health
    }

    async fn start(&self, batching: Batching) -> OutboxHandle<Lines> {
        self.try_start(self.outbox(batching)).await.unwrap()
    }

    async fn stop(&self) -> callboard::ShutdownReport {
        self.system.take().unwrap().shutdown().await.unwrap()
    }

    /// Stops as a kill would: the file is left as it was before the stop.
    async fn crash(&self) {
        let image = std::fs::read(self.path()).unwrap();
        self.stop().await;
        std::fs::write(self.path(), image).unwrap();
    }

    fn inspect(&self) -> callboard::Inspect {
        self.system.borrow().as_ref().unwrap().inspect()
    }
}

fn steady(wait: Duration) -> Backoff {
    Backoff::new(wait, wait).jitter(0.0)
}

fn gaps(offers: &[(Instant, Batch)]) -> Vec<f64> {
    offers.windows(2).map(|pair| (pair[1].0 - pair[0].0).as_secs_f64()).collect()
}

async fn start<C: Codec>(outbox: Outbox<C>) -> Result<(System, OutboxHandle<C>), Error> {
    let mut app = Supervisor::new("shop");
    let outbox = app.child("clicks", outbox);
    Ok((app.start().await?, outbox))
}
