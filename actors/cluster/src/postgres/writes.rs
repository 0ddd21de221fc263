//! Entries as the two parameters that the schema's functions take.

use std::collections::HashSet;

use callboard_space::engine::{Breach, Mode, Past, Put, puts};
use callboard_space::{SpaceError, Value, Write};
use serde::Serialize;

use super::micros;
use super::schema::Schema;
use super::sql::encode;

/// Writes to a space, as one statement for a transaction of your own. They take effect if, and when,
/// that commits. It works with any driver, and needs only that a node has made the schema.
///
/// Run [`sql`](Self::sql) with [`entries`](Self::entries) as `$1` and [`payloads`](Self::payloads) as
/// `$2`. A write that is refused fails the statement, with the SQLSTATE `CB001` for an id in use,
/// `CB002` for one that is missing, `CB003` for one that is leased or dead, and `CB004` for a full space.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Statement {
    /// The statement.
    pub sql: String,
    /// Its first parameter, of type `text`.
    pub entries: String,
    /// Its second, of type `bytea`.
    pub payloads: Vec<u8>,
}

impl Statement {
    /// The statement that makes `writes` in the space with the usual schema.
    pub fn new(writes: impl IntoIterator<Item = Write>) -> Result<Self, SpaceError> {
        Self::in_schema("callboard", writes)
    }

    /// The same for a space whose URL names this `schema`.
    pub fn in_schema(
        schema: &str,
        writes: impl IntoIterator<Item = Write>,
    ) -> Result<Self, SpaceError> {
        let schema =
            Schema::named(schema).map_err(|rule| SpaceError::Refused(format!("a space {rule}")))?;
        let (entries, payloads) = encode_all(&Vec::from_iter(puts(writes)?.iter()))?;
        Ok(Self { sql: format!("SELECT {schema}.write($1, $2)"), entries, payloads })
    }
}

/// Entries in a row that have the same type and fields.
#[derive(Serialize)]
struct Run<'a> {
    kind: &'a str,
    fields: Vec<&'a str>,
    entries: Vec<Row<'a>>,
}

/// What is left out is null.
#[derive(Serialize)]
struct Row<'a> {
    id: &'a str,
    /// The hash of its routing key.
    route: u32,
    /// As the text of an array, which the server reads faster than a list.
    keys: String,
    /// Where its payload is.
    start: usize,
    length: usize,
    size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    grp: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delay: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lifetime: Option<i64>,
    #[serde(flatten)]
    past: Option<PastRow>,
}

#[derive(Serialize)]
struct PastRow {
    age: i64,
    attempts: i32,
    reason: Option<String>,
    dead: bool,
}

/// Gives JSON that describes `puts`, and their payloads end to end.
pub(super) fn encode_all(puts: &[&Put]) -> Result<(String, Vec<u8>), SpaceError> {
    let mut ids = HashSet::with_capacity(puts.len());
    if let Some(twice) = puts.iter().find(|put| !ids.insert((&put.kind, &put.id))) {
        return Err(Breach::WrittenTwice(twice).into());
    }
    let mut payloads = Vec::with_capacity(puts.iter().map(|put| put.payload.len()).sum());
    let runs =
        puts.chunk_by(|a, b| (&a.kind, &a.columns) == (&b.kind, &b.columns)).map(|run| Run {
            kind: &run[0].kind,
            fields: run[0].columns.iter().map(|column| &*column.name).collect(),
            entries: run.iter().map(|put| row(put, &mut payloads)).collect(),
        });
    let json =
        serde_json::to_string(&Vec::from_iter(runs)).expect("text and numbers always encode");
    Ok((json, payloads))
}

fn row<'a>(put: &'a Put, payloads: &mut Vec<u8>) -> Row<'a> {
    let start = payloads.len();
    payloads.extend_from_slice(&put.payload);
    let keys = put.values.iter().map(|value| match value {
        Value::Missing => "NULL".into(),
        value => format!("\\\\x{}", hex::encode(encode(value))),
    });
    Row {
        id: &put.id,
        route: crc32fast::hash(put.route.as_ref().unwrap_or(&put.id).as_bytes()),
        keys: format!("{{{}}}", Vec::from_iter(keys).join(",")),
        start,
        length: put.payload.len(),
        size: put.size(),
        grp: put.group.as_deref(),
        mode: match put.mode {
            Mode::Insert => None,
            Mode::Update => Some(1),
            Mode::Upsert => Some(2),
        },
        delay: Some(micros(put.delay)).filter(|delay| *delay > 0),
        lifetime: put.lifetime.map(micros),
        past: put.past.as_deref().map(|Past { age, attempts, reason, is_dead }| PastRow {
            age: micros(*age),
            attempts: (*attempts).try_into().unwrap_or(i32::MAX),
            reason: reason.as_deref().map(storable),
            dead: *is_dead,
        }),
    }
}

/// A reason as an entry keeps it. The database's text cannot hold a NUL.
pub(super) fn storable(reason: &str) -> String {
    callboard_space::engine::short_reason(reason).replace('\0', "\u{fffd}")
}
