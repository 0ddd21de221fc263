//! How items become bytes, and batches become bodies.

use callboard_runtime::BoxError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Batch;

/// The format of an outbox's bodies. Items are encoded once, when they are pushed.
pub trait Codec: 'static {
    /// Stored with the backlog, so that another codec cannot be used on it by mistake.
    const NAME: &'static str;

    /// The media type of a body.
    const CONTENT_TYPE: &'static str;

    /// Whether every batch has exactly one item, whatever its lane's [`Batching`](crate::Batching).
    const SINGLE: bool = false;

    /// Appends the body that holds `batch`'s items. The same batch must give the same bytes.
    fn frame(batch: &Batch, body: &mut Vec<u8>);
}

/// A codec that can encode a `T`.
#[diagnostic::on_unimplemented(
    message = "an outbox with the codec `{Self}` cannot take a `{T}`",
    note = "`Json`, `Ndjson` and `MessagePack` take what is `Serialize`; `Lines` takes text or bytes"
)]
pub trait Encode<T: ?Sized>: Codec {
    /// Appends `item` to `out`, leaving what is already there alone.
    fn encode(item: &T, out: &mut Vec<u8>) -> Result<(), BoxError>;
}

/// A JSON array of the items. The default.
#[derive(Clone, Copy, Debug)]
pub struct Json;

impl Codec for Json {
    const NAME: &'static str = "json";
    const CONTENT_TYPE: &'static str = "application/json";

    fn frame(batch: &Batch, body: &mut Vec<u8>) {
        let mut before = b'[';
        batch.items().for_each(|item| {
            body.push(std::mem::replace(&mut before, b','));
            body.extend_from_slice(item);
        });
        body.push(b']');
    }
}

impl<T: Serialize + ?Sized> Encode<T> for Json {
    fn encode(item: &T, out: &mut Vec<u8>) -> Result<(), BoxError> {
        Ok(serde_json::to_writer(out, item)?)
    }
}

/// Each item as JSON on a line of its own.
#[derive(Clone, Copy, Debug)]
pub struct Ndjson;

impl Codec for Ndjson {
    const NAME: &'static str = "ndjson";
    const CONTENT_TYPE: &'static str = "application/x-ndjson";

    fn frame(batch: &Batch, body: &mut Vec<u8>) {
        Lines::frame(batch, body);
    }
}

impl<T: Serialize + ?Sized> Encode<T> for Ndjson {
    fn encode(item: &T, out: &mut Vec<u8>) -> Result<(), BoxError> {
        let start = out.len();
        Json::encode(item, out)?;
        // Only a raw value can hold a line break, and there it is white space between tokens.
        out[start..]
            .iter_mut()
            .for_each(|byte| *byte = if matches!(*byte, b'\n' | b'\r') { b' ' } else { *byte });
        Ok(())
    }
}

/// Text or bytes as they are, each item followed by a newline. An item may not hold one.
#[derive(Clone, Copy, Debug)]
pub struct Lines;

impl Codec for Lines {
    const NAME: &'static str = "lines";
    const CONTENT_TYPE: &'static str = "text/plain; charset=utf-8";

    fn frame(batch: &Batch, body: &mut Vec<u8>) {
        batch.items().for_each(|item| {
            body.extend_from_slice(item);
            body.push(b'\n');
        });
    }
}

impl<T: AsRef<[u8]> + ?Sized> Encode<T> for Lines {
    #[inline]
    fn encode(item: &T, out: &mut Vec<u8>) -> Result<(), BoxError> {
        if memchr::memchr(b'\n', item.as_ref()).is_some() {
            return Err("a line must not hold a newline, or it would arrive as two".into());
        }
        out.extend_from_slice(item.as_ref());
        Ok(())
    }
}

/// A MessagePack array of the items, with structs as maps of named fields.
#[derive(Clone, Copy, Debug)]
pub struct MessagePack;

impl Codec for MessagePack {
    const NAME: &'static str = "msgpack";
    const CONTENT_TYPE: &'static str = "application/msgpack";

    fn frame(batch: &Batch, body: &mut Vec<u8>) {
        rmp::encode::write_array_len(body, batch.bounds.count).expect("a vector takes any write");
        batch.items().for_each(|item| body.extend_from_slice(item));
    }
}

impl<T: Serialize + ?Sized> Encode<T> for MessagePack {
    fn encode(item: &T, out: &mut Vec<u8>) -> Result<(), BoxError> {
        Ok(rmp_serde::encode::write_named(out, item)?)
    }
}

/// One item to a request, as the whole body: `Single(Json)` posts `{"id":1}` and not `[{"id":1}]`.
#[derive(Clone, Copy, Debug)]
pub struct Single<C>(pub C);

impl<C: Codec> Codec for Single<C> {
    const NAME: &'static str = C::NAME;
    const CONTENT_TYPE: &'static str = C::CONTENT_TYPE;
    const SINGLE: bool = true;

    fn frame(batch: &Batch, body: &mut Vec<u8>) {
        batch.items().for_each(|item| body.extend_from_slice(item));
    }
}

impl<C: Encode<T>, T: ?Sized> Encode<T> for Single<C> {
    fn encode(item: &T, out: &mut Vec<u8>) -> Result<(), BoxError> {
        C::encode(item, out)
    }
}

/// Reads an item that was stored under `encoding`.
pub(crate) fn decode<T: DeserializeOwned>(encoding: &str, item: &[u8]) -> Result<T, BoxError> {
    match encoding.trim_start_matches("single ") {
        MessagePack::NAME => Ok(rmp_serde::from_slice(item)?),
        Json::NAME | Ndjson::NAME => Ok(serde_json::from_slice(item)?),
        other => Err(format!("items of the codec {other:?} are plain bytes").into()),
    }
}
