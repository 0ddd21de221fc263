//! An index for one shape of template.
//!
//! Its keys are bytes that sort as the template asks: the entry's state, the fields that must equal
//! something, the fields that it is ordered by, and its number. So the entries that a template means
//! are a few stretches of it, each already in order.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;

use super::stored::{Place, State, Stored};
use crate::Value;
use crate::condition::before;
use crate::engine::Test;

pub(super) type Key = SmallVec<[u8; 32]>;

#[derive(Clone, PartialEq)]
pub(super) struct Shape {
    pub equal: Vec<Place>,
    /// With whether each descends.
    pub order: Vec<(Place, bool)>,
}

pub(super) struct Index {
    pub shape: Shape,
    /// The slot of each entry that is not leased.
    pub slots: BTreeMap<Key, u32>,
    pub last_used: u64,
}

impl Shape {
    pub fn key(&self, entry: &Stored) -> Option<Key> {
        let class = Some(entry.progress.state.class()).filter(|class| *class != State::LEASED)?;
        let mut key = Key::from_slice(&[class]);
        self.equal.iter().for_each(|place| push(&mut key, &entry.value(*place), false));
        self.order
            .iter()
            .for_each(|(place, descends)| push(&mut key, &entry.value(*place), *descends));
        key.extend_from_slice(&entry.number.to_be_bytes());
        Some(key)
    }
}

/// Appends bytes that sort as `value` does. None is the start of another's.
pub(super) fn push(key: &mut Key, value: &Value, descends: bool) {
    key.push(value.kind().map_or(0xfe, |kind| kind as u8));
    let start = key.len();
    match value {
        Value::Missing => {}
        Value::Bool(value) => key.push((*value).into()),
        Value::Int(value) => key.extend_from_slice(&(value + (1 << 64)).to_be_bytes()[7..]),
        Value::Float(value) => {
            // Adding zero makes a negative zero positive.
            let bits = (value + 0.0).to_bits();
            key.extend_from_slice(
                &(if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }).to_be_bytes(),
            );
        }
        Value::Text(text) => {
            key.extend_from_slice(text.as_bytes());
            key.push(0);
        }
        Value::Time(value) => {
            key.extend_from_slice(&(value.cast_unsigned() ^ 1 << 63).to_be_bytes())
        }
    }
    if descends {
        key[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

/// The least key after all that start with `prefix`.
fn past(prefix: &Key) -> Key {
    let mut key = prefix.clone();
    while key.last() == Some(&u8::MAX) {
        key.pop();
    }
    *key.last_mut().expect("a kind's byte is below the greatest") += 1;
    key
}

/// All that can follow the equal fields in a key.
pub(super) fn everything() -> Range<Key> {
    Key::new()..Key::from_slice(&[u8::MAX; 9])
}

/// What follows the equal fields in the keys of entries whose first ordered value can pass `test`.
pub(super) fn stretch(test: &Test, descends: bool, now: i64) -> Range<Key> {
    let key = |value: &Value| {
        let mut key = Key::new();
        push(&mut key, value, descends);
        key
    };
    let (edge, is_lower, inclusive) = match test {
        Test::Above(value, or_equal) => (key(value), true, *or_equal),
        Test::Below(value, or_equal) => (key(value), false, *or_equal),
        Test::OlderThan(age) => (key(&Value::Time(before(now, *age))), false, true),
        Test::Prefix(prefix) => {
            let mut start = key(&Value::Text(prefix.clone()));
            start.pop();
            let end = past(&start);
            return start..end;
        }
        _ => return everything(),
    };
    let kind = Key::from_slice(&edge[..1]);
    if is_lower != descends {
        (if inclusive { edge } else { past(&edge) })..past(&kind)
    } else {
        kind..if inclusive { past(&edge) } else { edge }
    }
}
