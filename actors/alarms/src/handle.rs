//! Setting alarms from any thread.

use std::fmt;
use std::time::SystemTime;

use callboard_runtime::{ActorHandle, CallError, Handle};
use jiff::SignedDuration;

use crate::actor::{PART, Request};
use crate::shelf::{Change, Effect};
use crate::{Alarm, AlarmError, AlarmId, DeadLetter, Moment, SetAllError};

/// Sets, moves and cancels the [`Alarms`](crate::Alarms) whose payload is `T`.
///
/// On a store, each change is on disk by the time it is answered. If its future is dropped, it may
/// or may not be made. No change interrupts a call of the listener that has begun, but the outcome
/// of that call no longer counts for an alarm that was cancelled, moved or replaced.
pub struct AlarmsHandle<T>(pub(crate) Handle<Request<T>>);

/// A holder's figures. Those of calls are counted from the start of its system.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AlarmsStatus {
    /// Alarms that are waiting, or are with the listener.
    pub pending: u64,
    /// Calls of the listener that have not ended.
    pub calls: u64,
    /// Runs that the listener has finished.
    pub done: u64,
    /// Attempts that failed, panicked or timed out.
    pub failed_attempts: u64,
    /// Alarms that the listener rejected, or that could not be decoded.
    pub rejected: u64,
    /// Dead letters that can be listed now.
    pub dead_letters: u64,
    /// Alarms that were lost to damage in the store's file, over its life.
    pub damaged: u64,
    /// Why the latest call failed, if it is to be retried.
    pub last_error: Option<String>,
}

impl<T: Send + 'static> AlarmsHandle<T> {
    /// Sets `alarm`, and gives its id.
    pub async fn set(&self, alarm: Alarm<T>) -> Result<AlarmId, AlarmError> {
        let effect = self.change(Change::Set(vec![alarm])).await?;
        Ok(effect.id.expect("an alarm is either set or refused"))
    }

    /// Sets `alarms` in order, and gives how many there were. Choose an [`id`](Alarm::id) for any
    /// that you may want to move or cancel.
    ///
    /// This is much quicker than a set each, and takes any number in bounded memory. It is not
    /// atomic: after an error, or if this future is dropped, some first part of them is set.
    pub async fn set_all(
        &self,
        alarms: impl IntoIterator<Item = Alarm<T>>,
    ) -> Result<u64, SetAllError> {
        let (mut alarms, mut set) = (alarms.into_iter().fuse(), 0);
        let mut part: Vec<_> = alarms.by_ref().take(PART).collect();
        while !part.is_empty() {
            let unanswered = |error: CallError| SetAllError { set, error: error.into() };
            let call = self.0.call(|reply| Request::Change(Change::Set(part), reply));
            let answer = call.send().await.map_err(unanswered)?;
            // Gathered while the holder works on the last part, but sent only if that is set.
            part = alarms.by_ref().take(PART).collect();
            let effect = answer.await.map_err(unanswered)?;
            set += effect.count;
            if let Some(error) = effect.error {
                return Err(SetAllError { set, error });
            }
        }
        Ok(set)
    }

    /// Removes an alarm with all its runs, and says whether it was pending.
    pub async fn cancel(&self, id: impl Into<AlarmId>) -> Result<bool, AlarmError> {
        Ok(self.change(Change::Cancel(id.into())).await?.count > 0)
    }

    /// Makes an alarm due at `time`, from its first attempt, and says whether it was pending. A
    /// recurring alarm carries on from there.
    pub async fn move_to(
        &self,
        id: impl Into<AlarmId>,
        time: impl Moment,
    ) -> Result<bool, AlarmError> {
        Ok(self.change(Change::Move(id.into(), time.system_time())).await?.count > 0)
    }

    /// When an alarm is or was due, if it is pending.
    pub async fn due(&self, id: impl Into<AlarmId>) -> Result<Option<SystemTime>, AlarmError> {
        Ok(self.0.call(|reply| Request::Due(id.into(), reply)).await??)
    }

    /// Replaces the [clock offset](crate::Alarms::offset) until the system stops.
    pub async fn set_offset(&self, offset: SignedDuration) -> Result<(), CallError> {
        self.0.call(|reply| Request::Offset(offset, reply)).await
    }

    /// The oldest dead letters whose [`number`](DeadLetter::number) is over `after`, up to 1,000.
    /// Start from 0, and ask again from the last number until none is left.
    pub async fn dead_letters(&self, after: u64) -> Result<Vec<DeadLetter<T>>, AlarmError> {
        Ok(self.0.call(|reply| Request::DeadLetters(after, reply)).await??)
    }

    /// Removes the dead letters numbered up to and including `through`, and gives how many.
    pub async fn purge_dead_letters(&self, through: u64) -> Result<u64, AlarmError> {
        Ok(self.change(Change::Purge(through)).await?.count)
    }

    /// The holder's figures.
    pub async fn status(&self) -> Result<AlarmsStatus, CallError> {
        self.0.call(Request::Status).await
    }

    async fn change(&self, change: Change<T>) -> Result<Effect, AlarmError> {
        let mut effect = self.0.call(|reply| Request::Change(change, reply)).await?;
        effect.error.take().map_or(Ok(effect), Err)
    }
}

impl<T> Clone for AlarmsHandle<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + 'static> fmt::Debug for AlarmsHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AlarmsHandle").field(&self.0.path()).finish()
    }
}
