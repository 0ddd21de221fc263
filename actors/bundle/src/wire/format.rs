//! Single values, encoded and not yet decoded.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::text::Texts;

/// How values are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// JSON.
    Json,
    /// MessagePack, with fields by name.
    Pack,
}

/// A value of any type that can be written.
pub trait Encode {
    /// Appends the value to `out`. After an error, `out` may hold a part of it.
    fn encode(&self, format: Format, out: &mut Vec<u8>) -> Result<(), String>;
}

impl<T: Serialize + ?Sized> Encode for T {
    #[inline]
    fn encode(&self, format: Format, out: &mut Vec<u8>) -> Result<(), String> {
        match format {
            Format::Json => serde_json::to_writer(out, self).map_err(|error| error.to_string()),
            Format::Pack => {
                rmp_serde::encode::write_named(out, self).map_err(|error| error.to_string())
            }
        }
    }
}

/// One value as it arrived.
#[derive(Clone, Debug)]
pub enum Raw<'a> {
    /// JSON text.
    Json(&'a str),
    /// MessagePack whose depth has been checked by [`Reader::value`](super::pack::Reader::value).
    Pack(&'a [u8]),
    /// Plain text, as from a path or a query. Several make a list.
    Texts(Vec<String>),
}

impl Raw<'_> {
    /// Reads it as a `T`, or says why it is not one.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, String> {
        match self {
            Self::Json(text) => serde_json::from_str(text).map_err(|error| {
                // The position counts from the start of this value, which would mislead.
                let text = error.to_string();
                text.rsplit_once(" at line ").map_or(&*text, |(what, _)| what).to_owned()
            }),
            Self::Pack(bytes) => rmp_serde::from_slice(bytes).map_err(|error| error.to_string()),
            Self::Texts(texts) => {
                T::deserialize(Texts { texts, in_list: false }).map_err(|error| error.to_string())
            }
        }
    }
}
