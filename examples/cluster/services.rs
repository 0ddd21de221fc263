//! The application's entry and its services.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use callboard::Report;
use callboard::delivery::Lines;
use callboard::prelude::*;
use callboard::space::{SpaceError, Write};
use serde::{Deserialize, Serialize};

/// A run that is interrupted leaves lines in the database, which go after this long.
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Entry, Serialize, Deserialize)]
pub struct Line {
    #[entry(id)]
    pub id: String,
    #[entry(index)]
    pub run: u64,
    #[entry(index)]
    pub source: Source,
    #[entry(index)]
    pub priority: u8,
    pub text: Bytes,
}

#[derive(Clone, Copy, Field, Serialize, Deserialize)]
pub enum Source {
    Web,
    Mobile,
    Import,
}

impl Source {
    pub fn name(self) -> &'static str {
        ["web", "mobile", "import"][self as usize]
    }
}

/// What the node offers to the outside.
pub struct Intake {
    pub space: SpaceHandle,
    pub held: AlarmsHandle<Line>,
    pub outbox: OutboxHandle<Lines>,
}

#[service(remote)]
impl Intake {
    /// Answers once the lines are stored. A sender who got no answer gives the same lines again.
    pub async fn accept(&self, lines: Vec<Line>) -> Result<(), String> {
        match self.space.apply(lines.iter().map(|line| Write::new(line).lifetime(LIFETIME))).await {
            // A write is all or none, so an earlier one has stored them all.
            Ok(()) | Err(SpaceError::Exists(_)) => Ok(()),
            Err(error) => Err(error.to_string()),
        }
    }

    /// How many lines are on this node's disk, and not yet delivered.
    pub async fn backlog(&self) -> Result<u64, String> {
        let held = self.held.status().await.map_err(|error| error.to_string())?;
        let outbox = self.outbox.status().await.map_err(|error| error.to_string())?;
        Ok(held.pending + outbox.pending)
    }
}

/// A pool of these picks about one line in fifty to be held for a while.
pub struct Screen;

#[service]
impl Screen {
    /// Gives the lines to hold, and the others.
    pub fn sift(&self, lines: Vec<Line>) -> (Vec<Line>, Vec<Line>) {
        // An alarm's payload has to be small.
        let is_picked = |text: &[u8]| text.len() < 1024 && crc32fast::hash(text) % 50 == 1;
        lines.into_iter().partition(|line| is_picked(&line.text))
    }
}

/// Counts the lines of the sources that its node owns.
#[derive(Default)]
pub struct Meter(BTreeMap<&'static str, u64>);

#[service(remote)]
impl Meter {
    pub fn measure(&mut self, source: Source, lines: u64) {
        *self.0.entry(source.name()).or_default() += lines;
    }

    pub fn sabotage(&self) {
        panic!("a staged bug in the meter");
    }

    /// The console shows this.
    #[hook]
    fn report(&self) -> Report {
        self.0
            .iter()
            .fold(Report::default(), |report, (source, lines)| report.field(*source, *lines))
    }
}
