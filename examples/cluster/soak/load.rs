//! The steady load: numbered lines, each offered to its node until that acknowledges it.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use callboard::BoxError;
use callboard::prelude::*;
use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::collector::Collector;
use super::patiently;
use crate::services::{IntakeHandle, Line, Source};
use crate::trial::NODES;

const LINES_PER_CALL: u64 = 20;
const REST: Duration = Duration::from_millis(40);
/// The load waits while this many lines are on their way, so that a backlog is not taken for a leak.
const MOST_UNDELIVERED: u64 = 5000;

pub struct Load {
    pub run: u64,
    links: [RefCell<Option<(IntakeHandle, System)>>; NODES],
    next: Cell<u64>,
    /// How many lines each node has acknowledged.
    accepted: Cell<[u64; NODES]>,
    is_on: Cell<bool>,
}

impl Load {
    pub fn new() -> Self {
        let (links, next, accepted) = Default::default();
        Self { run: fastrand::u64(..), links, next, accepted, is_on: Cell::new(true) }
    }

    /// Says where a node's endpoint is, now that it has started.
    pub async fn connect(&self, node: usize, endpoint: &str) -> Result<(), BoxError> {
        let mut app = Supervisor::new("feeder");
        let intake = app.child("intake", Remote::at(endpoint).service("intake"));
        let link = (intake, app.start().await?);
        self.links[node].replace(Some(link));
        Ok(())
    }

    /// Returns after [`stop`](Self::stop), when every line that was offered has been acknowledged.
    pub async fn feed(&self, collector: &Collector) -> Result<(), BoxError> {
        try_join_all((0..NODES).map(|node| self.feed_node(node, collector))).await.map(drop)
    }

    pub fn stop(&self) {
        self.is_on.set(false);
    }

    pub fn next_number(&self) -> u64 {
        self.next.get()
    }

    pub fn accepted_by_node(&self) -> [u64; NODES] {
        self.accepted.get()
    }

    pub fn accepted(&self) -> u64 {
        self.accepted.get().iter().sum()
    }

    pub fn intake(&self, node: usize) -> IntakeHandle {
        self.links[node].borrow().as_ref().expect("the nodes are started first").0.clone()
    }

    async fn feed_node(&self, node: usize, collector: &Collector) -> Result<(), BoxError> {
        while self.is_on.get() {
            if collector.totals().lost < MOST_UNDELIVERED {
                let first = self.next.replace(self.next.get() + LINES_PER_CALL);
                let lines = Vec::from_iter((first..self.next.get()).map(|n| self.line(n)));
                collector.expect(lines.iter().map(|line| line.text.clone()).collect());
                patiently("a node did not store its lines", self.store(node, lines)).await?;
            }
            sleep(REST).await;
        }
        Ok(())
    }

    async fn store(&self, node: usize, lines: Vec<Line>) -> Result<(), BoxError> {
        while !matches!(self.intake(node).accept(lines.clone()).await, Ok(Ok(()))) {
            sleep(REST).await;
        }
        let mut accepted = self.accepted.get();
        accepted[node] += lines.len() as u64;
        self.accepted.set(accepted);
        Ok(())
    }

    fn line(&self, number: u64) -> Line {
        // The rest does not compress well, so that the stores have something to write.
        let text = format!("{number} {:032x}{:032x}", fastrand::u128(..), fastrand::u128(..));
        Line {
            id: format!("{:x}-{number}", self.run),
            run: self.run,
            source: [Source::Web, Source::Mobile, Source::Import][fastrand::usize(..3)],
            priority: fastrand::u8(..10),
            text: text.into(),
        }
    }
}

/// The number of the line with this text.
pub fn number_of(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok()?.split_once(' ')?.0.parse().ok()
}
