//! Finding where MessagePack values begin and end, without decoding them or allocating.

use rmp::Marker;

/// How deep a value may nest. serde_json has the same limit.
pub const DEEPEST: usize = 128;

/// Why bytes could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    /// They end inside a value.
    #[error("it ends in the middle of a value")]
    Truncated,
    /// A value nests deeper than [`DEEPEST`].
    #[error("a value may nest {DEEPEST} deep")]
    TooDeep,
    /// Something else is where this should be.
    #[error("expected {0}")]
    Expected(&'static str),
}

/// The bytes that have yet to be read.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// Reads a whole number that is not negative.
    #[inline]
    pub fn number(&mut self) -> Result<u64, Malformed> {
        match self.marker()? {
            Marker::FixPos(number) => Ok(number.into()),
            Marker::U8 => self.big_endian(1),
            Marker::U16 => self.big_endian(2),
            Marker::U32 => self.big_endian(4),
            Marker::U64 => self.big_endian(8),
            _ => Err(Malformed::Expected("an unsigned integer")),
        }
    }

    /// Reads a string.
    #[inline]
    pub fn text(&mut self) -> Result<&'a str, Malformed> {
        let length = match self.marker()? {
            Marker::FixStr(length) => length.into(),
            Marker::Str8 => self.big_endian(1)?,
            Marker::Str16 => self.big_endian(2)?,
            Marker::Str32 => self.big_endian(4)?,
            _ => return Err(Malformed::Expected("a string")),
        };
        str::from_utf8(self.take(length)?).map_err(|_| Malformed::Expected("UTF-8"))
    }

    /// Reads the head of an array, and gives how many values follow.
    #[inline]
    pub fn array(&mut self) -> Result<u64, Malformed> {
        match self.marker()? {
            Marker::FixArray(count) => Ok(count.into()),
            Marker::Array16 => self.big_endian(2),
            Marker::Array32 => self.big_endian(4),
            _ => Err(Malformed::Expected("an array")),
        }
    }

    /// Reads the head of a map, and gives how many pairs follow.
    #[inline]
    pub fn map(&mut self) -> Result<u64, Malformed> {
        match self.marker()? {
            Marker::FixMap(count) => Ok(count.into()),
            Marker::Map16 => self.big_endian(2),
            Marker::Map32 => self.big_endian(4),
            _ => Err(Malformed::Expected("a map")),
        }
    }

    /// Gives the bytes of the next value. They are safe to decode: every length in them is backed
    /// by data, and their depth is within the limit.
    #[inline]
    pub fn value(&mut self) -> Result<&'a [u8], Malformed> {
        let start = self.0;
        self.skip(1, DEEPEST)?;
        Ok(&start[..start.len() - self.0.len()])
    }

    fn skip(&mut self, values: u64, depth_left: usize) -> Result<(), Malformed> {
        for _ in 0..values {
            let (bytes, inner) = match self.marker()? {
                Marker::FixPos(_) | Marker::FixNeg(_) => continue,
                Marker::Null | Marker::True | Marker::False => continue,
                Marker::U8 | Marker::I8 => (1, 0),
                Marker::U16 | Marker::I16 | Marker::FixExt1 => (2, 0),
                Marker::U32 | Marker::I32 | Marker::F32 => (4, 0),
                Marker::U64 | Marker::I64 | Marker::F64 => (8, 0),
                Marker::FixExt2 => (3, 0),
                Marker::FixExt4 => (5, 0),
                Marker::FixExt8 => (9, 0),
                Marker::FixExt16 => (17, 0),
                Marker::FixStr(length) => (length.into(), 0),
                Marker::Str8 | Marker::Bin8 => (self.big_endian(1)?, 0),
                Marker::Str16 | Marker::Bin16 => (self.big_endian(2)?, 0),
                Marker::Str32 | Marker::Bin32 => (self.big_endian(4)?, 0),
                Marker::Ext8 => (self.big_endian(1)? + 1, 0),
                Marker::Ext16 => (self.big_endian(2)? + 1, 0),
                Marker::Ext32 => (self.big_endian(4)? + 1, 0),
                Marker::FixArray(count) => (0, count.into()),
                Marker::Array16 => (0, self.big_endian(2)?),
                Marker::Array32 => (0, self.big_endian(4)?),
                Marker::FixMap(count) => (0, u64::from(count) * 2),
                Marker::Map16 => (0, self.big_endian(2)? * 2),
                Marker::Map32 => (0, self.big_endian(4)? * 2),
                Marker::Reserved => return Err(Malformed::Expected("a value")),
            };
            self.take(bytes)?;
            if inner > 0 {
                self.skip(inner, depth_left.checked_sub(1).ok_or(Malformed::TooDeep)?)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn marker(&mut self) -> Result<Marker, Malformed> {
        self.0.split_off_first().map(|byte| Marker::from_u8(*byte)).ok_or(Malformed::Truncated)
    }

    #[inline]
    fn take(&mut self, length: u64) -> Result<&'a [u8], Malformed> {
        let length = usize::try_from(length).map_err(|_| Malformed::Truncated)?;
        self.0.split_off(..length).ok_or(Malformed::Truncated)
    }

    #[inline]
    fn big_endian(&mut self, length: u64) -> Result<u64, Malformed> {
        Ok(self.take(length)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }
}
