//! The records of the native protocol, which the manual's page on it describes.
//!
//! A WebSocket message is one or more records, each a MessagePack array.

use callboard_bundle::wire::pack::{Malformed, Reader};

/// The WebSocket subprotocol that names this version.
pub const VERSION: &str = "callboard.v1";
/// The handshake header in which each side gives the largest message that it takes, in bytes.
pub const LARGEST_HEADER: &str = "callboard-largest";
/// The handshake header in which the server gives how many calls and streams may be in hand.
pub const WINDOW_HEADER: &str = "callboard-window";
/// How many items a stream may send before it is given more credit.
pub const FIRST_CREDIT: u64 = 256;
/// The close code of a server that has answered every call that it began.
pub const STOPPED: u16 = 4000;

pub(crate) const NIL: &[u8] = &[0xc0];

/// The number that each record begins with.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Call,
    Tell,
    Credit,
    Cancel,
    Answer,
    Error,
    Open,
    Item,
    End,
}

impl Kind {
    /// Each kind by its number, and how many fields follow its id.
    const ALL: [(Self, u8); 9] = [
        (Self::Call, 4),
        (Self::Tell, 4),
        (Self::Credit, 1),
        (Self::Cancel, 0),
        (Self::Answer, 1),
        (Self::Error, 4),
        (Self::Open, 0),
        (Self::Item, 1),
        (Self::End, 0),
    ];

    /// Writes a record up to its id. Its fields must follow.
    #[inline]
    pub fn begin(self, id: u64, out: &mut Vec<u8>) {
        const SHORT_ARRAY: u8 = 0x90;
        out.extend([SHORT_ARRAY | (2 + Self::ALL[self as usize].1), self as u8]);
        write_number(id, out);
    }
}

const CANNOT_FAIL: &str = "a vector takes every write";

#[inline]
pub(crate) fn write_number(number: u64, out: &mut Vec<u8>) {
    rmp::encode::write_uint(out, number).expect(CANNOT_FAIL);
}

#[inline]
pub(crate) fn write_text(text: &str, out: &mut Vec<u8>) {
    rmp::encode::write_str(out, text).expect(CANNOT_FAIL);
}

#[inline]
pub(crate) fn write_map(pairs: usize, out: &mut Vec<u8>) {
    rmp::encode::write_map_len(out, pairs as u32).expect(CANNOT_FAIL);
}

/// One record, without its id. Values are still encoded, and their depth has been checked.
#[derive(Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Record<'a> {
    /// A call, which is one-way if its answer is only to say that it was taken.
    Call { one_way: bool, service: &'a str, method: &'a str, arguments: &'a [u8], terms: &'a [u8] },
    /// Lets a stream send this many more items.
    Credit(u64),
    /// Ends a stream early.
    Cancel,
    /// A call's value.
    Answer(&'a [u8]),
    /// Ends a call or a stream with an error.
    Error { kind: &'a str, status: u64, message: &'a str, data: &'a [u8] },
    /// The call's answer is a stream.
    Open,
    /// A stream's next item.
    Item(&'a [u8]),
    /// A stream's end.
    End,
}

/// Reads the next record and its id. An error comes with the id, or 0 if that was not reached.
#[inline]
pub fn read<'a>(from: &mut Reader<'a>) -> Result<(u64, Record<'a>), (u64, Malformed)> {
    let mut head = || Ok((from.array()?, from.number()?, from.number()?));
    let (length, kind, id) = head().map_err(|why| (0, why))?;
    read_fields(from, length, kind).map(|record| (id, record)).map_err(|why| (id, why))
}

#[inline]
fn read_fields<'a>(from: &mut Reader<'a>, length: u64, kind: u64) -> Result<Record<'a>, Malformed> {
    let known = usize::try_from(kind).ok().and_then(|kind| Kind::ALL.get(kind));
    let &(kind, fields) = known.ok_or(Malformed::Expected("a known kind of record"))?;
    let extra = length.checked_sub(2 + u64::from(fields));
    let extra = extra.ok_or(Malformed::Expected("more fields"))?;
    let record = match kind {
        Kind::Call | Kind::Tell => Record::Call {
            one_way: matches!(kind, Kind::Tell),
            service: from.text()?,
            method: from.text()?,
            arguments: from.value()?,
            terms: from.value()?,
        },
        Kind::Credit => Record::Credit(from.number()?),
        Kind::Cancel => Record::Cancel,
        Kind::Answer => Record::Answer(from.value()?),
        Kind::Error => Record::Error {
            kind: from.text()?,
            status: from.number()?,
            message: from.text()?,
            data: from.value()?,
        },
        Kind::Open => Record::Open,
        Kind::Item => Record::Item(from.value()?),
        Kind::End => Record::End,
    };
    // A later release may add fields at the end.
    (0..extra).try_for_each(|_| from.value().map(drop))?;
    Ok(record)
}
