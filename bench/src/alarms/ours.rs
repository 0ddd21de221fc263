//! The holder actor, used from a tokio task.
//!
//! Alarms are set well ahead and then all brought due with the clock offset, so no wait is timed.

use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant, SystemTime};

use callboard::BoxError;
use callboard::alarms::SignedDuration;
use callboard::prelude::*;
use tempfile::TempDir;
use tokio::sync::Notify;

use super::{BATCH, DAY, Tally, idle_waits, percentile_99};
use crate::actors::setups::two_workers;
use crate::events;
use crate::measure::{Cost, check, nanos_each};

const PAST_THEM_ALL: SignedDuration = SignedDuration::from_hours(72);

#[derive(Clone, Copy)]
pub enum Home {
    Memory,
    Store,
}

pub struct Running {
    pub alarms: AlarmsHandle<u64>,
    system: System,
    _folder: TempDir,
}

impl Home {
    pub fn start(
        self,
        finish: impl FnOnce(Alarms<u64>) -> Child<AlarmsHandle<u64>>,
    ) -> Result<Running, BoxError> {
        let folder = events::scratch()?;
        let alarms = match self {
            Self::Memory => Alarms::in_memory(),
            Self::Store => Alarms::at(folder.path().join("alarms")),
        };
        let mut app = Supervisor::new("bench");
        let alarms = app.child("alarms", finish(alarms));
        Ok(Running { alarms, system: app.start().blocking()?, _folder: folder })
    }
}

/// Tallies what fires, and says when all have.
#[derive(Clone)]
pub struct Counter(Arc<(Mutex<Tally>, Notify)>, u64);

impl Counter {
    pub fn until(count: usize) -> Self {
        Self(Arc::default(), count as u64)
    }

    pub fn add(&self, alarms: &[Fired<u64>]) -> Outcome {
        let mut tally = self.0.0.lock().expect("no thread panics with it");
        alarms.iter().for_each(|alarm| tally.add(alarm.payload));
        if tally.count == self.1 {
            self.0.1.notify_one();
        }
        Outcome::Done
    }

    /// Brings every alarm due, and waits until all have fired and been settled.
    pub async fn fire_all(&self, alarms: &AlarmsHandle<u64>) -> Result<Tally, BoxError> {
        alarms.set_offset(PAST_THEM_ALL).await?;
        self.0.1.notified().await;
        check(alarms.status().await?.pending, 0)?;
        Ok(std::mem::take(&mut self.0.0.lock().expect("no thread panics with it")))
    }
}

fn tomorrow(offsets: &[u64]) -> impl Iterator<Item = Alarm<u64>> {
    let origin = SystemTime::now() + DAY;
    offsets.iter().map(move |&offset| Alarm::at(origin + Duration::from_nanos(offset), offset))
}

fn run(
    Running { alarms, system, _folder }: Running,
    offsets: &[u64],
    work: impl FnOnce(AlarmsHandle<u64>, Vec<u64>) -> Timed,
) -> Cost {
    let runtime = two_workers()?;
    let time = runtime.block_on(runtime.spawn(work(alarms, offsets.to_vec())))??;
    system.shutdown().blocking()?;
    Ok(nanos_each(time, offsets.len() as u64))
}

type Timed = futures_util::future::BoxFuture<'static, Result<Duration, BoxError>>;

pub fn in_bulk(home: Home, offsets: &[u64]) -> Cost {
    let counter = Counter::until(offsets.len());
    let heard = counter.clone();
    let listener = async move |alarms: Vec<Fired<u64>>| heard.add(&alarms);
    run(
        home.start(|alarms| alarms.deliver_batches_to(BATCH, listener))?,
        offsets,
        |alarms, offsets| {
            Box::pin(async move {
                let start = Instant::now();
                alarms.set_all(tomorrow(&offsets)).await?;
                let (fired, time) = (counter.fire_all(&alarms).await?, start.elapsed());
                fired.has_all_in_order(&offsets).map(|()| time)
            })
        },
    )
}

pub fn singly(home: Home, offsets: &[u64]) -> Cost {
    let counter = Counter::until(offsets.len());
    let heard = counter.clone();
    let listener = async move |alarm: Fired<u64>| heard.add(&[alarm]);
    run(home.start(|alarms| alarms.deliver_to(listener))?, offsets, |alarms, offsets| {
        Box::pin(async move {
            let start = Instant::now();
            for alarm in tomorrow(&offsets) {
                alarms.set(alarm).await?;
            }
            let (fired, time) = (counter.fire_all(&alarms).await?, start.elapsed());
            fired.has_all_in_order(&offsets).map(|()| time)
        })
    })
}

pub fn cancel(offsets: &[u64]) -> Cost {
    let running = Home::Memory.start(|alarms| alarms.deliver_to(async |_| Outcome::Done))?;
    run(running, offsets, |alarms, offsets| {
        Box::pin(async move {
            let (mut ids, mut cancelled) = (Vec::new(), 0);
            for alarm in tomorrow(&offsets) {
                ids.push(alarms.set(alarm).await?);
            }
            let start = Instant::now();
            for id in ids {
                cancelled += u64::from(alarms.cancel(id).await?);
            }
            check(cancelled, offsets.len() as u64).map(|()| start.elapsed())
        })
    })
}

pub fn lateness(home: Home) -> Cost {
    let (report, reports) = mpsc::channel();
    let listener = async move |alarm: Fired<u64>| {
        let _ = report.send(SystemTime::now().duration_since(alarm.due).ok());
        Outcome::Done
    };
    let Running { alarms, system, _folder } = home.start(|alarms| alarms.deliver_to(listener))?;
    let count = alarms.set_all(idle_waits().map(|wait| Alarm::after(wait, 0))).blocking()?;
    let lateness = reports.iter().take(count as usize).collect();
    system.shutdown().blocking()?;
    percentile_99(lateness)
}
