//! A simulated disk that can fail, fill up and lose its power.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use callboard::prelude::*;
use callboard::store::{BackendError, StorageBackend};
use fastrand::Rng;

const SECTOR: usize = 512;
const PAGE: usize = 4096;

/// Holds two sparse files: a store and its reserve.
#[derive(Clone, Debug, Default)]
pub struct Disk(Arc<Mutex<Platter>>);

#[derive(Debug, Default)]
pub struct Platter {
    files: [Content; 2],
    /// How many more changes and syncs succeed before all of them fail.
    pub fails_in: Option<usize>,
    /// How many bytes the files may take together.
    pub size: Option<u64>,
    pub reads: usize,
    changes: usize,
    pub syncs: usize,
    /// How many pages the syncs had to write.
    pub pages_synced: usize,
}

#[derive(Debug, Default)]
struct Content {
    /// What reads see.
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Unsynced>,
    /// The pages that take up room.
    pages: BTreeSet<usize>,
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

    fn pages(&self) -> std::ops::Range<usize> {
        match self {
            Self::Length(_) => 0..0,
            Self::Write(at, bytes) => at / PAGE..(at + bytes.len()).div_ceil(PAGE),
        }
    }
}

impl Platter {
    pub fn used(&self) -> u64 {
        self.files.iter().map(|file| (file.pages.len() * PAGE) as u64).sum()
    }

    pub fn operations(&self) -> usize {
        self.reads + self.changes + self.syncs
    }

    fn operate(&mut self) -> io::Result<()> {
        if self.fails_in == Some(0) {
            return Err(io::Error::other("the disk is gone"));
        }
        self.fails_in = self.fails_in.map(|count| count - 1);
        Ok(())
    }
}

impl Disk {
    pub fn store(&self) -> Store {
        let file = |number| Arc::new(File(self.clone(), number));
        Store::on_backend("disk", file(0)).reserve_on(file(1)).quota(8 << 20)
    }

    pub fn platter(&self) -> MutexGuard<'_, Platter> {
        self.0.lock().unwrap()
    }

    pub fn has_failed(&self) -> bool {
        self.platter().fails_in == Some(0)
    }

    /// Lets the files take `room` more than they do.
    pub fn leave_room(&self, room: u64) {
        let mut platter = self.platter();
        platter.size = Some(platter.used() + room);
    }

    /// Changes the store's bytes behind its back.
    pub fn damage(&self, change: impl Fn(&mut Vec<u8>)) {
        let Content { cached, durable, .. } = &mut self.platter().files[0];
        [cached, durable].into_iter().for_each(change);
    }

    /// Each unsynced change is kept, lost, or torn at its sectors.
    pub fn cut_power(&self, random: &mut Rng) {
        for Content { cached, durable, unsynced, .. } in &mut self.platter().files {
            for change in unsynced.drain(..) {
                match (random.u8(..3), &change) {
                    (0, _) => {}
                    (1, Unsynced::Write(at, bytes)) => {
                        let (head, rest) = bytes.split_at(bytes.len().min(SECTOR - at % SECTOR));
                        let mut at = *at;
                        for sector in [head].into_iter().chain(rest.chunks(SECTOR)) {
                            if random.bool() {
                                Unsynced::Write(at, sector.into()).apply(durable);
                            }
                            at += sector.len();
                        }
                    }
                    _ => change.apply(durable),
                }
            }
            cached.clone_from(durable);
        }
    }

    /// Loses every unsynced change.
    pub fn lose_unsynced(&self) {
        for Content { cached, durable, unsynced, .. } in &mut self.platter().files {
            unsynced.clear();
            cached.clone_from(durable);
        }
    }
}

#[derive(Debug)]
struct File(Disk, usize);

impl File {
    fn change(&self, change: Unsynced) -> Result<(), BackendError> {
        let mut platter = self.0.platter();
        platter.operate()?;
        platter.changes += 1;
        let room = platter.size.map_or(u64::MAX, |size| size.saturating_sub(platter.used()));
        let file = &mut platter.files[self.1];
        let new = change.pages().filter(|page| !file.pages.contains(page));
        if (new.count() * PAGE) as u64 > room {
            return Err(io::Error::from(io::ErrorKind::StorageFull).into());
        }
        file.pages.extend(change.pages());
        change.apply(&mut file.cached);
        file.pages.split_off(&file.cached.len().div_ceil(PAGE));
        file.unsynced.push(change);
        Ok(())
    }
}

impl StorageBackend for File {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.platter().files[self.1].cached.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let mut platter = self.0.platter();
        platter.reads += 1;
        let bytes = platter.files[self.1].cached.get(offset as usize..offset as usize + out.len());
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
        let platter = &mut *self.0.platter();
        platter.operate()?;
        let Content { durable, unsynced, .. } = &mut platter.files[self.1];
        platter.syncs += 1;
        platter.pages_synced +=
            unsynced.iter().flat_map(Unsynced::pages).collect::<BTreeSet<_>>().len();
        unsynced.drain(..).for_each(|change| change.apply(durable));
        Ok(())
    }
}
