//! The actor that offers a batch to its destination until it is taken.

use std::time::Duration;

use callboard_runtime::{
    Actor, Backoff, Context, Handle, Health, Listener, Outcome, Reply, Report,
};

use crate::Batch;

/// An attempt that lasts this long is reported, since its own deadline may be far off.
const SLOW_ATTEMPT: Duration = Duration::from_secs(30);
/// A longer wait than this, asked for by a destination, is cut to it.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60 * 60);

/// Answered after one attempt, which waits out the backoff from earlier ones. It replaces any batch
/// that came before.
pub(crate) struct Errand(pub Batch, pub Reply<Result<(), String>>);

pub(crate) type CourierHandle = Handle<Errand>;

pub(crate) struct Courier<L> {
    /// `None` while an attempt is in flight.
    listener: Option<L>,
    backoff: Backoff,
    errand: Option<Errand>,
    backing_off: bool,
    /// Failures in a row.
    failures: u32,
    attempts: u64,
}

impl<L: Listener<Batch>> Courier<L> {
    pub fn new(listener: L, backoff: Backoff) -> Self {
        Self {
            listener: Some(listener),
            backoff,
            errand: None,
            backing_off: false,
            failures: 0,
            attempts: 0,
        }
    }

    fn attempt(&mut self, cx: &mut Context<Self>) {
        let Some(Errand(batch, _)) = self.errand.as_ref().filter(|_| !self.backing_off) else {
            return;
        };
        let Some(mut listener) = self.listener.take() else { return };
        let (batch, bounds) = (batch.clone(), batch.bounds);
        self.attempts += 1;
        let slow = cx.after(SLOW_ATTEMPT, async |_, cx| {
            cx.set_health(Health::Degraded(format!(
                "an attempt has had no answer for {SLOW_ATTEMPT:?}"
            )));
        });
        let attempt = async move { (listener.receive(batch).await, listener) };
        cx.when(attempt, async move |this, (outcome, listener), cx| {
            slow.cancel();
            this.listener = Some(listener);
            let result = match outcome {
                Outcome::Done => Ok(()),
                Outcome::RetryAfter(wait, why) => Err((why, Some(wait))),
                Outcome::Retry(why) | Outcome::Reject(why) => Err((why, None)),
            };
            match &result {
                Ok(()) => this.succeeded(cx),
                Err((why, wait)) => this.failed(why, *wait, cx),
            }
            if let Some(Errand(_, reply)) =
                this.errand.take_if(|Errand(batch, _)| batch.bounds == bounds)
            {
                reply.send(result.map_err(|(why, _)| why));
            }
            this.attempt(cx);
        });
    }

    fn succeeded(&mut self, cx: &Context<Self>) {
        let failures = std::mem::take(&mut self.failures);
        if failures > 0 {
            tracing::info!(actor = %cx.path(), failures, "delivery works again");
        }
        cx.set_health(Health::Good);
    }

    fn failed(&mut self, why: &str, asked: Option<Duration>, cx: &mut Context<Self>) {
        self.failures = self.failures.saturating_add(1);
        let usual = || self.backoff.wait(self.failures);
        let wait = asked.map_or_else(usual, |wait| {
            wait.clamp(self.backoff.first().min(LONGEST_RETRY_AFTER), LONGEST_RETRY_AFTER)
        });
        tracing::warn!(actor = %cx.path(), self.failures, ?wait, why, "a batch was not delivered, and is kept");
        cx.set_health(Health::Degraded(why.into()));
        self.backing_off = true;
        cx.after(wait, async |this, cx| {
            this.backing_off = false;
            this.attempt(cx);
        });
    }
}

impl<L: Listener<Batch>> Actor for Courier<L> {
    type Message = Errand;
    type Handle = CourierHandle;

    async fn handle(&mut self, errand: Errand, cx: &mut Context<Self>) {
        self.errand = Some(errand);
        self.attempt(cx);
    }

    fn report(&self) -> Report {
        Report::default().field("attempts", self.attempts).field("failures in a row", self.failures)
    }
}
