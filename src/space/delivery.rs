//! A container that feeds an outbox, or a destination directly.

use std::marker::PhantomData;

use futures_util::future::try_join_all;

use super::{Entries, Job, Work};
use crate::delivery::{
    Batch, Destination, Encode, LaneHandle, Origin, PushError, Transport, Verdict,
};
use crate::{BoxError, Listener, Outcome};

/// A listener that pushes each entry to a lane, and completes it once it is on disk there. For an
/// outbox without tags, the lane is `outbox.lane("")`.
///
/// The push has the entry's [key](super::Run::keys) as its id, so an entry that is taken again after
/// a crash is not stored twice.
pub fn to_outbox<V: Entries, C: Encode<V::Entry>>(lane: LaneHandle<C>) -> impl Work<V> {
    async move |job: Job<V>| {
        let pushes =
            job.run().keys().zip(job.entries()).map(|(key, entry)| lane.push_with_id(key, entry));
        match try_join_all(pushes).await {
            Ok(_) => Outcome::Done,
            Err(error @ (PushError::Encode(_) | PushError::TooLarge(_))) => {
                Outcome::Reject(error.to_string())
            }
            Err(error) => Outcome::Retry(error.to_string()),
        }
    }
}

/// A listener that sends what was received to `destination` as one batch, such as an HTTP request.
///
/// The same entries always have the same key. Every failure uses one of their attempts.
pub fn to_destination<V: Entries, C: Encode<V::Entry>>(
    destination: impl Destination,
    _codec: C,
) -> impl Work<V> {
    Direct(destination, PhantomData::<fn() -> C>)
}

struct Direct<D, C>(D, PhantomData<fn() -> C>);

struct Sending<T, C> {
    transport: T,
    was_paused: bool,
    codec: PhantomData<C>,
}

impl<V: Entries, C: Encode<V::Entry>, D: Destination> Work<V> for Direct<D, C> {
    type Listener = Sending<D::Transport, C>;

    fn open(&self) -> Result<Self::Listener, BoxError> {
        Ok(Sending {
            transport: self.0.open(Origin::Declared)?,
            was_paused: false,
            codec: PhantomData,
        })
    }
}

impl<V: Entries, C: Encode<V::Entry>, T: Transport> Listener<Job<V>> for Sending<T, C> {
    async fn receive(&mut self, job: Job<V>) -> Outcome {
        let key = Vec::from_iter(job.run().keys()).join(" ");
        let batch = match Batch::of::<C, _>(&key, job.entries()) {
            Ok(batch) => batch.at_attempt(job.run().attempt(), self.was_paused),
            Err(error) => return Outcome::Reject(format!("it cannot be encoded: {error}")),
        };
        let verdict = self.transport.send(batch).await.verdict;
        self.was_paused = matches!(verdict, Verdict::Pause(_));
        match verdict {
            Verdict::Done => Outcome::Done,
            Verdict::RetryAfter(wait, why) => {
                Outcome::RetryAfter(wait.min(std::time::Duration::from_secs(3600)), why)
            }
            // At their last attempt, entries are taken one by one.
            Verdict::Split(why) if job.entries().len() > 1 => Outcome::Retry(why),
            Verdict::Split(why) | Verdict::Reject(why) => Outcome::Reject(why),
            Verdict::Retry(why) | Verdict::Offline(why) | Verdict::Pause(why) => {
                Outcome::Retry(why)
            }
        }
    }
}
