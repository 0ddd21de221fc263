//! Moving a client's bytes over one connection.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use actix_http::ws::{CloseCode, OpCode};
use awc::BoxedSocket;
use bytes::Bytes;
use callboard_bundle::wire::pack::Reader;
use tokio::io::AsyncWrite;
use tokio::sync::mpsc;
use tokio_util::io::{poll_read_buf, poll_write_buf};

use super::inflow::Requests;
use super::link::{Link, Phase};
use crate::frames::{Incoming, Unframer};
use crate::protocol::{self, Kind, write_number};
use crate::pulse::{Finding, Pulse};

const READ_AT_ONCE: usize = 16 << 10;
const GOODBYE_WITHIN: Duration = Duration::from_millis(250);

pub(super) struct Pump {
    socket: BoxedSocket,
    frames: Unframer,
    writing: Bytes,
    unflushed: bool,
    pulse: Pulse,
    requests: Requests,
    asked: mpsc::UnboundedReceiver<(u64, Option<u64>)>,
}

/// How a connection ended.
pub(super) struct Broken {
    pub why: String,
    /// The server stopped in good order, so it never began the calls that it did not answer.
    pub never_ran: bool,
}

impl<T: ToString> From<T> for Broken {
    fn from(why: T) -> Self {
        Self { why: why.to_string(), never_ran: false }
    }
}

impl Pump {
    pub fn new(socket: BoxedSocket, frames: Unframer, ping_after: Duration) -> Self {
        let (requests, asked) = mpsc::unbounded_channel();
        let pulse = Pulse::new(ping_after);
        Self { socket, frames, writing: Bytes::new(), unflushed: false, pulse, requests, asked }
    }

    pub async fn run(mut self, link: &RefCell<Link>) -> Broken {
        let broken = poll_fn(|task| match self.turn(&mut link.borrow_mut(), task) {
            Ok(()) => Poll::Pending,
            Err(broken) => Poll::Ready(broken),
        });
        let broken = broken.await;
        // From here on, messages wait for the next connection.
        link.borrow_mut().enter(Phase::Connecting(broken.why.clone()));
        link.borrow_mut().framer.close(Some(CloseCode::Normal.into()));
        let goodbye = poll_fn(|task| self.poll_write(&mut link.borrow_mut(), task));
        let _ = tokio::time::timeout(GOODBYE_WITHIN, goodbye).await;
        broken
    }

    fn turn(&mut self, link: &mut Link, task: &mut Context<'_>) -> Result<(), Broken> {
        link.pump = Some(task.waker().clone());
        self.read(link, task)?;
        while let Poll::Ready(Some((id, credit))) = self.asked.poll_recv(task) {
            link.framer.short_record(|out| {
                credit.map_or(Kind::Cancel, |_| Kind::Credit).begin(id, out);
                credit.into_iter().for_each(|credit| write_number(credit, out));
            });
        }
        // A server that is holding calls back does not read, but it does ping.
        while let Poll::Ready(finding) = self.pulse.poll(task, true, false) {
            match finding {
                Finding::Quiet => link.framer.control(OpCode::Ping, &[]),
                Finding::Lost(why) => {
                    return Err(format!("the endpoint was given up: {why}").into());
                }
            }
        }
        if let Poll::Ready(Err(error)) = self.poll_write(link, task) {
            return Err(error.into());
        }
        link.share_room();
        if link.is_finished() { Err("the client has stopped".into()) } else { Ok(()) }
    }

    fn read(&mut self, link: &mut Link, task: &mut Context<'_>) -> Result<(), Broken> {
        loop {
            while let Some(incoming) =
                self.frames.next().map_err(|why| why.description.unwrap_or_default())?
            {
                self.take(incoming, link)?;
            }
            self.frames.bytes.reserve(READ_AT_ONCE);
            match poll_read_buf(Pin::new(&mut self.socket), task, &mut self.frames.bytes)? {
                Poll::Ready(0) => return Err("the endpoint closed the connection".into()),
                Poll::Ready(_) => self.pulse.heard(),
                Poll::Pending => return Ok(()),
            }
        }
    }

    fn take(&mut self, incoming: Incoming, link: &mut Link) -> Result<(), Broken> {
        match incoming {
            Incoming::Message(message) => {
                let mut records = Reader(&message);
                while !records.0.is_empty() {
                    let (id, record) = protocol::read(&mut records)
                        .map_err(|(_, why)| format!("a record cannot be read: {why}"))?;
                    link.receive(id, record, &self.requests)?;
                }
            }
            Incoming::Ping(_) if link.framer.is_backed_up() => {}
            Incoming::Ping(payload) => link.framer.control(OpCode::Pong, &payload),
            Incoming::Pong => {}
            Incoming::Close(code) => {
                // Only an endpoint's own code proves anything, since a proxy may send the usual ones.
                let never_ran = code.is_some_and(|code| u16::from(code) == protocol::STOPPED);
                let code = code.map_or(1005, u16::from);
                return Err(Broken {
                    why: format!("the endpoint closed the connection with code {code}"),
                    never_ran,
                });
            }
        }
        Ok(())
    }

    fn poll_write(&mut self, link: &mut Link, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.writing.is_empty() || link.framer.buffered() > 0 {
            if self.writing.is_empty() {
                self.writing = link.framer.take();
            }
            if ready!(poll_write_buf(Pin::new(&mut self.socket), task, &mut self.writing))? == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            self.unflushed = true;
        }
        if self.unflushed {
            ready!(Pin::new(&mut self.socket).poll_flush(task))?;
            self.unflushed = false;
        }
        Poll::Ready(Ok(()))
    }
}
