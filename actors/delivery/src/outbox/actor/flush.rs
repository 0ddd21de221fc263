//! Callers that wait for the backlog to leave.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use callboard_priority::Seat;
use callboard_runtime::Reply;

use super::OutboxActor;
use super::slot::Slot;
use crate::OutboxError;

type Answer = Reply<Result<(), OutboxError>>;

/// One caller, of whom each lane that it waits for holds a share.
#[derive(Clone)]
pub(super) struct Flush(Rc<RefCell<Option<Answer>>>);

impl Flush {
    /// Gives up this share. The last one answers.
    fn done(self) {
        Rc::into_inner(self.0)
            .and_then(RefCell::into_inner)
            .into_iter()
            .for_each(|reply| reply.send(Ok(())));
    }

    fn is_awaited(&self) -> bool {
        self.0.borrow().as_ref().is_some_and(Reply::is_awaited)
    }
}

impl Slot {
    pub(super) fn answer_flushes(&mut self) {
        // A caller may go on to look at the dead letters.
        if self.flushes.is_empty() || self.backlog.awaits_write() {
            return;
        }
        let head = self.backlog.record.head();
        while let Some((_, flush)) = self.flushes.pop_front_if(|(end, _)| *end <= head) {
            flush.done();
        }
        if let Some(why) = self.hold().filter(|_| self.removal.is_none() || self.is_kept()) {
            for reply in self.flushes.drain(..).filter_map(|(_, flush)| flush.0.take()) {
                reply.send(Err(OutboxError::Held { tag: self.tag.clone(), why: why.clone() }));
            }
        }
    }
}

impl OutboxActor {
    /// The flush rides with the next write, so that it covers the pushes that came before it.
    pub(super) fn take_flush(&mut self, tag: Option<Arc<str>>, reply: Answer) {
        let seats = self.seats(tag.as_deref());
        for seat in &seats {
            let Some(slot) = self.lanes.get_mut(*seat) else { continue };
            if slot.in_write || slot.backlog.unbatched() > 0 || !slot.pushes.is_empty() {
                slot.open.flush = true;
                self.refresh(*seat);
            }
        }
        self.commit.waiting.flushes.retain(|(_, flush)| flush.is_awaited());
        self.commit.waiting.flushes.push((seats, Flush(Rc::new(Some(reply).into()))));
        self.commit.hurry();
    }

    pub(super) fn start_flush(&mut self, seats: Vec<Seat>, flush: Flush) {
        for seat in seats {
            let Some(slot) = self.lanes.get_mut(seat) else { continue };
            if slot.flushes.len().is_power_of_two() {
                slot.flushes.retain(|(_, flush)| flush.is_awaited());
            }
            slot.flushes.push_back((slot.backlog.record.next, flush.clone()));
            slot.answer_flushes();
        }
        flush.done();
    }
}
