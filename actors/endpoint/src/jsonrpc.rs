//! Reading and writing JSON-RPC 2.0.

use std::borrow::Cow;
use std::fmt;

use callboard_bundle::wire::{Answer, Encode, Format, Items, Raw};
use callboard_bundle::{Problem, ProblemKind};
use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::json;
use serde_json::value::RawValue;

use crate::caller::Named;
use crate::site::Site;

pub(crate) const NO_ID: &str = "null";
const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;

pub(crate) enum Message<'a> {
    One(Result<Request<'a>, Rejected<'a>>),
    Batch(Vec<Result<Request<'a>, Rejected<'a>>>),
}

pub(crate) struct Request<'a> {
    /// As it was written, so that it goes back exactly. A notification has none.
    pub id: Option<&'a str>,
    pub method: Cow<'a, str>,
    pub params: Option<&'a str>,
}

/// Something that is not a request. It always gets a response.
pub(crate) struct Rejected<'a> {
    id: &'a str,
    code: i32,
    why: String,
}

/// Members are taken as they are and judged afterwards, so that a bad one does not hide the id.
#[derive(Deserialize)]
struct Members<'a> {
    #[serde(borrow, default, deserialize_with = "present")]
    jsonrpc: Option<&'a str>,
    #[serde(borrow, default, deserialize_with = "present")]
    method: Option<&'a str>,
    #[serde(borrow, default, deserialize_with = "present")]
    params: Option<&'a str>,
    #[serde(borrow, default, deserialize_with = "present")]
    id: Option<&'a str>,
}

/// Unlike a plain `Option`, this tells `null` from nothing.
fn present<'a, D: Deserializer<'a>>(member: D) -> Result<Option<&'a str>, D::Error> {
    <&RawValue>::deserialize(member).map(|raw| Some(raw.get()))
}

/// The text of a JSON string.
fn unquote(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') { serde_json::from_str(json).ok() } else { Some(inner.into()) }
}

fn invalid<'a>(id: &'a str, why: impl Into<String>) -> Rejected<'a> {
    Rejected { id, code: INVALID_REQUEST, why: why.into() }
}

fn unparsable(why: impl fmt::Display) -> Rejected<'static> {
    Rejected { id: NO_ID, code: PARSE_ERROR, why: format!("this is not JSON: {why}") }
}

pub(crate) fn parse(bytes: &[u8], most_in_batch: usize) -> Message<'_> {
    let text = match str::from_utf8(bytes) {
        Ok(text) => text.trim_start_matches([' ', '\t', '\r', '\n']),
        Err(error) => return Message::One(Err(unparsable(error))),
    };
    if !text.starts_with('[') {
        return Message::One(request(text));
    }
    let mut reader = serde_json::Deserializer::from_str(text);
    let batch = reader.deserialize_seq(UpTo(most_in_batch));
    Message::One(Err(match batch.and_then(|batch| reader.end().map(|()| batch)) {
        Err(error) => unparsable(error),
        Ok(None) => invalid(NO_ID, format!("a batch may hold {most_in_batch} calls")),
        Ok(Some(batch)) if batch.is_empty() => invalid(NO_ID, "a batch must hold a call"),
        Ok(Some(batch)) => return Message::Batch(batch.into_iter().map(request).collect()),
    }))
}

fn request(text: &str) -> Result<Request<'_>, Rejected<'_>> {
    let members = text.starts_with('{').then(|| serde_json::from_str::<Members>(text).ok());
    let Some(Members { jsonrpc, method, params, id }) = members.flatten() else {
        serde_json::from_str::<IgnoredAny>(text).map_err(unparsable)?;
        return Err(invalid(NO_ID, "a request must be an object, with each member once"));
    };
    if id.is_some_and(|id| id.starts_with(['{', '[', 't', 'f'])) {
        return Err(invalid(NO_ID, "\"id\" must be a string, a number or null"));
    }
    let refuse = |why| invalid(id.unwrap_or(NO_ID), why);
    if jsonrpc.and_then(unquote).is_none_or(|version| version != "2.0") {
        return Err(refuse("\"jsonrpc\" must be \"2.0\""));
    }
    if params.is_some_and(|params| !params.starts_with(['{', '['])) {
        return Err(refuse("\"params\" must be an object or an array"));
    }
    let method = method.and_then(unquote).ok_or_else(|| refuse("\"method\" must be a string"))?;
    Ok(Request { id, method, params })
}

/// Reads an array's elements, and gives `None` if there are too many.
struct UpTo(usize);

impl<'a> Visitor<'a> for UpTo {
    type Value = Option<Vec<&'a str>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a batch")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut elements: A) -> Result<Self::Value, A::Error> {
        let mut batch = Some(Vec::new());
        while let Some(element) = elements.next_element::<&RawValue>()? {
            batch.take_if(|batch| batch.len() == self.0);
            batch.iter_mut().for_each(|batch| batch.push(element.get()));
        }
        Ok(batch)
    }
}

impl Request<'_> {
    pub fn named(&self, takes_stream: bool) -> Result<Named<'_>, Problem> {
        let (service, method) = self.method.split_once('.').ok_or_else(|| {
            let message = format!("a method is written service.method, got {:?}", self.method);
            Problem::new(ProblemKind::NotFound, message)
        })?;
        if service == "rpc" {
            let message = format!("JSON-RPC keeps {:?} for itself", self.method);
            return Err(Problem::new(ProblemKind::NotFound, message));
        }
        Ok(Named {
            service,
            method,
            arguments: self.params.map(Raw::Json),
            takes_stream,
            own: None,
        })
    }
}

impl Rejected<'_> {
    pub fn write(self, site: &Site, out: &mut Vec<u8>) {
        write_failure(site, self.id, Some(self.code), &Problem::invalid(self.why), out);
    }
}

fn begin_response(id: &str, member: &str, out: &mut Vec<u8>) {
    for part in [r#"{"jsonrpc":"2.0","id":"#, id, member] {
        out.extend_from_slice(part.as_bytes());
    }
}

/// Writes the response with this result, which is JSON already.
pub(crate) fn write_result(id: &str, result: &str, out: &mut Vec<u8>) {
    begin_response(id, r#","result":"#, out);
    out.extend(result.bytes().chain(*b"}"));
}

/// Writes the response to a call, unless it is a stream.
pub(crate) fn write_outcome(
    site: &Site,
    id: &str,
    outcome: Result<Answer, Problem>,
    out: &mut Vec<u8>,
) -> Option<Items> {
    let start = out.len();
    begin_response(id, r#","result":"#, out);
    match outcome.and_then(|answer| answer.write(Format::Json, out)) {
        Ok(None) => out.push(b'}'),
        Ok(items) => {
            out.truncate(start);
            return items;
        }
        Err(problem) => {
            out.truncate(start);
            write_failure(site, id, None, &problem, out);
        }
    }
    None
}

fn write_failure(site: &Site, id: &str, code: Option<i32>, problem: &Problem, out: &mut Vec<u8>) {
    begin_response(id, r#","error":"#, out);
    write_error(site, code, problem, out);
    out.push(b'}');
}

/// Writes an error object.
pub(crate) fn write_error(site: &Site, code: Option<i32>, problem: &Problem, out: &mut Vec<u8>) {
    let reply = site.reply_to(problem, problem.service_error());
    let code = code.unwrap_or(match problem.kind {
        ProblemKind::NotFound => -32601,
        ProblemKind::Invalid => -32602,
        ProblemKind::Denied => -32001,
        ProblemKind::Busy => -32002,
        ProblemKind::Unavailable => -32003,
        ProblemKind::Expired => -32004,
        ProblemKind::TimedOut => -32005,
        ProblemKind::Service => reply.status.into(),
        _ => -32603,
    });
    let mut error = json!({ "code": code, "message": reply.message });
    if let Some(data) = reply.data {
        error["data"] = data;
    }
    error.encode(Format::Json, out).expect("a JSON value can be written");
}

/// The responses to a batch, as they come.
#[derive(Default)]
pub(crate) struct BatchResponse(Vec<u8>);

impl BatchResponse {
    /// Where to write the next one.
    pub fn next(&mut self) -> &mut Vec<u8> {
        self.0.push(if self.0.is_empty() { b'[' } else { b',' });
        &mut self.0
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// It is empty if the batch held only notifications.
    pub fn finish(mut self) -> Vec<u8> {
        if !self.0.is_empty() {
            self.0.push(b']');
        }
        self.0
    }
}
