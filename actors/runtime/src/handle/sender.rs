//! One sender's way into a mailbox.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use tokio::task::coop;

use super::{DEFAULT_TIMEOUT, Refusal, SendError, Sending};
use crate::mailbox::{
    Accepted, Baggage, Envelope, Mailbox, NoRoom, Ticket, current_span, is_traced,
};
use crate::metadata::CURRENT;
use crate::timeouts::{Timeout, limit_in_scope};
use crate::{CallError, CallErrorKind, Fault, Metadata};

/// Sends are so cheap that this many count as one step of a tokio task's budget.
const SENDS_PER_STEP: u64 = 8;

pub(super) struct Sender<'a, M> {
    /// A routed handle's mailbox is replaced by the chosen target's.
    pub mailbox: &'a Arc<Mailbox<M>>,
    pub timeout: Timeout,
    pub waits_for_room: bool,
    /// All that is out of the ordinary, so that a plain send has one thing to check. It is dropped by
    /// hand, which keeps the sender's destructor small enough to inline.
    pub detour: ManuallyDrop<Option<Detour>>,
}

#[derive(Default)]
pub(super) struct Detour {
    ticket: Option<Ticket>,
    baggage: Option<Box<Baggage>>,
}

impl<'a, M> Sender<'a, M> {
    #[inline(always)]
    pub fn new(mailbox: &'a Arc<Mailbox<M>>) -> Self {
        let timeout = Timeout::new(Some(DEFAULT_TIMEOUT));
        Self { mailbox, timeout, waits_for_room: true, detour: ManuallyDrop::new(None) }
    }

    pub fn attach(&mut self, metadata: Metadata) {
        self.detour.get_or_insert_default().baggage.get_or_insert_default().metadata = metadata;
    }

    /// Follows the routes from this mailbox, if it has any, to the one that `message` is for.
    pub fn follow_routes(&mut self, message: &mut M) -> Result<(), Refusal> {
        while let Some(routing) = self.mailbox.routing() {
            let baggage = &mut self.detour.get_or_insert_default().baggage;
            let mut sending = Sending { baggage, timeout: self.timeout.limit };
            match routing.route.choose(message, &mut sending) {
                Ok(target) => self.mailbox = &routing.targets[target % routing.targets.len()].0,
                Err(veto) => {
                    baggage.get_or_insert_default().veto = Some(Arc::new(veto));
                    return Err(Refusal::Vetoed);
                }
            }
        }
        Ok(())
    }

    /// Runs the handler of `message` on this thread, if the actor allows that and is idle.
    #[inline(always)]
    pub fn try_direct(
        &mut self,
        task: &mut Context<'_>,
        message: &mut Option<M>,
    ) -> Result<(), Refusal> {
        if self.mailbox.routing().is_some() {
            self.follow_routes(message.as_mut().expect(FINISHED))?;
        }
        if let Some(desk) = self.mailbox.desk.get()
            && self.is_ordinary()
            && coop::has_budget_remaining()
        {
            *message = desk.visit(self.mailbox, message.take().expect(FINISHED));
            spend_budget(task);
        }
        Ok(())
    }

    /// Whether nothing about this send needs the mailbox: metadata, a timeout or a place in line.
    fn is_ordinary(&self) -> bool {
        matches!(*self.detour, None | Some(Detour { ticket: None, baggage: None }))
            && limit_in_scope(self.timeout.limit).is_none_or(|limit| limit == DEFAULT_TIMEOUT)
            && CURRENT.try_with(Metadata::is_empty).unwrap_or(true)
    }

    /// Pushes with `fill` when there is room. Without a `waker` it does not wait.
    #[inline(always)]
    pub fn push(
        &mut self,
        waker: Option<&Waker>,
        fill: impl FnOnce(&mut Vec<Envelope<M>>, usize, Option<Box<Baggage>>),
    ) -> Poll<Result<Accepted, Refusal>> {
        let Detour { ticket, baggage } = self.detour.get_or_insert_default();
        let pushed =
            self.mailbox.queue.push(ticket, waker, |queue, room| fill(queue, room, baggage.take()));
        match (pushed, waker) {
            (Ok(accepted), _) => {
                *self.detour = None;
                Poll::Ready(Ok(accepted))
            }
            (Err(NoRoom::Closed), _) => Poll::Ready(Err(Refusal::Closed)),
            (Err(NoRoom::Full), None) => Poll::Ready(Err(Refusal::Full)),
            (Err(NoRoom::Full), Some(waker)) => self.timeout.poll(waker).map(|()| {
                self.leave_line();
                Err(Refusal::TimedOut)
            }),
        }
    }

    #[inline(always)]
    pub fn push_one(
        &mut self,
        waker: Option<&Waker>,
        message: &mut Option<M>,
    ) -> Poll<Result<Accepted, Refusal>> {
        if self.detour.is_none() && !is_traced() {
            let pushed = self.mailbox.queue.push_at_once(
                #[inline(always)]
                |queue, _| append(queue, message, None),
            );
            if let Some(accepted) = pushed {
                return Poll::Ready(Ok(accepted));
            }
        }
        // Moved, so that the message of a plain send can stay in registers.
        let mut moved = message.take();
        let pushed = self.push_by_detour(waker, &mut moved);
        *message = moved;
        pushed
    }

    #[inline(never)]
    fn push_by_detour(
        &mut self,
        waker: Option<&Waker>,
        message: &mut Option<M>,
    ) -> Poll<Result<Accepted, Refusal>> {
        self.follow_routes(message.as_mut().expect(FINISHED))?;
        if let Some(span) = current_span() {
            self.detour.get_or_insert_default().baggage.get_or_insert_default().span = Some(span);
        }
        self.push(waker, |queue, _, baggage| append(queue, message, baggage))
    }

    /// Sends `message`, leaving it in place unless it was accepted.
    #[inline(always)]
    pub fn poll_send(
        &mut self,
        task: &mut Context<'_>,
        message: &mut Option<M>,
    ) -> Poll<Result<Accepted, Refusal>> {
        // A sender that always finds room must still let its neighbours run. It yields before
        // sending, so that a future dropped while pending has sent nothing.
        if !coop::has_budget_remaining() {
            ready!(coop::poll_proceed(task)).made_progress();
        }
        let waker = self.waits_for_room.then_some(task.waker());
        let accepted = ready!(self.push_one(waker, message))?;
        if accepted.position % SENDS_PER_STEP == 0 {
            spend_budget(task);
        }
        Poll::Ready(Ok(accepted))
    }

    #[cold]
    #[inline(never)]
    fn leave_line(&mut self) {
        if let Some(ticket) = self.detour.take().and_then(|detour| detour.ticket) {
            self.mailbox.queue.leave(ticket);
        }
    }

    fn take_veto(&mut self) -> Option<Arc<Fault>> {
        self.detour.as_mut()?.baggage.as_mut()?.veto.take()
    }

    #[cold]
    pub fn send_error<T>(&mut self, refusal: Refusal, message: T) -> SendError<T> {
        let path = self.mailbox.principal().vitals.path();
        SendError { path, refusal, fault: self.take_veto(), message }
    }

    #[cold]
    pub fn call_error(&mut self, refusal: Refusal) -> CallError {
        let SendError { path, fault, .. } = self.send_error(refusal, ());
        CallError { path, kind: CallErrorKind::Refused(refusal), fault }
    }
}

impl<M> Drop for Sender<'_, M> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.detour.is_some() {
            self.leave_line();
        }
    }
}

const FINISHED: &str = "a send was polled after it had finished";

#[inline(always)]
fn append<M>(queue: &mut Vec<Envelope<M>>, message: &mut Option<M>, baggage: Option<Box<Baggage>>) {
    // Once `push` is known to have room, the envelope is written in place and not by way of the stack.
    while queue.len() == queue.capacity() {
        std::hint::cold_path();
        queue.reserve(1);
    }
    queue.push(Envelope { message: message.take().expect(FINISHED), baggage });
}

pub(super) fn spend_budget(task: &mut Context<'_>) {
    if let Poll::Ready(step) = coop::poll_proceed(task) {
        step.made_progress();
    }
}
