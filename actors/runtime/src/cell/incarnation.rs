//! One life of an actor, from its factory to its destructor.

use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use tracing::Instrument;

use super::{Context, Question, Signals};
use crate::control::{News, Stop};
use crate::exit::guarded;
use crate::mailbox::{Envelope, Inbox};
use crate::{Actor, BoxError, ExitReason, clock, wake};

/// An actor that is not running, whatever its type.
pub(crate) trait Body: Send {
    fn limits(&mut self) -> &mut Limits;

    /// Runs one incarnation. It never panics, and it ends in the first poll after a kill.
    fn incarnate(
        self: Box<Self>,
        signals: Rc<Signals>,
    ) -> LocalBoxFuture<'static, (Box<dyn Body>, ExitReason)>;
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub batch_size: usize,
    pub background: usize,
    pub stop_within: Duration,
}

type Build<A> = Box<dyn FnMut() -> LocalBoxFuture<'static, Result<A, BoxError>> + Send>;

pub(crate) struct Blueprint<A: Actor> {
    pub inbox: Inbox<A::Message>,
    pub build: Build<A>,
    pub limits: Limits,
}

impl<A: Actor> Body for Blueprint<A> {
    fn limits(&mut self) -> &mut Limits {
        &mut self.limits
    }

    fn incarnate(
        mut self: Box<Self>,
        signals: Rc<Signals>,
    ) -> LocalBoxFuture<'static, (Box<dyn Body>, ExitReason)> {
        Box::pin(async move {
            let reason = self.contain(&signals).await;
            if signals.message_in_hand.take() {
                self.inbox.mailbox.lose_message_in_hand();
            }
            (self as Box<dyn Body>, reason)
        })
    }
}

impl<A: Actor> Blueprint<A> {
    /// Runs [`Self::live`] and the background work, catching every panic.
    ///
    /// The actor is kept outside the future that may panic. Dropped while that unwinds, a second
    /// panic in its destructor would abort the process.
    async fn contain(&mut self, signals: &Rc<Signals>) -> ExitReason {
        let mailbox = self.inbox.mailbox.clone();
        let mut cx = Context::new(mailbox.clone(), signals.clone());
        let background = cx.background.clone();
        let mut actor = None;
        let mut reason = {
            let mut life = pin!(Some(self.live(&mut actor, &mut cx)));
            let reason = poll_fn(|task| {
                if let Some(reason) = &*signals.kill.borrow() {
                    return Poll::Ready(reason.clone());
                }
                let id = std::ptr::from_ref(&mailbox.vitals).addr();
                let life = life.as_mut().as_pin_mut().expect("it is dropped after the last poll");
                let polled = wake::turn(id, task.waker().data(), || {
                    guarded(|| background.poll_beside(life, &signals.attention, task))
                });
                mailbox.queue.share_room();
                polled.unwrap_or_else(Poll::Ready)
            });
            let reason = reason.await;
            first_failure(reason, guarded(|| life.set(None)))
        };
        reason = first_failure(reason, guarded(|| background.clear()));
        first_failure(reason, guarded(|| drop(actor)))
    }

    async fn live(&mut self, slot: &mut Option<A>, cx: &mut Context<A>) -> ExitReason {
        // An order to start can outlast the system, on a thread that was blocked.
        if cx.mailbox.is_abandoned() {
            return ExitReason::Stuck;
        }
        let actor = match (self.build)().await {
            Ok(actor) => slot.insert(actor),
            Err(error) => return ExitReason::failed(error),
        };
        if let Err(error) = actor.started(cx).await {
            return ExitReason::failed(error);
        }
        if let Some(failure) = cx.exit.take_if(|reason| reason.is_failure()) {
            return *failure;
        }
        cx.mailbox.vitals.record_start();
        cx.signals.tell_parent(News::Started);
        let reason = self.serve(actor, cx).await;
        if reason.is_failure() {
            return reason;
        }
        // Boxed, like all that is rare, to keep an idle actor small.
        let wound_down = Box::pin(wind_down(actor, cx, self.limits.stop_within)).await;
        first_failure(reason, wound_down)
    }

    /// Handles messages until there is a reason not to.
    async fn serve(&mut self, actor: &mut A, cx: &mut Context<A>) -> ExitReason {
        let Self { inbox, limits, .. } = self;
        let mut slice = Slice::default();
        let mut in_batch = 0;
        cx.restart_idle_timer();
        loop {
            if cx.signals.attention.take() {
                attend(actor, cx).await;
                if let Some(reason) = cx.exit.take() {
                    return *reason;
                }
                if cx.signals.stop.get() == Some(Stop::Pause) {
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
            } else if inbox.poll_batch(None) != Poll::Ready(true) {
                in_batch = 0;
                actor.emptied(cx).await;
                cx.restart_idle_timer();
                continue;
            } else if in_batch == limits.batch_size {
                in_batch = 0;
                actor.batch_limit(cx).await;
                continue;
            }
            if inbox.mailbox.is_abandoned() {
                return ExitReason::Stuck;
            }
            let Some(Envelope { message, span }) = inbox.pop() else { continue };
            cx.signals.message_in_hand.set(true);
            match span {
                None => actor.handle(message, cx).await,
                Some(span) => Box::pin(actor.handle(message, cx).instrument(*span)).await,
            }
            cx.signals.message_in_hand.set(false);
            in_batch += 1;
            if slice.is_spent() {
                // Unlike waking itself, this also lets the thread's timers and sockets be polled.
                tokio::task::yield_now().await;
                slice = Slice::after_yield();
            }
        }
    }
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
        Poll::Ready(match inbox.poll_batch(Some(task.waker())) {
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
async fn attend<A: Actor>(actor: &mut A, cx: &mut Context<A>) {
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

async fn wind_down<A: Actor>(
    actor: &mut A,
    cx: &mut Context<A>,
    limit: Duration,
) -> Result<(), ExitReason> {
    let check = |cx: &mut Context<A>| match cx.exit.take() {
        Some(reason) if reason.is_failure() => Err(*reason),
        _ => Ok(()),
    };
    cx.background.end_timers();
    attend(actor, cx).await;
    check(cx)?;
    actor.stopping(cx).await;
    check(cx)?;
    // An actor that stops by itself has no supervisor timing it.
    let deadline = cx.clock().after(limit);
    while cx.background.len() > 0 {
        let woken = tokio::time::timeout_at(deadline.into(), cx.attention()).await;
        woken.map_err(|_| ExitReason::Killed)?;
        cx.signals.attention.set(false);
        attend(actor, cx).await;
        check(cx)?;
    }
    actor.stopped(cx).await;
    check(cx)
}

fn first_failure(reason: ExitReason, later: Result<(), ExitReason>) -> ExitReason {
    match later {
        Err(later) if !reason.is_failure() => later,
        _ => reason,
    }
}

/// An actor's turn on its thread. The clock is read rarely, and not at all for a lone message.
#[derive(Default)]
struct Slice {
    messages: u32,
    since: Option<Instant>,
}

impl Slice {
    const TIME: Duration = Duration::from_micros(500);
    /// Ends a turn where time does not pass, as in the test kit.
    const MESSAGES: u32 = 1 << 16;

    fn after_yield() -> Self {
        Self { messages: 1, since: Some(clock::now()) }
    }

    #[inline]
    fn is_spent(&mut self) -> bool {
        self.messages += 1;
        let due = self.messages.is_multiple_of(64) || self.messages.is_power_of_two();
        due && self.messages > 1 && {
            let now = clock::now();
            now - *self.since.get_or_insert(now) > Self::TIME || self.messages >= Self::MESSAGES
        }
    }
}
