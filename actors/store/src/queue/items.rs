//! Runs of encoded items, in the form that segments compress.

use bytes::Bytes;

/// Each item follows its length, as a little-endian `u32`.
const PREFIX: usize = size_of::<u32>();

/// Items in order. Cloning and splitting share the bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Items {
    bytes: Bytes,
    count: usize,
}

impl Items {
    /// Checks that `bytes` hold exactly `count` items.
    pub(super) fn parse(bytes: Bytes, count: usize) -> Option<Self> {
        let mut items = Iter(&bytes);
        (items.by_ref().count() == count && items.0.is_empty()).then_some(Self { bytes, count })
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The items of all `runs`, in order. They are copied unless there is only one run.
    pub fn join<'a>(runs: impl Iterator<Item = &'a Self> + Clone) -> Self {
        if let (Some(only), None) = (runs.clone().next(), runs.clone().nth(1)) {
            return only.clone();
        }
        let mut bytes = Vec::with_capacity(runs.clone().map(Self::size).sum());
        runs.clone().for_each(|run| bytes.extend_from_slice(&run.bytes));
        Self { bytes: bytes.into(), count: runs.map(Self::count).sum() }
    }

    /// How many items there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The memory that they take: their bytes, and four more for each.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Each item's bytes.
    pub fn iter(&self) -> Iter<'_> {
        Iter(&self.bytes)
    }

    /// Removes and returns the first `count` items, or all if there are fewer.
    pub fn take(&mut self, count: usize) -> Self {
        if count >= self.count {
            return std::mem::take(self);
        }
        let size = self.iter().take(count).map(|item| PREFIX + item.len()).sum();
        self.split(count, size)
    }

    /// Removes and returns as many of the first items as fit in `size`, and at least one.
    pub fn take_size(&mut self, size: usize) -> Self {
        if size >= self.size() {
            return std::mem::take(self);
        }
        let (mut count, mut taken) = (0, 0);
        for item in self.iter() {
            if count > 0 && taken + PREFIX + item.len() > size {
                break;
            }
            (count, taken) = (count + 1, taken + PREFIX + item.len());
        }
        self.split(count, taken)
    }

    fn split(&mut self, count: usize, size: usize) -> Self {
        self.count -= count;
        Self { bytes: self.bytes.split_to(size), count }
    }
}

/// The items of an [`Items`].
#[derive(Clone, Debug)]
pub struct Iter<'a>(&'a [u8]);

impl<'a> Iterator for Iter<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (length, rest) = self.0.split_first_chunk::<PREFIX>()?;
        let (item, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        self.0 = rest;
        Some(item)
    }
}

/// Collects items as they are encoded.
#[derive(Debug, Default)]
pub struct ItemsBuilder {
    bytes: Vec<u8>,
    count: usize,
}

impl ItemsBuilder {
    /// Adds the item that `encode` appends to the buffer. After an error, nothing was added.
    ///
    /// # Panics
    ///
    /// If `encode` shortens the buffer, or appends 4 GiB.
    #[inline]
    pub fn push<E>(&mut self, encode: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
        let start = self.bytes.len();
        self.bytes.extend([0; PREFIX]);
        encode(&mut self.bytes).inspect_err(|_| self.bytes.truncate(start))?;
        let (prefix, item) = self.bytes[start..].split_at_mut(PREFIX);
        prefix.copy_from_slice(
            &u32::try_from(item.len()).expect("an item is under 4 GiB").to_le_bytes(),
        );
        self.count += 1;
        Ok(())
    }

    /// How many items there are so far.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Makes room for `size` more bytes.
    pub fn reserve(&mut self, size: usize) {
        self.bytes.reserve(size);
    }

    /// The memory that the items take so far.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The items.
    pub fn finish(mut self) -> Items {
        // Whatever holds them counts only their size.
        self.bytes.shrink_to(2 * self.bytes.len() + 256);
        Items { bytes: self.bytes.into(), count: self.count }
    }
}
