//! A holder's settings, their defaults and their rules.

use std::time::Duration;

use callboard_runtime::Backoff;
use jiff::SignedDuration;

use crate::fate::DEFAULT_BACKOFF;

const MOST_CALLS: usize = 4096;
const LARGEST_BATCH: usize = 65_536;

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub backoff: Backoff,
    pub limit: u64,
    pub offset: SignedDuration,
    pub concurrency: usize,
    pub timeout: Duration,
    pub clock_check: Duration,
    pub batch_size: usize,
}

impl Settings {
    pub fn new(limit: u64) -> Self {
        Self {
            backoff: DEFAULT_BACKOFF,
            limit,
            offset: SignedDuration::ZERO,
            concurrency: 64,
            timeout: Duration::from_secs(60),
            clock_check: Duration::from_secs(1),
            batch_size: 1,
        }
    }

    pub fn check(&self) -> Result<(), String> {
        let Self { backoff, limit, concurrency, timeout, clock_check, batch_size, .. } = *self;
        backoff.check_pauses()?;
        let waits =
            [("the listener's timeout", timeout), ("the time between clock checks", clock_check)];
        Err(if let Some((name, _)) = waits.iter().find(|(_, wait)| wait.is_zero()) {
            format!("{name} must be longer than 0s, got 0s")
        } else if limit == 0 {
            "the limit must be at least 1 alarm, got 0".into()
        } else if !(1..=MOST_CALLS).contains(&concurrency) {
            format!("concurrency must be from 1 to {MOST_CALLS}, got {concurrency}")
        } else if !(1..=LARGEST_BATCH).contains(&batch_size) {
            format!("batch size must be from 1 to {LARGEST_BATCH}, got {batch_size}")
        } else {
            return Ok(());
        })
    }
}
