//! Disk space that is held back, so that there is some to give up when the disk is full.

use std::sync::Arc;

use redb::StorageBackend;

use super::{Medium, PAGE, blocks};
use crate::fault::Fault;
use crate::quota::{LEAST_RESERVE, MIB};

/// How much must be free beside the reserve before a disk stops counting as full. Without it, the
/// store would take back what it had just given up, and fail again at once.
const MARGIN: u64 = MIB;

pub(crate) struct Reserve {
    /// `None` if there is nowhere to keep one.
    medium: Option<Medium>,
    wanted: u64,
    /// What it makes do with on a disk that had too little room at the start.
    size: u64,
    /// The disk space that it takes now.
    pub held: u64,
}

impl Reserve {
    /// The reserve of `store`, which is on `backend` or else in a file beside it. It is not taken yet.
    pub fn of(store: &Medium, backend: Option<Arc<dyn StorageBackend>>, size: u64) -> Self {
        let medium = match (backend, &store.file) {
            (Some(backend), _) => Some(Medium::backend(store.path.clone(), backend)),
            (None, Some(file)) => {
                let path = file.beside("-reserve");
                let opened = Medium::file(&path).map_err(|fault| fault.into_error("open", &path));
                opened.inspect_err(|error| tracing::warn!(%error, "the store has no reserve")).ok()
            }
            (None, None) => None,
        };
        Self { medium, wanted: size, size, held: 0 }
    }

    /// Takes the reserve, or a smaller one if that is all there is room for.
    pub fn take(&mut self) -> Result<(), Fault> {
        loop {
            match self.resize(self.size) {
                Err(Fault::NoRoom(_)) if self.size > LEAST_RESERVE => {
                    self.size = (self.size / 4).max(LEAST_RESERVE).next_multiple_of(PAGE);
                }
                taken => return taken,
            }
        }
    }

    /// Takes the reserve if the disk has room for that and more.
    pub fn retake(&mut self) -> Result<(), Fault> {
        if self.size < self.wanted && self.resize(self.wanted + MARGIN).is_ok() {
            self.size = self.wanted;
        }
        self.resize(self.size + MARGIN)?;
        self.medium.as_ref().map_or(Ok(()), |medium| medium.set_len(self.size))?;
        self.held = self.held.min(self.size);
        Ok(())
    }

    /// Whether the disk has any room to speak of, as far as can be told.
    pub fn finds_room(&mut self) -> bool {
        let found = self.resize(MARGIN).is_ok();
        self.give_up();
        found
    }

    pub fn give_up(&mut self) {
        // Some file systems hand out freed blocks only after a sync.
        let empty = |medium: &Medium| medium.set_len(0).and_then(|()| medium.sync());
        if self.medium.as_ref().is_some_and(|medium| empty(medium).is_ok()) {
            self.held = 0;
        }
    }

    fn resize(&mut self, size: u64) -> Result<(), Fault> {
        let Some(medium) = &self.medium else { return Ok(()) };
        let filled = fill(medium, size);
        match filled {
            Ok(()) => self.held = size,
            Err(_) => self.give_up(),
        }
        filled
    }
}

fn fill(medium: &Medium, size: u64) -> Result<(), Fault> {
    medium.set_len(size)?;
    if let Some(locked) = &medium.file
        && blocks::allocate(&locked.file, 0..size)?
    {
        return Ok(());
    }
    let zeros = vec![0; MIB as usize];
    for at in (0..size).step_by(zeros.len()) {
        medium.write(at, &zeros[..(size - at).min(MIB) as usize])?;
    }
    Ok(medium.sync()?)
}
