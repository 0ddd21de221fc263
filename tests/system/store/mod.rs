//! The store.

mod files;
mod keyspaces;
mod power_cuts;
mod segments;

use std::path::Path;

use callboard::StartError;
use callboard::prelude::*;
use callboard::store::StoreHandle;

fn open(path: &Path) -> Result<(System, StoreHandle), StartError> {
    let mut app = Supervisor::new("app");
    let store = app.child("store", Store::at(path));
    Ok((app.start().blocking()?, store))
}
