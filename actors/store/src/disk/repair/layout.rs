//! As much of redb's file format, version 3, as it takes to follow its tree.
//!
//! Only repairs rely on this, and every step is checked. If it understood nothing, a salvage would
//! still find every row by its mark.

use std::ops::Range;

use bytes::Buf;
use twox_hash::XxHash3_128;

use crate::disk::{LOG_END, tables};
use crate::fault::Fault;
use crate::medium::{Medium, PAGE};

const MAGIC: &[u8] = b"redb\x1a\x0a\xa9\x0d\x0a";
const FLAGS_AT: usize = 9;
/// The size of a page, and the pages in a region's header and in a region.
const GEOMETRY: [u32; 3] = [PAGE as u32, 0, REGION_PAGES as u32];
const GEOMETRY_AT: usize = 12;
const REGION_PAGES: u64 = 1 << 20;
const SLOTS_AT: u64 = 64;
const SLOT: u64 = 128;
/// Where a commit slot names the page that lists the tables.
const SLOT_ROOT_AT: usize = 8;
/// Where that page names the root of the only table.
const TABLE_ROOT_AT: usize = 12 + tables::NAME.len() + 10;
const CHECKSUM: usize = size_of::<u128>();
const NUMBER: usize = size_of::<u64>();
pub(super) const LEAF: u8 = 1;
pub(super) const BRANCH: u8 = 2;

/// Checks the fields of redb's header that have no checksum, and that it would act on blindly.
pub(in crate::disk) fn check_header(medium: &Medium) -> Result<(), Fault> {
    if medium.len()? < LOG_END + PAGE {
        return Err(Fault::Damaged("the file has been cut short".into()));
    }
    let header = medium.read(LOG_END..LOG_END + SLOTS_AT)?;
    let geometry = GEOMETRY.map(u32::to_le_bytes);
    if header.starts_with(MAGIC) && header[GEOMETRY_AT..].starts_with(geometry.as_flattened()) {
        Ok(())
    } else {
        Err(Fault::Damaged("the tables' header cannot be read".into()))
    }
}

/// A part of the file, and the checksum that it should have.
#[derive(Clone)]
pub(super) struct Link {
    pub kind: Kind,
    pub extent: Range<u64>,
    pub checksum: u128,
    /// Where in the file that checksum is kept.
    pub checksum_at: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Slot,
    TableList,
    /// A branch or a leaf of the rows.
    Node,
}

impl Link {
    /// The slot of the last commit.
    pub fn top(medium: &Medium) -> Result<Option<Self>, Fault> {
        if medium.len()? < LOG_END + PAGE {
            return Ok(None);
        }
        let header = medium.read(LOG_END..LOG_END + PAGE)?;
        let start = SLOTS_AT + SLOT * u64::from(header[FLAGS_AT] & 1);
        let end = start + SLOT - CHECKSUM as u64;
        let checksum = (&header[end as usize..]).get_u128_le();
        let extent = LOG_END + start..LOG_END + end;
        Ok(Some(Self { kind: Kind::Slot, checksum, checksum_at: extent.end, extent }))
    }

    /// The part of `bytes` that is in use, and so is covered by the checksum.
    pub fn covered<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let last_end_at = match (self.kind, bytes[0], count(bytes)) {
            (Kind::Slot, ..) => return Some(bytes),
            (_, LEAF, rows @ 1..) => 8 * rows,
            (_, BRANCH, keys @ 1..) => 4 + (CHECKSUM + NUMBER) * (keys + 1) + 4 * keys,
            _ => return None,
        };
        bytes.get(..offset(bytes, last_end_at)?)
    }

    /// The checksum that `bytes` really have.
    pub fn checksum_of(&self, bytes: &[u8]) -> Option<u128> {
        self.covered(bytes).map(XxHash3_128::oneshot)
    }

    /// What `bytes`, which are not a leaf of the rows, point to.
    pub fn children(&self, bytes: &[u8]) -> Option<Vec<Self>> {
        let link = |kind, number_at: usize, checksum_at: usize| {
            let number = bytes.get(number_at..)?.try_get_u64_le().ok()?;
            let checksum = bytes.get(checksum_at..)?.try_get_u128_le().ok()?;
            let checksum_at = self.extent.start + checksum_at as u64;
            Some(Self { kind, extent: extent(number), checksum, checksum_at })
        };
        match self.kind {
            Kind::Slot => Some(vec![link(Kind::TableList, SLOT_ROOT_AT, SLOT_ROOT_AT + NUMBER)?]),
            Kind::TableList => Some(vec![link(Kind::Node, TABLE_ROOT_AT, TABLE_ROOT_AT + NUMBER)?]),
            Kind::Node => {
                let children = count(bytes) + 1;
                let numbers_at = 8 + CHECKSUM * children;
                let child = |n| link(Kind::Node, numbers_at + NUMBER * n, 8 + CHECKSUM * n);
                (0..children).map(child).collect()
            }
        }
    }
}

/// The keys of a leaf, each with its row.
pub(super) fn entries(leaf: &[u8]) -> Option<Vec<(&[u8], &[u8])>> {
    let (rows, mut parts) = (count(leaf), Vec::new());
    let mut start = 4 + 8 * rows;
    for n in 0..2 * rows {
        let end = offset(leaf, 4 + 4 * n)?;
        parts.push(leaf.get(start..end)?);
        start = end;
    }
    let (keys, values) = parts.split_at(rows);
    Some(keys.iter().copied().zip(values.iter().copied()).collect())
}

fn count(page: &[u8]) -> usize {
    (&page[2..]).get_u16_le().into()
}

fn offset(page: &[u8], at: usize) -> Option<usize> {
    Some(page.get(at..)?.try_get_u32_le().ok()? as usize)
}

fn extent(number: u64) -> Range<u64> {
    let (order, region) = (number >> 59, (number >> 20) % REGION_PAGES);
    let index = number & ((REGION_PAGES - 1) >> order);
    let start = LOG_END + PAGE * (1 + region * REGION_PAGES + (index << order));
    start..start + (PAGE << order)
}
