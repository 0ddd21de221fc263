//! One life of an actor, from its factory to its destructor.

use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Poll, ready};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use super::serve::{attend, serve};
use super::{Context, Signals, fairness};
use crate::control::News;
use crate::exit::guarded;
use crate::mailbox::Inbox;
use crate::queue_event::{QueueEvent, Watcher};
use crate::{Actor, BoxError, ExitReason, wake};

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
    pub inbox: Inbox<A::Message>,
    pub build: Build<A>,
    pub conduct: Conduct<W>,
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
                if signals.stop.get().is_none() {
                    ready!(fairness::poll_turn(task));
                }
                signals.found_empty.set(false);
                let life = life.as_mut().as_pin_mut().expect("it is dropped after the last poll");
                let turn = wake::Turn::begin(&mailbox.vitals, task.waker());
                let polled = guarded(|| {
                    if let Poll::Ready(reason) =
                        background.poll_beside(life, &signals.attention, task)
                    {
                        ended = Some(reason);
                    }
                });
                drop(turn);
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
        let actor = match Box::pin(self.start(slot, cx)).await {
            Ok(actor) => actor,
            Err(reason) => return reason,
        };
        let reason = serve(actor, &mut self.inbox, cx, signals, &mut self.conduct).await;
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

    async fn start<'a>(
        &mut self,
        slot: &'a mut Option<A>,
        cx: &mut Context<A>,
    ) -> Result<&'a mut A, ExitReason> {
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
        Ok(actor)
    }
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
