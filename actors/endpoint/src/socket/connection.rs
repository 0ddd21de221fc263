//! One WebSocket's task. It reads calls in order, and writes answers and items as they come.

use std::cell::{Cell, RefCell, RefMut};
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};

use actix_http::ws::{CloseCode, OpCode};
use actix_web::dev::Payload;
use bytes::BytesMut;
use callboard_bundle::wire::{Begun, Items, Sent};
use callboard_bundle::{Directory, Problem, ProblemKind};
use callboard_runtime::Metadata;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::timeout;

use super::closing::{Ending, close};
use super::dialect::Dialect;
use super::flight::Flight;
use super::flows::Flows;
use super::outlet::Outlet;
use crate::budget::busy;
use crate::caller::{BRIEFLY, Caller, Named};
use crate::frames::{CHUNK, Framer, Incoming, Side, Unframer};
use crate::pulse::{Finding, Pulse};
use crate::site::{Site, stopping};

pub(super) struct Connection<'a, D: Dialect> {
    pub caller: Caller<'a>,
    pub flows: RefCell<Flows>,
    /// For a dialect that numbers streams itself.
    pub streams_opened: Cell<u64>,
    /// The bytes of answers that wait for the rest of their batch.
    pub batched: Cell<usize>,
    flights: RefCell<FuturesUnordered<Flight<D::Tag>>>,
    outlet: Outlet,
    pulse: RefCell<Pulse>,
    /// The reader is waiting for the peer, and not for this end to catch up.
    listening: Cell<bool>,
    /// The bytes of a message that has not all come.
    partial: Cell<usize>,
    /// A wait for a call to finish has been in vain, so no more are made until one does.
    crowded: Cell<bool>,
    closing: Cell<bool>,
}

impl<'a, D: Dialect> Connection<'a, D> {
    pub async fn serve(site: &'a Site, metadata: Metadata, mut input: Payload, outlet: Outlet) {
        let limits = &site.settings.limits;
        let (flows, streams_opened, batched, flights, listening, partial, crowded, closing) =
            Default::default();
        let caller = Caller::new(site, metadata, D::patience(limits));
        let pulse = RefCell::new(Pulse::new(limits.slow_after));
        let socket = Self {
            caller,
            flows,
            streams_opened,
            batched,
            flights,
            outlet,
            pulse,
            listening,
            partial,
            crowded,
            closing,
        };
        let mut frames = Unframer::new(Side::Server, limits.body, BytesMut::new());
        let ending = socket.converse(&mut input, &mut frames).await;
        let Self { outlet, caller, flows, flights, .. } = socket;
        drop((caller, flows, flights));
        close(site, ending, D::STOPPED, outlet, input, frames).await;
    }

    async fn converse(&self, input: &mut Payload, frames: &mut Unframer) -> Ending {
        let mut open = self.caller.site.open.subscribe();
        let mut stop = pin!(open.wait_for(|open| !open));
        let mut reader = pin!(self.read(input, frames));
        poll_fn(|task| {
            if !self.closing.get() && stop.as_mut().poll(task).is_ready() {
                self.closing.set(true);
            }
            loop {
                if let Poll::Ready(ending) = reader.as_mut().poll(task) {
                    return Poll::Ready(ending);
                }
                // The reader's waits for this end have no waker, so it looks again after a change.
                if !self.write_what_is_ready(task) || self.listening.get() {
                    break;
                }
            }
            self.outlet.flush(task.waker());
            self.check(task).map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    fn check(&self, task: &mut Context<'_>) -> Option<Ending> {
        let (shared, mut pulse) = (&self.outlet.0, self.pulse.borrow_mut());
        if shared.hung_up.get() {
            return Some(Ending::PeerLeft);
        }
        if self.closing.get() && self.in_hand() == 0 {
            return Some(Ending::Stopped);
        }
        if shared.taken.take() {
            pulse.wrote();
        }
        // Its answer to a ping may be a long way off, behind all that it has yet to read.
        if shared.catching_up.take() {
            pulse.heard();
        }
        // Small buffers are not counted, which keeps this off the usual path.
        let large = |bytes| if bytes > CHUNK { bytes } else { 0 };
        let (incoming, outgoing) = (large(self.partial.get()), self.framer().buffered());
        let buffers = incoming + large(outgoing + self.batched.get());
        if self.caller.share.note_buffers(buffers).is_err() && incoming > 0 {
            return Some(Ending::CutOff((CloseCode::Again, "the endpoint is out of room").into()));
        }
        while let Poll::Ready(finding) = pulse.poll(task, self.listening.get(), outgoing > 0) {
            let Finding::Lost(why) = finding else {
                self.framer().control(OpCode::Ping, &[]);
                self.outlet.flush(task.waker());
                continue;
            };
            return Some(Ending::CutOff((CloseCode::Policy, why).into()));
        }
        None
    }

    async fn read(&self, input: &mut Payload, frames: &mut Unframer) -> Ending {
        let mut directory = self.caller.site.bundle.directory();
        loop {
            self.until(|| !self.framer().is_backed_up()).await;
            let incoming = match frames.next() {
                Ok(Some(incoming)) => incoming,
                Ok(None) => {
                    self.partial.set(frames.buffered());
                    self.listening.set(true);
                    let Some(Ok(bytes)) = input.next().await else { return Ending::PeerLeft };
                    self.listening.set(false);
                    frames.bytes.extend_from_slice(&bytes);
                    directory = self.caller.site.bundle.directory();
                    continue;
                }
                Err(reason) => return Ending::CutOff(reason),
            };
            self.pulse.borrow_mut().heard();
            match incoming {
                Incoming::Message(message) => D::read(self, &directory, &message).await,
                Incoming::Ping(payload) => self.framer().control(OpCode::Pong, &payload),
                Incoming::Pong => {}
                Incoming::Close(_) => return Ending::PeerLeft,
            }
        }
    }

    /// Gives whether anything was written.
    fn write_what_is_ready(&self, task: &mut Context<'_>) -> bool {
        let mut wrote = false;
        while !self.framer().is_backed_up() {
            let landed = self.flights.borrow_mut().poll_next_unpin(task);
            let Poll::Ready(Some((tag, size, answer))) = landed else { break };
            self.caller.share.release(size);
            D::write_outcome(self, tag, Ok(answer));
            wrote = true;
        }
        if self.closing.get() {
            let why =
                Problem::new(ProblemKind::Failed, "the endpoint stopped before the stream ended");
            self.flows.borrow().end_all(&why);
        }
        while !self.framer().is_backed_up() {
            let Poll::Ready((id, step)) = self.flows.borrow_mut().poll_step(task) else { break };
            match step {
                Ok(Some(item)) => {
                    if let Err(problem) = D::write_item(&mut self.framer(), id, &*item) {
                        self.flows.borrow().end(id, Err(problem));
                    }
                }
                last => {
                    self.caller.share.release(0);
                    D::write_end(self, id, last.map(drop));
                }
            }
            wrote = true;
        }
        wrote
    }

    pub fn framer(&self) -> RefMut<'_, Framer> {
        self.outlet.0.framer.borrow_mut()
    }

    fn in_hand(&self) -> usize {
        self.flights.borrow().len() + self.flows.borrow().len()
    }

    /// Waits for something that only this task or the response can bring about.
    pub fn until(&self, done: impl Fn() -> bool) -> impl Future<Output = ()> {
        poll_fn(move |_| if done() { Poll::Ready(()) } else { Poll::Pending })
    }

    /// Gets `call` into its mailbox, and gives it with its size. Nothing else is read meanwhile,
    /// which keeps calls in order. Pass it on to [`follow`](Self::follow) or [`leave`](Self::leave).
    pub async fn submit(
        &self,
        directory: &Directory,
        call: Named<'_>,
    ) -> Result<(Sent, usize), Problem> {
        let limit = self.caller.site.settings.limits.per_socket;
        let has_room = || self.in_hand() < limit || self.closing.get();
        if !has_room() && !self.crowded.get() {
            let _ = Box::pin(timeout(BRIEFLY, self.until(has_room))).await;
        }
        self.crowded.set(!has_room());
        if self.crowded.get() {
            return Err(busy(limit as u64, "calls on one WebSocket"));
        }
        if self.closing.get() {
            return Err(stopping());
        }
        let size = call.size();
        let sent = match self.caller.begin_named(directory, call)? {
            Begun::Sent(sent) => sent,
            full => Box::pin(self.wait_for_room(full, size)).await?,
        };
        Ok((sent, size))
    }

    /// A stop ends the wait, so that the call and the rest of its message are answered.
    async fn wait_for_room(&self, begun: Begun, size: usize) -> Result<Sent, Problem> {
        tokio::select! {
            biased;
            sent = self.caller.wait_for_room(begun, size) => sent,
            () = self.until(|| self.closing.get()) => {
                self.caller.share.release(size);
                Err(stopping())
            }
        }
    }

    /// Has the call's answer written for `tag`.
    pub fn follow(&self, tag: D::Tag, submitted: Result<(Sent, usize), Problem>) {
        match submitted {
            Ok((sent, size)) => self.flights.borrow().push(Flight { tag: Some(tag), size, sent }),
            Err(problem) => D::write_outcome(self, tag, Err(problem)),
        }
    }

    /// Lets the call run without waiting for it.
    pub fn leave(&self, (_, size): (Sent, usize)) {
        self.caller.share.release(size);
    }

    /// Starts sending a stream, which counts as a call until it ends.
    pub fn open(&self, id: u64, items: Items, credit: u64) -> Result<(), Problem> {
        if !self.flows.borrow_mut().open(id, items, credit) {
            // The call has run, so this must not say that it never did.
            let why = "the stream was dropped: its id is in use";
            return Err(Problem::new(ProblemKind::Failed, why));
        }
        self.caller.share.admit_stream();
        Ok(())
    }
}
