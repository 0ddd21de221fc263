//! Bytes that change behind the store's back.

use std::fs;
use std::path::PathBuf;

use callboard::prelude::*;
use callboard::store::{StoreError, WriteBatch};
use callboard::{Health, Value, testkit};
use fastrand::Rng;

use super::simulated::Disk;
use super::{ALL, Contents, Running, TABLES, places, runs};

/// The bytes of a store that has been in use for a while, and what it holds.
pub struct Sample {
    pub contents: Contents,
    /// Every value that each key has had.
    history: Vec<(Vec<u8>, Vec<u8>)>,
    pub closed: Vec<u8>,
    /// With its latest commits only in the log.
    pub crashed: Vec<u8>,
}

impl Sample {
    pub async fn new() -> Self {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(1));
        let (path, mut contents, mut history) =
            (folder.path().join("store"), Contents::new(), vec![]);
        let mut crashed = Vec::new();
        for (commits, changes) in [(1, 400), (1, 100), (10, 2)] {
            let running = Running::start(Store::at(&path)).await;
            for _ in 0..commits {
                let mut batch = WriteBatch::new();
                for _ in 0..changes {
                    let key = format!("key {:03}", random.u16(..400)).into_bytes();
                    if random.u8(..5) == 0 {
                        contents.remove(&key);
                        batch.delete(&running.rows, key);
                    } else {
                        let value = format!("{:x} ", random.u64(..)).repeat(random.usize(..20));
                        batch.put(&running.rows, key.clone(), value.clone());
                        history.push((key.clone(), value.clone().into_bytes()));
                        contents.insert(key, value.into_bytes());
                    }
                }
                running.store.write(batch).await.unwrap();
            }
            crashed = fs::read(&path).unwrap();
            running.stop().await;
        }
        Self { contents, history, closed: fs::read(&path).unwrap(), crashed }
    }
}

/// A folder that holds `bytes` as a store.
pub fn file_of(bytes: &[u8]) -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store");
    fs::write(&path, bytes).unwrap();
    (folder, path)
}

/// Flips one bit at a time. `CALLBOARD_BIT_FLIPS` sets how many places are tried.
fn flip_bits(choose: fn(&Sample) -> &[u8]) {
    testkit::run(async |_| {
        let (sample, mut random) = (Sample::new().await, Rng::with_seed(2));
        let bytes = choose(&sample);
        let pages: Vec<_> =
            (0..bytes.len()).step_by(4096).filter(|at| bytes[*at..][..8] != [0; 8]).collect();
        let mut noticed = 0;
        for _ in 0..runs("CALLBOARD_BIT_FLIPS", 100) {
            // The start of a page holds its structure, and the tables' first page matters most.
            let page =
                if random.u8(..10) == 0 { TABLES } else { pages[random.usize(..pages.len())] };
            let span = [32, 320, 4096][random.usize(..3)];
            let (at, bit) = (page + random.usize(..span), 1 << random.u8(..8));
            let mut flipped = bytes.to_vec();
            flipped[at] ^= bit;
            let (_folder, path) = file_of(&flipped);
            let place = format!("bit {bit} of byte {at}");

            let running = Running::try_start(Store::at(&path)).await.expect(&place);
            let found = running.contents().await.expect(&place);
            let usage = running.store.usage().await.unwrap();
            let reported = usage.damaged > 0 || usage.recovery.is_some();
            assert!(found == sample.contents || reported, "{place} did silent harm");
            assert_eq!(running.health() != Health::Good, reported);
            for row in found.iter().filter(|(key, value)| sample.contents.get(*key) != Some(value))
            {
                let is_old = sample.history.iter().any(|(key, value)| (key, value) == row);
                assert!(is_old && usage.recovery.is_some(), "{place} gave wrong bytes");
            }
            let lost = sample.contents.iter().filter(|(key, value)| found.get(*key) != Some(value));
            assert!(lost.count() <= 2, "{place} lost more than one commit's rows");
            noticed += u64::from(reported);

            running.rows.put("later", "v").await.expect(&place);
            running.stop().await;
        }
        assert!(noticed > 10, "only {noticed} flips hit anything");
    });
}

#[test]
fn a_flipped_bit_in_a_closed_store_loses_little_and_never_silently() {
    flip_bits(|sample| &sample.closed);
}

#[test]
fn a_flipped_bit_after_a_crash_loses_little_and_never_silently() {
    flip_bits(|sample| &sample.crashed);
}

#[test]
fn a_damaged_row_is_an_error_once_and_is_counted_for_good() {
    testkit::run(async |_| {
        let disk = Disk::default();
        let running = Running::start(disk.store()).await;
        for key in ["a", "b", "c", "d"] {
            running.rows.put(key, format!("value of {key}")).await.unwrap();
        }
        running.stop().await;
        for value in [b"value of b", b"value of c"] {
            disk.damage(|bytes| places(bytes, value).into_iter().for_each(|at| bytes[at] ^= 1));
        }

        let running = Running::start(disk.store()).await;
        let error = running.rows.scan("".., ALL).await.unwrap_err();
        assert!(matches!(&error, StoreError::Damaged(how) if how.contains("\"b\"")), "{error}");
        assert_eq!(running.rows.get("b").await.unwrap(), None);
        let one = callboard::store::ScanLimit { rows: 1, bytes: 1 };
        assert_eq!(running.rows.scan_intact("b".., one).await.unwrap()[0].key, b"d");
        running.stop().await;

        let running = Running::start(disk.store()).await;
        let inspect = running.system.inspect();
        assert_eq!(running.rows.scan("".., ALL).await.unwrap().len(), 2);
        assert_eq!(running.health(), Health::Degraded("damaged rows were deleted: 2".into()));
        inspect.act("app/store", "acknowledge-damage").await.unwrap();
        assert_eq!(running.health(), Health::Good);
        assert_eq!(
            inspect.report("app/store").await.unwrap().get("damaged"),
            Some(&Value::Count(2))
        );
    });
}

#[test]
fn damage_while_the_store_runs_is_contained() {
    testkit::run(async |_| {
        let disk = Disk::default();
        let running = Running::start(disk.store().quota(64 << 20)).await;
        // More than the cache holds.
        for n in 0..40 {
            running.rows.put([n], format!("row {n:02} ").repeat(70_000)).await.unwrap();
        }
        disk.damage(|bytes| {
            for n in 0..20 {
                let at = memchr::memmem::find(bytes, format!("row {n:02} ").as_bytes()).unwrap();
                bytes[at] ^= 1;
            }
        });
        assert!(running.contents().await.unwrap().keys().map(|key| key[0]).eq(20..40));
        assert_eq!(running.store.usage().await.unwrap().damaged, 20);
        running.rows.put("later", "v").await.unwrap();
    });
}

#[test]
fn a_damaged_commit_in_the_log_is_lost_alone_and_reported_until_acknowledged() {
    for (damaged, kept) in [("second", ["first", "third"]), ("third", ["first", "second"])] {
        testkit::run(async |_| {
            let (_folder, path) = file_of(&[]);
            let running = Running::start(Store::at(&path)).await;
            for key in ["first", "second", "third"] {
                running.rows.put(key, "v").await.unwrap();
            }
            let mut bytes = fs::read(&path).unwrap();
            places(&bytes, damaged.as_bytes()).into_iter().for_each(|at| bytes[at] ^= 1);
            let (_folder, path) = file_of(&bytes);

            let running = Running::start(Store::at(&path)).await;
            assert!(running.contents().await.unwrap().keys().eq(kept.map(str::as_bytes)));
            let recovery = running.store.usage().await.unwrap().recovery.unwrap();
            assert!(recovery.summary.contains("rolled back: 1 of") && !recovery.salvaged);
            assert_eq!(recovery.epoch, running.store.identity().await.unwrap().epoch);
            running.stop().await;

            let running = Running::start(Store::at(&path)).await;
            assert_eq!(running.health(), Health::Degraded(recovery.to_string()));
            running.store.acknowledge_damage().await.unwrap();
            running.stop().await;
            assert_eq!(Running::start(Store::at(&path)).await.health(), Health::Good);
        });
    }
}
