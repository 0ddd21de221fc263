//! Payloads to bytes and back.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::layout;
use crate::AlarmError;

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
    let encoded = guarded(|| rmp_serde::to_vec_named(payload).map_err(|error| error.to_string()));
    Err(AlarmError::Refused(match encoded {
        Ok(bytes) if bytes.len() <= MAX_PAYLOAD_BYTES => return Ok(bytes),
        Ok(bytes) => format!(
            "a stored alarm's payload may have at most {MAX_PAYLOAD_BYTES} bytes, got {}",
            bytes.len()
        ),
        Err(error) => format!("the alarm's payload cannot be encoded: {error}"),
    }))
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    guarded(|| layout::decode(bytes))
}

/// A panic over one payload must not restart the holder, which would cut short every other call.
fn guarded<V>(code: impl FnOnce() -> Result<V, String>) -> Result<V, String> {
    callboard_runtime::guarded(code).unwrap_or_else(|panic| Err(format!("it {panic}")))
}
