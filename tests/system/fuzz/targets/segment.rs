//! Segments, and the items in them.

use std::io::Write;
use std::time::SystemTime;

use callboard::store::queue::{Items, ItemsBuilder, Packer, Segment};

const STORE: u64 = 7;
const LANE: u64 = 9;
const PAYLOAD_SIZE_AT: usize = 48;
const HEADER: usize = 53;

pub fn samples() -> Vec<Vec<u8>> {
    let lists: [&[&[u8]]; 3] = [&[b""], &[b"one", b"", b"three"], &[&b"again and again"[..]; 9]];
    let packed = |list: &[&[u8]]| {
        Packer::new(STORE).pack(&mut items(list), LANE, 5, SystemTime::UNIX_EPOCH).1
    };
    lists.map(packed).into()
}

pub fn check(input: &[u8]) -> bool {
    round_trip(&super::parts(input));
    // With the payload's size put right, a payload that grew or shrank reaches the decompressor.
    let mut resized = input.to_vec();
    if let Some(size) = input.len().checked_sub(HEADER) {
        resized[PAYLOAD_SIZE_AT..][..4].copy_from_slice(&(size as u32).to_le_bytes());
    }
    let unpacked = [input.to_vec(), resized].map(|packed| Segment::unpack(packed, STORE, LANE));
    for segment in unpacked.iter().flatten() {
        let list = Vec::from_iter(segment.items.iter());
        assert_eq!(list.len() as u64, segment.end() - segment.first);
        assert!(segment.items.size() <= 256 * input.len());
        round_trip(&list);
    }
    unpacked[0].is_ok()
}

fn items(list: &[&[u8]]) -> Items {
    let mut builder = ItemsBuilder::default();
    list.iter().for_each(|item| builder.push(|out| out.write_all(item)).unwrap());
    builder.finish()
}

fn round_trip(list: &[&[u8]]) {
    let (mut packer, mut left, mut back) = (Packer::new(STORE), items(list), Vec::new());
    while left.count() > 0 {
        let (segment, packed) = packer.pack(&mut left, LANE, 0, SystemTime::UNIX_EPOCH);
        assert_eq!(Segment::unpack(packed, STORE, LANE).unwrap(), segment);
        back.push(segment.items);
    }
    assert!(Items::join(back.iter()).iter().eq(list.iter().copied()));
}
