//! Making a bad input out of good ones.

use fastrand::Rng;

/// Numbers at which arithmetic and lengths go wrong.
const EDGES: [u64; 8] = [0, 1, 0x7f, 0xffff, 1 << 31, u32::MAX as u64, 1 << 63, u64::MAX];
/// What opens a level of nesting, in MessagePack and in JSON.
const OPENERS: [&[u8]; 4] = [b"\x91", b"\x81\xa6Either\x91\x91", b"[", b"{\"a\":"];

pub fn mutant(samples: &[Vec<u8>], random: &mut Rng) -> Vec<u8> {
    let mut bytes = random.choice(samples).unwrap().clone();
    // Mostly one change, since few inputs with more get past the first check.
    for _ in 0..random.choice([1, 1, 1, 2, 2, 5]).unwrap() {
        let at = random.usize(..=bytes.len());
        let (edge, some) = (random.choice(EDGES).unwrap(), random.usize(1..=16));
        let (removed, added) = match random.u8(..12) {
            0 | 1 => (1, vec![bytes.get(at).unwrap_or(&0) ^ 1 << random.u8(..8)]),
            2 => (1, vec![random.u8(..)]),
            3 => (4, edge.to_le_bytes()[..4].to_vec()),
            4 => (8, edge.to_le_bytes().to_vec()),
            // In place of a small MessagePack value: a large number, or the head of a long list.
            5 | 6 => (1, [&[0xcf][..], &edge.to_be_bytes()].concat()),
            7 => {
                (1, vec![random.choice([0xc6, 0xdb, 0xdd, 0xdf]).unwrap(), 0xff, 0xff, 0xff, 0xff])
            }
            8 => (if random.bool() { some } else { bytes.len() }, Vec::new()),
            9 => (0, random.choice(OPENERS).unwrap().repeat(1 << random.u8(..13))),
            _ => {
                let other = random.choice(samples).unwrap();
                let piece = other.iter().skip(random.usize(..=other.len())).take(some);
                (random.usize(..=some), piece.copied().collect())
            }
        };
        bytes.splice(at..bytes.len().min(at + removed), added);
    }
    bytes
}
