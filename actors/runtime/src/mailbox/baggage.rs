//! What travels with a message, for the few that carry anything.

use std::any::Any;
use std::sync::Arc;

use tracing::Span;
use tracing::level_filters::LevelFilter;

use crate::{Fault, Metadata};

/// Goes with one message to its actor. It is dropped when the handler has returned.
pub trait Escort: Send + Sync + 'static {
    /// Runs on the actor's thread, just before the handler. `false` drops the message instead, so
    /// its reply should have been [failed](crate::Reply::fail). A panic is the actor's failure.
    fn admit(&mut self, message: &mut dyn Any, metadata: &mut Metadata) -> bool;
}

#[derive(Default)]
pub(crate) struct Baggage {
    pub span: Option<Span>,
    pub metadata: Metadata,
    pub escorts: Vec<Box<dyn Escort>>,
    /// Why a route turned the message back, on its way to the sender's error.
    pub veto: Option<Arc<Fault>>,
}

/// Whether a sender may be in a span. This costs one load.
#[inline]
pub(crate) fn is_traced() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

pub(crate) fn current_span() -> Option<Span> {
    is_traced().then(Span::current).filter(|span| !span.is_disabled())
}
