//! Judging what is wrong with an actor.

use std::time::{Duration, Instant};

use callboard_runtime::{Health, Status};

use crate::survey::Row;

/// How long a failure or a stall stays news.
const RECENT: Duration = Duration::from_secs(180);
/// A mailbox is slow if its last message will wait this long.
const SLOW_SECONDS: f64 = 1.0;
/// Users' text is cut here, so that a table of a thousand rows stays small.
const MOST_CHARACTERS: usize = 1000;

/// In rising order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trouble {
    Stalled,
    Failed,
    Slow,
    Degraded,
    Restarting,
    Failing,
    Stuck,
    /// It is stuck on a shared thread without giving way, which explains the others there.
    Blocking,
}

impl Trouble {
    pub fn of(row: &Row, now: Instant, stuck_after: Duration) -> Option<Self> {
        let (actor, recent) = (&row.actor, |at: Instant| now - at < RECENT);
        let still = row.still_since.filter(|since| now - *since >= stuck_after);
        Some(match (actor.status, &actor.health, still) {
            (Status::Restarting, ..) => Self::Restarting,
            (Status::Running | Status::Stopping, _, Some(_)) => {
                if row.is_in_stall {
                    Self::Blocking
                } else {
                    Self::Stuck
                }
            }
            (_, Health::Failing(_), _) => Self::Failing,
            (_, Health::Degraded(_), _) => Self::Degraded,
            _ if row.stays_queued && actor.depth as f64 >= row.rate * SLOW_SECONDS => Self::Slow,
            _ if actor.failed_at.is_some_and(recent) => Self::Failed,
            _ if row.stalled_at.is_some_and(recent) => Self::Stalled,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Stalled => "stalled",
            Self::Failed => "failed",
            Self::Slow => "slow",
            Self::Degraded => "degraded",
            Self::Restarting => "restarting",
            Self::Failing => "failing",
            Self::Stuck => "stuck",
            Self::Blocking => "blocking",
        }
    }

    pub fn why(self, row: &Row, now: Instant) -> String {
        let (actor, depth) = (&row.actor, row.actor.depth);
        let still = row.still_since.map_or(0, |since| (now - since).as_secs());
        cut(match (self, &actor.health, &actor.last_failure) {
            (Self::Stuck, ..) => format!("no progress for {still} s, with {depth} queued"),
            (Self::Blocking, ..) => format!("it has held a thread that others share for {still} s"),
            (Self::Slow, ..) if row.rate > 0.0 => {
                format!("{depth} queued, which will take about {:.0} s", depth as f64 / row.rate)
            }
            (Self::Slow, ..) => format!("{depth} queued, and none taken just now"),
            (Self::Stalled, ..) => "it blocked a thread that other actors share".into(),
            (Self::Degraded | Self::Failing, Health::Degraded(why) | Health::Failing(why), _) => {
                why.clone()
            }
            (.., Some(failure)) => failure.to_string(),
            _ => "it is about to start again".into(),
        })
    }
}

pub(crate) fn cut(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(MOST_CHARACTERS) {
        text.replace_range(end.., "…");
    }
    text
}
