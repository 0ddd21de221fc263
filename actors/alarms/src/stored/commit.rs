//! Turning changes into commits of bounded size.

use callboard_store::StoreError;

use super::draft::Draft;
use super::layout::{self, Ledger, Record};
use super::{Claim, Stored};
use crate::shelf::{Change, Effect, Ended};
use crate::time::{Nanos, Readings, since_epoch};
use crate::{Alarm, AlarmError, AlarmId};

const COMMIT_BYTES: usize = 4 << 20;
/// Counted for a move, whose payload has not been read yet.
const MOVE_BYTES: usize = 16 << 10;

/// The part of a change that concerns one alarm. It can be drafted again after a refusal.
enum Step {
    Set(Result<Encoded, AlarmError>),
    Cancel(AlarmId),
    Move(AlarmId, Nanos),
    Purge(u64),
}

struct Encoded {
    id: AlarmId,
    /// Whether the id has just been generated, so that there is no need to look it up.
    is_new: bool,
    replaces: bool,
    /// See [`Alarm::continues`].
    continues: bool,
    due: Nanos,
    value: Vec<u8>,
}

impl Step {
    fn id_to_find(&self) -> Option<&AlarmId> {
        match self {
            Self::Set(Ok(Encoded { id, is_new: false, .. }))
            | Self::Cancel(id)
            | Self::Move(id, _) => Some(id),
            _ => None,
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Set(Ok(alarm)) => alarm.value.len(),
            Self::Move(..) => MOVE_BYTES,
            _ => 0,
        }
    }
}

impl<T> Stored<T> {
    /// `now` is in the store's steady time.
    pub(super) async fn commit_all(
        &mut self,
        ended: &mut Vec<Ended<Claim>>,
        changes: Vec<Change<T>>,
        effects: &mut [Effect],
        now: Readings,
    ) -> Result<(), (usize, StoreError)> {
        let (mut steps, mut bytes) = (Vec::new(), 0);
        for (owner, change) in changes.into_iter().enumerate() {
            let (alarms, other) = match change {
                Change::Set(alarms) => (alarms, None),
                Change::Cancel(id) => (Vec::new(), Some(Step::Cancel(id))),
                Change::Move(id, time) => (Vec::new(), Some(Step::Move(id, since_epoch(time)))),
                Change::Purge(through) => (Vec::new(), Some(Step::Purge(through))),
            };
            let (mut alarms, mut other) = (alarms.into_iter(), other);
            while let Some(step) = (other.take())
                .or_else(|| alarms.next().map(|alarm| Step::Set(self.encode(alarm, now.wall))))
            {
                if bytes >= COMMIT_BYTES {
                    self.commit_steps(ended, &steps, effects, now).await?;
                    (steps, bytes) = (Vec::new(), 0);
                }
                bytes += step.bytes();
                steps.push((owner, step));
            }
        }
        self.commit_steps(ended, &steps, effects, now).await
    }

    fn encode(&mut self, alarm: Alarm<T>, now: Nanos) -> Result<Encoded, AlarmError> {
        let due = alarm.admit(now).map_err(|refusal| *refusal)?;
        let payload = (self.codec.encode)(&alarm.payload)?.into();
        let continues = alarm.continues().is_some();
        let repeat = alarm.repeat.map(|repeat| repeat.spec().clone());
        let value = layout::encode(&Record { due: None, failures: 0, repeat, payload });
        let is_new = alarm.id.is_none();
        let id = alarm.id.unwrap_or_else(|| {
            self.serial += 1;
            layout::generate_id(due, self.serial)
        });
        Ok(Encoded { id, is_new, replaces: alarm.replaces, continues, due, value })
    }

    /// An error comes with the first change that it cut short.
    async fn commit_steps(
        &mut self,
        ended: &mut Vec<Ended<Claim>>,
        steps: &[(usize, Step)],
        effects: &mut [Effect],
        now: Readings,
    ) -> Result<(), (usize, StoreError)> {
        let mut result = self.try_commit(ended, steps, effects, None, now).await;
        // A full store takes no new alarm, but that must not stop the rest from making room.
        if let Err(full) = &result
            && full.is_full()
        {
            result = self.try_commit(ended, steps, effects, Some(full), now).await;
        }
        result
            .map(|()| ended.clear())
            .map_err(|error| (steps.first().map_or(0, |step| step.0), error))
    }

    async fn try_commit(
        &mut self,
        ended: &[Ended<Claim>],
        steps: &[(usize, Step)],
        effects: &mut [Effect],
        full: Option<&StoreError>,
        now: Readings,
    ) -> Result<(), StoreError> {
        let ledger = Ledger { wall: now.wall, steady: now.steady, ..self.ledger };
        let (mut draft, mut drafted) = (Draft::new(&self.keyspace, ledger), effects.to_vec());
        draft.is_full = full.is_some();
        draft.read_ahead(steps.iter().filter_map(|(_, step)| step.id_to_find())).await?;
        for Ended { tickets, outcome } in ended {
            for claim in tickets {
                if let Some(value) = self.claimed(claim) {
                    draft.settle((claim, value), outcome, &self.settings.backoff, now);
                }
            }
        }
        for (owner, step) in steps {
            if drafted[*owner].error.is_none() {
                self.draft_step(&mut draft, step, &mut drafted[*owner], full).await?;
            }
        }
        draft.write().await?;

        let Draft { ledger, rows, amended, .. } = draft;
        self.ledger = ledger;
        effects.clone_from_slice(&drafted);
        for (key, value) in rows {
            match (self.out.get_mut(&key).filter(|_| amended.contains(&key)), value) {
                (Some((_, claimed)), Some(value)) => *claimed = value,
                (_, value) => self.mirror(key, value),
            }
        }
        Ok(())
    }

    async fn draft_step(
        &self,
        draft: &mut Draft<'_>,
        step: &Step,
        effect: &mut Effect,
        full: Option<&StoreError>,
    ) -> Result<(), StoreError> {
        match step {
            Step::Set(Ok(alarm)) => match self.draft_set(draft, alarm, full).await? {
                Ok(id) => (effect.count, effect.id) = (effect.count + 1, Some(id)),
                Err(refusal) => effect.error = Some(refusal),
            },
            Step::Set(Err(refusal)) => effect.error = Some(refusal.clone()),
            Step::Cancel(id) => {
                if let Some(key) = draft.locate(id) {
                    draft.remove(id, key);
                    effect.count = 1;
                }
            }
            Step::Move(id, time) => {
                if let Some((key, record)) = draft.find(id).await? {
                    draft.remove(id, key);
                    draft.add(id, *time, layout::encode(&record.afresh()));
                    effect.count = 1;
                }
            }
            Step::Purge(through) => effect.count = draft.purge(*through),
        }
        Ok(())
    }

    async fn draft_set(
        &self,
        draft: &mut Draft<'_>,
        Encoded { id, replaces, continues, due, value, .. }: &Encoded,
        full: Option<&StoreError>,
    ) -> Result<Result<AlarmId, AlarmError>, StoreError> {
        let old = draft.locate(id);
        if old.is_some() && !replaces && draft.find(id).await?.is_some() {
            return Ok(Ok(id.clone()));
        }
        if *continues
            && let Some((key, old)) = draft.find(id).await?
            && let Record { repeat, payload, .. } = Record::salvage(value)
            && repeat == old.repeat
        {
            match full {
                _ if payload == old.payload => {}
                Some(full) => return Ok(Err(full.clone().into())),
                None => draft.amend(key, layout::encode(&Record { payload, ..old })),
            }
            return Ok(Ok(id.clone()));
        }
        match (old, full) {
            (_, Some(full)) => return Ok(Err(full.clone().into())),
            (Some(key), None) => draft.remove(id, key),
            (None, None) if draft.ledger.pending < self.settings.limit => {}
            (None, None) => return Ok(Err(AlarmError::Full(self.settings.limit))),
        }
        draft.add(id, *due, value.clone());
        draft.grows = true;
        Ok(Ok(id.clone()))
    }
}
