//! Dead letters, as the application sees them.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use callboard_runtime::BoxError;
use callboard_store::queue::Items;
use callboard_store::timeline::stamp;
use serde::de::DeserializeOwned;
use serde::ser::{Error, Serialize, Serializer};
use serde_json::{Value, json};

/// Items of one batch that will not be delivered unless they are replayed. A large batch becomes
/// several letters.
#[derive(Clone)]
#[non_exhaustive]
pub struct DeadLetter {
    /// Numbers an outbox's letters in the order they were made.
    pub id: u64,
    /// Its lane.
    pub tag: Arc<str>,
    /// When it was given up.
    pub at: SystemTime,
    /// The key under which its batch was offered.
    pub key: String,
    /// Why it was given up.
    pub reason: String,
    /// The status of the last answer, if there was one.
    pub status: Option<u16>,
    /// Up to 1 KiB of the last answer, without the request's credentials.
    pub response: String,
    /// How many items it has.
    pub count: u64,
    pub(super) items: Items,
    pub(super) encoding: String,
}

impl DeadLetter {
    /// Each item as its codec encoded it. There are none if they have been lost to damage.
    pub fn items(&self) -> impl Iterator<Item = &[u8]> {
        self.items.iter()
    }

    /// Each item as a `T`. This works with the MessagePack and JSON codecs.
    pub fn decode<T: DeserializeOwned>(&self) -> impl Iterator<Item = Result<T, BoxError>> {
        self.items().map(|item| crate::codec::decode(&self.encoding, item))
    }

    /// One line of JSON with its fields, `at` in Unix milliseconds, and its `items`. An item is
    /// given as a JSON value if it decodes to one, or else as text, or else as an array of bytes.
    pub fn to_json(&self) -> String {
        let mut line = self.without_items().to_string();
        line.pop();
        format!("{line},\"items\":[{}]}}", self.items_as_json().collect::<Vec<_>>().join(","))
    }

    fn without_items(&self) -> Value {
        let Self { id, tag, at, key, reason, status, response, count, .. } = self;
        json!({
            "id": id, "tag": **tag, "at": stamp(*at), "key": key, "reason": reason,
            "status": status, "response": response, "count": count,
        })
    }

    pub(super) fn items_as_json(&self) -> impl Iterator<Item = String> {
        let text =
            |item| str::from_utf8(item).map_or_else(|_| json!(item), Value::from).to_string();
        // JSON goes as it was stored, so that no number loses digits.
        let is_json = self.encoding.ends_with("json");
        self.items().zip(self.decode::<Value>()).map(move |(item, value)| match value {
            Ok(_) if is_json => String::from_utf8_lossy(item).replace(['\n', '\r'], " "),
            Ok(value) => value.to_string(),
            Err(_) => text(item),
        })
    }
}

/// The fields of [`to_json`](DeadLetter::to_json). Only that keeps every digit of a number that is
/// too long for an `f64`.
impl Serialize for DeadLetter {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let items = self.items_as_json().map(|item| serde_json::from_str::<Value>(&item));
        let mut letter = self.without_items();
        letter["items"] = items.collect::<Result<_, _>>().map_err(S::Error::custom)?;
        letter.serialize(serializer)
    }
}

impl fmt::Debug for DeadLetter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("DeadLetter");
        shown.field("id", &self.id).field("tag", &self.tag).field("count", &self.count);
        shown.field("reason", &self.reason).finish_non_exhaustive()
    }
}

/// Which dead letters are meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Letters {
    /// All of the outbox's.
    All,
    /// Those of the lane with this tag.
    Lane(String),
    /// The one with this id.
    One(u64),
}
