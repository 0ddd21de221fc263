//! Reading a journal back.

use std::collections::BTreeMap;
use std::ops::Bound;

use callboard_store::{Keyspace, Row, ScanLimit, StoreError};

use super::journal::{Journal, Mark, Record};
use super::stored::{Progress, State, Stored, reason};
use super::table::Table;
use super::writes::arrange;

/// Fills an empty `table`. Gives the last mark, and how many rows are lost to damage.
pub(super) async fn load(
    table: &mut Table,
    keyspace: &Keyspace,
) -> Result<(Option<Mark>, u64), StoreError> {
    let (mut journal, mut entries, mut mark, mut lost) =
        (Journal::default(), BTreeMap::new(), None, 0);
    let mut from = Bound::Unbounded;
    loop {
        let rows = keyspace.scan_intact((from, Bound::Unbounded), ScanLimit::default()).await?;
        let Some(last) = rows.last() else { break };
        from = Bound::Excluded(last.key.clone());
        for Row { key, value } in rows {
            let number = key.try_into().map(u64::from_be_bytes).map_err(|_| not_a_space())?;
            lost += journal.recall(number, value.len());
            replay(table, &mut entries, &mut mark, number, &value).map_err(|_| not_a_space())?;
        }
    }
    table.journal = Some(journal);
    if let Some(Mark { nonce, counter, .. }) = mark {
        (table.nonce, table.counter) = (nonce, table.counter.max(counter));
    }
    for mut entry in entries.into_values() {
        table.counter = table.counter.max(entry.revision);
        // With a removal lost, an id can be there twice.
        if let Some(&older) = table.kinds[entry.kind].ids.get(&entry.id) {
            table.remove(older);
        }
        let (state, attempts) = (entry.progress.state, entry.progress.attempts);
        if let State::Leased(_) | State::Behind = state {
            entry.progress.state = State::Ready;
        }
        let slot = table.insert(entry);
        if state == State::Leased(true) {
            let reason = reason("the space was restarted during its last attempt");
            table.change(slot, Progress { state: State::Dead, attempts, reason });
        }
    }
    Ok((mark, lost))
}

fn not_a_space() -> StoreError {
    StoreError::Refused("its keyspace holds something other than a space's journal".into())
}

fn replay(
    table: &mut Table,
    entries: &mut BTreeMap<u64, Stored>,
    mark: &mut Option<Mark>,
    row: u64,
    mut bytes: &[u8],
) -> Result<(), rmp_serde::decode::Error> {
    let (mut kind, mut places) = (0, Vec::new());
    while !bytes.is_empty() {
        match rmp_serde::from_read(&mut bytes)? {
            Record::Kind(name, columns) => {
                kind = table.kind(&name);
                places = columns.iter().map(|column| table.kinds[kind].column(column)).collect();
            }
            Record::Entry(entry) => {
                let entry = entry.into_owned();
                let values = arrange(&entry.values, places.iter().copied());
                entries.insert(entry.number, Stored { kind, row, values, ..entry });
            }
            Record::Progress(number, progress) => {
                entries.entry(number).and_modify(|entry| entry.progress = progress.into_owned());
            }
            Record::Removal(number) => drop(entries.remove(&number)),
            Record::Mark(last) => *mark = Some(last),
        }
    }
    Ok(())
}
