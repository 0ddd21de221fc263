//! Payloads to bytes and back.

use std::panic::catch_unwind;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::layout;
use crate::AlarmError;
use crate::actor::caller::panic_text;

/// The largest payload on a store, as encoded: 64 KiB.
pub const MAX_PAYLOAD_BYTES: usize = 64 << 10;

/// Carries `T`'s serde bounds, so that alarms in memory need none.
pub(crate) struct Codec<T> {
    pub(super) encode: fn(&T) -> Result<Vec<u8>, AlarmError>,
    pub(super) decode: fn(&[u8]) -> Result<T, String>,
}

impl<T: Serialize + DeserializeOwned> Codec<T> {
    pub fn new() -> Self {
        Self { encode, decode }
    }
}

/// With the names of fields, so that the type can gain and reorder them.
fn encode<T: Serialize>(payload: &T) -> Result<Vec<u8>, AlarmError> {
    Err(AlarmError::Refused(match rmp_serde::to_vec_named(payload) {
        Ok(bytes) if bytes.len() <= MAX_PAYLOAD_BYTES => return Ok(bytes),
        Ok(bytes) => format!(
            "a stored alarm's payload may have at most {MAX_PAYLOAD_BYTES} bytes, got {}",
            bytes.len()
        ),
        Err(error) => format!("the alarm's payload cannot be encoded: {error}"),
    }))
}

/// A panic here would come back at every start, and hold up all later alarms.
fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    catch_unwind(|| layout::decode(bytes))
        .unwrap_or_else(|panic| Err(format!("decoding panicked: {}", panic_text(&*panic))))
}
