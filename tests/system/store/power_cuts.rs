//! A simulated disk that fails at each of its operations in turn, checked against a model.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use callboard::prelude::*;
use callboard::store::{BackendError, ScanLimit, StorageBackend, WriteBatch};
use callboard::testkit;
use fastrand::Rng;

const SECTOR: usize = 512;

type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

#[derive(Debug, Default)]
struct Disk(Mutex<Platter>);

#[derive(Debug, Default)]
struct Platter {
    /// What reads see.
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Unsynced>,
    /// How many more changes and syncs succeed before all of them fail.
    fails_in: Option<usize>,
}

#[derive(Debug)]
enum Unsynced {
    Write(usize, Vec<u8>),
    Length(usize),
}

impl Unsynced {
    fn apply(&self, to: &mut Vec<u8>) {
        match self {
            Self::Length(length) if *length <= to.len() => to.truncate(*length),
            Self::Length(length) => to.extend_from_slice(&vec![0; length - to.len()]),
            Self::Write(at, bytes) => {
                Self::Length(to.len().max(at + bytes.len())).apply(to);
                to[*at..][..bytes.len()].copy_from_slice(bytes);
            }
        }
    }
}

impl Disk {
    fn platter(&self) -> MutexGuard<'_, Platter> {
        self.0.lock().unwrap()
    }

    fn operate(&self) -> io::Result<MutexGuard<'_, Platter>> {
        let mut platter = self.platter();
        if platter.fails_in == Some(0) {
            return Err(io::Error::other("the disk is gone"));
        }
        platter.fails_in = platter.fails_in.map(|count| count - 1);
        Ok(platter)
    }

    fn change(&self, change: Unsynced) -> Result<(), BackendError> {
        let mut platter = self.operate()?;
        change.apply(&mut platter.cached);
        platter.unsynced.push(change);
        Ok(())
    }

    /// Each unsynced change is kept, lost, or torn at its sectors.
    fn cut_power(&self, random: &mut Rng) {
        let Platter { cached, durable, unsynced, .. } = &mut *self.platter();
        for change in unsynced.drain(..) {
            match (random.u8(..3), &change) {
                (0, _) => {}
                (1, Unsynced::Write(at, bytes)) => {
                    let sectors = (*at..).step_by(SECTOR).zip(bytes.chunks(SECTOR));
                    for (at, sector) in sectors.filter(|_| random.bool()) {
                        Unsynced::Write(at, sector.into()).apply(durable);
                    }
                }
                _ => change.apply(durable),
            }
        }
        cached.clone_from(durable);
    }
}

impl StorageBackend for Disk {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.platter().cached.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let platter = self.platter();
        let bytes = platter.cached.get(offset as usize..offset as usize + out.len());
        out.copy_from_slice(bytes.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?);
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.change(Unsynced::Length(length as usize))
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.change(Unsynced::Write(offset as usize, data.into()))
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let Platter { durable, unsynced, .. } = &mut *self.operate()?;
        unsynced.drain(..).for_each(|change| change.apply(durable));
        Ok(())
    }
}

/// What the store may hold: all that it acknowledged, with or without the write that failed.
#[derive(Default)]
struct Model {
    possible: Vec<Contents>,
}

impl Model {
    /// Opens the store, checks it, and writes to it until the disk fails or `writes` are done.
    async fn run(&mut self, disk: &Arc<Disk>, writes: usize, random: &mut Rng) {
        let mut app = Supervisor::new("app");
        let store = app.child("store", Store::on_backend("disk", disk.clone()));
        let keyspace = store.keyspace("k").unwrap();
        let disk_failed = || disk.platter().fails_in == Some(0);
        let system = match app.start().await {
            Ok(system) => system,
            Err(error) => return assert!(disk_failed(), "{error}"),
        };
        let read = async || {
            let rows =
                keyspace.scan::<&[u8]>(.., ScanLimit { rows: usize::MAX, bytes: usize::MAX });
            let rows = rows.await.inspect_err(|error| assert!(disk_failed(), "{error}")).ok()?;
            Some(rows.into_iter().map(|row| (row.key, row.value)).collect::<Contents>())
        };
        for step in 0..=writes {
            if step == 0 || random.u8(..4) == 0 {
                let Some(found) = read().await else { break };
                assert!(self.possible.contains(&found), "the store holds something else");
                // Something that was never acknowledged may be seen now and lost later.
                self.possible.retain(|contents| *contents != found);
                self.possible.push(found);
            }
            if step == writes {
                break;
            }
            let (mut batch, mut next) = (WriteBatch::new(), self.possible.last().unwrap().clone());
            let first = random.u8(..12);
            batch.delete_range(&keyspace, [first]..[first + 2]);
            next.retain(|key, _| !(first..first + 2).contains(&key[0]));
            for _ in 0..2 {
                // Sizes that share a page, fill the log, and pass it by.
                let size = [40, 40, 5000, 120_000, 120_000, 200_000][random.usize(..6)];
                let (key, value) = (vec![random.u8(..12)], vec![random.u8(1..); size]);
                batch.put(&keyspace, key.clone(), value.clone());
                next.insert(key, value);
            }
            let acknowledged = store.write(batch).await.is_ok();
            if acknowledged {
                self.possible.clear();
            }
            self.possible.push(next);
            if !acknowledged {
                assert!(disk_failed());
                break;
            }
        }
        assert!(system.shutdown().await.is_ok() || disk_failed());
    }
}

/// Fails the disk after `first` operations, and again soon after the store has been reopened.
/// Gives whether the first run lasted long enough to meet its failure.
async fn survives(seed: u64, first: usize) -> bool {
    let (disk, mut model) = (Arc::new(Disk::default()), Model { possible: vec![Contents::new()] });
    disk.platter().fails_in = Some(first);
    model.run(&disk, 24, &mut Rng::with_seed(seed)).await;
    let failed = disk.platter().fails_in == Some(0);

    let mut random = Rng::with_seed(seed << 32 | first as u64);
    // Otherwise it was only the process that died, and the power goes later.
    if random.bool() {
        disk.cut_power(&mut random);
    }
    disk.platter().fails_in = Some(random.usize(..30));
    model.run(&disk, 4, &mut random).await;
    disk.cut_power(&mut random);
    disk.platter().fails_in = None;
    model.run(&disk, 1, &mut random).await;
    failed
}

/// `CALLBOARD_POWER_CUT_RUNS` sets how many workloads are tried.
#[test]
fn a_power_cut_at_any_point_keeps_all_that_was_acknowledged() {
    let runs = std::env::var("CALLBOARD_POWER_CUT_RUNS").map_or(2, |runs| runs.parse().unwrap());
    testkit::run(async |_| {
        for seed in 0..runs {
            let mut first = 0;
            while survives(seed, first).await {
                first += 1;
            }
            assert!(first > 60, "the workload has only {first} operations");
        }
    });
}

#[test]
fn after_an_error_the_store_reopens_by_itself() {
    testkit::run(async |_| {
        let (disk, mut app) = (Arc::new(Disk::default()), Supervisor::new("app"));
        let store = app.child("store", Store::on_backend("disk", disk.clone()));
        let (system, keyspace) = (app.start().await.unwrap(), store.keyspace("k").unwrap());
        let health = || system.inspect().snapshot_of("app/store").unwrap().health;
        keyspace.put("before", "v").await.unwrap();

        disk.platter().fails_in = Some(0);
        let error = keyspace.put("during", "v").await.unwrap_err().to_string();
        assert_eq!(error, "cannot write to the store disk: the disk is gone");
        assert_eq!(health(), callboard::Health::Failing(error));

        disk.platter().fails_in = None;
        keyspace.put("after", "v").await.unwrap();
        assert!(keyspace.get("before").await.unwrap().is_some());
        assert_eq!(health(), callboard::Health::Good);
    });
}

#[test]
fn a_power_cut_while_a_store_is_being_made_leaves_one_that_opens() {
    testkit::run(async |_| {
        for (seed, first) in (0..70).flat_map(|seed| (0..6).map(move |first| (seed, first))) {
            assert!(survives(seed, first).await, "the disk did not fail");
        }
    });
}
