//! Reading a queue's records when it opens, and mending them after damage.

use std::collections::{BTreeMap, HashMap};

use super::record::decode;
use super::{Kind, LaneName, LaneRecord, Queue, QueueRecord, number};
use crate::{Row, ScanLimit, StoreError};

impl Queue {
    /// The queue's own record, and every lane's.
    ///
    /// A record that was damaged, or that a recovery may have left older than the rows it describes,
    /// is made to agree with those rows and stored again.
    pub async fn load(&self) -> Result<(QueueRecord, Vec<LaneRecord>), StoreError> {
        let (mut own, mut lanes) = (None::<QueueRecord>, BTreeMap::new());
        self.each(Kind::Queue, |row| own = decode(&row.value)).await?;
        self.each(Kind::Record, |row| {
            lanes.extend(decode::<LaneRecord>(&row.value).map(|lane| (lane.name.id, lane)));
        })
        .await?;
        let (recorded, mut named) = (lanes.len(), 0);
        self.each(Kind::Name, |row| {
            if let Some(name) = decode::<LaneName>(&row.value) {
                named += 1;
                lanes.entry(name.id).or_insert_with(|| LaneRecord::named(name));
            }
        })
        .await?;
        let is_sound = [recorded, named] == [lanes.len(); 2] && (own.is_some() || lanes.is_empty());
        let (mut own, mut lanes) = (own.unwrap_or_default(), Vec::from_iter(lanes.into_values()));
        if !is_sound || self.store().usage().await?.recovery.is_some() {
            self.mend(&mut own, &mut lanes).await?;
        }
        Ok((own, lanes))
    }

    /// The numbered rows of digests of pushed ids, in order.
    pub async fn ids(&self) -> Result<Vec<(u64, Vec<u128>)>, StoreError> {
        let mut rows = Vec::new();
        self.each(Kind::Ids, |row| {
            let ids = row.value.as_chunks().0.iter().map(|id| u128::from_le_bytes(*id));
            rows.push((number(&row), ids.collect()));
        })
        .await?;
        Ok(rows)
    }

    async fn each(&self, kind: Kind, mut visit: impl FnMut(Row)) -> Result<(), StoreError> {
        let mut from = 0;
        loop {
            let rows = self.scan(kind, kind.numbered(from..u64::MAX), ScanLimit::default());
            let rows = rows.await?;
            let Some(last) = rows.last() else { return Ok(()) };
            from = number(last) + 1;
            rows.into_iter().for_each(&mut visit);
        }
    }

    async fn mend(
        &self,
        own: &mut QueueRecord,
        lanes: &mut [LaneRecord],
    ) -> Result<(), StoreError> {
        let mut dead = HashMap::<u64, (u64, u64)>::new();
        self.each(Kind::Letter, |row| {
            if let Some(letter) = decode::<super::Letter>(&row.value) {
                let (count, charge) = dead.entry(letter.lane).or_default();
                (*count, *charge) = (*count + letter.count, *charge + letter.charge);
                own.next_letter = own.next_letter.max(letter.id + 1);
            }
        })
        .await?;
        for lane in lanes {
            let mut changes = self.changes();
            self.mend_backlog(lane).await?;
            let (count, charge) = dead.get(&lane.name.id).copied().unwrap_or_default();
            lane.ledger.damaged += lane.ledger.dead.saturating_sub(count);
            (lane.ledger.dead, lane.dead_charged) = (count, charge);
            let ledger = lane.ledger;
            lane.ledger.accepted =
                ledger.delivered + lane.pending() + ledger.dead + ledger.trimmed + ledger.damaged;
            // A salvage can bring back rows that were deleted.
            for items in lane.settled.iter() {
                changes.delete_bounds(lane.name.id, items);
            }
            changes.delete_bounds(lane.name.id, lane.sealed..u64::MAX);
            changes.delete_segments(lane.name.id, 0..lane.head());
            changes.put_record(lane);
            changes.put_name(&lane.name);
            changes.put_queue_record(own);
            changes.completing();
            changes.write().await?;
        }
        Ok(())
    }

    /// Has the record cover every segment and batch that is there.
    async fn mend_backlog(&self, lane: &mut LaneRecord) -> Result<(), StoreError> {
        let id = lane.name.id;
        let mut from = lane.head();
        lane.charged = 0;
        while from < u64::MAX {
            let page = self.segments(id, from..u64::MAX, 4 << 20).await?;
            for segment in page.rows {
                // With no record, what came before the first segment is taken to have left.
                if lane.next == 0 {
                    lane.settled.insert(0..segment.first);
                }
                if !lane.settled.covers(segment.first..segment.end()) {
                    lane.charged += segment.charge;
                }
                lane.next = lane.next.max(segment.end());
            }
            from = page.end;
        }
        (from, lane.batches) = (lane.head(), 0);
        while from < lane.next {
            let page = self.bounds(id, from..lane.next, 1024).await?;
            let unsettled = page.rows.iter().filter(|bounds| !lane.settled.covers(bounds.range()));
            lane.batches += unsettled.count() as u64;
            from = page.end;
        }
        // Items with no bounds are cut again as they are read, into batches of a safe size.
        lane.sealed = lane.next;
        Ok(())
    }
}
