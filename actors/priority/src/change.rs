//! What a scheduler says about its producers.

use std::sync::Arc;

/// Something that happened to a producer, for [`Scheduler::on_change`](crate::Scheduler::on_change).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// The producer's name.
    pub producer: Arc<str>,
    /// What happened.
    pub kind: ChangeKind,
    /// Its shares now, less any penalty.
    pub shares: f64,
}

/// What happened to a producer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangeKind {
    /// It was added while the scheduler ran.
    Added,
    /// It was given another priority.
    Reweighted,
    /// An empty poll brought in its penalty.
    Penalised,
    /// An item lifted its penalty.
    Restored,
    /// It failed or panicked, for this reason.
    Failed(String),
    /// It has ended or been removed, and has given its last item.
    Ended,
}

/// How one producer is doing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ProducerStatus {
    /// Its name.
    pub name: Arc<str>,
    /// Its shares, less any penalty in force.
    pub shares: f64,
    /// How many items it has given.
    pub items: u64,
    /// Why its last poll failed, if it did.
    pub failure: Option<String>,
}
