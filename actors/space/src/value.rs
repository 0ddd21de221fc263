//! The values that templates compare, and how they compare.

use std::cmp::Ordering;
use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

const LONGEST_TEXT: usize = 1 << 10;

/// The value of an indexed field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    /// `None`, or a field that the entry did not have when it was written.
    #[serde(rename = "m")]
    Missing,
    /// False comes before true.
    #[serde(rename = "b")]
    Bool(bool),
    /// A whole number.
    #[serde(rename = "i", with = "compact")]
    Int(i128),
    /// A finite number. The two zeros are equal.
    #[serde(rename = "f")]
    Float(f64),
    /// Up to 1 KiB with no NUL, compared byte by byte.
    #[serde(rename = "t")]
    Text(String),
    /// Unix microseconds.
    #[serde(rename = "d")]
    Time(i64),
}

/// The type of an indexed field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each is the variant of `Value` with its name")]
pub enum Kind {
    Bool,
    Int,
    Float,
    Text,
    Time,
}

/// A type that an entry can have as an indexed field.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an indexed field of an entry",
    note = "numbers, text, `bool`, `SystemTime` and options of them can; an enum with no data can `#[derive(Field)]`"
)]
pub trait Field {
    /// What its values are.
    const KIND: Kind;

    /// It as a [`Value`] of that kind, or as [`Value::Missing`].
    fn value(&self) -> Value;
}

impl Value {
    /// Its kind, unless it is missing.
    pub fn kind(&self) -> Option<Kind> {
        Some(match self {
            Self::Missing => return None,
            Self::Bool(_) => Kind::Bool,
            Self::Int(_) => Kind::Int,
            Self::Float(_) => Kind::Float,
            Self::Text(_) => Kind::Text,
            Self::Time(_) => Kind::Time,
        })
    }

    /// `None` if either is missing or their kinds differ, and then no comparison holds.
    pub(crate) fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => Some(a.cmp(b)),
            (Self::Int(a), Self::Int(b)) => Some(a.cmp(b)),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(b),
            (Self::Text(a), Self::Text(b)) => Some(a.cmp(b)),
            (Self::Time(a), Self::Time(b)) => Some(a.cmp(b)),
            _ => None,
        }
    }

    /// Refuses what not every engine could store or order.
    pub(crate) fn check(&self) -> Result<(), String> {
        match self {
            Self::Int(n) if !(i128::from(i64::MIN)..=i128::from(u64::MAX)).contains(n) => {
                Err(format!("must fit in 64 bits, got {n}"))
            }
            Self::Float(n) if !n.is_finite() => Err(format!("must be finite, got {n}")),
            Self::Text(text) if text.len() > LONGEST_TEXT => {
                Err(format!("may have at most {LONGEST_TEXT} bytes, got {}", text.len()))
            }
            Self::Text(text) if text.contains('\0') => Err("must not hold a NUL".into()),
            _ => Ok(()),
        }
    }

    /// It as an id, a routing key or a group.
    pub(crate) fn into_key(self) -> Option<String> {
        match self {
            Self::Missing => None,
            Self::Text(text) => Some(text),
            Self::Bool(value) => Some(value.to_string()),
            Self::Int(value) => Some(value.to_string()),
            Self::Float(value) => Some(value.to_string()),
            Self::Time(value) => Some(value.to_string()),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bool => "true or false",
            Self::Int => "a whole number",
            Self::Float => "a number",
            Self::Text => "text",
            Self::Time => "a time",
        })
    }
}

macro_rules! fields {
    ($($kind:ident: $($source:ty),* => $convert:expr;)*) => {$($(
        impl Field for $source {
            const KIND: Kind = Kind::$kind;

            fn value(&self) -> Value {
                let convert: fn(&Self) -> _ = $convert;
                Value::$kind(convert(self))
            }
        }
    )*)*};
}

fields! {
    Bool: bool => |value| *value;
    Int: u8, u16, u32, u64, usize, i8, i16, i32, i64, isize => |value| *value as i128;
    Float: f32 => |value| f64::from(*value);
    Float: f64 => |value| *value;
    Text: str, String, char, std::sync::Arc<str> => ToString::to_string;
    Time: SystemTime => |time| micros(*time);
}

pub(crate) fn micros(time: SystemTime) -> i64 {
    let span = |span: std::time::Duration| i64::try_from(span.as_micros()).unwrap_or(i64::MAX);
    time.duration_since(SystemTime::UNIX_EPOCH).map_or_else(|before| -span(before.duration()), span)
}

impl<T: Field> Field for Option<T> {
    const KIND: Kind = T::KIND;

    fn value(&self) -> Value {
        self.as_ref().map_or(Value::Missing, T::value)
    }
}

impl<T: Field + ?Sized> Field for &T {
    const KIND: Kind = T::KIND;

    fn value(&self) -> Value {
        T::value(self)
    }
}

/// Whole numbers in as few bytes as they need. They have been checked to fit in 64 bits.
mod compact {
    use std::fmt;

    use serde::{Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(n: &i128, out: S) -> Result<S::Ok, S::Error> {
        match u64::try_from(*n) {
            Ok(n) => out.serialize_u64(n),
            Err(_) => out.serialize_i64(*n as i64),
        }
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<i128, D::Error> {
        from.deserialize_any(Whole)
    }

    struct Whole;

    impl de::Visitor<'_> for Whole {
        type Value = i128;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a whole number")
        }

        fn visit_u64<E>(self, n: u64) -> Result<i128, E> {
            Ok(n.into())
        }

        fn visit_i64<E>(self, n: i64) -> Result<i128, E> {
            Ok(n.into())
        }
    }
}
