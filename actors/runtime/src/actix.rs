//! Working with existing actix actors.

use std::cell::Cell;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{self, Poll};

use actix::dev::channel::{self, AddressReceiver};
use actix::dev::{AsyncContextParts, ContextFut, ContextParts, EnvelopeProxy};
use actix::{
    ActorContext, ActorFuture, ActorState, Addr, AsyncContext, AtomicResponse, Handler, Message,
    Recipient,
};
use futures_util::StreamExt;
use parking_lot::Mutex;

use crate::member::OutsideQueue;
use crate::{Actor, BoxError, Child, Context, Handle};

/// Puts an actix actor under a supervisor. Its [`Addr`] is what adding the child gives back.
///
/// The address and its queued messages outlive a panic, after which `factory` builds a fresh
/// actor. Stopping its context is a normal exit, and a shutdown handles what is queued first. The
/// queue is still actix's own, so it is not bounded and does not show in snapshots.
///
/// ```
/// # use callboard_runtime::{Blocking, Supervisor};
/// struct Legacy;
///
/// impl actix::Actor for Legacy {
///     type Context = actix::Context<Self>;
/// }
///
/// let mut app = Supervisor::new("app");
/// let legacy = app.child("legacy", callboard_runtime::actix::supervise(|_| Legacy));
/// let system = app.start().blocking()?;
/// assert!(legacy.connected());
/// # Ok::<(), callboard_runtime::BoxError>(())
/// ```
pub fn supervise<A>(
    factory: impl FnMut(&mut actix::Context<A>) -> A + Send + 'static,
) -> Child<Addr<A>>
where
    A: actix::Actor<Context = actix::Context<A>>,
{
    let (sender, receiver) = channel::channel(16);
    let lasting = Arc::new(Lasting {
        receiver: Mutex::new(receiver),
        taken: AtomicU64::new(0),
        factory: Mutex::new(Box::new(factory)),
    });
    let (address, connection) = (Addr::new(sender.clone()), sender);
    let (keep_alive, declared) = crate::declare::<Handle<()>>();
    declared.0.mailbox.vitals.state.lock().rare_mut().outside_queue =
        Some(Arc::downgrade(&lasting) as _);
    let host = Child::declared(declared, move || {
        // Without these two, dropping the last address would end the actor.
        let _ = (&connection, &keep_alive);
        Host { lasting: lasting.clone(), wind_down: Rc::default() }
    });
    host.map_handle(|_| address)
}

/// An actix [`Recipient`] that gives each message to `forward`, one at a time and in order.
///
/// `forward` usually calls a Callboard handle, and turns its result into the actix message's. Like
/// any actix actor, this must be made on an actix thread, which Callboard's threads are.
///
/// ```
/// # use callboard_runtime::{Supervisor, service};
/// # #[derive(Default)] struct Total(u32);
/// # #[service(crate = callboard_runtime)]
/// # impl Total { pub fn add(&mut self, n: u32) -> u32 { self.0 += n; self.0 } }
/// struct Add(u32);
///
/// impl actix::Message for Add {
///     type Result = Option<u32>;
/// }
///
/// # actix::System::new().block_on(async {
/// # let mut app = Supervisor::new("app");
/// # let total = app.child("total", Total::default);
/// # let _system = app.start().await.unwrap();
/// let recipient = callboard_runtime::actix::recipient(async move |Add(n)| total.add(n).await.ok());
/// assert_eq!(recipient.send(Add(2)).await, Ok(Some(2)));
/// # });
/// ```
pub fn recipient<M>(forward: impl AsyncFn(M) -> M::Result + 'static) -> Recipient<M>
where
    M: Message<Result: Send> + Send + 'static,
{
    actix::Actor::start(Bridge(Rc::new(forward))).recipient()
}

struct Bridge<F>(Rc<F>);

impl<F: 'static> actix::Actor for Bridge<F> {
    type Context = actix::Context<Self>;
}

impl<M: Message + 'static, F: AsyncFn(M) -> M::Result + 'static> Handler<M> for Bridge<F> {
    type Result = AtomicResponse<Self, M::Result>;

    fn handle(&mut self, message: M, _: &mut Self::Context) -> Self::Result {
        let forward = self.0.clone();
        AtomicResponse::new(Box::pin(actix::fut::wrap_future(
            async move { forward(message).await },
        )))
    }
}

type ActixFactory<A> = Box<dyn FnMut(&mut actix::Context<A>) -> A + Send>;

/// What outlives an incarnation of the actix actor.
struct Lasting<A: actix::Actor<Context = actix::Context<A>>> {
    receiver: Mutex<AddressReceiver<A>>,
    taken: AtomicU64,
    factory: Mutex<ActixFactory<A>>,
}

impl<A: actix::Actor<Context = actix::Context<A>>> OutsideQueue for Lasting<A> {
    fn is_empty(&self) -> bool {
        self.receiver.lock().is_empty()
    }

    fn taken(&self) -> u64 {
        self.taken.load(Ordering::Relaxed)
    }
}

/// The Callboard actor that runs an actix actor as its background work.
struct Host<A: actix::Actor<Context = actix::Context<A>>> {
    lasting: Arc<Lasting<A>>,
    wind_down: Rc<WindDown>,
}

#[derive(Default)]
struct WindDown {
    /// Whether to handle what is queued before stopping. `None` until the stop.
    drain: Cell<Option<bool>>,
    pump: Cell<Option<task::Waker>>,
}

impl<A: actix::Actor<Context = actix::Context<A>>> Actor for Host<A> {
    type Message = ();
    type Handle = Handle<()>;

    async fn handle(&mut self, (): (), _: &mut Context<Self>) {}

    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        let mut context = actix::Context::new();
        // This makes `context.address()` the lasting one.
        *context.parts() = ContextParts::new(self.lasting.receiver.lock().sender_producer());
        let actor = self.lasting.factory.lock()(&mut context);
        context.spawn(Pump { lasting: self.lasting.clone(), wind_down: self.wind_down.clone() });
        let mut guest = Guest(Some(context.into_future(actor)));
        // The first poll runs its `started`, which belongs to the ordered start.
        if poll_fn(|task| Poll::Ready(guest.poll(task))).await.is_ready() {
            cx.stop();
        } else {
            cx.spawn(poll_fn(move |task| guest.poll(task)), async |_, (), cx| cx.stop());
        }
        Ok(())
    }

    async fn stopping(&mut self, cx: &mut Context<Self>) {
        self.wind_down.drain.set(Some(crate::ActorHandle::is_closed(&cx.handle())));
        if let Some(pump) = self.wind_down.pump.take() {
            pump.wake();
        }
    }
}

struct Guest<A: actix::Actor<Context = actix::Context<A>>>(
    Option<ContextFut<A, actix::Context<A>>>,
);

impl<A: actix::Actor<Context = actix::Context<A>>> Guest<A> {
    fn poll(&mut self, task: &mut task::Context<'_>) -> Poll<()> {
        let Some(running) = &mut self.0 else { return Poll::Ready(()) };
        catch_unwind(AssertUnwindSafe(|| Pin::new(running).poll(task))).unwrap_or_else(|panic| {
            // Dropped before the panic goes on, since a second one while unwinding would abort.
            let _ = catch_unwind(AssertUnwindSafe(|| drop(Self(self.0.take()))));
            resume_unwind(panic)
        })
    }
}

impl<A: actix::Actor<Context = actix::Context<A>>> Drop for Guest<A> {
    fn drop(&mut self) {
        // Otherwise actix would run the stop hooks of an actor that failed half-way.
        if let Some(running) = &mut self.0 {
            running.ctx().terminate();
        }
    }
}

/// Feeds an incarnation from the lasting queue.
struct Pump<A: actix::Actor<Context = actix::Context<A>>> {
    lasting: Arc<Lasting<A>>,
    wind_down: Rc<WindDown>,
}

impl<A: actix::Actor<Context = actix::Context<A>>> ActorFuture<A> for Pump<A> {
    type Output = ();

    fn poll(
        self: Pin<&mut Self>,
        actor: &mut A,
        context: &mut actix::Context<A>,
        task: &mut task::Context<'_>,
    ) -> Poll<()> {
        self.wind_down.pump.set(Some(task.waker().clone()));
        let drain = self.wind_down.drain.get();
        // tokio's budget is renewed only when the thread has been given up, which makes it the one
        // count that actix's own loop cannot defeat.
        while !context.waiting() && context.state() == ActorState::Running {
            let step = std::task::ready!(tokio::task::coop::poll_proceed(task));
            let next = match drain {
                Some(false) => Poll::Pending,
                _ => self.lasting.receiver.lock().poll_next_unpin(task),
            };
            match next {
                Poll::Ready(Some(mut envelope)) => {
                    self.lasting.taken.fetch_add(1, Ordering::Relaxed);
                    envelope.handle(actor, context);
                }
                _ if drain.is_some() => context.stop(),
                _ => break,
            }
            step.made_progress();
        }
        Poll::Pending
    }
}
