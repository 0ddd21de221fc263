//! The store.

mod damage;
mod files;
mod format;
mod full_disk;
mod keyspaces;
mod power_cuts;
mod quota;
mod salvage;
mod segments;
pub mod simulated;
mod sync_every;

use std::collections::BTreeMap;
use std::path::Path;

use callboard::prelude::*;
use callboard::store::{Keyspace, ScanLimit, StoreError, StoreHandle};
use callboard::{Health, StartError};

const MIB: u64 = 1 << 20;
/// Where the log ends and the tables start.
const TABLES: usize = 1 << 20;
const ALL: ScanLimit = ScanLimit { rows: usize::MAX, bytes: usize::MAX };

type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

fn open(path: &Path) -> Result<(System, StoreHandle), StartError> {
    let mut app = Supervisor::new("app");
    let store = app.child("store", Store::at(path));
    Ok((app.start().blocking()?, store))
}

/// A store in the test kit, and its keyspace `k`.
struct Running {
    system: System,
    store: StoreHandle,
    rows: Keyspace,
}

impl Running {
    async fn try_start(store: Store) -> Result<Self, StartError> {
        let mut app = Supervisor::new("app");
        let store = app.child("store", store);
        Ok(Self { system: app.start().await?, rows: store.keyspace("k").unwrap(), store })
    }

    async fn start(store: Store) -> Self {
        Self::try_start(store).await.unwrap()
    }

    async fn contents(&self) -> Result<Contents, StoreError> {
        let rows = self.rows.scan_intact::<&[u8]>(.., ALL).await?;
        Ok(rows.into_iter().map(|row| (row.key, row.value)).collect())
    }

    fn health(&self) -> Health {
        self.system.inspect().snapshot_of("app/store").unwrap().health
    }

    async fn stop(self) {
        self.system.shutdown().await.unwrap();
    }
}

/// How many times to repeat a seeded test. The environment's `variable` can ask for more.
fn runs(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |runs| runs.parse().unwrap())
}

/// Where `part` occurs in `bytes`.
fn places(bytes: &[u8], part: &[u8]) -> Vec<usize> {
    memchr::memmem::find_iter(bytes, part).collect()
}
