//! The loop that gives an actor its messages, its hooks and the results of its background work.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use tracing::{Instrument, Span};

use super::{Context, Limits, Question, Signals};
use crate::control::Stop;
use crate::mailbox::{Envelope, Inbox, Mailbox};
use crate::{Actor, ExitReason, clock, wake};

/// Handles messages until there is a reason not to.
pub(super) async fn serve<A: Actor>(
    actor: &mut A,
    inbox: &mut Inbox<A::Message>,
    cx: &mut Context<A>,
    signals: &Signals,
    limits: &Limits,
) -> ExitReason {
    let mut slice = Slice::default();
    let mut in_batch = 0;
    cx.restart_idle_timer();
    loop {
        if signals.attention.take() {
            attend(actor, cx).await;
            if let Some(reason) = cx.exit.take() {
                return *reason;
            }
            if signals.stop.get() == Some(Stop::Pause) {
                return ExitReason::Shutdown;
            }
            if cx.is_at_limit(limits.background) {
                cx.attention().await;
                continue;
            }
        }
        if in_batch == 0 {
            match next_wakeup(inbox, cx, &mut slice).await {
                WokenBy::Message => actor.batch_started(cx).await,
                WokenBy::Attention => continue,
                WokenBy::Closing => return ExitReason::Shutdown,
                WokenBy::IdleTimer => {
                    actor.idle(cx).await;
                    continue;
                }
            }
            if cx.exit.is_some() {
                continue;
            }
        } else if !inbox.has_batch()
            && poll_fn(|task| Poll::Ready(look(inbox, signals, task.waker()))).await
                != Poll::Ready(true)
        {
            in_batch = 0;
            actor.emptied(cx).await;
            cx.restart_idle_timer();
            continue;
        } else if in_batch == limits.batch_size {
            in_batch = 0;
            actor.batch_limit(cx).await;
            continue;
        }

        let (mailbox, batch) = inbox.parts();
        let before = batch.len();
        let rest = before.saturating_sub(slice.stride().min(limits.batch_size - in_batch));
        signals.message_in_hand.set(true);
        loop {
            let Some(Envelope { message, span }) =
                handle_plain(actor, cx, signals, mailbox, batch, rest)
            else {
                break;
            };
            match span {
                None => actor.handle(message, cx).await,
                Some(span) => handle_in_span(actor, message, cx, span).await,
            }
            if batch.len() == rest || signals.attention.get() {
                break;
            }
        }
        signals.message_in_hand.set(false);
        if mailbox.is_abandoned() {
            return ExitReason::Stuck;
        }

        let handled = before - batch.len();
        in_batch += handled;
        wake::note_messages(handled);
        if slice.is_spent_after(handled) {
            // Unlike waking itself, this also lets the thread's timers and sockets be polled.
            tokio::task::yield_now().await;
            slice = Slice::after_yield();
        }
    }
}

/// Pops messages until `rest` are left or something needs attention, and handles them. It stops
/// early to give back one that needs a future.
///
/// This is not async, so its variables can live in registers, which makes it three times as quick.
#[inline]
fn handle_plain<A: Actor>(
    actor: &mut A,
    cx: &mut Context<A>,
    signals: &Signals,
    mailbox: &Mailbox<A::Message>,
    batch: &mut VecDeque<Envelope<A::Message>>,
    rest: usize,
) -> Option<Envelope<A::Message>> {
    while !mailbox.is_abandoned() {
        let envelope = mailbox.queue.pop(batch)?;
        if envelope.span.is_some() {
            return Some(envelope);
        }
        if let Some(message) = actor.handle_plain(envelope.message, cx) {
            return Some(Envelope { message, span: None });
        }
        if batch.len() == rest || signals.attention.get() {
            break;
        }
    }
    None
}

#[cold]
#[expect(clippy::boxed_local, reason = "unboxing it here keeps that out of the loop")]
fn handle_in_span<A: Actor>(
    actor: &mut A,
    message: A::Message,
    cx: &mut Context<A>,
    span: Box<Span>,
) -> impl Future<Output = ()> {
    Box::pin(actor.handle(message, cx).instrument(*span))
}

/// Polls the mailbox. Once it has been found empty, the next message will cause another poll of the
/// actor, so there is no need to take its lock again before that.
#[inline]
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
}

fn next_wakeup<A: Actor>(
    inbox: &mut Inbox<A::Message>,
    cx: &mut Context<A>,
    slice: &mut Slice,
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
            Poll::Pending => {
                (waited, *slice) = (true, Slice::default());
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
            Question::Report(reply) => reply.send(actor.report()),
            Question::Act(action, reply) if actor.report().actions.contains(&&*action) => {
                reply.send(Box::pin(actor.act(&action, cx)).await);
            }
            Question::Act(action, reply) => {
                reply.send(Err(format!("there is no action {action:?}").into()));
            }
        }
    }
}

/// An actor's turn on its thread. The clock is read between strides of messages, which lengthen
/// while there is time left, and not at all for a lone message.
#[derive(Default)]
struct Slice {
    messages: usize,
    since: Option<Instant>,
}

impl Slice {
    const TIME: Duration = Duration::from_micros(500);
    const LONGEST_STRIDE: usize = 128;
    /// Ends a turn where time does not pass, as in the test kit.
    const MESSAGES: usize = 1 << 16;

    fn after_yield() -> Self {
        Self { messages: 1, since: Some(clock::now()) }
    }

    #[inline]
    fn stride(&self) -> usize {
        self.messages.clamp(1, Self::LONGEST_STRIDE)
    }

    #[inline]
    fn is_spent_after(&mut self, messages: usize) -> bool {
        self.messages += messages;
        self.messages > 1 && {
            let now = clock::now();
            now - *self.since.get_or_insert(now) > Self::TIME || self.messages >= Self::MESSAGES
        }
    }
}
