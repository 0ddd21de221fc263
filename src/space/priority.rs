//! A container as a producer for the priority scheduler.

use std::fmt;
use std::future::ready;
use std::ops::Deref;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;

use super::{Job, Work};
use crate::Outcome;
use crate::priority::Producer;

/// A listener for a container, and the producer of its jobs.
///
/// Each consumer holds one job, and keeps its lease, until the job's [`Ticket`] is answered. That wait
/// counts towards the run limit.
pub fn to_producer<V: Send + Sync + 'static>() -> (impl Work<V>, Producer<Ticket<V>>) {
    let (tickets, mut queued) = mpsc::channel(1);
    let listener = async move |job| {
        let (answer, mut answered) = mpsc::channel(1);
        drop(tickets.send(Ticket { job: Arc::new(job), answer }).await);
        answered.recv().await.unwrap_or_else(|| Outcome::Retry("its ticket was dropped".into()))
    };
    let tickets = stream::poll_fn(move |task| queued.poll_recv(task));
    // A job that was cut off while it waited may be another consumer's by now.
    (listener, Producer::stream(tickets.filter(|ticket| ready(!ticket.answer.is_closed()))))
}

/// A container's [`Job`], which it derefs to. If every clone is dropped unanswered, its attempt fails.
#[must_use = "its entries are not completed unless it is answered"]
pub struct Ticket<V> {
    job: Arc<Job<V>>,
    answer: mpsc::Sender<Outcome>,
}

impl<V> Ticket<V> {
    /// Ends the job's run with `outcome`. Only the first answer counts.
    pub fn answer(self, outcome: Outcome) {
        let _ = self.answer.try_send(outcome);
    }
}

impl<V> Deref for Ticket<V> {
    type Target = Job<V>;

    fn deref(&self) -> &Job<V> {
        &self.job
    }
}

impl<V> Clone for Ticket<V> {
    fn clone(&self) -> Self {
        Self { job: self.job.clone(), answer: self.answer.clone() }
    }
}

impl<V: fmt::Debug> fmt::Debug for Ticket<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.job.fmt(f)
    }
}
