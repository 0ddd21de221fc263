//! The bytes between a socket's task and the HTTP response that carries them.

use std::cell::{Cell, RefCell};
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use actix_web::body::{BodySize, MessageBody};
use bytes::Bytes;

use crate::frames::{Framer, Side};

pub(super) struct Shared {
    pub framer: RefCell<Framer>,
    /// Bytes have been taken since the task last looked.
    pub taken: Cell<bool>,
    /// Some of those were from a backlog, which only a peer that is reading makes room for.
    pub catching_up: Cell<bool>,
    /// The task is waiting for the last bytes to be taken.
    pub closing: Cell<bool>,
    /// The response has been dropped, with its connection.
    pub hung_up: Cell<bool>,
    task_ended: Cell<bool>,
    task: Cell<Option<Waker>>,
    response: Cell<Option<Waker>>,
}

/// The task's end. Dropping it ends the response.
pub(super) struct Outlet(pub Rc<Shared>);

/// The response's end, which is polled only while the socket takes bytes.
pub(super) struct Body(Rc<Shared>);

fn wake(waker: &Cell<Option<Waker>>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}

impl Outlet {
    pub fn new(largest: usize) -> (Self, Body) {
        let (taken, catching_up, closing, hung_up, task_ended, task, response) = Default::default();
        let framer = RefCell::new(Framer::new(Side::Server, largest));
        let shared = Rc::new(Shared {
            framer,
            taken,
            catching_up,
            closing,
            hung_up,
            task_ended,
            task,
            response,
        });
        (Self(shared.clone()), Body(shared))
    }

    /// Has what is written sent, and `waker` woken when a backlog clears or the peer hangs up.
    pub fn flush(&self, waker: &Waker) {
        self.0.task.set(Some(waker.clone()));
        if self.0.framer.borrow().buffered() > 0 {
            wake(&self.0.response);
        }
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        // What a peer has not taken by now would be held for as long as it pleases.
        self.0.framer.replace(Framer::new(Side::Server, 0));
        self.0.task_ended.set(true);
        wake(&self.0.response);
    }
}

impl MessageBody for Body {
    type Error = io::Error;

    fn size(&self) -> BodySize {
        BodySize::Stream
    }

    fn poll_next(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<io::Result<Bytes>>> {
        let mut framer = self.0.framer.borrow_mut();
        if framer.buffered() > 0 {
            if framer.is_backed_up() || self.0.closing.get() {
                self.0.catching_up.set(true);
                wake(&self.0.task);
            }
            self.0.taken.set(true);
            return Poll::Ready(Some(Ok(framer.take())));
        }
        if self.0.task_ended.get() {
            return Poll::Ready(None);
        }
        self.0.response.set(Some(task.waker().clone()));
        Poll::Pending
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        self.0.hung_up.set(true);
        wake(&self.0.task);
    }
}
