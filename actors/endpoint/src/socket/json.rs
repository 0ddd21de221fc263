//! JSON-RPC over a WebSocket, with streams.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use actix_http::ws::CloseCode;
use callboard_bundle::wire::{Answer, Encode, Format};
use callboard_bundle::{Directory, Problem};
use serde::Deserialize;

use super::connection::Connection;
use super::dialect::Dialect;
use crate::Limits;
use crate::caller::BRIEFLY;
use crate::frames::Framer;
use crate::jsonrpc::{self, BatchResponse, Message, Rejected, Request};

pub(super) struct Json;

type Socket<'a> = Connection<'a, Json>;
/// It is sent when the last of those who share it lets go.
type Batch = Rc<RefCell<BatchResponse>>;

pub(super) struct Tag {
    id: Box<str>,
    batch: Option<Batch>,
}

/// An id is kept until its answer, and is not counted in the budget.
const LONGEST_ID: usize = 1024;

impl Dialect for Json {
    type Tag = Tag;

    const STOPPED: CloseCode = CloseCode::Away;

    fn patience(_: &Limits) -> Duration {
        BRIEFLY
    }

    async fn read(socket: &Socket<'_>, directory: &Directory, message: &[u8]) {
        match jsonrpc::parse(message, socket.caller.site.settings.limits.batch) {
            Message::One(request) => act(socket, directory, request, None).await,
            Message::Batch(requests) => {
                let batch = Batch::default();
                for request in requests {
                    act(socket, directory, request, Some(batch.clone())).await;
                }
                send_if_whole(socket, batch);
            }
        }
    }

    fn write_outcome(
        socket: &Socket<'_>,
        Tag { id, batch }: Tag,
        outcome: Result<Answer, Problem>,
    ) {
        let site = socket.caller.site;
        respond(socket, batch, |out| {
            let Some(items) = jsonrpc::write_outcome(site, &id, outcome, out) else { return };
            socket.streams_opened.update(|opened| opened + 1);
            let stream = socket.streams_opened.get();
            // The socket itself holds the stream back.
            match socket.open(stream, items, u64::MAX) {
                Ok(()) => jsonrpc::write_result(&id, &format!(r#"{{"stream":{stream}}}"#), out),
                Err(problem) => drop(jsonrpc::write_outcome(site, &id, Err(problem), out)),
            }
        });
    }

    fn write_item(framer: &mut Framer, stream: u64, item: &dyn Encode) -> Result<(), Problem> {
        framer.text(|out| {
            begin_notification("rpc.item", stream, out);
            out.extend(br#","item":"#);
            let written = Answer::write_item(item, Format::Json, out);
            out.extend(b"}}");
            written.inspect_err(|_| out.clear())
        })
    }

    fn write_end(socket: &Socket<'_>, stream: u64, verdict: Result<(), Problem>) {
        socket.framer().text(|out| {
            begin_notification("rpc.end", stream, out);
            if let Err(problem) = verdict {
                out.extend(br#","error":"#);
                jsonrpc::write_error(socket.caller.site, None, &problem, out);
            }
            out.extend(b"}}");
        });
    }
}

async fn act(
    socket: &Socket<'_>,
    directory: &Directory,
    request: Result<Request<'_>, Rejected<'_>>,
    batch: Option<Batch>,
) {
    let site = socket.caller.site;
    let request = match request {
        Ok(request) => request,
        Err(rejected) => return respond(socket, batch, |out| rejected.write(site, out)),
    };
    let call = match request.id {
        Some(id) if id.len() > LONGEST_ID => {
            let problem =
                Problem::invalid(format!("an id may be {LONGEST_ID} bytes, got {}", id.len()));
            return respond(socket, batch, |out| {
                drop(jsonrpc::write_outcome(site, id, Err(problem), out))
            });
        }
        id if request.method == "rpc.cancel" => match (cancel(socket, request.params), id) {
            (Err(problem), _) => Err(problem),
            (Ok(_), None) => return,
            (Ok(found), Some(id)) => {
                return respond(socket, batch, |out| {
                    jsonrpc::write_result(id, &found.to_string(), out)
                });
            }
        },
        _ => request.named(batch.is_none()),
    };
    let submitted = match call {
        Ok(call) => socket.submit(directory, call).await,
        Err(problem) => Err(problem),
    };
    match (request.id, submitted) {
        (Some(id), submitted) => socket.follow(Tag { id: id.into(), batch }, submitted),
        (None, Ok(sent)) => socket.leave(sent),
        (None, Err(problem)) => site.lose(&problem),
    }
}

fn cancel(socket: &Socket<'_>, params: Option<&str>) -> Result<bool, Problem> {
    #[derive(Deserialize)]
    struct Cancel {
        stream: u64,
    }
    let Cancel { stream } = serde_json::from_str(params.unwrap_or("{}"))
        .map_err(|_| Problem::invalid("rpc.cancel takes a stream's number, as \"stream\""))?;
    Ok(socket.flows.borrow().end(stream, Ok(())))
}

fn respond(socket: &Socket<'_>, batch: Option<Batch>, write: impl FnOnce(&mut Vec<u8>)) {
    let Some(batch) = batch else { return socket.framer().text(write) };
    let before = batch.borrow().size();
    write(batch.borrow_mut().next());
    socket.batched.update(|bytes| bytes + batch.borrow().size() - before);
    send_if_whole(socket, batch);
}

fn send_if_whole(socket: &Socket<'_>, batch: Batch) {
    if let Some(batch) = Rc::into_inner(batch) {
        socket.batched.update(|bytes| bytes - batch.borrow().size());
        socket.framer().text(|out| *out = batch.into_inner().finish());
    }
}

fn begin_notification(method: &str, stream: u64, out: &mut Vec<u8>) {
    for part in [r#"{"jsonrpc":"2.0","method":""#, method, r#"","params":{"stream":"#] {
        out.extend(part.as_bytes());
    }
    stream.encode(Format::Json, out).expect("a number can be written");
}
