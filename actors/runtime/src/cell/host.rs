//! Running cells on an arbiter.
//!
//! One task polls all of a thread's cells, so that waking a neighbour is a push onto a plain queue.
//! A cell has its own kind of actix context. The usual one would be a third of an idle actor's
//! memory, and would poll the queue of orders for every data message.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::ptr;
use std::sync::Arc;
use std::task::{self, Poll, Waker, ready};

use actix::dev::channel::{self, AddressReceiver};
use actix::dev::{Envelope, EnvelopeProxy, ToEnvelope};
use actix::{ActorContext, ActorState, Addr, Handler, Message};
use actix_rt::ArbiterHandle;
use futures_util::StreamExt;
use futures_util::future::join;
use slab::Slab;
use tokio::sync::{mpsc, oneshot};
use tokio::task::coop;

use super::{Body, Cell, MOST_QUESTIONS, fairness};
use crate::control::Parent;
use crate::exit::guarded;
use crate::mailbox::current_span;
use crate::member::Member;
use crate::wake::{self, Bell, CellWaker, Seat, Turn};
use crate::{metadata, timeouts};

/// Makes cells on one thread. Its queue holds at most the children that have been admitted.
#[derive(Clone)]
pub(crate) struct Host {
    arrivals: mpsc::UnboundedSender<NewCell>,
    pub bell: &'static Bell,
}

struct NewCell {
    body: Box<dyn Body>,
    member: Arc<dyn Member>,
    parent: Parent,
    orders: AddressReceiver<Cell>,
}

impl Host {
    /// A thread may have only one. Under a virtual clock, its order of polls ignores real time.
    pub fn on(arbiter: &ArbiterHandle, real_time: bool) -> Self {
        let ((sender, arrivals), lease) = (mpsc::unbounded_channel(), wake::lease_bell());
        let bell = lease.bell;
        arbiter.spawn_fn(move || {
            fairness::begin(real_time);
            // In one task, so that a cell is polled as soon as its bell has been answered.
            actix_rt::spawn(join(wake::attend(lease), Hosting(arrivals, bell)));
        });
        Self { arrivals: sender, bell }
    }

    /// Makes a cell, whose address is in `member`'s vitals when this returns.
    pub fn add(&self, body: Box<dyn Body>, member: Arc<dyn Member>, parent: Parent) {
        let (sender, orders) = channel::channel(MOST_QUESTIONS);
        member.vitals().cell.get_or_init(|| Addr::new(sender));
        let _ = self.arrivals.send(NewCell { body, member, parent, orders });
    }
}

/// The task that polls a thread's cells. It ends with the thread.
struct Hosting(mpsc::UnboundedReceiver<NewCell>, &'static Bell);

/// A cell is taken from its seat while it is polled.
type Cells = RefCell<Slab<Option<Box<Hosted>>>>;

thread_local! {
    static CELLS: Cells = const { RefCell::new(Slab::new()) };
}

struct Hosted {
    cell: Cell,
    orders: AddressReceiver<Cell>,
    woken: Arc<CellWaker>,
    waker: Waker,
    /// The address of its vitals.
    actor: usize,
}

impl Future for Hosting {
    type Output = ();

    fn poll(self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<()> {
        let Self(arrivals, bell) = self.get_mut();
        let is_idle = CELLS.with(|cells| poll_cells(cells, bell, task));
        // The cells may have spent the whole budget.
        let mut arrival = pin!(coop::unconstrained(poll_fn(|task| arrivals.poll_recv(task))));
        for _ in 0..fairness::ROUND {
            let Poll::Ready(Some(arrival)) = arrival.as_mut().poll(task) else { break };
            seat(arrival, bell);
        }
        if is_idle == Poll::Ready(false) {
            task.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

/// Polls a round of cells. Gives whether that was all of them, or `Pending` if it has yielded.
fn poll_cells(cells: &Cells, bell: &'static Bell, task: &mut task::Context<'_>) -> Poll<bool> {
    for _ in 0..fairness::ROUND {
        let Some(seat) = wake::next_ready(task.waker()) else { return Poll::Ready(true) };
        poll_cell(cells, seat, bell);
        ready!(fairness::make_way(bell, task));
        if !coop::has_budget_remaining() {
            break;
        }
    }
    Poll::Ready(false)
}

impl Drop for Hosting {
    fn drop(&mut self) {
        let cells = CELLS.try_with(RefCell::take).unwrap_or_default();
        cells.into_iter().for_each(|hosted| drop(guarded(|| drop(hosted))));
    }
}

fn seat(NewCell { body, member, parent, orders }: NewCell, bell: &'static Bell) {
    CELLS.with_borrow_mut(|cells| {
        let woken = CellWaker::new(bell, cells.vacant_key());
        let (waker, actor) = (woken.clone().into(), ptr::from_ref(member.vitals()).addr());
        let cell = Cell::new(body, member, parent);
        cells.insert(Some(Box::new(Hosted { cell, orders, woken, waker, actor })));
    });
}

#[inline(always)]
fn poll_cell(cells: &Cells, seat: Seat, bell: &'static Bell) {
    let Some(mut hosted) = cells.borrow_mut().get_mut(seat).and_then(Option::take) else { return };
    let _turn = Turn::begin(bell, seat, &hosted.waker, hosted.actor);
    // An actor's own panics are caught further in. This keeps any other from its neighbours.
    if guarded(|| hosted.poll()).unwrap_or(false) {
        cells.borrow_mut()[seat] = Some(hosted);
    } else {
        cells.borrow_mut().remove(seat);
        let _ = guarded(|| drop(hosted));
    }
}

/// Polls the one ready cell now, inside the poll of the cell that has just called it. It would
/// have come next anyway, and this way its caller need not wait and be woken.
pub(crate) fn give_turn_to_callee(caller: &Waker) {
    // The callee's hooks and jobs must not run under the caller's metadata, deadline or span.
    if !metadata::is_in_scope()
        && !timeouts::has_deadline_in_scope()
        && current_span().is_none()
        && fairness::may_poll_another()
        && let Some((seat, bell)) = wake::only_other_ready(caller)
    {
        CELLS.with(|cells| poll_cell(cells, seat, bell));
    }
}

impl Hosted {
    /// Gives whether the cell is still running.
    #[inline(always)]
    fn poll(&mut self) -> bool {
        let (mut context, mut task) =
            (CellContext { running: true }, task::Context::from_waker(&self.waker));
        if self.woken.was_used() {
            while let Poll::Ready(Some(mut order)) = self.orders.poll_next_unpin(&mut task) {
                order.handle(&mut self.cell, &mut context);
            }
        }
        self.cell.drive(&mut context, &mut task);
        context.running
    }
}

pub(crate) struct CellContext {
    running: bool,
}

impl ActorContext for CellContext {
    fn stop(&mut self) {
        self.running = false;
    }

    fn terminate(&mut self) {
        self.stop();
    }

    fn state(&self) -> ActorState {
        if self.running { ActorState::Running } else { ActorState::Stopped }
    }
}

impl<M: Message<Result = ()> + Send + 'static> ToEnvelope<Cell, M> for CellContext
where
    Cell: Handler<M>,
{
    fn pack(message: M, _: Option<oneshot::Sender<()>>) -> Envelope<Cell> {
        Envelope::with_proxy(Box::new(OneWay(Some(message))))
    }
}

struct OneWay<M>(Option<M>);

impl<M: Message> EnvelopeProxy<Cell> for OneWay<M>
where
    Cell: Handler<M>,
{
    fn handle(&mut self, cell: &mut Cell, context: &mut CellContext) {
        if let Some(message) = self.0.take() {
            cell.handle(message, context);
        }
    }
}
