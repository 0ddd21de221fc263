//! One life of an actor, from its factory to its destructor.

use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use super::serve::{attend, serve};
use super::{Context, Signals};
use crate::control::News;
use crate::desk::Lend;
use crate::exit::guarded;
use crate::mailbox::Inbox;
use crate::queue_event::{QueueEvent, Watcher};
use crate::{Actor, BoxError, Direct, ExitReason};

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

/// How an actor is run. A watcher of `()` takes no room.
pub(crate) struct Conduct<W> {
    pub limits: Limits,
    pub watcher: W,
}

/// The idle time of a watched actor that has none of its own.
const WATCHED_IDLE: Duration = Duration::from_secs(1);

type Build<A> = Box<dyn FnMut() -> LocalBoxFuture<'static, Result<A, BoxError>> + Send>;

pub(crate) struct Blueprint<A: Actor, W> {
    inbox: Inbox<A::Message>,
    build: Build<A>,
    conduct: Conduct<W>,
    desk: Option<Arc<dyn Lend<A>>>,
}

impl<A: Actor, W: Watcher> Body for Blueprint<A, W> {
    fn limits(&mut self) -> &mut Limits {
        &mut self.conduct.limits
    }

    fn incarnate(
        mut self: Box<Self>,
        signals: Rc<Signals>,
    ) -> LocalBoxFuture<'static, (Box<dyn Body>, ExitReason)> {
        Box::pin(async move {
            let reason = self.contain(&signals).await;
            self.inbox.mailbox.lose_message_in_hand();
            (self as Box<dyn Body>, reason)
        })
    }
}

impl<A: Actor, W: Watcher> Blueprint<A, W> {
    /// A watcher would miss the calls that callers run themselves.
    const LENDS: bool = A::DIRECT.is_some() && !W::WATCHES;

    pub fn new(inbox: Inbox<A::Message>, build: Build<A>, conduct: Conduct<W>) -> Self {
        let desk = A::DIRECT.filter(|_| Self::LENDS).map(Direct::desk);
        if let Some(desk) = &desk {
            inbox.mailbox.desk.get_or_init(|| desk.clone());
        }
        Self { inbox, build, conduct, desk }
    }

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
            let mut life = pin!(Some(self.live(&mut actor, &mut cx, signals)));
            // Kept apart, since passing it up through every poll costs more than the poll.
            let mut ended = None;
            poll_fn(|task| {
                if signals.kill.borrow().is_some() {
                    return Poll::Ready(());
                }
                signals.found_empty.set(false);
                let life = life.as_mut().as_pin_mut().expect("it is dropped after the last poll");
                let polled = guarded(|| {
                    if let Poll::Ready(reason) =
                        background.poll_beside(life, &signals.attention, task)
                    {
                        ended = Some(reason);
                    }
                });
                if let Err(panic) = polled {
                    ended = Some(panic);
                }
                mailbox.queue.share_room();
                if ended.is_some() { Poll::Ready(()) } else { Poll::Pending }
            })
            .await;
            let reason =
                ended.or_else(|| signals.kill.borrow().clone()).unwrap_or(ExitReason::Killed);
            first_failure(reason, guarded(|| life.set(None)))
        };
        // It was cut off while it was idle.
        reason = first_failure(reason, self.recall(&mut actor));
        reason = first_failure(reason, guarded(|| background.clear()));
        first_failure(reason, guarded(|| drop(actor)))
    }

    async fn live(
        &mut self,
        slot: &mut Option<A>,
        cx: &mut Context<A>,
        signals: &Signals,
    ) -> ExitReason {
        // Boxed, like all that is rare, to keep an idle actor small.
        if let Err(reason) = Box::pin(self.start(slot, cx)).await {
            return reason;
        }
        cx.restart_idle_timer();
        let (actor, reason) = loop {
            let Self { inbox, conduct, .. } = self;
            let actor = slot.as_mut().expect("it is lent only while it waits below");
            if let Some(reason) = serve(actor, inbox, cx, signals, conduct, Self::LENDS).await {
                break (actor, reason);
            }
            self.desk.iter().zip(slot.take()).for_each(|(desk, actor)| desk.lend(actor));
            next_poll().await;
            if let Err(panic) = self.recall(slot) {
                return panic;
            }
        };
        if reason.is_failure() {
            return reason;
        }
        // Its place may have been taken, and its stop hooks would undo its successor's work.
        if cx.mailbox.is_abandoned() {
            return ExitReason::Stuck;
        }
        let wound_down = Box::pin(async {
            // An actor that stops by itself has no supervisor timing it.
            let unwatched = signals.stop.get().is_none();
            let limit = async {
                match unwatched {
                    true => tokio::time::sleep(self.conduct.limits.stop_within).await,
                    false => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                wound_down = wind_down(actor, cx) => wound_down,
                () = limit => Err(ExitReason::Killed),
            }
        });
        let wound_down = wound_down.await;
        first_failure(reason, wound_down.map(|()| self.conduct.watcher.note(QueueEvent::Stopped)))
    }

    /// Takes back the state, if it is lent. It is an error if a caller's handler panicked with it.
    fn recall(&self, slot: &mut Option<A>) -> Result<(), ExitReason> {
        let Some((actor, panic)) = self.desk.as_ref().and_then(|desk| desk.recall()) else {
            return Ok(());
        };
        *slot = Some(actor);
        self.inbox.mailbox.set_in_hand(panic.is_some());
        panic.map_or(Ok(()), Err)
    }

    async fn start(&mut self, slot: &mut Option<A>, cx: &mut Context<A>) -> Result<(), ExitReason> {
        // An order to start can outlast the system, on a thread that was blocked.
        if cx.mailbox.is_abandoned() {
            return Err(ExitReason::Stuck);
        }
        let actor = slot.insert((self.build)().await.map_err(ExitReason::failed)?);
        if W::WATCHES && A::IDLE_AFTER.is_none() {
            cx.idle_after(WATCHED_IDLE);
        }
        actor.started(cx).await.map_err(ExitReason::failed)?;
        if let Some(failure) = cx.exit.take_if(|reason| reason.is_failure()) {
            return Err(*failure);
        }
        self.conduct.watcher.note(QueueEvent::Started);
        cx.mailbox.vitals.record_start();
        cx.signals.tell_parent(News::Started);
        Ok(())
    }
}

/// Waits for whatever wakes the actor next.
fn next_poll() -> impl Future<Output = ()> {
    let mut waited = false;
    poll_fn(
        move |_| if std::mem::replace(&mut waited, true) { Poll::Ready(()) } else { Poll::Pending },
    )
}

async fn wind_down<A: Actor>(actor: &mut A, cx: &mut Context<A>) -> Result<(), ExitReason> {
    let check = |cx: &mut Context<A>| match cx.exit.take() {
        Some(reason) if reason.is_failure() => Err(*reason),
        _ => Ok(()),
    };
    cx.background.end_timers();
    attend(actor, cx).await;
    check(cx)?;
    actor.stopping(cx).await;
    check(cx)?;
    while cx.background.len() > 0 {
        cx.attention().await;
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
