//! The actor's turn: settle what has ended, call the listener with what is due, and set the timer.

use std::time::Duration;

use callboard_runtime::{Backoff, Context, Outcome};
use callboard_store::StoreError;
use futures_util::FutureExt;

use super::Driver;
use crate::shelf::{Batch, Ended, Shelf};
use crate::time::{self, Readings};
use crate::{AlarmId, Fired};

const STORE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));

impl<T: Send + 'static, S: Shelf<T>> Driver<T, S> {
    pub(super) async fn turn(&mut self, cx: &mut Context<Self>) {
        let wait = match self.catch_up(cx).await {
            Ok(()) => {
                self.trouble = None;
                self.fire(cx)
            }
            Err(error) => {
                let failures = self.trouble.take().map_or(1, |(_, count)| count.saturating_add(1));
                tracing::error!(actor = %cx.path(), %error, "alarms wait until the store works");
                self.trouble = Some((error.to_string(), failures));
                Some(STORE_BACKOFF.wait(failures))
            }
        };
        self.publish_health(cx);
        if let Some(wait) = wait {
            self.wake_in(wait, cx);
        }
    }

    async fn catch_up(&mut self, cx: &Context<Self>) -> Result<(), StoreError> {
        self.commit(cx).await?;
        let now = self.now(cx);
        self.kept.shelf.prepare(now).await
    }

    /// Makes sure of a turn within `wait`.
    pub(super) fn wake_in(&mut self, wait: Duration, cx: &mut Context<Self>) {
        let deadline = cx.clock().after(wait);
        if self.timer.as_ref().is_some_and(|(set_for, _)| *set_for <= deadline) {
            return;
        }
        let turn = async |this: &mut Self, (), cx: &mut Context<Self>| {
            this.timer = None;
            Box::pin(this.turn(cx)).await;
        };
        // Each timer sets the next, so one that took a caller's span would keep it open for ever.
        let no_span = tracing::dispatcher::set_default(&tracing::Dispatch::none());
        let timer = match wait.is_zero() {
            // A sleep would last until the timer's next millisecond.
            true => cx.when(tokio::task::yield_now(), turn),
            false => cx.when(cx.clock().sleep_until(deadline), turn),
        };
        drop(no_span);
        if let Some((_, later)) = self.timer.replace((deadline, timer)) {
            later.cancel();
        }
    }

    /// Starts what calls it can, and gives the wait for the next turn, if time is what it waits for.
    fn fire(&mut self, cx: &mut Context<Self>) -> Option<Duration> {
        let (now, mut fired) = (self.now(cx), 0);
        while fired < S::ROUND && self.has_room() {
            let mut batch = Batch::new(self.settings.batch_size, self.last_batch);
            let now = self.rationed(now);
            self.kept.shelf.take(&mut batch, now);
            let Batch { tickets, alarms, unreadable, .. } = batch;
            for (ticket, id, why) in unreadable {
                self.end(vec![ticket], &id, Outcome::Reject(why), cx);
            }
            self.last_batch = alarms.len();
            if alarms.is_empty() {
                break;
            }
            fired += alarms.len();
            self.call(tickets, alarms, cx);
        }
        if !self.ended.is_empty() {
            return Some(Duration::ZERO);
        }
        // Read again, since a wait counts from now and the listener may have taken a while.
        let now = if fired > 0 { self.now(cx) } else { now };
        let wait = self.kept.shelf.time_to_next(self.rationed(now)).filter(|_| self.has_room())?;
        // Timers notice neither a step of the wall clock nor time spent suspended.
        Some(time::duration(wait).min(self.settings.clock_check))
    }

    fn has_room(&self) -> bool {
        self.calls.len() + self.ended.len() < self.settings.concurrency
    }

    /// Retries get half of the calls, so that alarms which hang each time cannot take them all.
    fn rationed(&self, now: Readings) -> Readings {
        match self.retrying < self.settings.concurrency.div_ceil(2) {
            true => now,
            false => now.before_any_retry(),
        }
    }

    fn call(&mut self, tickets: Vec<S::Ticket>, alarms: Vec<Fired<T>>, cx: &mut Context<Self>) {
        let first = alarms[0].id.clone();
        let retries = usize::from(alarms.iter().any(|alarm| alarm.attempt > 1));
        let mut call = (self.caller)(alarms);
        // A listener that does not wait needs no job and no timer.
        if let Some(outcome) = (&mut call).now_or_never() {
            return self.end(tickets, &first, outcome, cx);
        }
        self.calls_made += 1;
        self.retrying += retries;
        let (number, limit) = (self.calls_made, self.settings.timeout);
        let task = cx.spawn(tokio::time::timeout(limit, call), async move |this, outcome, cx| {
            let late = |_| Outcome::Retry(format!("the listener did not answer within {limit:?}"));
            this.calls.remove(&number);
            this.retrying -= retries;
            this.end(tickets, &first, outcome.unwrap_or_else(late), cx);
            match &this.grace {
                Some(grace) if this.calls.is_empty() => grace.cancel(),
                // Not at once, so that calls which end together share a commit.
                _ => this.wake_in(Duration::ZERO, cx),
            }
        });
        self.calls.insert(number, task);
    }

    fn end(
        &mut self,
        tickets: Vec<S::Ticket>,
        first: &AlarmId,
        outcome: Outcome,
        cx: &Context<Self>,
    ) {
        let (tally, alarms) = (&mut self.kept.tally, tickets.len() as u64);
        match &outcome {
            Outcome::Done => (tally.done, tally.last_error) = (tally.done + alarms, None),
            Outcome::Retry(why) | Outcome::RetryAfter(_, why) => {
                tracing::warn!(actor = %cx.path(), %first, alarms, why, "alarms failed, and are kept");
                tally.failed_attempts += alarms;
                tally.last_error = Some(why.clone());
            }
            Outcome::Reject(why) => {
                tracing::error!(actor = %cx.path(), %first, alarms, why, "alarms were rejected");
                (tally.rejected, tally.last_error) = (tally.rejected + alarms, None);
            }
        }
        self.ended.push(Ended { tickets, outcome });
    }
}
