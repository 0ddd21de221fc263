//! Running cells on an arbiter.
//!
//! A cell has its own kind of actix context. The usual one would be a third of an idle actor's
//! memory, and would poll the queue of orders for every data message.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self, Poll, Wake, Waker};

use actix::dev::channel::{self, AddressReceiver};
use actix::dev::{Envelope, EnvelopeProxy, ToEnvelope};
use actix::{ActorContext, ActorState, Addr, Handler, Message};
use actix_rt::ArbiterHandle;
use futures_util::StreamExt;
use tokio::sync::{mpsc, oneshot};

use super::{Body, Cell, MOST_QUESTIONS};
use crate::control::Parent;
use crate::member::Member;
use crate::wake;

/// Makes cells on one thread. Its queue holds at most the children that have been admitted.
pub(crate) struct Host(mpsc::UnboundedSender<NewCell>);

struct NewCell {
    body: Box<dyn Body>,
    member: Arc<dyn Member>,
    parent: Parent,
    orders: AddressReceiver<Cell>,
}

impl Host {
    pub fn on(arbiter: &ArbiterHandle) -> Self {
        let (sender, mut cells) = mpsc::unbounded_channel();
        arbiter.spawn(async move {
            while let Some(NewCell { body, member, parent, orders }) = cells.recv().await {
                wake::note_work();
                actix_rt::spawn(run(Cell::new(body, member, parent), orders));
            }
        });
        Self(sender)
    }

    /// Makes a cell, whose address is in `member`'s vitals when this returns.
    pub fn add(&self, body: Box<dyn Body>, member: Arc<dyn Member>, parent: Parent) {
        let (sender, orders) = channel::channel(MOST_QUESTIONS);
        member.vitals().cell.get_or_init(|| Addr::new(sender));
        let _ = self.0.send(NewCell { body, member, parent, orders });
    }
}

fn run(mut cell: Cell, mut orders: AddressReceiver<Cell>) -> impl Future<Output = ()> {
    let (mut context, mut ordered) = (CellContext { running: true }, None);
    poll_fn(move |task| {
        // A tokio task keeps one waker for life.
        let ordered = ordered.get_or_insert_with(|| {
            Arc::new(Ordered { flag: true.into(), task: task.waker().clone() })
        });
        if ordered.flag.load(Ordering::Relaxed) && ordered.flag.swap(false, Ordering::AcqRel) {
            let waker = Waker::from(ordered.clone());
            while let Poll::Ready(Some(mut order)) =
                orders.poll_next_unpin(&mut task::Context::from_waker(&waker))
            {
                order.handle(&mut cell, &mut context);
            }
        }
        cell.drive(&mut context, task);
        if context.running { Poll::Pending } else { Poll::Ready(()) }
    })
}

/// Wakes a cell's task, and tells it that this is about an order.
struct Ordered {
    flag: AtomicBool,
    task: Waker,
}

impl Wake for Ordered {
    fn wake(self: Arc<Self>) {
        self.flag.store(true, Ordering::Release);
        self.task.wake_by_ref();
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
