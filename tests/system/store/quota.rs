//! The quota, measured in the real blocks of real files.
#![cfg(unix)]

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use callboard::prelude::*;
use callboard::store::{MIN_QUOTA, StoreError, WriteBatch, charge};
use callboard::{Health, testkit};
use fastrand::Rng;
use futures_util::future::join3;

use super::simulated::Disk;
use super::{Contents, MIB, Running, runs};

const IDLE: Duration = Duration::from_secs(15);

type Sizes = fn(&mut Rng) -> usize;
const SEGMENTS: Sizes = |_| 65_000;
const TINY: Sizes = |random| random.usize(..200);
const MIXED: Sizes = |random| random.usize(..1 << 18) >> random.usize(..12);

fn blocks(folder: &Path) -> u64 {
    let files = std::fs::read_dir(folder).unwrap();
    files.map(|file| file.unwrap().metadata().unwrap().blocks() * 512).sum()
}

/// A store whose real size is checked after every write.
struct Measured {
    folder: tempfile::TempDir,
    running: Running,
    quota: u64,
    model: Contents,
    next: u64,
    random: Rng,
}

impl Measured {
    async fn start(quota: u64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::at(folder.path().join("store")).quota(quota).sync_every(IDLE);
        let running = Running::start(store).await;
        Self { folder, running, quota, model: Contents::new(), next: 0, random: Rng::with_seed(1) }
    }

    async fn write(&self, batch: WriteBatch) -> Result<(), StoreError> {
        let result = self.running.store.write(batch).await;
        let used = blocks(self.folder.path());
        assert!(used <= self.quota, "{used} bytes are in use");
        result
    }

    /// Writes until it is refused, and checks that the store took what it said it would.
    async fn fill(&mut self, size: Sizes) {
        loop {
            let (mut batch, mut rows, mut charged) = (WriteBatch::new(), Vec::new(), 0);
            while charged < 60_000 {
                let value = vec![self.random.u8(..); size(&mut self.random)];
                self.next += 1;
                charged += charge(8, value.len());
                batch.put(&self.running.rows, self.next.to_be_bytes(), value.clone());
                rows.push((self.next.to_be_bytes().to_vec(), value));
            }
            let Err(error) = self.write(batch).await else {
                self.model.extend(rows);
                continue;
            };
            assert!(matches!(error, StoreError::Full { .. }), "{error}");
            charged += self.model.values().map(|value| charge(8, value.len())).sum::<u64>();
            let capacity = self.running.store.usage().await.unwrap().capacity;
            return assert!(charged > capacity, "refused at {charged} of {capacity}");
        }
    }

    /// Deletes each row with a chance of `percent`, in a random order.
    async fn thin(&mut self, percent: u8) {
        let doomed = self.model.extract_if(.., |_, _| self.random.u8(..100) < percent);
        let mut keys: Vec<_> = doomed.map(|(key, _)| key).collect();
        self.random.shuffle(&mut keys);
        for keys in keys.chunks(500) {
            let mut batch = WriteBatch::new();
            keys.iter().for_each(|key| _ = batch.delete(&self.running.rows, key.clone()));
            self.write(batch).await.unwrap();
        }
    }

    /// Deletes all but the newest row, which pins the end of the file.
    async fn drain(&mut self) {
        let (mut batch, newest) = (WriteBatch::new(), self.model.pop_last().unwrap());
        batch.delete_range(&self.running.rows, ..newest.0.clone());
        self.write(batch).await.unwrap();
        self.model = [newest].into();
    }

    async fn check(&self) {
        assert!(self.running.contents().await.unwrap() == self.model, "rows were changed");
    }
}

/// `CALLBOARD_QUOTA_RUNS` sets how often each kind of row fills the store, and
/// `CALLBOARD_QUOTA_MIB` sets the quota.
#[test]
fn filling_and_draining_stays_within_the_quota_and_the_file_shrinks_when_idle() {
    testkit::run(async |kit| {
        let mut store = Measured::start(runs("CALLBOARD_QUOTA_MIB", 12) * MIB).await;
        let empty = blocks(store.folder.path());
        for _ in 0..runs("CALLBOARD_QUOTA_RUNS", 1) {
            for size in [SEGMENTS, TINY, MIXED] {
                store.fill(size).await;
                store.drain().await;
            }
        }
        kit.advance(IDLE).await;
        let used = blocks(store.folder.path());
        assert!(used < empty + MIB, "{used} bytes are still in use");
        assert!(store.running.store.usage().await.unwrap().disk.abs_diff(used) < MIB / 16);
        assert!(store.folder.path().join("store").metadata().unwrap().len() < 3 * MIB);
        assert_eq!(store.running.health(), Health::Good);
        store.check().await;
    });
}

#[test]
fn free_space_that_is_scattered_is_used_for_large_rows() {
    testkit::run(async |kit| {
        let mut store = Measured::start(runs("CALLBOARD_QUOTA_MIB", 12) * MIB).await;
        for _ in 0..runs("CALLBOARD_QUOTA_RUNS", 1) {
            for size in [|_| 3000, SEGMENTS, TINY, SEGMENTS, MIXED, |_| 500_000] as [Sizes; 6] {
                store.fill(size).await;
                store.check().await;
                store.thin(60).await;
            }
            kit.advance(IDLE).await;
        }
        store.check().await;
    });
}

#[test]
fn a_large_batch_of_scattered_keys_is_refused_before_its_copies_pass_the_quota() {
    testkit::run(async |_| {
        let mut store = Measured::start(16 * MIB).await;
        while store.running.store.usage().await.unwrap().disk < 10 * MIB {
            let mut batch = WriteBatch::new();
            for _ in 0..100 {
                store.next += 1;
                batch.put(&store.running.rows, store.next.to_be_bytes(), [0; 3000]);
            }
            store.write(batch).await.unwrap();
        }
        let batch = |first: u64| {
            let mut batch = WriteBatch::new();
            for n in 0..store.next * 6 {
                let key = [&(first + n / 6).to_be_bytes()[..], &[(n % 6) as u8]].concat();
                batch.put(&store.running.rows, key, "");
            }
            batch
        };
        assert!(store.write(batch(0)).await.unwrap_err().is_full());
        store.write(batch(store.next)).await.unwrap();
    });
}

#[test]
fn a_write_over_the_quota_is_refused_alone_and_completing_ones_never_are() {
    testkit::run(async |_| {
        let mut store = Measured::start(MIN_QUOTA).await;
        let rows = store.running.rows.clone();
        let large = rows.put("large", vec![0; MIN_QUOTA as usize]);
        let (before, large, after) = join3(rows.put("a", "v"), large, rows.put("b", "v")).await;
        assert!(before.is_ok() && large.unwrap_err().is_full() && after.is_ok());
        store.model = store.running.contents().await.unwrap();
        assert!(store.model.keys().eq([b"a", b"b"]));

        store.fill(SEGMENTS).await;
        assert!(matches!(store.running.health(), Health::Degraded(why) if why.contains("quota")));
        let mut batch = WriteBatch::new();
        batch.put(&rows, "dead letter", vec![0; 200_000]).completing();
        store.write(batch).await.unwrap();
    });
}

#[test]
fn a_store_that_has_shrunk_leaves_its_disk_alone() {
    testkit::run(async |kit| {
        let disk = Disk::default();
        let running = Running::start(disk.store()).await;
        let mut count = 0u8;
        while running.rows.put([count], vec![1; 65_000]).await.is_ok() {
            count += 1;
        }
        let (mut batch, full) = (WriteBatch::new(), disk.platter().used());
        batch.delete_range(&running.rows, ..[count - 1]);
        running.store.write(batch).await.unwrap();
        // Reads do not keep a store from being idle.
        for _ in 0..IDLE.as_secs() {
            running.store.usage().await.unwrap();
            kit.advance(Duration::from_secs(1)).await;
        }
        assert!(disk.platter().used() + 3 * MIB < full && full <= MIN_QUOTA);

        let before = disk.platter().operations();
        kit.advance(1000 * IDLE).await;
        assert_eq!(disk.platter().operations(), before);
    });
}

#[test]
fn a_bad_setting_is_refused_by_name() {
    testkit::run(async |_| {
        let refusal = async |store| Running::try_start(store).await.err().unwrap().to_string();
        let small = refusal(Disk::default().store().quota(1000)).await;
        assert!(
            small.contains("quota must be at least 8388608 bytes (8 MiB), got 1000"),
            "{small}"
        );
        let zero = refusal(Disk::default().store().sync_every(Duration::ZERO)).await;
        assert!(zero.contains("sync_every must be longer than zero"), "{zero}");
    });
}
