//! redb's part of the medium, with a check on every page that passes.
//!
//! redb trusts what it reads, and may panic, loop or pass over rows if a page is damaged. Opening
//! has it verify every page in use. From then on, each read is compared with the page as it was
//! last seen, so damage that comes later never reaches it either.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use super::LOG_END;
use crate::medium::{Medium, PAGE};

const UNSEEN: u16 = 0;

/// It offers no locks, as the medium is locked as a whole.
#[derive(Clone, Debug)]
pub(super) struct Pages {
    medium: Medium,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Debug)]
struct Seen {
    /// A short checksum of each page that has been read or written, but for redb's header.
    sums: Vec<u16>,
    length: u64,
    /// The length at opening, or the least since. Any page before it may take up room.
    inherited: u64,
    /// While this is set nothing is written, and it holds redb's header as redb wants it.
    frozen: Option<Vec<u8>>,
}

impl Pages {
    pub fn new(medium: &Medium) -> io::Result<Self> {
        let length = medium.len()?.saturating_sub(LOG_END);
        let seen = Seen { sums: Vec::new(), length, inherited: length, frozen: None };
        Ok(Self { medium: medium.clone(), seen: Arc::new(Mutex::new(seen)) })
    }

    /// Keeps redb from changing the medium. It can still open and read.
    pub fn freeze(&self) {
        self.seen.lock().frozen.get_or_insert_default();
    }

    /// Stores the header that opening left, and lets redb write. It can be tried again.
    pub fn thaw(&self) -> io::Result<()> {
        let mut seen = self.seen.lock();
        if let Some(header) = &seen.frozen {
            // After a crash, the pages that it names may be only in the system's cache.
            self.medium.sync()?;
            self.medium.write(LOG_END, header)?;
            self.medium.sync()?;
        }
        seen.frozen = None;
        Ok(())
    }

    /// The disk space that the pages take. For a backend, that is all that may have been written.
    pub fn used(&self) -> io::Result<u64> {
        if let Some(blocks) = self.medium.blocks()? {
            return Ok(blocks.saturating_sub(LOG_END));
        }
        let seen = self.seen.lock();
        let later = seen.sums.iter().skip(seen.inherited.div_ceil(PAGE) as usize);
        Ok(seen.inherited + PAGE * later.filter(|sum| **sum != UNSEEN).count() as u64)
    }

    /// Gives back the blocks of every page that has been neither read nor written. Just after a
    /// verified opening, these are the free ones.
    pub fn punch_unseen(&self) -> io::Result<()> {
        let mut seen = self.seen.lock();
        let pages = seen.length.div_ceil(PAGE).max(1) as usize;
        seen.sums.resize(pages, UNSEEN);
        let mut start = LOG_END + PAGE;
        for run in seen.sums[1..].chunk_by(|a, b| (*a == UNSEEN) == (*b == UNSEEN)) {
            let end = start + run.len() as u64 * PAGE;
            if run[0] == UNSEEN {
                self.medium.punch(start..end)?;
            }
            start = end;
        }
        self.medium.sync()
    }
}

impl Seen {
    /// The checksums of the pages of `range`. redb reads and writes all but its header whole.
    fn sums(&mut self, range: Range<u64>) -> &mut [u16] {
        let pages = (range.start / PAGE) as usize..range.end.div_ceil(PAGE) as usize;
        if self.sums.len() < pages.end {
            self.sums.resize(pages.end, UNSEEN);
        }
        &mut self.sums[pages]
    }
}

fn sum(page: &[u8]) -> u16 {
    (crc32fast::hash(page) as u16).max(UNSEEN + 1)
}

fn frozen() -> BackendError {
    io::Error::other("the store is open only for reading").into()
}

impl StorageBackend for Pages {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.seen.lock().length)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let (mut seen, end) = (self.seen.lock(), offset.saturating_add(out.len() as u64));
        if end > seen.length {
            return Err(io::Error::from(ErrorKind::UnexpectedEof).into());
        }
        self.medium.read_into(LOG_END + offset, out)?;
        if offset < PAGE {
            let header = seen.frozen.iter().flatten().skip(offset as usize);
            out.iter_mut().zip(header).for_each(|(out, byte)| *out = *byte);
            return Ok(());
        }
        for (known, page) in seen.sums(offset..end).iter_mut().zip(out.chunks(PAGE as usize)) {
            let found = sum(page);
            if *known != UNSEEN && *known != found {
                let problem = format!("the page at byte {} has changed", LOG_END + offset);
                return Err(io::Error::new(ErrorKind::InvalidData, problem).into());
            }
            *known = found;
        }
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let mut seen = self.seen.lock();
        if seen.frozen.is_some() {
            return Err(frozen());
        }
        self.medium.set_len(LOG_END + length)?;
        seen.sums.truncate(length.div_ceil(PAGE) as usize);
        (seen.length, seen.inherited) = (length, seen.inherited.min(length));
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        if self.seen.lock().frozen.is_some() { Ok(()) } else { Ok(self.medium.sync()?) }
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let mut seen = self.seen.lock();
        match &mut seen.frozen {
            Some(header) if offset == 0 => *header = data.to_vec(),
            Some(_) => return Err(frozen()),
            None => self.medium.write(LOG_END + offset, data)?,
        }
        if offset >= PAGE {
            let sums = seen.sums(offset..offset + data.len() as u64).iter_mut();
            sums.zip(data.chunks(PAGE as usize)).for_each(|(known, page)| *known = sum(page));
        }
        Ok(())
    }
}
