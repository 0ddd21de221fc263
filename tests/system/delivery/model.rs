//! Everything at once, at random, against what each item's fate should be.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};

use callboard::delivery::{Backlog, Letters, Trim};
use futures_util::TryStreamExt;

use super::*;

/// Takes its time, and gives any verdict. It notes the items that it took, by key.
#[derive(Clone)]
struct Erratic(Arc<Mutex<Seen>>);

struct Seen {
    random: fastrand::Rng,
    is_reliable: bool,
    bodies: HashMap<String, Vec<u8>>,
    taken: BTreeSet<usize>,
}

impl Erratic {
    fn new(random: fastrand::Rng) -> Self {
        let (bodies, taken) = Default::default();
        Self(Arc::new(Mutex::new(Seen { random, is_reliable: false, bodies, taken })))
    }
}

fn runs(default: u64) -> u64 {
    std::env::var("CALLBOARD_OUTBOX_RUNS").map_or(default, |runs| runs.parse().unwrap())
}

fn item(n: usize, padding: usize) -> Vec<u8> {
    [format!("{n:6}").into_bytes(), noise(padding)].concat()
}

fn number(item: &[u8]) -> usize {
    str::from_utf8(&item[..6]).unwrap().trim().parse().unwrap()
}

impl Destination for Erratic {
    type Transport = Self;

    fn open(&self, _: Origin) -> Result<Self, callboard::BoxError> {
        Ok(self.clone())
    }
}

impl Transport for Erratic {
    async fn send(&mut self, batch: Batch) -> Answer {
        let wait = self.0.lock().unwrap().random.u64(..40).pow(2);
        tokio::time::sleep(ms(wait)).await;
        let mut seen = self.0.lock().unwrap();
        // A panic here would only be retried, so a second body poisons the lock for the test to find.
        assert!(*seen.bodies.entry(batch.key()).or_insert(batch.body()) == batch.body());
        let verdict = match seen.random.u8(..12) {
            _ if seen.is_reliable => Verdict::Done,
            0 => Verdict::Reject("no".into()),
            1 | 2 => Verdict::Split("too much".into()),
            3 | 4 => Verdict::Retry("later".into()),
            _ => Verdict::Done,
        };
        if verdict == Verdict::Done {
            seen.taken.extend(batch.items().map(number));
        }
        verdict.into()
    }
}

#[test]
fn every_item_is_delivered_or_counted_as_trimmed_and_no_room_leaks() {
    for seed in 0..runs(4) {
        rig(async |rig| {
            let mut random = fastrand::Rng::with_seed(seed);
            let (erratic, drops, mut pushed) = (Erratic::new(random.fork()), seed % 2 == 1, 0);
            for _ in 0..4 {
                let lane = Lane::to(erratic.clone()).in_flight(random.usize(1..5)).attempts(3);
                let outbox = rig.outbox(Batching::up_to(random.usize(1..30))).catch_all(lane);
                let outbox = rig
                    .launch(if drops { outbox.trim(Trim::batches(12, 6)) } else { outbox })
                    .await
                    .unwrap();
                for _ in 0..random.usize(..40) {
                    let lane = outbox.lane(random.u8(..3).to_string());
                    match random.u8(..16) {
                        0 => drop(outbox.replay(Letters::All).await.unwrap()),
                        1 if drops => drop(outbox.purge(Letters::All).await.unwrap()),
                        2 if drops => lane.remove(Backlog::Discard).await.unwrap(),
                        3 => lane
                            .remove([Backlog::DeadLetters, Backlog::Keep][random.usize(..2)])
                            .await
                            .unwrap(),
                        4 => drop(lane.flush().await),
                        5..9 => rig.kit.advance(ms(random.u64(..2000))).await,
                        _ => {
                            let (from, largest) = (pushed, [10, 300, 9000][random.usize(..3)]);
                            pushed += random.usize(..30);
                            let item = |n| item(n, random.usize(..largest));
                            lane.push_all((from..pushed).map(item)).await.unwrap();
                        }
                    }
                    assert_eq!(
                        ledger(&outbox).await.iter().sum::<u64>(),
                        pushed as u64,
                        "seed {seed}"
                    );
                }
                if random.bool() { rig.crash().await } else { drop(rig.stop().await) }
            }

            erratic.0.lock().unwrap().is_reliable = true;
            let outbox = rig
                .launch(rig.outbox(Batching::default()).catch_all(erratic.clone()))
                .await
                .unwrap();
            let letters: Vec<_> = outbox.dead_letters(Letters::All).try_collect().await.unwrap();
            let dead = letters.iter().flat_map(|letter| letter.items()).count() as u64;
            assert_eq!(outbox.replay(Letters::All).await.unwrap(), dead, "seed {seed}");
            outbox.flush().await.unwrap();
            let [delivered, pending, dead, trimmed, damaged] = ledger(&outbox).await;
            assert_eq!(
                (pending, dead, damaged, outbox.status().await.unwrap().bytes),
                (0, 0, 0, 0),
                "seed {seed}"
            );
            // An item that was taken just before a crash may be trimmed after it.
            let taken = erratic.0.lock().unwrap().taken.len() as u64;
            assert!(
                taken >= delivered
                    && (drops || trimmed == 0)
                    && delivered + trimmed == pushed as u64,
                "seed {seed}"
            );
            rig.stop().await;

            let mut app = Supervisor::new("app");
            let rows = app.child("store", Store::at(rig.path())).keyspace("outbox").unwrap();
            let _system = app.start().await.unwrap();
            let kinds: String = rows
                .scan("".., Default::default())
                .await
                .unwrap()
                .iter()
                .map(|row| row.key[0] as char)
                .collect();
            assert!(kinds.chars().all(|kind| "anq".contains(kind)), "seed {seed} left {kinds}");
        });
    }
}

#[test]
fn many_callers_at_once_on_a_crowded_store_are_all_answered_and_nothing_is_lost() {
    for seed in 0..runs(6) {
        rig(async |rig| {
            let (erratic, drops) = (Erratic::new(fastrand::Rng::with_seed(seed)), seed % 2 == 1);
            let lane = |width| Lane::to(erratic.clone()).in_flight(width).backoff(steady(ms(200)));
            let (resolved, mut app) = (lane(2), Supervisor::new("app"));
            let store = app.child("store", Store::at(rig.path()).quota(8 << 20));
            let outbox = Outbox::on(&store, "outbox")
                .codec(Lines)
                .batch(Batching::up_to(1 + seed as usize % 7));
            let outbox = outbox.in_flight(1 + seed as usize % 5).resolve_with(async move |_| {
                tokio::time::sleep(ms(20)).await;
                Ok(Some(resolved.clone()))
            });
            let outbox = if drops { outbox.trim(Trim::when_full()) } else { outbox };
            // Its own quota is tight, or another keyspace has most of the store, or there is room.
            let outbox =
                app.child("outbox", if seed % 3 == 0 { outbox.quota(300_000) } else { outbox });
            let (_system, other) = (app.start().await.unwrap(), store.keyspace("other").unwrap());
            for key in (0..56).filter(|_| seed % 3 == 1) {
                other.put([key], noise(60_000)).await.unwrap();
            }

            let lanes: Vec<_> = numbers(0..5).iter().map(|tag| outbox.lane(tag)).collect();
            let (next, acknowledged) = (Cell::new(0), Cell::new(0));
            let caller = async |n: u64| {
                let mut random = fastrand::Rng::with_seed(seed * 100 + n);
                for _ in 0..25 {
                    let one = &lanes[random.usize(..lanes.len())];
                    match random.u8(..16) {
                        0 => drop(outbox.replay(Letters::All).await.unwrap()),
                        1 if drops => drop(outbox.purge(Letters::All).await.unwrap()),
                        2 if drops => one.remove(Backlog::Discard).await.unwrap(),
                        3 => one
                            .remove([Backlog::Keep, Backlog::DeadLetters][random.usize(..2)])
                            .await
                            .unwrap(),
                        4 => drop(one.flush().await),
                        5 => drop(outbox.flush().await),
                        6 => drop(one.set(lane(random.usize(1..4))).await),
                        7 => drop(one.pause().await),
                        8 => tokio::time::sleep(ms(random.u64(..900))).await,
                        _ => {
                            let from = next.replace(next.get() + random.usize(1..8));
                            let largest = [10, 3000, 30_000][random.usize(..3)];
                            let items = Vec::from_iter(
                                (from..next.get()).map(|n| item(n, random.usize(..largest))),
                            );
                            match one.push_all(items).await {
                                Ok(count) => acknowledged.update(|before| before + count),
                                Err(failed) => {
                                    assert!(failed.error.never_stored(), "seed {seed}: {failed}")
                                }
                            }
                        }
                    }
                    assert_eq!(ledger(&outbox).await[4], 0, "seed {seed}");
                }
            };
            // Callers may wait for a lane that another has paused or removed, or for dead letters' room.
            let revive = async || {
                outbox.replay(Letters::All).await.unwrap();
                for one in &lanes {
                    drop(one.resume().await);
                }
            };
            let operator = async {
                for _ in 0..200 {
                    tokio::time::sleep(secs(20)).await;
                    revive().await;
                }
            };
            tokio::select! {
                _ = futures_util::future::join_all((0..8).map(caller)) => {}
                () = operator => panic!("seed {seed}: a caller was never answered"),
            }

            erratic.0.lock().unwrap().is_reliable = true;
            rig.kit.advance(secs(2)).await;
            revive().await;
            outbox.flush().await.unwrap();
            let taken = erratic.0.lock().unwrap().taken.len() as u64;
            assert_eq!(
                ledger(&outbox).await,
                [taken, 0, 0, acknowledged.get() - taken, 0],
                "seed {seed}"
            );
            assert!(drops || taken == acknowledged.get(), "seed {seed}");
        });
    }
}
