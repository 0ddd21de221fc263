//! Everything at once, at random, against what each item's fate should be.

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
    let runs = std::env::var("CALLBOARD_OUTBOX_RUNS").map_or(4, |runs| runs.parse().unwrap());
    for seed in 0..runs {
        rig(async |rig| {
            let mut random = fastrand::Rng::with_seed(seed);
            let seen = Seen {
                random: random.fork(),
                is_reliable: false,
                bodies: HashMap::new(),
                taken: BTreeSet::new(),
            };
            let (erratic, drops, mut pushed) =
                (Erratic(Arc::new(Mutex::new(seen))), seed % 2 == 1, 0);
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
                            let item = |n| {
                                [format!("{n:6}").into_bytes(), noise(random.usize(..largest))]
                                    .concat()
                            };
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
