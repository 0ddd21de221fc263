//! The three nodes, and a round of lines and faults for them.

use std::cell::Cell;
use std::time::Duration;

use bytes::Bytes;
use callboard::BoxError;
use futures_util::future::{join_all, try_join_all};
use tempfile::TempDir;
use tokio::process::Command;

use crate::collector::Collector;
use crate::feeder::{Fault, Feeder};
use crate::hub::Hub;
use crate::services::{Line, Source};

pub const NODES: usize = 3;
/// The rest between two calls to a node while somebody watches.
const PACE: Duration = Duration::from_millis(500);

pub struct Trial {
    pub collector: Collector,
    feeders: Vec<Feeder>,
    hub: Hub,
    run: u64,
    rounds: usize,
    _stores: TempDir,
}

impl Trial {
    pub async fn new(to: Option<&str>, postgres: Option<&str>) -> Result<Self, BoxError> {
        let (collector, stores) = (Collector::start(to).await?, tempfile::tempdir()?);
        let hub = match postgres {
            Some(url) => Hub::postgres(url).await?,
            None => Hub::embedded(stores.path()).await?,
        };
        let (run, program) = (fastrand::u64(..), std::env::current_exe()?);
        let feeders = (1..=NODES).map(|number| {
            let (name, mut command) = (format!("node {number}"), Command::new(&program));
            command.args(["--node", &name, &run.to_string()]).env(crate::node::ENGINE, &hub.url);
            command.arg(stores.path().join(format!("node-{number}.redb"))).arg(&collector.url);
            Feeder::new(name, command)
        });
        let engine = if postgres.is_some() { "PostgreSQL" } else { "the embedded engine" };
        println!("{NODES} nodes share a space on {engine}, and deliver to {}", collector.name);
        Ok(Self { feeders: feeders.collect(), collector, hub, run, rounds: 0, _stores: stores })
    }

    pub async fn start(&mut self) -> Result<(), BoxError> {
        try_join_all(self.feeders.iter_mut().map(Feeder::start)).await.map(drop)
    }

    /// Deals `texts` out to the nodes, and returns when they have delivered all that they took.
    pub async fn round(&mut self, texts: Vec<Bytes>, is_slow: &Cell<bool>) -> Result<(), BoxError> {
        println!("Spreading {} lines over the nodes", texts.len());
        self.collector.expect(texts.clone()).await?;
        let mut shares = [const { Vec::new() }; NODES];
        for (number, text) in texts.into_iter().enumerate() {
            let id = format!("{:x}-{}-{number}", self.run, self.rounds);
            let source = [Source::Web, Source::Mobile, Source::Import][fastrand::usize(..3)];
            let line = Line { id, run: self.run, source, priority: fastrand::u8(..10), text };
            shares[number % NODES].push(line);
        }
        // The first node is never killed, so that its console stays where it is.
        let mut faults = [Fault::Panic, Fault::Kill, Fault::None];
        faults[1..].rotate_left(self.rounds % 2);
        self.rounds += 1;

        let rest = async || {
            if is_slow.get() {
                tokio::time::sleep(PACE).await;
            }
        };
        let feeders = self.feeders.iter_mut().zip(&shares).zip(faults);
        try_join_all(feeders.map(|((feeder, lines), fault)| feeder.feed(lines, fault, rest)))
            .await?;
        self.hub.emptied(self.run).await;
        try_join_all(self.feeders.iter().map(Feeder::emptied)).await?;
        self.collector.totals().await?.check()
    }

    /// Stops the nodes, and says how many lines they accepted and how often they were killed.
    pub async fn end(&mut self) -> (u64, u64) {
        join_all(self.feeders.iter_mut().map(Feeder::end)).await;
        let each = self.feeders.iter();
        each.fold((0, 0), |sum, feeder| (sum.0 + feeder.accepted, sum.1 + feeder.kills))
    }
}
