//! The protocol between a [`SpaceHandle`](crate::SpaceHandle) and what holds its entries.
//!
//! Applications do not need this. An engine is an actor that takes [`Request`]s, and
//! [`SpaceHandle::on_engine`](crate::SpaceHandle::on_engine) makes a space of it. It knows entries
//! only as keys, values and bytes. Waiting, decoding and containers are built on top, once for all
//! engines.

mod checks;
pub mod key;
mod session;
mod status;
mod terms;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use callboard_runtime::Reply;
use serde::{Deserialize, Serialize};

pub(crate) use self::checks::size;
pub use self::checks::{
    Breach, MOST_COLUMNS, MOST_FOUND_BYTES, MOST_KINDS, MOST_WATCHERS, check_limits, short_reason,
};
pub use self::session::{Beat, MOST_SESSIONS, ROSTER, Roll, Seat};
pub use self::status::SpaceStatus;
pub use self::terms::Terms;
pub use crate::condition::{Condition, Subject, Test};
pub use crate::entry::puts;
pub use crate::holder::Standing;
use crate::{Column, SpaceError, Value};

/// The name of a type of entry.
pub type Name = Cow<'static, str>;

/// The way back to whoever asked an engine.
pub type Answer<T> = Reply<Result<T, SpaceError>>;

/// What an engine is asked. It answers only when all that the answer rests on is durable.
pub enum Request {
    /// Makes all of these changes, or none.
    Commit(Commit, Answer<()>),
    /// Reads or takes entries.
    Find(Find, Answer<Finding>),
    /// Does something to every entry that matches, and says how many did. If the session has ended,
    /// nothing changes.
    Sweep(Query, Sweep, Option<u64>, Answer<u64>),
    /// Gives the version of the last change that matters, as soon as that is a new one or the time
    /// is up.
    Watch(Watch, Answer<u64>),
    /// Gives the figures of the whole space.
    Status(Answer<SpaceStatus>),
    /// Opens, renews or ends a node's session.
    Beat(Beat, Answer<Roll>),
    /// Removes the entries with these revisions, which another space now has, and gives the oldest
    /// of the rest. Only an engine in this process does that.
    Export(Vec<u64>, Answer<Exported>),
}

impl Request {
    /// Answers it with `error`.
    pub fn refuse(self, error: SpaceError) {
        match self {
            Self::Commit(_, reply) => reply.send(Err(error)),
            Self::Find(_, reply) => reply.send(Err(error)),
            Self::Sweep(.., reply) | Self::Watch(_, reply) => reply.send(Err(error)),
            Self::Status(reply) => reply.send(Err(error)),
            Self::Beat(_, reply) => reply.send(Err(error)),
            Self::Export(_, reply) => reply.send(Err(error)),
        }
    }
}

/// The partition, out of `partitions`, of entries whose routing key is `route`: the CRC-32 of its
/// UTF-8, modulo their number. This will not change between releases or machines.
pub fn partition_of(route: &str, partitions: u16) -> u16 {
    (crc32fast::hash(route.as_bytes()) % u32::from(partitions.max(1))) as u16
}

/// Changes that go together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Commit {
    /// A lease's token, and what becomes of it. If it is lost, nothing changes.
    pub lease: Option<(u64, Settle)>,
    /// Entries to write, after that. The caller keeps them too, in case the space is full.
    pub puts: Arc<[Put]>,
    /// Entries that cannot be read, and so become dead letters.
    pub condemned: Vec<Condemned>,
    /// A contender that no longer has a free consumer.
    pub withdrawn: Option<u64>,
    /// If this session has ended, nothing changes.
    pub session: Option<u64>,
}

/// What becomes of a lease.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Settle {
    /// It runs for its full length again.
    Renew,
    /// Its entries are removed.
    Complete,
    /// They return after this wait or the usual backoff, or become dead letters if that was their
    /// last attempt.
    Fail(String, Option<Duration>),
    /// They become dead letters.
    Reject(String),
    /// They return at once, and the attempt does not count.
    Release,
}

/// One entry to write.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Put {
    /// Its type.
    pub kind: Name,
    /// What `values` are.
    pub columns: Cow<'static, [Column]>,
    /// Its id.
    pub id: Arc<str>,
    /// Its routing key, if that is not its id.
    pub route: Option<Arc<str>>,
    /// Its FIFO group.
    pub group: Option<Arc<str>>,
    /// Its indexed fields.
    pub values: Arc<[Value]>,
    /// The whole of it, as MessagePack with named fields.
    pub payload: Bytes,
    /// How long it is hidden.
    pub delay: Duration,
    /// How long it is kept.
    pub lifetime: Option<Duration>,
    /// What an entry with the same id means.
    pub mode: Mode,
    /// What it went through in another space.
    pub past: Option<Box<Past>>,
}

/// What an entry keeps when it is moved.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Past {
    /// How long ago it was written.
    pub age: Duration,
    /// How often it has been taken.
    pub attempts: u32,
    /// Why its last attempt failed.
    pub reason: Option<Arc<str>>,
    /// Whether it is a dead letter.
    pub is_dead: bool,
}

/// Entries on their way to another space.
#[derive(Clone, Debug)]
pub struct Exported {
    /// As in a [`Finding`].
    pub nonce: u64,
    /// The entries, in the order of writing.
    pub puts: Vec<Put>,
    /// The revision of each.
    pub revisions: Vec<u64>,
}

/// Whether a [`Put`] may meet an entry with its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// It must not.
    Insert,
    /// It must.
    Update,
    /// It may.
    Upsert,
}

/// An entry that is to become a dead letter, unless it is leased or has been written again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Condemned {
    /// Its type.
    pub kind: Name,
    /// Its id.
    pub id: Arc<str>,
    /// As it was found.
    pub revision: u64,
    /// Why.
    pub reason: String,
}

/// Which entries, in what order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Query {
    /// Their type.
    pub kind: Name,
    /// Its indexed fields.
    pub columns: Cow<'static, [Column]>,
    /// All of these must hold.
    pub conditions: Vec<Condition>,
    /// Each subject, and whether it descends. Missing values come last, and ties go in the order of
    /// writing.
    pub order: Vec<(Subject, bool)>,
}

/// One list of entries to find.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// Which.
    pub query: Query,
    /// With fewer than this, nothing is found at all.
    pub least: usize,
    /// The most. Beyond `least`, an engine may stop at about 16 MiB.
    pub most: usize,
}

/// A read or a take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Find {
    /// No entry is found for more than one of them.
    pub parts: Vec<Part>,
    /// What is done with the entries.
    pub access: Access,
    /// Only these partitions are looked at.
    pub partitions: Option<Arc<[u16]>>,
    /// Who asks, if the take must wait while another contender has a free consumer and, in its own
    /// partitions, an entry that comes earlier by the same first query. Asking makes it free for the
    /// length of a lease, and finding entries ends that.
    pub contender: Option<u64>,
    /// A take needs this session to be live, and its lease runs out when that ends.
    pub session: Option<u64>,
}

/// What is done with the entries that are found.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Access {
    /// Those that are visible and not leased are read.
    Read,
    /// Those that are also first in their group are leased, which counts as an attempt. Where the
    /// only part may have one entry or more, an entry on its last attempt is taken alone.
    Take(Terms),
    /// Dead letters are read.
    Dead,
}

/// The answer to a [`Find`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Finding {
    /// A list for each part, or no lists.
    pub entries: Vec<Vec<Found>>,
    /// The lease's token, or 0 if nothing was taken. Each is greater than all before it.
    pub token: u64,
    /// Sets this space's revisions apart from another's.
    pub nonce: u64,
    /// The version at which it looked.
    pub version: u64,
    /// If nothing was found, how soon something may match with no change of version.
    pub again_in: Option<Duration>,
}

/// An entry that was found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    /// Its id.
    pub id: Arc<str>,
    /// Names this one write of it.
    pub revision: u64,
    /// Its partition.
    pub partition: u16,
    /// How often it has been taken, counting this time.
    pub attempts: u32,
    /// Why its last attempt failed.
    pub reason: Option<Arc<str>>,
    /// The whole of it.
    pub payload: Bytes,
}

/// What is done to all the entries that match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sweep {
    /// Those that a read would see are counted.
    Count,
    /// Those that are neither leased nor dead are removed.
    Clear,
    /// Dead letters return, with no attempts used.
    Replay,
    /// Dead letters are removed.
    Purge,
}

/// A wait for change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watch {
    /// The types that matter, or none for all.
    pub kinds: Vec<Name>,
    /// If there are any, only a change that gives one of these a visible entry matters. An engine may
    /// ignore them.
    pub queries: Vec<Query>,
    /// The version that the caller has seen.
    pub since: u64,
    /// The longest wait. An engine may always answer sooner.
    pub within: Duration,
}
