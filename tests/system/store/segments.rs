//! The segment format.

use std::io::Write;
use std::time::{Duration, SystemTime};

use callboard::store::queue::{Items, ItemsBuilder, Packer, Segment};

fn items(all: &[Vec<u8>]) -> Items {
    let mut builder = ItemsBuilder::default();
    all.iter().for_each(|item| builder.push(|out| out.write_all(item)).unwrap());
    builder.finish()
}

fn pack_all(all: &[Vec<u8>]) -> Vec<(Segment, Vec<u8>)> {
    let (mut packer, mut items, mut first) = (Packer::new(7), items(all), 0);
    let now = SystemTime::UNIX_EPOCH + Duration::from_micros(1_234_567);
    let segments = std::iter::from_fn(|| {
        let (segment, packed) =
            (items.count() > 0).then(|| packer.pack(&mut items, 9, first, now))?;
        first = segment.end();
        Some((segment, packed))
    });
    segments.collect()
}

#[test]
fn any_items_come_back_as_they_were() {
    let mut random = fastrand::Rng::with_seed(1);
    for (count, largest) in [(1, 0), (30_000, 1), (3000, 300), (40, 30_000), (4, 300_000)] {
        let all: Vec<Vec<u8>> = (0..count)
            .map(|_| {
                let variety = if random.bool() { 255 } else { 0 };
                (0..random.usize(..=largest)).map(|_| random.u8(..=variety)).collect()
            })
            .collect();
        let segments = pack_all(&all);
        for (segment, packed) in &segments {
            assert_eq!(&Segment::unpack(packed.clone(), 7, 9).unwrap(), segment);
        }
        assert!(
            segments
                .iter()
                .flat_map(|(segment, _)| segment.items.iter())
                .eq(all.iter().map(Vec::as_slice))
        );
    }
}

#[test]
fn segments_fill_their_blocks() {
    let mut random = fastrand::Rng::with_seed(2);
    let event = |n| {
        format!(
            r#"{{"n":{n},"id":"{:032x}","agent":"the same long text in every event"}}"#,
            random.u128(..)
        )
    };
    let all: Vec<_> = (0..30_000).map(event).map(String::into_bytes).collect();
    let segments = pack_all(&all);
    let stored: usize = segments.iter().map(|(_, packed)| packed.len()).sum();
    let charged: u64 = segments.iter().map(|(segment, _)| segment.charge).sum();
    assert!(stored * 3 < all.concat().len() * 2, "they did not compress: {stored}");
    assert!(
        (stored as u64..stored as u64 * 9 / 8).contains(&charged),
        "{charged} charged for {stored}"
    );
}

#[test]
fn a_segment_that_is_cut_short_is_refused() {
    let (_, packed) = pack_all(&vec![b"an item, an item, an item".to_vec(); 5]).remove(0);
    for at in 0..packed.len() {
        assert!(Segment::unpack(packed[..at].to_vec(), 7, 9).is_err());
    }
}

#[test]
fn a_segment_of_another_store_or_lane_is_refused() {
    let (_, packed) = pack_all(&[b"item".to_vec()]).remove(0);
    assert!(
        Segment::unpack(packed.clone(), 8, 9).is_err() && Segment::unpack(packed, 7, 8).is_err()
    );
}

#[test]
fn the_layout_is_the_documented_one() {
    let (_, packed) = pack_all(&[b"hi".to_vec()]).remove(0);
    let longs = [7u64, 9, 0, 1234].map(u64::to_le_bytes).concat();
    let words = [1u32, 6, 6].map(u32::to_le_bytes).concat();
    let expected = [b"CBSEGMT1", &longs[..], &words, b"\0", b"\x02\0\0\0hi"].concat();
    assert_eq!(packed, expected);
}
