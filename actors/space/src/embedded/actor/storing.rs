//! Getting the table's changes, and the entries that wait to join it, onto the store.

use callboard_runtime::Context;
use callboard_store::StoreError;

use super::Engine;
use crate::SpaceError;
use crate::embedded::journal::Mark;
use crate::embedded::stored::Now;
use crate::embedded::table::Table;
use crate::embedded::writes::Staged;
use crate::engine::Put;

/// New entries go to the disk in writes of about this size.
pub(super) const WRITE_BYTES: usize = 16 << 20;
/// The least that a commit may move from the front of the journal.
const MOVED_BYTES: u64 = 1 << 20;

impl Engine {
    pub(super) async fn write(&mut self, now: Now, cx: &Context<Self>) -> Result<(), StoreError> {
        let Some(keyspace) = self.keyspace.clone() else { return Ok(()) };
        let (mut staged, mut replies, mut bytes) = (Staged::default(), Vec::new(), 0);
        while bytes < WRITE_BYTES
            && let Some((puts, reply)) = self.intake.pop_front()
        {
            bytes += size(&puts);
            match self.table.stage(&puts, None, &mut staged, now) {
                Ok(true) => replies.push(reply),
                Ok(false) => {
                    self.intake.push_front((puts, reply));
                    break;
                }
                Err(error) => self.answer(reply, Err(error)),
            }
        }
        self.table.trim_journal(MOVED_BYTES + 2 * std::mem::take(&mut self.unwritten) as u64);
        let lead = self.mark.and_then(|mark| mark.lead);
        let lead = self.timeline(cx).lead(lead);
        let Table { nonce, counter, .. } = self.table;
        let grace = self.table.roster.grace();
        let mark = *self.mark.insert(Mark { nonce, counter, stamp: now.stamp, lead, grace });
        let take = |table: &mut Table| {
            let journal = table.journal.as_mut().filter(|journal| journal.has_unwritten())?;
            Some(journal.take(mark, &keyspace))
        };
        // What the table has done already cannot be refused. The two writes share a commit.
        let done = take(&mut self.table).map(|(mut batch, _)| {
            batch.completing();
            batch
        });
        // Nor can a delete, which may be what makes room for the new entries.
        let done = done.or_else(|| {
            self.table
                .journal
                .as_mut()
                .filter(|_| !staged.entries.is_empty())?
                .take_freed(&keyspace)
        });
        self.table.note(&mut staged);
        let (new, rows) = take(&mut self.table).unzip();
        let write = async |batch| {
            if let Some(batch) = batch { keyspace.store().write(batch).await } else { Ok(()) }
        };
        let result = match tokio::join!(biased; write(done), write(new)) {
            (Ok(()), Ok(())) => {
                self.table.make(staged);
                Ok(())
            }
            (Ok(()), Err(error)) if error.is_full() => {
                self.table.journal.iter_mut().for_each(|journal| journal.unwind(rows.unwrap_or(0)));
                tracing::warn!(actor = %cx.path(), %error, "a space's store has no room");
                Err(error)
            }
            (Err(error), _) | (_, Err(error)) => {
                replies
                    .drain(..)
                    .for_each(|reply| reply.send(Err(SpaceError::Failed(error.to_string()))));
                return Err(error);
            }
        };
        let result = result.map_err(|error| match error {
            StoreError::Full { .. } => SpaceError::Full,
            error => SpaceError::Failed(error.to_string()),
        });
        replies.into_iter().for_each(|reply| reply.send(result.clone()));
        Ok(())
    }
}

pub(super) fn size(puts: &[Put]) -> usize {
    puts.iter().map(|put| put.payload.len() + 100).sum()
}
