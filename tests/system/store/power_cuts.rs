//! A simulated disk that fails at each of its operations in turn, checked against a model.

use std::time::Duration;

use callboard::store::WriteBatch;
use callboard::testkit::{self, Kit};
use fastrand::Rng;

use super::simulated::Disk;
use super::{Contents, Running, runs};

const WINDOW: Duration = Duration::from_secs(1);
const KEYS: u8 = 12;

#[derive(Clone, Copy, PartialEq)]
enum Workload {
    /// Writes of every size, then deletes, and time to compact.
    Plain,
    /// The same on a disk that fills, so that the reserve is given up and taken again.
    FullDisk,
    SyncEvery,
}

struct Model {
    kit: Kit,
    disk: Disk,
    workload: Workload,
    /// What the store may hold: all that is promised, and each later state that it may have reached.
    possible: Vec<Contents>,
    /// Whether the store has compacted its file or taken its reserve back.
    resized: bool,
}

impl Model {
    /// Opens the store, checks it, and uses it until the disk fails or `writes` are done.
    async fn run(&mut self, writes: usize, random: &mut Rng) {
        let store = self.disk.store();
        let store =
            if self.workload == Workload::SyncEvery { store.sync_every(WINDOW) } else { store };
        let running = match Running::try_start(store).await {
            Ok(running) => running,
            Err(error) => return assert!(self.disk.has_failed(), "{error}"),
        };
        // Opening puts what it found on disk.
        self.possible = vec![self.check(&running).await];
        let usage = running.store.usage().await.unwrap();
        let recovery = usage.recovery.filter(|_| self.workload != Workload::SyncEvery);
        assert_eq!((usage.damaged, recovery), (0, None), "a power cut was taken for damage");

        for step in 0..writes {
            if self.workload == Workload::FullDisk && step == 0 {
                self.disk.leave_room(200 << 10);
            }
            if step + 1 == writes {
                self.disk.platter().size = None;
                let before = self.disk.platter().used();
                self.wait(Duration::from_secs(40)).await;
                self.resized |= self.disk.platter().used().abs_diff(before) > 400 << 10;
            } else if random.u8(..6) == 0 {
                self.wait(WINDOW).await;
            }
            self.write(&running, step + 3 == writes, random).await;
            if self.disk.has_failed() {
                break;
            }
        }
        self.check(&running).await;
        match running.system.shutdown().await {
            Ok(_) if !self.disk.has_failed() => self.promise(),
            _ => assert!(self.disk.has_failed()),
        }
    }

    /// Reads work whatever has become of writes.
    async fn check(&self, running: &Running) -> Contents {
        let found = running.contents().await.unwrap();
        assert!(self.possible.contains(&found), "the store holds something else");
        found
    }

    async fn write(&mut self, running: &Running, drain: bool, random: &mut Rng) {
        let (mut batch, mut next) = (WriteBatch::new(), self.possible.last().unwrap().clone());
        let first = random.u8(..KEYS);
        let deleted = if drain { 1..KEYS } else { first..first + 1 };
        batch.delete_range(&running.rows, [deleted.start]..[deleted.end]);
        next.retain(|key, _| !deleted.contains(&key[0]));
        for _ in 0..if drain { 0 } else { 2 } {
            // Sizes that share a page, fill the log, and pass it by.
            let size = [40, 40, 5000, 120_000, 120_000, 200_000][random.usize(..6)];
            let (key, value) = (vec![random.u8(..KEYS)], vec![random.u8(1..); size]);
            batch.put(&running.rows, key.clone(), value.clone());
            next.insert(key, value);
        }
        match running.store.write(batch).await {
            Ok(()) => {
                self.possible.push(next);
                if self.workload != Workload::SyncEvery {
                    self.promise();
                }
            }
            Err(error) if error.is_full() => {}
            Err(_) if self.disk.has_failed() => self.possible.push(next),
            Err(error) => {
                assert!(self.workload == Workload::FullDisk, "{error}");
                self.possible.push(next);
                let found = self.check(running).await;
                self.possible.push(found);
            }
        }
    }

    async fn wait(&mut self, time: Duration) {
        self.kit.advance(time).await;
        if !self.disk.has_failed() {
            self.promise();
        }
    }

    fn promise(&mut self) {
        self.possible.drain(..self.possible.len() - 1);
    }
}

/// Fails the disk after `first` operations, and again soon after the store has been reopened.
/// Gives whether the first run lasted long enough to meet its failure.
async fn survives(kit: &Kit, workload: Workload, seed: u64, first: usize) -> bool {
    let disk = Disk::default();
    let mut model = Model {
        kit: kit.clone(),
        disk: disk.clone(),
        workload,
        possible: vec![Contents::new()],
        resized: false,
    };
    disk.platter().fails_in = Some(first);
    model.run(14, &mut Rng::with_seed(seed)).await;
    let failed = disk.has_failed();
    assert!(failed || model.resized || seed > 0, "the workload left the store no space to manage");

    let mut random = Rng::with_seed(seed << 32 | first as u64);
    // Otherwise it was only the process that died, and the power goes later.
    if random.bool() {
        disk.cut_power(&mut random);
    }
    disk.platter().fails_in = Some(random.usize(..30));
    model.run(2, &mut random).await;
    disk.cut_power(&mut random);
    disk.platter().fails_in = None;
    model.run(1, &mut random).await;
    failed
}

/// `CALLBOARD_POWER_CUT_RUNS` sets how many variants of the workload are tried.
fn cut_at_every_point(workload: Workload) {
    testkit::run(async |kit| {
        for seed in 0..runs("CALLBOARD_POWER_CUT_RUNS", 1) {
            let mut first = 0;
            while survives(&kit, workload, seed, first).await {
                first += 1;
            }
            assert!(first > 60, "the workload has only {first} operations");
        }
    });
}

#[test]
fn a_power_cut_at_any_point_keeps_all_that_was_acknowledged() {
    cut_at_every_point(Workload::Plain);
}

#[test]
fn a_power_cut_on_a_full_disk_keeps_all_that_was_acknowledged() {
    cut_at_every_point(Workload::FullDisk);
}

#[test]
fn a_power_cut_under_sync_every_keeps_a_prefix_with_all_before_the_window() {
    cut_at_every_point(Workload::SyncEvery);
}

#[test]
fn a_power_cut_while_a_store_is_being_made_leaves_one_that_opens() {
    testkit::run(async |kit| {
        for (seed, first) in (0..12).flat_map(|seed| (0..10).map(move |first| (seed, first))) {
            assert!(survives(&kit, Workload::Plain, seed, first).await, "the disk did not fail");
        }
    });
}
