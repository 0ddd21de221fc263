//! What a client has sent and not had answered. It owns no socket.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use callboard_bundle::wire::pack::{DEEPEST, Reader};
use callboard_bundle::wire::{Encode, Expecting, Format, Forward, Received};
use callboard_bundle::{Problem, ProblemKind};
use callboard_runtime::{
    CallError, CallErrorKind, Clock, Fault, Health, Metadata, Refusal, Report, UnhandledCause,
};
use foldhash::HashMap;

use super::inflow::{Inflow, Requests};
use crate::frames::{Framer, Side};
use crate::protocol::{Kind, NIL, Record, write_map, write_number, write_text};

pub(super) enum Phase {
    /// Calls wait for a connection.
    Connecting(String),
    /// Calls fail at once.
    Down(Refusal, Fault),
    /// Up to this many calls and streams may be in hand.
    Up { window: usize },
}

pub(super) struct Link {
    pub path: Arc<str>,
    pub framer: Framer,
    /// The actor is stopping, and has no more to send.
    pub finishing: bool,
    /// The job that moves bytes.
    pub pump: Option<Waker>,
    service: Arc<str>,
    phase: Phase,
    calls: HashMap<u64, Expecting>,
    streams: HashMap<u64, Inflow>,
    last_id: u64,
    connections: u64,
    handler: Option<Waker>,
    /// One-way messages that never ran, and that may not have, which the tree has not been told of.
    lost: [u64; 2],
    has_news: bool,
    newsreader: Option<Waker>,
}

fn wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}

impl Link {
    pub fn new(service: Arc<str>) -> Self {
        Self {
            path: service.clone(),
            framer: Framer::new(Side::Client, 0),
            finishing: false,
            pump: None,
            service,
            phase: Phase::Connecting("connecting".into()),
            calls: HashMap::default(),
            streams: HashMap::default(),
            last_id: 0,
            connections: 0,
            handler: None,
            lost: [0; 2],
            has_news: false,
            newsreader: None,
        }
    }

    pub fn enter(&mut self, phase: Phase) {
        self.connections += u64::from(matches!(phase, Phase::Up { .. }));
        self.phase = phase;
        self.note_news();
        self.share_room();
    }

    /// Whether the next message can be sent, or failed, without waiting.
    #[inline]
    pub fn has_room(&self) -> bool {
        match self.phase {
            Phase::Up { window } => {
                self.calls.len() + self.streams.len() < window && !self.framer.is_backed_up()
            }
            Phase::Connecting(_) => false,
            Phase::Down(..) => true,
        }
    }

    pub fn poll_room(&mut self, task: &mut Context<'_>) -> Poll<()> {
        if self.has_room() {
            return Poll::Ready(());
        }
        self.handler = Some(task.waker().clone());
        Poll::Pending
    }

    pub fn share_room(&mut self) {
        if self.has_room() {
            wake(&mut self.handler);
        }
    }

    pub fn send(&mut self, message: impl Forward, metadata: &Metadata) {
        message.forward(|method, arguments, caller| {
            self.last_id += 1;
            let kind = if caller.is_one_way() { Kind::Tell } else { Kind::Call };
            match self.write_call(kind, method, arguments, metadata) {
                Ok(()) => drop(self.calls.insert(self.last_id, caller)),
                Err((refusal, fault)) => {
                    self.fail(caller, self.error(CallErrorKind::Refused(refusal), fault))
                }
            }
        });
        wake(&mut self.pump);
    }

    fn write_call(
        &mut self,
        kind: Kind,
        method: &str,
        arguments: &[(&str, &dyn Encode)],
        metadata: &Metadata,
    ) -> Result<(), (Refusal, Fault)> {
        if let Phase::Down(refusal, fault) = &self.phase {
            return Err((*refusal, fault.clone()));
        }
        let invalid = |why| {
            (Refusal::Invalid, Fault::new(400, format!("the arguments cannot be sent: {why}")))
        };
        let write = |out: &mut Vec<u8>| {
            kind.begin(self.last_id, out);
            write_text(&self.service, out);
            write_text(method, out);
            let start = out.len();
            write_map(arguments.len(), out);
            for (name, value) in arguments {
                write_text(name, out);
                value.encode(Format::Pack, out).map_err(invalid)?;
            }
            // The server could not find the records after one that is too deep.
            if out.len() - start > DEEPEST {
                Reader(&out[start..]).value().map_err(|why| invalid(why.to_string()))?;
            }
            write_terms(metadata, out)
        };
        self.framer.record(write, |size, largest| {
            let rule = format!("the endpoint takes {largest} bytes, and the call is {size}");
            (Refusal::Invalid, Fault::new(413, rule))
        })
    }

    /// Acts on a record from the server. It is an error if that makes no sense.
    pub fn receive(
        &mut self,
        id: u64,
        record: Record<'_>,
        requests: &Requests,
    ) -> Result<(), String> {
        let unknown = || format!("the server answered {id}, which was not asked");
        match record {
            Record::Answer(value) => {
                self.calls
                    .remove(&id)
                    .ok_or_else(unknown)?
                    .answer(Received::Value(value), &self.path);
            }
            Record::Error { kind, status, message, data } => {
                let kind = ProblemKind::named(kind).unwrap_or(ProblemKind::Failed);
                let problem =
                    Problem::new(kind, message).with_status(status.try_into().unwrap_or(500));
                let error = problem.into_call_error(self.path.clone());
                match self.calls.remove(&id) {
                    Some(caller) if kind == ProblemKind::Service => {
                        caller.answer(Received::Error(data), &self.path)
                    }
                    Some(caller) => self.fail(caller, error),
                    None => {
                        self.streams.remove(&id).ok_or_else(|| error.to_string())?.end(Err(error))
                    }
                }
            }
            Record::Open => {
                let caller = self.calls.remove(&id).ok_or_else(unknown)?;
                let (inflow, items) = Inflow::open(id, requests.clone(), self.path.clone());
                self.streams.insert(id, inflow);
                caller.answer(Received::Stream(items, self.path.clone()), &self.path);
            }
            Record::Item(item) => self.streams.get(&id).ok_or_else(unknown)?.push(item)?,
            Record::End => self.streams.remove(&id).ok_or_else(unknown)?.end(Ok(())),
            _ => return Err("the server sent a record that only a client may".into()),
        }
        Ok(())
    }

    /// Fails all that is in hand. If the server said so, the calls are known not to have run.
    pub fn break_off(&mut self, why: &str, never_ran: bool) {
        let fault = Fault::new(503, why);
        let cut = self.error(CallErrorKind::Disconnected, fault.clone());
        let refused = self.error(CallErrorKind::Refused(Refusal::Closed), fault);
        for caller in std::mem::take(&mut self.calls).into_values() {
            self.fail(caller, if never_ran { refused.clone() } else { cut.clone() });
        }
        self.streams.drain().for_each(|(_, inflow)| inflow.end(Err(cut.clone())));
    }

    fn error(&self, kind: CallErrorKind, fault: Fault) -> CallError {
        CallError::new(self.path.clone(), kind).because(fault)
    }

    fn fail(&mut self, caller: Expecting, error: CallError) {
        if caller.is_one_way() {
            tracing::warn!(%error, "a one-way message did not reach its service");
            self.lost[usize::from(!error.never_ran())] += 1;
            self.note_news();
        }
        caller.fail(error);
    }

    pub fn finish(&mut self) {
        self.finishing = true;
        wake(&mut self.pump);
    }

    pub fn is_finished(&self) -> bool {
        self.finishing && self.calls.is_empty()
    }

    fn note_news(&mut self) {
        self.has_news = true;
        wake(&mut self.newsreader);
    }

    pub fn poll_news(&mut self, task: &mut Context<'_>) -> Poll<()> {
        self.newsreader = Some(task.waker().clone());
        if std::mem::take(&mut self.has_news) { Poll::Ready(()) } else { Poll::Pending }
    }

    pub fn take_news(&mut self) -> (Health, [(UnhandledCause, u64); 2]) {
        let health = match &self.phase {
            Phase::Up { .. } => Health::Good,
            Phase::Connecting(why) => Health::Degraded(why.clone()),
            Phase::Down(_, fault) => Health::Failing(fault.message.clone()),
        };
        let [refused, unknown] = std::mem::take(&mut self.lost);
        (health, [(UnhandledCause::Refused, refused), (UnhandledCause::Interrupted, unknown)])
    }

    pub fn report(&self) -> Report {
        let report = Report::default()
            .field("service", &*self.service)
            .field("connections", self.connections);
        report.field("calls", self.calls.len()).field("streams", self.streams.len())
    }
}

fn write_terms(metadata: &Metadata, out: &mut Vec<u8>) -> Result<(), (Refusal, Fault)> {
    if metadata.is_empty() {
        out.extend(NIL);
        return Ok(());
    }
    let (trace, deadline) = (metadata.trace(), metadata.deadline());
    write_map(1 + usize::from(trace.is_some()) + usize::from(deadline.is_some()), out);
    write_text("headers", out);
    write_map(metadata.headers().len(), out);
    metadata.headers().flat_map(<[&str; 2]>::from).for_each(|text| write_text(text, out));
    if let Some(trace) = trace {
        write_text("trace", out);
        write_text(trace, out);
    }
    if let Some(deadline) = deadline {
        write_text("timeout", out);
        write_number(millis_until(deadline)?, out);
    }
    Ok(())
}

/// Rounded up, so that the server never gives up before the caller.
fn millis_until(deadline: Instant) -> Result<u64, (Refusal, Fault)> {
    match deadline.saturating_duration_since(Clock::default().now()).as_micros().div_ceil(1000) {
        0 => Err((Refusal::Expired, Fault::new(504, "it was not sent"))),
        millis => Ok(millis.try_into().unwrap_or(u64::MAX)),
    }
}
