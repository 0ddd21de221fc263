//! From a tag to its lane's settings.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use callboard_runtime::{Backoff, BoxError};
use futures_util::future::LocalBoxFuture;

use crate::batch::Framing;
use crate::batching::Rules;
use crate::{Batching, Lane, Origin};

pub(super) const LONGEST_TAG: usize = 255;

pub(super) type Resolver =
    Arc<dyn Fn(String) -> LocalBoxFuture<'static, Result<Option<Lane>, BoxError>> + Send + Sync>;

/// A lane's settings, checked, with the outbox's filled in.
pub(super) struct Route {
    pub lane: Lane,
    pub rules: Rules<[u8]>,
    pub backoff: Backoff,
    pub origin: Origin,
    pub is_catch_all: bool,
}

/// What a lane has unless it says otherwise.
#[derive(Clone, Copy)]
pub(super) struct Defaults {
    pub batching: Batching,
    pub backoff: Backoff,
    pub framing: Framing,
}

impl Defaults {
    /// `tag` is `None` for the catch-all.
    pub fn route(
        &self,
        tag: Option<&str>,
        lane: Lane,
        origin: Origin,
    ) -> Result<Arc<Route>, String> {
        tag.map_or(Ok(()), check_tag)?;
        lane.check().map_err(|problem| match tag {
            Some("") => problem,
            Some(tag) => format!("lane {tag:?}: {problem}"),
            None => format!("the catch-all: {problem}"),
        })?;
        let batching = lane.batching.unwrap_or(self.batching);
        let batching = if self.framing.single { Batching::up_to(1) } else { batching };
        Ok(Arc::new(Route {
            rules: Rules { batching, own: lane.own_rule.clone() },
            backoff: lane.backoff.unwrap_or(self.backoff),
            lane,
            origin,
            is_catch_all: tag.is_none(),
        }))
    }
}

pub(super) fn check_tag(tag: &str) -> Result<(), String> {
    if tag.len() > LONGEST_TAG {
        return Err(format!("a tag may have at most {LONGEST_TAG} bytes, got {}", tag.len()));
    }
    Ok(())
}

/// What the application has said and the disk does not hold. The outbox's factory keeps it, so that
/// it outlives a restart of the actor as the mailbox does.
#[derive(Default)]
pub(super) struct Orders {
    /// The lanes that were declared or set.
    pub routes: HashMap<Arc<str>, Arc<Route>>,
    pub paused: HashSet<Arc<str>>,
    pub all_paused: bool,
}
