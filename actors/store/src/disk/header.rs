//! The page that says that a file is a store, and making a new store.

use bytes::Buf;

use super::row::Mark;
use super::state::State;
use super::tables::Tables;
use super::{LOG_END, log};
use crate::StoreError;
use crate::checksum::{self, seal, unseal};
use crate::fault::Fault;
use crate::medium::{Medium, PAGE};
use crate::queue::random_id;

const MAGIC: [u8; 16] = *b"Callboard store\n";
const FORMAT_VERSION: u64 = 2;
/// The magic, the version and the id, which every version lays out alike.
const COMMON: usize = MAGIC.len() + 2 * size_of::<u64>() + checksum::BYTES;
const SEALED: usize = COMMON + size_of::<u64>() + checksum::BYTES;
/// Written last when a store is made.
const READY: [u8; 8] = *b"complete";
/// The header is kept twice, as no row can be found without its mark.
const COPIES: [u64; 2] = [0, log::RECORDS.end];

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub id: u64,
    pub mark: Mark,
}

impl Header {
    /// An empty medium, or one whose making was cut short, is made into a store first.
    pub fn read_or_create(medium: &Medium) -> Result<Self, Fault> {
        let length = medium.len()?;
        let page = |at| if at + PAGE <= length { medium.read(at..at + PAGE) } else { Ok(vec![]) };
        let (first, second) = (page(COPIES[0])?, page(COPIES[1])?);
        let is_blank = |bytes: &[u8]| bytes.iter().all(|byte| *byte == 0);
        if length == 0 || (length == PAGE && is_blank(&first)) {
            return Self::create(medium);
        }
        match (Self::parse(&first, medium)?, Self::parse(&second, medium)) {
            // Tables that can be read are never thrown away, whatever became of the marks.
            (Some(header), Ok(None)) if is_blank(&first[SEALED..]) => {
                match Tables::open(medium, header.mark) {
                    Err(Fault::Damaged(_)) => Self::create(medium),
                    opened => opened.map(|_| header),
                }
            }
            (Some(header), _) | (None, Ok(Some(header))) => Ok(header),
            (None, Err(refusal)) => Err(refusal),
            (None, _) if first.starts_with(&MAGIC) => {
                Err(Fault::Damaged("neither copy of the header matches its checksum".into()))
            }
            (None, _) => Err(Fault::Refused(StoreError::NotAStore(medium.path.clone()))),
        }
    }

    fn parse(page: &[u8], medium: &Medium) -> Result<Option<Self>, Fault> {
        let checked = |length| page.get(..length).is_some_and(|part| unseal(part, "").is_ok());
        let Some(mut fields) = page.strip_prefix(&MAGIC).filter(|_| checked(COMMON)) else {
            return Ok(None);
        };
        let (version, id, path) = (fields.get_u64_le(), fields.get_u64_le(), medium.path.clone());
        fields.advance(checksum::BYTES);
        match version {
            FORMAT_VERSION => {
                Ok(checked(SEALED).then(|| Self { id, mark: Mark(fields.get_u64_le()) }))
            }
            ..FORMAT_VERSION => Err(Fault::Refused(StoreError::OlderFormat { path, version })),
            _ => Err(Fault::Refused(StoreError::NewerFormat { path, version })),
        }
    }

    fn sealed(&self) -> Vec<u8> {
        let common = [&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &self.id.to_le_bytes()].concat();
        seal([&seal(common)[..], &self.mark.0.to_le_bytes()].concat())
    }

    fn create(medium: &Medium) -> Result<Self, Fault> {
        let header = Self { id: random_id(), mark: Mark(random_id()) };
        medium.set_len(PAGE)?;
        medium.sync()?;
        medium.write(0, &header.sealed())?;
        medium.sync()?;
        medium.set_len(LOG_END)?;
        // Real zeros, so that no later record needs the file system to find it room.
        medium.write(PAGE, &vec![0; (LOG_END - PAGE) as usize])?;
        let mut tables = Tables::create(medium, header.mark)?;
        tables.write([], &mut State::default())?;
        tables.close()?;
        header.restore(medium)?;
        medium.sync()?;
        Ok(header)
    }

    /// Writes each copy that is not as it should be. Gives whether there was one.
    pub fn restore(&self, medium: &Medium) -> Result<bool, Fault> {
        let (whole, mut restored) = ([&self.sealed()[..], &READY].concat(), false);
        for at in COPIES {
            if medium.read(at..at + whole.len() as u64)? != whole {
                medium.write(at, &whole)?;
                restored = true;
            }
        }
        Ok(restored)
    }
}
