//! Values as bytes that sort as the values do, for indexes. They are stored, so they cannot change.

use std::ops::Range;

use smallvec::SmallVec;

use super::Test;
use crate::Value;
use crate::condition::before;

/// One value, or several in a row.
pub type Key = SmallVec<u8, 32>;

/// Appends bytes that sort as `value` does. None is the start of another's.
pub fn push(key: &mut Key, value: &Value, descends: bool) {
    key.push(value.kind().map_or(0xfe, |kind| kind as u8));
    let start = key.len();
    match value {
        Value::Missing => {}
        Value::Bool(value) => key.push((*value).into()),
        Value::Int(value) => key.extend_from_slice_copy(&(value + (1 << 64)).to_be_bytes()[7..]),
        Value::Float(value) => {
            // Adding zero makes a negative zero positive.
            let bits = (value + 0.0).to_bits();
            key.extend_from_slice_copy(
                &(if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }).to_be_bytes(),
            );
        }
        Value::Text(text) => {
            key.extend_from_slice_copy(text.as_bytes());
            key.push(0);
        }
        Value::Time(value) => {
            key.extend_from_slice_copy(&(value.cast_unsigned() ^ 1 << 63).to_be_bytes())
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

/// Every key.
pub fn everything() -> Range<Key> {
    Key::new()..Key::inline([u8::MAX; 9])
}

/// The keys that start with a value which can pass `test`. `now` is in Unix microseconds.
pub fn stretch(test: &Test, descends: bool, now: i64) -> Range<Key> {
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
    let kind = Key::from(&edge[..1]);
    if is_lower != descends {
        (if inclusive { edge } else { past(&edge) })..past(&kind)
    } else {
        kind..if inclusive { past(&edge) } else { edge }
    }
}
