//! Running cells on an arbiter.
//!
//! One task polls all of a thread's cells, so that waking a neighbour is a push onto a plain queue.
//! A cell has its own kind of actix context. The usual one would be a third of an idle actor's
//! memory, and would poll the queue of orders for every data message.

use std::future::poll_fn;
use std::pin::pin;
use std::ptr;
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use actix::dev::channel::{self, AddressReceiver};
use actix::dev::{Envelope, EnvelopeProxy, ToEnvelope};
use actix::{ActorContext, ActorState, Addr, Handler, Message};
use actix_rt::ArbiterHandle;
use futures_util::StreamExt;
use slab::Slab;
use tokio::sync::{mpsc, oneshot};
use tokio::task::coop;

use super::fairness::Rounds;
use super::{Body, Cell, MOST_QUESTIONS};
use crate::control::Parent;
use crate::exit::guarded;
use crate::member::Member;
use crate::wake::{self, Bell, CellWaker, Lease, Seat, Turn};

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
            let rounds = Rounds::new(real_time);
            actix_rt::spawn(Hosting { arrivals, cells: Slab::new(), bell, rounds }.run(lease));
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
struct Hosting {
    arrivals: mpsc::UnboundedReceiver<NewCell>,
    cells: Slab<Box<Hosted>>,
    bell: &'static Bell,
    rounds: Rounds,
}

struct Hosted {
    cell: Cell,
    orders: AddressReceiver<Cell>,
    woken: Arc<CellWaker>,
    waker: Waker,
    /// The address of its vitals.
    actor: usize,
}

impl Hosting {
    async fn run(mut self, lease: Lease) {
        // In this task, so that a cell is polled as soon as its bell has been answered.
        let mut attendant = pin!(wake::attend(lease));
        poll_fn(|task| {
            if !self.rounds.is_making_way() {
                let _ = attendant.as_mut().poll(task);
                self.poll_cells(task);
                self.seat_arrivals(task);
            }
            Poll::Pending
        })
        .await
    }

    fn poll_cells(&mut self, task: &mut task::Context<'_>) {
        for _ in 0..Rounds::POLLS {
            let Some(seat) = wake::next_ready(task.waker()) else { return };
            self.poll_cell(seat);
            if self.rounds.make_way(self.bell, task).is_pending() {
                return;
            }
            // The cells share this task's budget.
            if !coop::has_budget_remaining() {
                break;
            }
        }
        task.waker().wake_by_ref();
    }

    #[inline(always)]
    fn poll_cell(&mut self, seat: Seat) {
        let Some(hosted) = self.cells.get_mut(seat) else { return };
        let _turn = Turn::begin(self.bell, seat, &hosted.waker, hosted.actor);
        // An actor's own panics are caught further in. This keeps any other from its neighbours.
        if !guarded(|| hosted.poll()).unwrap_or(false) {
            let _ = guarded(|| drop(self.cells.remove(seat)));
        }
    }

    fn seat_arrivals(&mut self, task: &mut task::Context<'_>) {
        // The cells may have spent the whole budget.
        let mut next = pin!(coop::unconstrained(poll_fn(|task| self.arrivals.poll_recv(task))));
        for _ in 0..Rounds::POLLS {
            let Poll::Ready(Some(arrival)) = next.as_mut().poll(task) else { return };
            let NewCell { body, member, parent, orders } = arrival;
            let woken = CellWaker::new(self.bell, self.cells.vacant_key());
            let (waker, actor) = (woken.clone().into(), ptr::from_ref(member.vitals()).addr());
            let cell = Cell::new(body, member, parent);
            self.cells.insert(Box::new(Hosted { cell, orders, woken, waker, actor }));
        }
    }
}

impl Drop for Hosting {
    fn drop(&mut self) {
        self.cells.drain().for_each(|hosted| drop(guarded(|| drop(hosted))));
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
