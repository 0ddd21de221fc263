//! What an alarm is known by.

use std::fmt;
use std::num::NonZeroU64;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::AlarmError;

/// The longest id that you can choose: 255 bytes.
pub const MAX_ID_BYTES: usize = 255;

/// Names one alarm, through all its attempts, moves and runs.
///
/// It is text that you chose, or was generated. A generated one prints as `#` and 32 hex digits,
/// and converts back from that text.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct AlarmId(pub(crate) Form);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    /// One half is random, so that an id from another holder or another run names nothing here.
    /// The other helps the holder to find the alarm.
    Generated { origin: NonZeroU64, serial: u64 },
    /// A thin pointer keeps an id at 16 bytes.
    Chosen(Arc<String>),
}

pub(crate) fn random() -> NonZeroU64 {
    // Seeded by the system, and out of the application's reach.
    let random = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0);
    NonZeroU64::new(random).unwrap_or(NonZeroU64::MIN)
}

impl AlarmId {
    /// The text that was chosen, or `None` if the id was generated.
    #[inline]
    pub fn name(&self) -> Option<&str> {
        match &self.0 {
            Form::Generated { .. } => None,
            Form::Chosen(name) => Some(name),
        }
    }

    pub(crate) fn check(&self) -> Result<(), AlarmError> {
        match self.name().filter(|name| !(1..=MAX_ID_BYTES).contains(&name.len())) {
            None => Ok(()),
            Some(name) => Err(AlarmError::Refused(format!(
                "an alarm's id must have 1 to {MAX_ID_BYTES} bytes, got {} in {:?}",
                name.len(),
                &name[..name.floor_char_boundary(40)],
            ))),
        }
    }

    pub(crate) fn from_number(number: u128) -> Option<Self> {
        let origin = NonZeroU64::new((number >> 64) as u64)?;
        Some(Self(Form::Generated { origin, serial: number as u64 }))
    }
}

impl From<String> for AlarmId {
    fn from(text: String) -> Self {
        let is_hex = |digits: &&str| {
            digits.len() == 32 && digits.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
        };
        let digits = text.strip_prefix('#').filter(is_hex);
        let generated =
            digits.and_then(|digits| Self::from_number(u128::from_str_radix(digits, 16).ok()?));
        generated.unwrap_or_else(|| Self(Form::Chosen(Arc::new(text))))
    }
}

impl From<&str> for AlarmId {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&String> for AlarmId {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

impl From<&Self> for AlarmId {
    fn from(id: &Self) -> Self {
        id.clone()
    }
}

impl fmt::Display for AlarmId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::Generated { origin, serial } => write!(f, "#{origin:016x}{serial:016x}"),
            Form::Chosen(name) => f.pad(name),
        }
    }
}

impl fmt::Debug for AlarmId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AlarmId({self})")
    }
}

impl Serialize for AlarmId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for AlarmId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}
