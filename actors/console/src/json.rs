//! Reports as JSON.

use callboard_runtime::{Report, Value};
use serde::{Serialize, Serializer};

/// Serializes a report's fields as the console's API gives them: an object with the fields in
/// their order, in which a length of time is `{"seconds": 1.5}`.
#[derive(Clone, Copy, Debug)]
pub struct AsJson<'a>(pub &'a Report);

struct One<'a>(&'a Value);

impl Serialize for AsJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.fields.iter().map(|(name, value)| (name, One(value))))
    }
}

impl Serialize for One<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            // Many readers, a browser among them, would round it.
            Value::Count(count) if *count >= 1 << 53 => serializer.collect_str(count),
            Value::Count(count) => serializer.serialize_u64(*count),
            Value::Number(number) => serializer.serialize_f64(*number),
            Value::Duration(time) => serializer.collect_map([("seconds", time.as_secs_f64())]),
            Value::Text(text) => serializer.serialize_str(text),
            Value::Group(group) => AsJson(group).serialize(serializer),
            Value::List(list) => serializer.collect_seq(list.iter().map(One)),
            _ => serializer.serialize_none(),
        }
    }
}
