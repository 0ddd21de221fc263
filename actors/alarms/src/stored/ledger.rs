//! Reading a holder's totals, or counting them again if their row is lost.

use std::ops::Range;

use callboard_store::{Keyspace, ScanLimit, StoreError};
use serde::de::IgnoredAny;

use super::draft::read;
use super::layout::{self, Key, Ledger, VERSION};
use crate::time::{Dial, Nanos};

pub(super) async fn load(keyspace: &Keyspace, wall: Nanos) -> Result<Ledger, StoreError> {
    let row = read(keyspace, layout::LEDGER).await?.unwrap_or_default();
    if let Ok((version, IgnoredAny)) = layout::decode::<(u32, _)>(&row)
        && version > VERSION
    {
        return Err(StoreError::Refused(format!(
            "these alarms have format version {version}, which needs a newer release of Callboard"
        )));
    }
    if let Ok((VERSION, ledger)) = layout::decode(&row) {
        return Ok(ledger);
    }
    let mut ledger = Ledger { wall, steady: wall, ..Ledger::default() };
    for dial in [Dial::Wall, Dial::Steady] {
        each_key(keyspace, layout::keys_on(dial), |_| ledger.pending += 1).await?;
    }
    let mut first = None;
    let dead = layout::dead_key(1)..layout::dead_key(u64::MAX);
    each_key(keyspace, dead, |key| {
        ledger.buried = layout::number_in(key);
        ledger.purged = *first.get_or_insert(ledger.buried.saturating_sub(1));
    })
    .await?;
    Ok(ledger)
}

async fn each_key(
    keyspace: &Keyspace,
    mut keys: Range<Key>,
    mut visit: impl FnMut(&[u8]),
) -> Result<(), StoreError> {
    loop {
        let rows = keyspace.scan_intact(keys.clone(), ScanLimit::default()).await?;
        let Some(last) = rows.last() else { return Ok(()) };
        keys.start = layout::after(&last.key);
        rows.iter().for_each(|row| visit(&row.key));
    }
}
