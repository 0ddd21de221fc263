//! The keys and values in a holder's keyspace. `docs/alarms.md` has them as a table.

use std::num::NonZeroU64;
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::AlarmId;
use crate::id::Form;
use crate::repeat::Spec;
use crate::time::{Dial, Nanos};

pub(super) type Key = Vec<u8>;

pub(super) const LEDGER: &[u8] = b"l";
pub(super) const VERSION: u32 = 1;
const DEAD: u8 = b'd';
const INDEX: u8 = b'i';
/// A dial's letter and a time, which with the id make an alarm's key.
const PLACE_BYTES: usize = 13;
/// Added to a time so that its 12 bytes sort as it does.
const BIAS: Nanos = 1 << 95;

pub(super) fn letter(dial: Dial) -> u8 {
    match dial {
        Dial::Wall => b't',
        Dial::Steady => b'r',
    }
}

/// The keys of all alarms that wait on `dial`.
pub(super) fn keys_on(dial: Dial) -> Range<Key> {
    vec![letter(dial)]..vec![letter(dial) + 1]
}

/// What the index holds for an alarm that waits until `at`.
pub(super) fn place(dial: Dial, at: Nanos) -> Vec<u8> {
    [&[letter(dial)], &(at + BIAS).to_be_bytes()[4..]].concat()
}

pub(super) fn index_key(id: &AlarmId) -> Key {
    match &id.0 {
        Form::Generated { origin, serial } => {
            [&[INDEX, 0][..], &origin.get().to_be_bytes(), &serial.to_be_bytes()].concat()
        }
        Form::Chosen(name) => [&[INDEX, 1], name.as_bytes()].concat(),
    }
}

pub(super) fn alarm_key(place: &[u8], index_key: &[u8]) -> Key {
    [place, &index_key[1..]].concat()
}

/// A new id, which carries its alarm's due time if that fits.
pub(super) fn generate_id(due: Nanos, serial: u64) -> AlarmId {
    let origin = u64::try_from(due).ok().and_then(NonZeroU64::new).unwrap_or(NonZeroU64::MIN);
    AlarmId(Form::Generated { origin, serial })
}

/// The key that a generated id names by itself. While its alarm is there it needs no row in the
/// index, which halves the work for most alarms.
pub(super) fn home_key(id: &AlarmId) -> Option<Key> {
    let Form::Generated { origin, .. } = id.0 else { return None };
    Some(alarm_key(&place(Dial::Wall, origin.get().into()), &index_key(id)))
}

pub(super) fn time_in(key: &[u8]) -> Nanos {
    let digits = key.iter().take(PLACE_BYTES).skip(1);
    digits.fold(0, |time, byte| time << 8 | Nanos::from(*byte)) - BIAS
}

pub(super) fn id_in(key: &[u8]) -> AlarmId {
    let bytes = key.get(PLACE_BYTES + 1..).unwrap_or_default();
    let number = bytes.try_into().ok().filter(|_| key[PLACE_BYTES] == 0).map(u128::from_be_bytes);
    let generated = number.and_then(AlarmId::from_number);
    generated.unwrap_or_else(|| String::from_utf8_lossy(bytes).into_owned().into())
}

pub(super) fn dead_key(number: u64) -> Key {
    [&[DEAD][..], &number.to_be_bytes()].concat()
}

pub(super) fn number_in(dead_key: &[u8]) -> u64 {
    dead_key.last_chunk().map_or(0, |number| u64::from_be_bytes(*number))
}

/// The first key that sorts after `key`.
pub(super) fn after(key: &[u8]) -> Key {
    [key, &[0]].concat()
}

/// An alarm's value. There are many, so its fields are stored without their names.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    /// Only while the key holds the time of a retry instead.
    pub due: Option<Nanos>,
    pub failures: u32,
    pub repeat: Option<Spec>,
    pub payload: ByteBuf,
}

impl Record {
    pub fn due(&self, key: &[u8]) -> Nanos {
        self.due.unwrap_or_else(|| time_in(key))
    }

    /// The same alarm, before its first attempt.
    pub fn afresh(self) -> Self {
        Self { due: None, failures: 0, ..self }
    }

    /// What cannot be read becomes the payload, so that a dead letter keeps it.
    pub fn salvage(value: &[u8]) -> Self {
        let whole =
            |_| Self { due: None, failures: 0, repeat: None, payload: value.to_vec().into() };
        decode(value).unwrap_or_else(whole)
    }
}

/// A dead letter's value.
#[derive(Serialize, Deserialize)]
pub(super) struct Grave {
    pub id: AlarmId,
    pub due: Nanos,
    pub reason: String,
    pub payload: ByteBuf,
}

/// The running totals, which every commit rewrites.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    pub pending: u64,
    pub damaged: u64,
    /// The dead letters are those numbered over `purged`, up to `buried`.
    pub purged: u64,
    pub buried: u64,
    /// Both clocks at the commit, so that steady time can carry on in the next process.
    pub wall: Nanos,
    pub steady: Nanos,
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).expect("these types are plain data")
}

pub(super) fn decode<V: DeserializeOwned>(mut bytes: &[u8]) -> Result<V, String> {
    let value = rmp_serde::from_read(&mut bytes).map_err(|error| error.to_string())?;
    // rmp-serde would take the first byte of almost anything for a number.
    if bytes.is_empty() { Ok(value) } else { Err(format!("{} bytes are left over", bytes.len())) }
}
