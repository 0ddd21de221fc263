//! The plain holder, and the actor in both homes, beside a map that is searched at every step.

use std::collections::BTreeMap;

use callboard::alarms::{AlarmId, Holder, Now, Ticket};
use fastrand::Rng;

use super::*;

/// Times are whole seconds.
#[derive(Clone, Copy, Debug)]
struct Modelled {
    due: u64,
    period: Option<u64>,
    failures: u32,
    /// On the steady clock.
    retry_at: Option<u64>,
    is_out: bool,
    /// Different for every set and move. It is also the order among equal times.
    version: u32,
    payload: u32,
}

#[derive(Default)]
struct Model {
    alarms: HashMap<AlarmId, Modelled>,
    versions: u32,
    wall: u64,
    steady: u64,
}

fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

impl Model {
    fn now(&self) -> Now {
        Now { wall: at(self.wall), steady: Duration::from_secs(self.steady) }
    }

    fn put(&mut self, id: AlarmId, due: u64, period: Option<u64>, payload: u32) {
        self.versions += 1;
        let version = self.versions;
        let alarm =
            Modelled { due, period, failures: 0, retry_at: None, is_out: false, version, payload };
        self.alarms.insert(id, alarm);
    }

    fn move_to(&mut self, id: &AlarmId, due: u64) -> bool {
        let old = self.alarms.get(id).copied();
        old.map(|old| self.put(id.clone(), due, old.period, old.payload)).is_some()
    }

    /// The wait for the soonest alarm, which is negative if that is overdue.
    fn soonest(&self) -> Option<(i64, AlarmId)> {
        let wait = |alarm: &Modelled| match alarm.retry_at {
            Some(time) => time as i64 - self.steady as i64,
            None => alarm.due as i64 - self.wall as i64,
        };
        let waiting = self.alarms.iter().filter(|(_, alarm)| !alarm.is_out);
        let soonest =
            waiting.min_by_key(|(_, alarm)| (wait(alarm), alarm.retry_at.is_some(), alarm.version));
        soonest.map(|(id, alarm)| (wait(alarm), id.clone()))
    }

    /// Gives whether the alarm was rejected.
    fn settle(&mut self, id: &AlarmId, version: u32, outcome: &Outcome) -> bool {
        let Some(alarm) = self.alarms.get_mut(id).filter(|alarm| alarm.version == version) else {
            return false;
        };
        match (outcome, alarm.period) {
            (Outcome::Retry(_), _) => {
                self.versions += 1;
                alarm.retry_at = Some(self.steady + (1 << alarm.failures));
                (alarm.failures, alarm.is_out, alarm.version) =
                    (alarm.failures + 1, false, self.versions);
            }
            (_, Some(period)) => {
                let mut runs = (alarm.due + period..).step_by(period as usize);
                self.move_to(id, runs.find(|run| *run > self.wall).unwrap());
            }
            _ => drop(self.alarms.remove(id)),
        }
        matches!(outcome, Outcome::Reject(_))
    }
}

fn alarm(due: u64, period: Option<u64>, payload: u32, random: &mut Rng) -> Alarm<u32> {
    let repeat = period.map(|period| Repeat::every(Duration::from_secs(period)).unwrap());
    let alarm = repeat.into_iter().fold(Alarm::at(at(due), payload), Alarm::repeat);
    if random.bool() { alarm.id(format!("id {}", random.u8(..12))) } else { alarm }
}

#[test]
fn the_holder_agrees_with_a_map() {
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let mut holder = Holder::new().backoff(Backoff::new(SECOND, DAY).jitter(0.0));
        let mut model = Model { wall: 100_000, ..Model::default() };
        let mut ids = vec![AlarmId::from("never set")];
        let mut out: Vec<(Ticket, AlarmId, u32)> = Vec::new();
        for step in 0..800 {
            let due = model.wall + random.u64(..120) - 30;
            let id = ids[ids.len() - 1 - random.usize(..ids.len().min(20))].clone();
            match random.u8(..12) {
                0..3 => {
                    let period = (random.u8(..5) == 0).then(|| random.u64(1..50));
                    let id = holder.set(alarm(due, period, step, &mut random), model.now());
                    ids.push(id.clone().unwrap());
                    model.put(id.unwrap(), due, period, step);
                }
                3 => assert_eq!(holder.cancel(&id), model.alarms.remove(&id).map(|a| a.payload)),
                4 => assert_eq!(holder.move_to(&id, at(due)), model.move_to(&id, due)),
                5 if random.u8(..4) == 0 => model.wall = model.wall + random.u64(..400) - 200,
                5 => {
                    let passed = random.u64(..10);
                    (model.wall, model.steady) = (model.wall + passed, model.steady + passed);
                }
                6..9 => {
                    let due = model.soonest().filter(|(wait, _)| *wait <= 0).map(|(_, id)| id);
                    let taken = holder.take(model.now());
                    assert_eq!(taken.as_ref().map(|(_, fired)| &fired.id), due.as_ref(), "{seed}");
                    let Some((ticket, fired)) = taken else { continue };
                    let alarm = model.alarms.get_mut(&fired.id).unwrap();
                    let expected = (at(alarm.due), alarm.failures + 1, alarm.payload);
                    assert_eq!((fired.due, fired.attempt, fired.payload), expected, "seed {seed}");
                    alarm.is_out = true;
                    out.push((ticket, fired.id, alarm.version));
                }
                _ if out.is_empty() => {}
                _ => {
                    let (ticket, id, version) = out.swap_remove(random.usize(..out.len()));
                    let outcomes =
                        [Outcome::Done, Outcome::Retry("".into()), Outcome::Reject("".into())];
                    let outcome = &outcomes[random.usize(..5) % 3];
                    let rejected = holder.settle(ticket, outcome, model.now()).is_some();
                    assert_eq!(rejected, model.settle(&id, version, outcome), "seed {seed}");
                }
            }
            assert_eq!(holder.len(), model.alarms.len(), "seed {seed}");
            assert_eq!(holder.due(&id), model.alarms.get(&id).map(|alarm| at(alarm.due)));
            if let Some((wait, _)) = model.soonest() {
                let asked = holder.time_to_next(model.now()).unwrap();
                assert!(asked.as_secs() as i64 <= wait.max(0), "seed {seed}");
            }
        }
    }
}

#[test]
fn a_crowd_that_keeps_moving_fires_in_order_and_ties_as_they_were_set() {
    let mut random = Rng::with_seed(1);
    let mut time = || at(1000) + MILLI * random.u32(..8000);
    let (mut holder, mut expected) = (Holder::new(), BTreeMap::new());
    let now = |wall| Now { wall, steady: Duration::ZERO };
    let ids: Vec<_> =
        (0..20_000).map(|n| holder.set(Alarm::at(time(), n), now(at(0))).unwrap()).collect();
    for round in 0..3 {
        for (n, id) in ids.iter().enumerate() {
            let due = time();
            assert!(holder.move_to(id, due));
            expected.extend((round == 2).then_some(((due, n), n)));
        }
    }
    let fired = std::iter::from_fn(|| holder.take(now(at(2000)))).map(|(_, alarm)| alarm.payload);
    assert!(fired.eq(expected.into_values()));
}

#[test]
fn ids_and_tickets_from_before_a_peak_name_nothing_after_it() {
    let (mut holder, now) = (Holder::new(), Now { wall: at(10), steady: Duration::ZERO });
    let fill = |holder: &mut Holder<u32>| {
        Vec::from_iter((0..20_000).map(|n| holder.set(Alarm::at(at(1), n), now).unwrap()))
    };
    let old = fill(&mut holder);
    let tickets = Vec::from_iter(std::iter::from_fn(|| holder.take(now)).take(10_000));
    assert!(old.iter().all(|id| holder.cancel(id).is_some()));
    assert_eq!(holder.time_to_next(now), None);

    fill(&mut holder);
    assert!(old.iter().all(|id| holder.cancel(id).is_none()));
    for (ticket, _) in tickets {
        holder.settle(ticket, &Outcome::Done, now);
    }
    assert!(std::iter::from_fn(|| holder.take(now)).map(|(_, alarm)| alarm.payload).eq(0..20_000));
}

#[test]
fn the_actor_agrees_with_a_map_through_restarts() {
    for seed in 0..3 {
        in_both_homes(async |rig| {
            let mut random = Rng::with_seed(seed);
            let (mut model, mut ids) = (Model::default(), vec![AlarmId::from("never set")]);
            model.wall = rig.zero.duration_since(at(0)).unwrap().as_secs();
            let (mut system, mut alarms) = rig.start().await;
            let mut failures_left = HashMap::new();
            for step in 0..150 {
                let due = model.wall + random.u64(..30) - 5;
                let id = ids[ids.len() - 1 - random.usize(..ids.len().min(10))].clone();
                match random.u8(..20) {
                    0..10 => {
                        let period = (random.u8(..5) == 0).then(|| random.u64(1..20));
                        failures_left.insert(step, random.usize(..3));
                        rig.react(step, vec![retry(); failures_left[&step]]);
                        let id = alarms.set(alarm(due, period, step, &mut random)).await.unwrap();
                        ids.push(id.clone());
                        model.put(id, due, period, step);
                    }
                    10..14 => {
                        let was_pending = model.alarms.remove(&id).is_some();
                        assert_eq!(alarms.cancel(&id).await.unwrap(), was_pending);
                    }
                    14..19 => {
                        let was_pending = model.move_to(&id, due);
                        assert_eq!(alarms.move_to(&id, at(due)).await.unwrap(), was_pending);
                    }
                    _ if rig.folder.is_some() => {
                        system.shutdown().await.unwrap();
                        (system, alarms) = rig.start().await;
                    }
                    _ => {}
                }
                for passed in [0, 1] {
                    (model.wall, model.steady) = (model.wall + passed, model.steady + passed);
                    let offers = rig.offers_after(Duration::from_secs(passed)).await;
                    let mut offered: HashMap<_, _> =
                        offers.iter().map(|(_, fired)| (fired.id.clone(), fired)).collect();
                    assert_eq!(offered.len(), offers.len());
                    while let Some((_, id)) = model.soonest().filter(|(wait, _)| *wait <= 0) {
                        let (alarm, fired) = (model.alarms[&id], offered.remove(&id).unwrap());
                        assert_eq!((fired.due, fired.attempt), (at(alarm.due), alarm.failures + 1));
                        let left = failures_left.get_mut(&alarm.payload).unwrap();
                        let fails = std::mem::replace(left, left.saturating_sub(1)) > 0;
                        let outcome = if fails { Outcome::Retry("".into()) } else { Outcome::Done };
                        model.settle(&id, alarm.version, &outcome);
                    }
                    assert!(offered.is_empty(), "seed {seed}: {offered:?}");
                }
                assert_eq!(alarms.status().await.unwrap().pending, model.alarms.len() as u64);
            }
        });
    }
}
