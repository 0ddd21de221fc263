//! A store's file: the records of its log, its rows, and the tree that a repair follows.
//!
//! Records and rows get the store's mark and a good checksum, so that what they say is acted on.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use callboard::prelude::*;
use callboard::store::{MIN_QUOTA, ScanLimit, StoreHandle, WriteBatch};
use callboard::{StartError, testkit};
use memchr::memmem;
use tempfile::TempDir;

use super::{SEPARATOR, parts};

const PAGE: usize = 4096;
const MARK_AT: usize = 36;
const LOG_ROOM: usize = 1000 << 10;
const TABLES: usize = 1 << 20;
const ALL: ScanLimit = ScanLimit { rows: usize::MAX, bytes: usize::MAX };

type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

/// A store's file, which is removed with this.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn holding(bytes: &[u8]) -> Self {
        let file = Self(tempfile::tempdir().unwrap());
        std::fs::write(file.path(), bytes).unwrap();
        file
    }

    pub fn store(&self) -> Store {
        Store::at(self.path()).quota(MIN_QUOTA)
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("store")
    }
}

pub async fn start_store(file: &Scratch) -> Result<(System, StoreHandle), StartError> {
    let mut app = Supervisor::new("app");
    let store = app.child("store", file.store());
    Ok((app.start().await?, store))
}

/// A closed store, whose tree has a branch and a few leaves.
struct Base {
    bytes: Vec<u8>,
    contents: Contents,
    mark: [u8; 8],
    /// What the stored keys of its keyspace start with.
    prefix: Vec<u8>,
}

static BASE: LazyLock<Base> = LazyLock::new(|| {
    let row = |n: u8| (format!("key {n:02}").into_bytes(), vec![n; 200]);
    let (file, contents) = (Scratch::holding(&[]), Contents::from_iter((0..40).map(row)));
    testkit::run(async |_| {
        let (system, store) = start_store(&file).await.unwrap();
        let (rows, mut batch) = (store.keyspace("k").unwrap(), WriteBatch::new());
        for (key, value) in &contents {
            batch.put(&rows, key.clone(), value.clone());
        }
        store.write(batch).await.unwrap();
        system.shutdown().await.unwrap();
    });
    let bytes = std::fs::read(file.path()).unwrap();
    let key_at = memmem::find(&bytes, b"key 00").unwrap();
    let (mark, prefix) =
        (*bytes[MARK_AT..].first_chunk().unwrap(), bytes[key_at - 8..key_at].into());
    Base { bytes, contents, mark, prefix }
});

fn stored_key(key: &str) -> Vec<u8> {
    [&BASE.prefix, key.as_bytes()].concat()
}

/// Each part is a record: its commit, the last synced commit, and its changes.
pub fn log_samples() -> Vec<Vec<u8>> {
    let binary = |bytes: &[u8]| [&[0xc4, bytes.len() as u8], bytes].concat();
    let key = |key| binary(&stored_key(key));
    let record = |commit: u64, synced: u64, changes: &[&[u8]]| {
        [&commit.to_le_bytes()[..], &synced.to_le_bytes(), &changes.concat()].concat()
    };
    let put = record(2, 1, &[b"\x91\x81\xa3Put\x92", &key("logged"), &binary(b"value")]);
    let delete = record(3, 2, &[b"\x91\x81\xa6Delete", &key("key 01")]);
    let range = record(4, 2, &[b"\x91\x81\xabDeleteRange\x92", &key("key 05"), &key("key 30")]);
    vec![[put.clone(), delete, range, record(0, 4, &[b"\x90"])].join(SEPARATOR), put]
}

pub fn check_log(input: &[u8]) -> bool {
    let (mut bytes, mut at) = (BASE.bytes.clone(), PAGE);
    for (numbers, changes) in parts(input).iter().filter_map(|part| part.split_at_checked(16)) {
        let length = (changes.len() as u32).to_le_bytes();
        let mut record = [&BASE.mark.map(|byte| !byte), numbers, &length, changes].concat();
        record.extend((crc32fast::hash(&record) ^ at as u32).to_le_bytes());
        if at + record.len() < LOG_ROOM {
            bytes[at..][..record.len()].copy_from_slice(&record);
            at += record.len();
        }
    }
    open_and_use(&bytes)
        .is_some_and(|found| found.get(&b"logged"[..]).is_some_and(|value| value == b"value"))
}

/// Parts are in turn a commit with a stored key, and a value.
pub fn row_samples() -> Vec<Vec<u8>> {
    let state = serde_json::json!({
        "checkpoint": 3, "rows": 2, "charged": 400, "damaged": 1, "acknowledged": 1,
        "recovery": {"epoch": 1, "salvaged": false, "summary": "rolled back"},
    });
    let row = |commit: u64, key: &[u8], value: &[u8]| {
        [&commit.to_le_bytes(), key, SEPARATOR, value].concat()
    };
    let [old, new] =
        [(1, b"older"), (2, b"newer")].map(|(n, value)| row(n, &stored_key("a"), value));
    let state = row(3, &[0; 8], &super::pack(&state));
    vec![[&state[..], &new, &old].join(SEPARATOR), [old, new].join(SEPARATOR)]
}

/// The rows lie where no tree leads to them, so a salvage has to search for them.
pub fn check_rows(input: &[u8]) -> bool {
    let (mut bytes, mut planted) = (BASE.bytes[..TABLES].to_vec(), Vec::new());
    bytes[PAGE..LOG_ROOM].fill(0);
    bytes.extend([0; PAGE]);
    for [head, value] in parts(input).as_chunks().0 {
        let Some((commit, key)) = head.split_at_checked(8) else { continue };
        let lengths = ((key.len() as u16).to_le_bytes(), (value.len() as u32).to_le_bytes());
        let row = [&BASE.mark, commit, &lengths.0, &lengths.1, key, value].concat();
        bytes.extend(row.iter().chain(&crc32fast::hash(&row).to_le_bytes()));
        planted.push((key.to_vec(), value.to_vec()));
    }
    let Some(found) = open_and_use(&bytes) else { return false };
    for (key, value) in &found {
        assert!(planted.contains(&([&BASE.prefix[..], key].concat(), value.clone())));
    }
    found == [(b"a".to_vec(), b"newer".to_vec())].into()
}

/// Each part is a patch: which of the pages in use (u8), where in it (u16), and the bits to flip.
pub fn tree_samples() -> Vec<Vec<u8>> {
    let patch = |page, at: u16| [&[page][..], &at.to_le_bytes(), &[0; 16]].concat();
    let patches = |page| [0, 70, 900, 1500, 2200].map(|at| patch(page, at)).join(SEPARATOR);
    (0..8).map(patches).collect()
}

/// No checksum is put right here, so nothing but what was written may be read.
pub fn check_tree(input: &[u8]) -> bool {
    let mut bytes = BASE.bytes.clone();
    let pages = (TABLES..bytes.len()).step_by(PAGE);
    let mut in_use = Vec::from_iter(pages.filter(|at| bytes[*at] != 0));
    // Those with our keys first, since the samples aim at the first few.
    in_use.sort_by_key(|at| memmem::find(&bytes[*at..][..PAGE], b"key ").is_none());
    for (&[page, low, high], flips) in
        parts(input).iter().filter_map(|part| part.split_first_chunk())
    {
        let page = &mut bytes[in_use[usize::from(page) % in_use.len()]..][..PAGE];
        let at = usize::from(u16::from_le_bytes([low, high])) % PAGE;
        page[at..].iter_mut().zip(flips).for_each(|(byte, flip)| *byte ^= flip);
    }
    let found = open_and_use(&bytes).expect("a store with a header can be salvaged");
    assert!(found.iter().all(|(key, value)| BASE.contents.get(key) == Some(value)));
    found == BASE.contents
}

/// Gives what the store holds, unless it is refused. A write that it then acknowledges must
/// survive both a crash and a stop, and change nothing else.
fn open_and_use(bytes: &[u8]) -> Option<Contents> {
    let contents = async |rows: &callboard::store::Keyspace| {
        let rows = rows.scan_intact::<&[u8]>(.., ALL).await.unwrap();
        Contents::from_iter(rows.into_iter().map(|row| (row.key, row.value)))
    };
    testkit::run(async |_| {
        let file = Scratch::holding(bytes);
        let (system, store) = start_store(&file).await.ok()?;
        let rows = store.keyspace("k").unwrap();
        let found = contents(&rows).await;
        rows.put("new", "acknowledged").await.unwrap();
        let crashed = Scratch::holding(&std::fs::read(file.path()).unwrap());
        system.shutdown().await.unwrap();

        let mut expected = found.clone();
        expected.insert(b"new".into(), b"acknowledged".into());
        for file in [crashed, file] {
            let (system, store) = start_store(&file).await.unwrap();
            assert!(contents(&store.keyspace("k").unwrap()).await == expected, "a write was lost");
            system.shutdown().await.unwrap();
        }
        Some(found)
    })
}
