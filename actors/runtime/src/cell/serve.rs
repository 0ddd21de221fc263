//! The loop that gives an actor its messages, its hooks and the results of its background work.

use std::future::poll_fn;
use std::task::{Poll, Waker};

use tracing::{Instrument, Span};

use super::fairness::Slice;
use super::{Conduct, Context, Question, Signals};
use crate::control::Stop;
use crate::inquiry::{Hook, Purpose};
use crate::mailbox::{Baggage, Batch, Envelope, Inbox, Mailbox};
use crate::metadata::CURRENT;
use crate::queue_event::{QueueEvent, Watcher};
use crate::timeouts::Tick;
use crate::{Actor, ExitReason, Inquiry, Report, wake};

/// Handles messages until there is a reason not to. If it `lends` its state, it gives `None` in
/// place of waiting for more.
pub(super) async fn serve<A: Actor>(
    actor: &mut A,
    inbox: &mut Inbox<A::Message>,
    cx: &mut Context<A>,
    signals: &Signals,
    conduct: &mut Conduct<impl Watcher>,
    lends: bool,
) -> Option<ExitReason> {
    let mut slice = Slice::default();
    let mut in_batch = 0;
    loop {
        let mut is_at_limit = false;
        if signals.attention.take() {
            attend(actor, cx).await;
            if let Some(reason) = cx.exit.take() {
                return Some(*reason);
            }
            if signals.stop.get() == Some(Stop::Pause) {
                return Some(ExitReason::Shutdown);
            }
            is_at_limit = cx.is_at_limit(conduct.limits.background);
            if is_at_limit && in_batch == 0 {
                cx.below_limit(conduct.limits.background).await;
                continue;
            }
        }
        if in_batch == 0 {
            match next_wakeup(inbox, cx, &mut slice, lends).await {
                WokenBy::Message => {
                    actor.batch_started(cx).await;
                    conduct.watcher.note(QueueEvent::BatchStarted);
                }
                WokenBy::Attention => continue,
                WokenBy::Closing => return Some(ExitReason::Shutdown),
                WokenBy::Nothing => return None,
                WokenBy::IdleTimer => {
                    actor.idle(cx).await;
                    conduct.watcher.note(QueueEvent::Idle);
                    continue;
                }
            }
            if cx.exit.is_some() {
                continue;
            }
        } else {
            let more = has_more(inbox, signals).await;
            // At the limit, the jobs may be waiting for whatever the end of a batch sets off.
            if !more || in_batch == conduct.limits.batch_size || is_at_limit {
                in_batch = 0;
                if more {
                    actor.batch_limit(cx).await;
                } else {
                    actor.emptied(cx).await;
                    cx.restart_idle_timer();
                }
                conduct.watcher.note(if more {
                    QueueEvent::BatchLimit
                } else {
                    QueueEvent::Emptied
                });
                if is_at_limit {
                    signals.attention.set(true);
                }
                continue;
            }
        }

        let (mailbox, batch) = inbox.parts();
        let before = batch.len();
        let (stride, tick) = slice.stride(before);
        let end = StrideEnd {
            rest: before.saturating_sub(stride.min(conduct.limits.batch_size - in_batch)),
            tick,
            signals,
        };
        // From here on, being abandoned ends the tick.
        if mailbox.is_abandoned() {
            return Some(ExitReason::Stuck);
        }
        mailbox.set_in_hand(true);
        loop {
            let Some(Envelope { message, baggage }) = handle_plain(actor, cx, mailbox, batch, end)
            else {
                break;
            };
            match baggage {
                None => actor.handle(message, cx).await,
                Some(baggage) => {
                    if let Some(handling) = handle_with_baggage(actor, message, cx, baggage) {
                        handling.await;
                    }
                }
            }
            if end.is_reached(batch.len()) {
                break;
            }
        }
        mailbox.set_in_hand(false);

        let handled = before - batch.len();
        in_batch += handled;
        wake::note_messages(handled);
        if slice.is_spent_after(handled, tick) {
            // Unlike waking itself, this also lets the thread's timers and sockets be polled.
            tokio::task::yield_now().await;
            slice.resume();
        }
    }
}

#[inline]
fn has_more<M: Send>(inbox: &mut Inbox<M>, signals: &Signals) -> impl Future<Output = bool> {
    poll_fn(|task| Poll::Ready(look(inbox, signals, task.waker()) == Poll::Ready(true)))
}

/// When to stop handling messages back to back.
#[derive(Clone, Copy)]
struct StrideEnd<'a> {
    /// How many messages to leave in the batch.
    rest: usize,
    tick: Tick,
    signals: &'a Signals,
}

impl StrideEnd<'_> {
    #[inline]
    fn is_reached(self, left: usize) -> bool {
        left == self.rest || self.signals.attention.get() || self.tick.has_passed()
    }
}

/// Handles messages until `end`. It stops early to give back one that needs a future.
///
/// This is not async, so its variables can live in registers.
#[inline]
fn handle_plain<A: Actor>(
    actor: &mut A,
    cx: &mut Context<A>,
    mailbox: &Mailbox<A::Message>,
    batch: &mut Batch<Envelope<A::Message>>,
    end: StrideEnd<'_>,
) -> Option<Envelope<A::Message>> {
    loop {
        let envelope = mailbox.queue.pop(batch)?;
        if envelope.baggage.is_some() {
            return Some(envelope);
        }
        if let Some(message) = actor.handle_plain(envelope.message, cx) {
            return Some(Envelope { message, baggage: None });
        }
        if end.is_reached(batch.len()) {
            return None;
        }
    }
}

/// Handles a message that came with baggage, or gives the future that will.
#[inline(never)]
#[expect(clippy::boxed_local, reason = "unboxing it here keeps that out of the loop")]
fn handle_with_baggage<A: Actor>(
    actor: &mut A,
    mut message: A::Message,
    cx: &mut Context<A>,
    baggage: Box<Baggage>,
) -> Option<impl Future<Output = ()>> {
    let Baggage { span, mut metadata, mut escorts, .. } = *baggage;
    let span = span.unwrap_or_else(Span::none);
    let (message, metadata) = span.in_scope(|| {
        if !escorts.iter_mut().all(|escort| escort.admit(&mut message, &mut metadata)) {
            return None;
        }
        CURRENT.sync_scope(metadata, || Some((actor.handle_plain(message, cx)?, CURRENT.get())))
    })?;
    Some(Box::pin(async move {
        CURRENT.scope(metadata, actor.handle(message, cx)).instrument(span).await;
        drop(escorts);
    }))
}

/// Polls the mailbox. Once it has been found empty, the next message will cause another poll of the
/// actor, so there is no need to take its lock again before that.
#[inline(always)]
fn look<M: Send>(inbox: &mut Inbox<M>, signals: &Signals, waker: &Waker) -> Poll<bool> {
    if signals.found_empty.get() {
        return Poll::Pending;
    }
    let found = inbox.poll_batch(Some(waker));
    signals.found_empty.set(found.is_pending());
    found
}

enum WokenBy {
    Message,
    Attention,
    IdleTimer,
    Closing,
    Nothing,
}

fn next_wakeup<A: Actor>(
    inbox: &mut Inbox<A::Message>,
    cx: &mut Context<A>,
    slice: &mut Slice,
    lends: bool,
) -> impl Future<Output = WokenBy> {
    let mut waited = false;
    poll_fn(move |task| {
        // Orders come first after a wait. Before one, a message gets its turn among the timers.
        if waited && cx.signals.attention.get() {
            return Poll::Ready(WokenBy::Attention);
        }
        Poll::Ready(match look(inbox, &cx.signals, task.waker()) {
            Poll::Ready(true) => WokenBy::Message,
            Poll::Ready(false) => WokenBy::Closing,
            Poll::Pending if cx.signals.attention.get() => WokenBy::Attention,
            Poll::Pending if cx.poll_idle_timer(task).is_ready() => WokenBy::IdleTimer,
            Poll::Pending if lends => WokenBy::Nothing,
            Poll::Pending => {
                waited = true;
                slice.rest();
                return Poll::Pending;
            }
        })
    })
}

/// Takes the results of finished background work, and answers questions.
pub(super) async fn attend<A: Actor>(actor: &mut A, cx: &mut Context<A>) {
    // Counted first, so that work which keeps finishing cannot starve the mailbox.
    for _ in 0..cx.background.finished() {
        if cx.has_failed() {
            return;
        }
        if let Some(step) = cx.background.next_step() {
            step(actor, cx).await;
        }
    }
    while !cx.has_failed()
        && let Some(question) = cx.next_question()
    {
        match question {
            Question::CheckIn(reply) => reply.send(()),
            Question::Report(reply) => reply.send(report_of(actor)),
            Question::Inquire(purpose, inquiry) => {
                Box::pin(take_inquiry(actor, purpose, inquiry, cx)).await;
            }
        }
    }
}

/// A panic is only an error here, so that looking at an actor cannot bring it down.
fn report_of<A: Actor>(actor: &A) -> Result<Report, crate::BoxError> {
    crate::exit::guarded(|| actor.report()).map_err(|why| format!("its report {why}").into())
}

async fn take_inquiry<A: Actor>(
    actor: &mut A,
    purpose: Purpose,
    inquiry: Box<Inquiry>,
    cx: &mut Context<A>,
) {
    match report_of(actor).and_then(|report| report.hook_for(purpose, &inquiry)) {
        Ok(Hook::Inquired) => actor.inquired(*inquiry, cx).await,
        Ok(Hook::Act) => {
            let outcome = actor.act(&inquiry.name, cx).await;
            inquiry.answer(outcome.map(|()| Report::default()));
        }
        Err(refusal) => inquiry.answer(Err(refusal)),
    }
}
