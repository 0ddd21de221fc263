//! The outbox, its batcher and its courier.

mod batching;
mod codecs;
mod durability;
mod http;
mod limits;
mod retries;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use callboard::delivery::{Codec, Destination, Lines};
use callboard::prelude::*;
use callboard::testkit::{self, Kit};
use tempfile::TempDir;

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
    Say(Outcome),
    Hang,
    Panic,
}

fn retry() -> Reaction {
    Reaction::Say(Outcome::Retry("it is down".into()))
}

impl callboard::Listener<Batch> for Recorder {
    async fn receive(&mut self, batch: Batch) -> Outcome {
        let reaction = {
            let mut recorded = self.0.lock().unwrap();
            recorded.offers.push((tokio::time::Instant::now().into_std(), batch));
            recorded.script.pop_front().or(recorded.is_down.then(retry))
        };
        match reaction {
            None => Outcome::Done,
            Some(Reaction::Say(outcome)) => outcome,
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

    async fn try_start<C: Codec>(&self, outbox: Outbox<C>) -> Result<OutboxHandle<C>, String> {
        let (system, outbox) =
            start(outbox, self.recorder.clone()).await.map_err(|error| error.to_string())?;
        self.system.replace(Some(system));
        Ok(outbox)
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

async fn start<C: Codec>(
    outbox: Outbox<C>,
    to: impl Destination,
) -> Result<(System, OutboxHandle<C>), Error> {
    let mut app = Supervisor::new("shop");
    let outbox = app.child("clicks", outbox.deliver_to(to));
    Ok((app.start().await?, outbox))
}
