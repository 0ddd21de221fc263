//! The store.

mod files;
mod keyspaces;
mod power_cuts;
mod segments;

use std::path::Path;

use callboard::StartError;
use callboard::prelude::*;
use callboard::store::{Keyspace, StoreHandle, WriteBatch};

fn open(path: &Path) -> Result<(System, StoreHandle), StartError> {
    let mut app = Supervisor::new("app");
    let store = app.child("store", Store::at(path));
    Ok((app.start().blocking()?, store))
}

fn one(keyspace: &Keyspace, key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> WriteBatch {
    let mut batch = WriteBatch::new();
    batch.put(keyspace, key, value);
    batch
}
