//! Keeping apart two types that happen to have the same name.

use std::any::type_name;
use std::collections::BTreeMap;

use parking_lot::RwLock;

use crate::{Entry, SpaceError};

/// A type's claim to be stored under the name of its struct.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Claim {
    name: &'static str,
    path: &'static str,
}

impl Claim {
    /// A name that was chosen needs none: old and new versions of a type may share it.
    pub fn of<T: Entry>() -> Option<Self> {
        T::IS_NAMED_BY_DEFAULT.then(|| Self { name: T::NAME, path: type_name::<T>() })
    }
}

/// The type that has each default name in one space. The program's own types bound it.
#[derive(Default)]
pub(crate) struct Names(RwLock<BTreeMap<&'static str, &'static str>>);

impl Names {
    /// Refuses the second type of a name, whose takes would get the first one's entries.
    pub fn check(&self, claim: Option<Claim>) -> Result<(), SpaceError> {
        let Some(Claim { name, path }) = claim else { return Ok(()) };
        let known = self.0.read().get(name).copied();
        let owner = known.unwrap_or_else(|| *self.0.write().entry(name).or_insert(path));
        if owner == path {
            return Ok(());
        }
        Err(SpaceError::Refused(format!(
            "{owner} and {path} would both be stored as {name:?}; give one of them `#[entry(name = \"...\")]`"
        )))
    }
}
