//! The server's side of the native protocol.

use std::time::Duration;

use actix_http::ws::CloseCode;
use callboard_bundle::wire::pack::{Malformed, Reader};
use callboard_bundle::wire::{Answer, Encode, Format, Raw};
use callboard_bundle::{Directory, Problem, ProblemKind};
use callboard_runtime::{Clock, Metadata};

use super::connection::Connection;
use super::dialect::Dialect;
use crate::Limits;
use crate::caller::{Caller, Named};
use crate::frames::Framer;
use crate::protocol::{self, FIRST_CREDIT, Kind, NIL, Record, write_number, write_text};

const MOST_HEADERS: u64 = 96;
const LONGEST_TERMS: usize = 16 << 10;

pub(super) struct Native;

type Socket<'a> = Connection<'a, Native>;

impl Dialect for Native {
    type Tag = u64;

    const STOPPED: CloseCode = CloseCode::Other(protocol::STOPPED);

    /// A remote handle has its connection to itself, so it waits as a local one would.
    fn patience(limits: &Limits) -> Duration {
        limits.timeout
    }

    async fn read(socket: &Socket<'_>, directory: &Directory, message: &[u8]) {
        let mut records = Reader(message);
        while !records.0.is_empty() {
            socket.until(|| !socket.framer().is_backed_up()).await;
            let (id, record) = match protocol::read(&mut records) {
                Ok(read) => read,
                Err((id, why)) => {
                    let message = format!("a record cannot be read, nor any after it: {why}");
                    return write_problem(socket, id, &Problem::invalid(message));
                }
            };
            match record {
                Record::Call { one_way, service, method, arguments, terms } => {
                    let submitted = match read_terms(&socket.caller, terms) {
                        Ok(own) => {
                            let (arguments, takes_stream) = (Some(Raw::Pack(arguments)), true);
                            let call = Named { service, method, arguments, takes_stream, own };
                            socket.submit(directory, call).await
                        }
                        Err(why) => {
                            Err(Problem::invalid(format!("the terms cannot be read: {why}")))
                        }
                    };
                    match submitted {
                        Ok(sent) if one_way => {
                            socket.leave(sent);
                            socket.framer().short_record(|out| {
                                Kind::Answer.begin(id, out);
                                out.extend(NIL);
                            });
                        }
                        submitted => socket.follow(id, submitted),
                    }
                }
                Record::Credit(more) => socket.flows.borrow().credit(id, more),
                Record::Cancel => _ = socket.flows.borrow().end(id, Ok(())),
                _ => {
                    write_problem(socket, id, &Problem::invalid("only a server sends this record"))
                }
            }
        }
    }

    fn write_outcome(socket: &Socket<'_>, id: u64, outcome: Result<Answer, Problem>) {
        let write = |out: &mut Vec<u8>| {
            let start = out.len();
            Kind::Answer.begin(id, out);
            Ok(outcome?.write(Format::Pack, out)?.inspect(|_| out.truncate(start)))
        };
        let written = socket.framer().record(write, too_large);
        let written = written.and_then(|items| {
            let Some(items) = items else { return Ok(()) };
            socket.open(id, items, FIRST_CREDIT)?;
            socket.framer().short_record(|out| Kind::Open.begin(id, out));
            Ok(())
        });
        if let Err(problem) = written {
            write_problem(socket, id, &problem);
        }
    }

    fn write_item(framer: &mut Framer, stream: u64, item: &dyn Encode) -> Result<(), Problem> {
        let write = |out: &mut Vec<u8>| {
            Kind::Item.begin(stream, out);
            Answer::write_item(item, Format::Pack, out)
        };
        framer.record(write, too_large)
    }

    fn write_end(socket: &Socket<'_>, stream: u64, verdict: Result<(), Problem>) {
        match verdict {
            Ok(()) => socket.framer().short_record(|out| Kind::End.begin(stream, out)),
            Err(problem) => write_problem(socket, stream, &problem),
        }
    }
}

fn too_large(size: usize, largest: usize) -> Problem {
    let message =
        format!("the call ran, but the caller takes {largest} bytes and the answer is {size}");
    Problem::new(ProblemKind::Failed, message)
}

fn write_problem(socket: &Socket<'_>, id: u64, problem: &Problem) {
    let write = |problem: &Problem, out: &mut Vec<u8>| {
        let reply = socket.caller.site.reply_to(problem, None);
        Kind::Error.begin(id, out);
        write_text(problem.kind.name(), out);
        write_number(reply.status.into(), out);
        write_text(&reply.message, out);
        out.extend(problem.encoded_error.as_deref().unwrap_or(NIL));
    };
    let mut framer = socket.framer();
    let whole = |out: &mut Vec<u8>| {
        write(problem, out);
        Ok(())
    };
    if problem.encoded_error.is_none() {
        framer.short_record(|out| write(problem, out));
    } else if let Err(instead) = framer.record(whole, too_large) {
        framer.short_record(|out| write(&instead, out));
    }
}

/// The metadata and the timeout of a call that brings its own.
fn read_terms(
    caller: &Caller<'_>,
    terms: &[u8],
) -> Result<Option<(Metadata, Duration)>, Malformed> {
    if terms == NIL {
        return Ok(None);
    }
    if terms.len() > LONGEST_TERMS {
        return Err(Malformed::Expected("at most 16 KiB"));
    }
    let (limits, of_socket) = (&caller.site.settings.limits, &caller.metadata);
    let (mut from, mut timeout, mut metadata) =
        (Reader(terms), limits.timeout, Metadata::default());
    metadata = of_socket.trace().into_iter().fold(metadata, Metadata::with_trace);
    for _ in 0..from.map()? {
        match from.text()? {
            "trace" => metadata = metadata.with_trace(from.text()?),
            "timeout" => {
                timeout = Duration::from_millis(from.number()?).min(limits.longest_timeout);
                metadata = metadata.with_deadline(Clock::default().after(timeout));
            }
            "headers" => {
                let count = from.map()?;
                if count > MOST_HEADERS {
                    return Err(Malformed::Expected("at most 96 headers"));
                }
                for _ in 0..count {
                    metadata = metadata.with_header(from.text()?, from.text()?);
                }
            }
            _ => drop(from.value()?),
        }
    }
    // Last, so that a call cannot override what a proxy put in the handshake.
    metadata =
        of_socket.headers().fold(metadata, |all, (name, value)| all.with_header(name, value));
    Ok(Some((of_socket.caller().into_iter().fold(metadata, Metadata::with_caller), timeout)))
}
