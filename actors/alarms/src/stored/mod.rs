//! The shelf for alarms on a store.
//!
//! The disk holds them in time order, with an index by id. Memory holds a window on the nearest,
//! and follows each commit once it has succeeded.

mod codec;
mod commit;
mod draft;
mod layout;
mod ledger;
mod window;

use std::collections::HashMap;
use std::time::SystemTime;

use callboard_store::{Keyspace, Row, ScanLimit, StoreError};

pub(crate) use self::codec::Codec;
pub use self::codec::MAX_PAYLOAD_BYTES;
use self::draft::Draft;
use self::layout::{Grave, Key, Ledger, Record};
use self::window::Window;
use crate::settings::Settings;
use crate::shelf::{Batch, Change, Effect, Ended, PAGE, Shelf, Upcoming};
use crate::time::{self, Dial, Nanos, Readings};
use crate::{AlarmId, AlarmsStatus, DeadLetter, Fired, Repeat, id};

pub(crate) struct Stored<T> {
    keyspace: Keyspace,
    codec: Codec<T>,
    settings: Settings,
    ledger: Ledger,
    /// By [`Dial`].
    windows: [Window; 2],
    /// The rows that are with the listener, each with the number of its claim.
    out: HashMap<Key, (u64, Vec<u8>)>,
    claims: u64,
    /// Whether memory is known to agree with the disk. A write that failed may have been stored.
    in_step: bool,
    /// Added to the actor's steady time to make the store's, which outlasts the process.
    steady_shift: Option<Nanos>,
    /// Of the last generated id. It starts at random, so that no two runs give the same id.
    serial: u64,
}

/// One attempt at the alarm in a row. Any change to the row makes it void.
pub(crate) struct Claim {
    key: Key,
    number: u64,
    is_readable: bool,
}

fn windows() -> [Window; 2] {
    [Dial::Wall, Dial::Steady].map(Window::new)
}

impl<T> Stored<T> {
    pub fn new(keyspace: Keyspace, codec: Codec<T>, settings: Settings) -> Self {
        Self {
            keyspace,
            codec,
            settings,
            ledger: Ledger::default(),
            windows: windows(),
            out: HashMap::new(),
            claims: 0,
            in_step: false,
            steady_shift: None,
            serial: id::random().get() / 2,
        }
    }

    fn shifted(&self, now: Readings) -> Readings {
        Readings { steady: now.steady + self.steady_shift.unwrap_or(0), ..now }
    }

    async fn get_in_step(&mut self, now: Readings) -> Result<(), StoreError> {
        if self.in_step {
            return Ok(());
        }
        self.ledger = ledger::load(&self.keyspace, now.wall).await?;
        let stopped_for = (now.wall - self.ledger.wall).max(0);
        self.steady_shift.get_or_insert(self.ledger.steady + stopped_for - now.steady);
        for key in Vec::from_iter(self.out.keys().cloned()) {
            if draft::read(&self.keyspace, &key).await?.as_ref() != Some(&self.out[&key].1) {
                self.out.remove(&key);
            }
        }
        (self.windows, self.in_step) = (windows(), true);
        Ok(())
    }

    fn claimed(&self, claim: &Claim) -> Option<&[u8]> {
        let (number, value) = self.out.get(&claim.key)?;
        (*number == claim.number).then_some(value)
    }

    fn mirror(&mut self, key: Key, value: Option<Vec<u8>>) {
        self.out.remove(&key);
        if let Some(window) = self.windows.iter_mut().find(|window| window.covers(&key)) {
            window.mirror(key, value);
        }
    }

    /// With every row in view, any that the ledger counts and scans do not show were damaged.
    fn audit(&mut self) {
        let rows: Option<usize> = self.windows.iter().map(Window::whole_len).sum();
        let Some(pending) = rows.map(|rows| (rows + self.out.len()) as u64) else { return };
        let lost = self.ledger.pending.saturating_sub(pending);
        if lost > 0 {
            tracing::error!(store = ?self.keyspace.store(), lost, "alarms were lost to damage");
        }
        (self.ledger.pending, self.ledger.damaged) = (pending, self.ledger.damaged + lost);
    }

    fn sooner(&self, now: Readings) -> Option<(Dial, Nanos)> {
        let [wall, steady] = &self.windows;
        self.shifted(now).sooner(wall.first(), steady.first())
    }

    fn decode(&self, key: &[u8], value: &[u8]) -> Result<Fired<T>, String> {
        let record: Record = layout::decode(value)?;
        record.repeat.clone().map(Repeat::parse).transpose().map_err(|error| error.to_string())?;
        let (payload, due) = ((self.codec.decode)(&record.payload)?, time::time(record.due(key)));
        let attempt = record.failures.saturating_add(1);
        Ok(Fired { id: layout::id_in(key), due, attempt, payload })
    }

    fn exhume(&self, Row { key, value }: Row) -> Result<DeadLetter<T>, StoreError> {
        let number = layout::number_in(&key);
        let Grave { id, due, reason, payload } = layout::decode(&value)
            .map_err(|how| StoreError::Damaged(format!("dead letter {number}: {how}")))?;
        let payload = (self.codec.decode)(&payload).map_err(|_| payload.into_vec());
        Ok(DeadLetter { number, id, due: time::time(due), reason, payload })
    }
}

impl<T: 'static> Shelf<T> for Stored<T> {
    type Ticket = Claim;

    const AT_STOP: &'static str = "left on disk";
    const ROUND: usize = 4096;

    fn recall(&mut self, _: Readings) {
        self.out.clear();
        self.in_step = false;
    }

    async fn prepare(&mut self, now: Readings) -> Result<(), StoreError> {
        self.get_in_step(now).await?;
        for window in &mut self.windows {
            window.fill(&self.keyspace, |key| self.out.contains_key(key)).await?;
        }
        self.audit();
        Ok(())
    }

    async fn commit(
        &mut self,
        ended: &mut Vec<Ended<Claim>>,
        changes: Vec<Change<T>>,
        effects: &mut [Effect],
        now: Readings,
    ) -> Result<(), StoreError> {
        let result = match self.get_in_step(now).await {
            Ok(()) => self.commit_all(ended, changes, effects, self.shifted(now)).await,
            Err(error) => Err((0, error)),
        };
        result.map_err(|(first, error)| {
            self.in_step &= error.is_full();
            for effect in &mut effects[first..] {
                effect.error.get_or_insert_with(|| error.clone().into());
            }
            error
        })
    }

    fn take(&mut self, batch: &mut Batch<Claim, T>, now: Readings) {
        while batch.has_room()
            && let Some((dial, ..=0)) = self.sooner(now)
            && let Some((key, value)) = self.windows[dial as usize].pop()
        {
            let alarm = self.decode(&key, &value);
            if alarm.as_ref().is_ok_and(|alarm| !batch.admits(alarm.attempt - 1)) {
                return self.windows[dial as usize].mirror(key, Some(value));
            }
            self.claims += 1;
            let claim = Claim { key: key.clone(), number: self.claims, is_readable: alarm.is_ok() };
            batch.bytes += window::weight(&key, &value);
            match alarm {
                Ok(alarm) => batch.push(claim, |_| alarm),
                Err(how) => {
                    let why = format!("the alarm cannot be decoded: {how}");
                    batch.unreadable.push((claim, layout::id_in(&key), why));
                }
            }
            self.out.insert(key, (self.claims, value));
        }
    }

    fn time_to_next(&self, now: Readings) -> Option<Nanos> {
        match self.windows.iter().any(Window::has_run_dry) {
            true => Some(0),
            false => self.sooner(now).map(|(_, wait)| wait),
        }
    }

    fn upcoming(&self, most: usize, now: Readings) -> Vec<Upcoming> {
        let now = self.shifted(now);
        let on_dials = self.windows.iter().zip([now.wall, now.steady]).flat_map(|(window, now)| {
            window.rows().take(most).map(move |(key, value)| Upcoming {
                id: layout::id_in(key),
                wait: layout::time_in(key) - now,
                failures: Record::salvage(value).failures,
            })
        });
        on_dials.collect()
    }

    async fn due(&self, id: AlarmId) -> Result<Option<SystemTime>, StoreError> {
        let mut draft = Draft::new(&self.keyspace, self.ledger);
        draft.read_ahead([&id].into_iter()).await?;
        Ok(draft.find(&id).await?.map(|(key, record)| time::time(record.due(&key))))
    }

    async fn dead_letters(&self, after: u64) -> Result<Vec<DeadLetter<T>>, StoreError> {
        let keys = layout::dead_key(after.saturating_add(1))..=layout::dead_key(u64::MAX);
        let limit = ScanLimit { rows: PAGE, ..ScanLimit::default() };
        let rows = self.keyspace.scan_intact(keys, limit).await?;
        rows.into_iter().map(|row| self.exhume(row)).collect()
    }

    fn status(&self) -> AlarmsStatus {
        let Ledger { pending, damaged, purged, buried, .. } = self.ledger;
        AlarmsStatus { pending, damaged, dead_letters: buried - purged, ..AlarmsStatus::default() }
    }
}
