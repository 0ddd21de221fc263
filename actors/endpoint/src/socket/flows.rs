//! The streams that one socket is sending.

use std::cell::Cell;
use std::collections::HashMap;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use callboard_bundle::Problem;
use callboard_bundle::wire::{Encode, Items};
use futures_util::stream::{SelectAll, Stream, StreamExt};

/// A stream's next item, its end, or why it was cut short.
pub(super) type Step = Result<Option<Box<dyn Encode + Send>>, Problem>;

#[derive(Default)]
pub(super) struct Flows {
    all: SelectAll<Flow>,
    controls: HashMap<u64, Rc<Control>>,
}

#[derive(Default)]
struct Control {
    credit: Cell<u64>,
    /// How it is to end, if that has been decided for it.
    verdict: Cell<Option<Result<(), Problem>>>,
    waker: Cell<Option<Waker>>,
}

struct Flow {
    id: u64,
    /// `None` once its end has been given.
    items: Option<Items>,
    control: Rc<Control>,
}

impl Flows {
    pub fn len(&self) -> usize {
        self.controls.len()
    }

    /// Gives `false` if the id is in use.
    pub fn open(&mut self, id: u64, items: Items, credit: u64) -> bool {
        if self.controls.contains_key(&id) {
            return false;
        }
        let control = Rc::new(Control { credit: Cell::new(credit), ..Control::default() });
        self.controls.insert(id, control.clone());
        self.all.push(Flow { id, items: Some(items), control });
        true
    }

    pub fn credit(&self, id: u64, more: u64) {
        self.steer(id, |control| control.credit.update(|credit| credit.saturating_add(more)));
    }

    /// Makes the stream's next step its last, and gives whether there is such a stream.
    pub fn end(&self, id: u64, verdict: Result<(), Problem>) -> bool {
        self.steer(id, |control| control.verdict.set(Some(verdict)))
    }

    pub fn end_all(&self, problem: &Problem) {
        self.controls.keys().for_each(|id| _ = self.end(*id, Err(problem.clone())));
    }

    fn steer(&self, id: u64, change: impl FnOnce(&Control)) -> bool {
        let Some(control) = self.controls.get(&id) else { return false };
        change(control);
        control.waker.take().into_iter().for_each(Waker::wake);
        true
    }

    /// The next step of any stream that has one, in turn.
    pub fn poll_step(&mut self, task: &mut Context<'_>) -> Poll<(u64, Step)> {
        if self.all.is_empty() {
            return Poll::Pending;
        }
        let Some((id, step)) = ready!(self.all.poll_next_unpin(task)) else { return Poll::Pending };
        if !matches!(step, Ok(Some(_))) {
            self.controls.remove(&id);
        }
        Poll::Ready((id, step))
    }
}

impl Stream for Flow {
    type Item = (u64, Step);

    fn poll_next(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<(u64, Step)>> {
        let Self { id, items: source, control } = self.get_mut();
        let Some(items) = source else { return Poll::Ready(None) };
        control.waker.set(Some(task.waker().clone()));
        let step = match control.verdict.take() {
            Some(verdict) => verdict.map(|()| None),
            None if control.credit.get() == 0 => return Poll::Pending,
            None => ready!(items.poll_next_unpin(task)).transpose(),
        };
        match step {
            Ok(Some(_)) => control.credit.update(|credit| credit - 1),
            _ => *source = None,
        }
        Poll::Ready(Some((*id, step)))
    }
}
