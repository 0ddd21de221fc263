//! The actor that offers a batch to its destination until it is taken.

use std::time::Duration;

use callboard_runtime::{
    Actor, Backoff, Context, Handle, Health, Listener, Outcome, Reply, Report,
};

use crate::Batch;

/// How long a stop waits for an attempt in flight. Its batch is kept either way; waiting only
/// spares the destination a repeat.
const LAST_CHANCE: Duration = Duration::from_millis(500);
/// A longer wait than this, asked for by a destination, is cut to it.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60 * 60);

pub(crate) enum Errand {
    /// Answered when the batch has been taken. It replaces any batch that came before.
    Deliver(Batch, Reply<()>),
    /// Gives the batch up, after the attempt in flight.
    StandDown,
    LastError(Reply<Option<String>>),
}

pub(crate) type CourierHandle = Handle<Errand>;

pub(crate) struct Courier<L> {
    /// `None` while an attempt is in flight.
    listener: Option<L>,
    backoff: Backoff,
    errand: Option<(Batch, Reply<()>)>,
    backing_off: bool,
    standing_down: bool,
    /// Failures in a row, and why the last one failed.
    failing: Option<(u32, String)>,
    attempts: u64,
}

impl<L: Listener<Batch>> Courier<L> {
    pub fn new(listener: L, backoff: Backoff) -> Self {
        let listener = Some(listener);
        Self {
            listener,
            backoff,
            errand: None,
            backing_off: false,
            standing_down: false,
            failing: None,
            attempts: 0,
        }
    }

    fn attempt(&mut self, cx: &mut Context<Self>) {
        if self.standing_down {
            self.errand = None;
        }
        let Some((batch, _)) = self.errand.as_ref().filter(|_| !self.backing_off) else { return };
        let Some(mut listener) = self.listener.take() else { return };
        let (batch, bounds) = (batch.clone(), batch.bounds);
        self.attempts += 1;
        let attempt = async move { (listener.receive(batch).await, listener) };
        cx.when(attempt, async move |this, (outcome, listener), cx| {
            this.listener = Some(listener);
            match outcome {
                Outcome::Done => {
                    if let Some((_, reply)) =
                        this.errand.take_if(|(batch, _)| batch.bounds == bounds)
                    {
                        reply.send(());
                    }
                    this.succeeded(cx);
                }
                Outcome::RetryAfter(wait, why) => this.failed(why, Some(wait), cx),
                Outcome::Retry(why) => this.failed(why, None, cx),
                other => this.failed(format!("{other:?}"), None, cx),
            }
            this.attempt(cx);
        });
    }

    fn succeeded(&mut self, cx: &Context<Self>) {
        if let Some((failures, _)) = self.failing.take() {
            tracing::info!(actor = %cx.path(), failures, "delivery works again");
            cx.set_health(Health::Good);
        }
    }

    fn failed(&mut self, why: String, asked: Option<Duration>, cx: &mut Context<Self>) {
        let failures = self.failing.as_ref().map_or(1, |(failures, _)| failures.saturating_add(1));
        let wait =
            asked.map_or_else(|| self.backoff.wait(failures), |wait| wait.min(LONGEST_RETRY_AFTER));
        tracing::warn!(actor = %cx.path(), failures, ?wait, why, "a batch was not delivered, and is kept");
        cx.set_health(Health::Degraded(why.clone()));
        self.failing = Some((failures, why));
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
        match errand {
            Errand::Deliver(batch, reply) => {
                (self.errand, self.standing_down) = (Some((batch, reply)), false);
                self.attempt(cx);
            }
            Errand::StandDown if self.listener.is_some() => self.errand = None,
            Errand::StandDown => {
                self.standing_down = true;
                cx.after(LAST_CHANCE, async |this, cx| this.attempt(cx));
            }
            Errand::LastError(reply) => {
                reply.send(self.failing.as_ref().map(|(_, why)| why.clone()))
            }
        }
    }

    fn report(&self) -> Report {
        let report = Report::default().field("attempts", self.attempts);
        match &self.failing {
            Some((failures, why)) => {
                report.field("failures in a row", *failures).field("last error", why.clone())
            }
            None => report,
        }
    }
}
