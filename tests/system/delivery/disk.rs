//! An outbox on a disk that fills, loses power or is damaged.

use std::fs;

use callboard::Health;
use callboard::delivery::{Letters, PushError};

use super::*;
use crate::store::simulated::Disk;

async fn on_disk(
    disk: &Disk,
    set_up: impl FnOnce(Outbox<Lines>) -> Outbox<Lines>,
) -> Option<(System, OutboxHandle<Lines>)> {
    let mut app = Supervisor::new("shop");
    let store = app.child("store", disk.store());
    let outbox = app.child("clicks", set_up(Outbox::on(&store, "clicks").codec(Lines)));
    Some((app.start().await.ok()?, outbox))
}

#[test]
fn whatever_was_acknowledged_is_delivered_or_dead_after_a_power_cut_at_each_operation() {
    let listener = |recorder: &Recorder| {
        let recorder = recorder.clone();
        async move |batch: Batch| match texts(&batch).contains(&"3".into()) {
            true => Outcome::Reject("no threes".into()),
            false => {
                recorder.0.lock().unwrap().offers.push((Instant::now(), batch));
                Outcome::Done
            }
        }
    };
    for cut in 0.. {
        let is_done = testkit::run(async |kit| {
            let (disk, recorder) = (Disk::default(), Recorder::default());
            let set_up = |outbox: Outbox<Lines>| {
                outbox.batch(Batching::up_to(2)).catch_all(listener(&recorder))
            };
            let (system, outbox) = on_disk(&disk, set_up).await.unwrap();
            disk.platter().fails_in = Some(cut);
            let mut acknowledged = Vec::new();
            for (n, item) in numbers(0..9).into_iter().enumerate() {
                if let Ok(Ok(_)) = tokio::time::timeout(
                    SECOND,
                    outbox.lane((n % 2).to_string()).push_with_id(&item, &item),
                )
                .await
                {
                    acknowledged.push(item);
                }
                kit.advance(ms(n as u64 % 3 * 10)).await;
            }
            let is_done = !disk.has_failed();
            disk.platter().fails_in = Some(0);
            drop(system.shutdown().await);
            disk.cut_power(&mut fastrand::Rng::with_seed(cut as u64));
            disk.platter().fails_in = None;

            let (_system, outbox) = on_disk(&disk, set_up).await.unwrap();
            // A push that may have failed is safe to repeat, as its id was stored with it or not at all.
            for (n, item) in numbers(0..9).into_iter().enumerate() {
                let is_new =
                    outbox.lane((n % 2).to_string()).push_with_id(&item, &item).await.unwrap();
                assert!(!(is_new && acknowledged.contains(&item)), "cut {cut} lost {item}");
            }
            outbox.flush().await.unwrap();
            let mut dead = Vec::new();
            let [delivered, _, count, ..] = ledger(&outbox).await;
            assert_eq!(
                (delivered + count, outbox.export(Letters::All, &mut dead).await.unwrap()),
                (9, count)
            );
            let (arrived, dead) = (recorder.items(), String::from_utf8(dead).unwrap());
            assert!(
                numbers(0..9)
                    .iter()
                    .all(|item| arrived.contains(item) || dead.contains(&format!("\"{item}\""))),
                "cut {cut}"
            );
            is_done
        });
        if is_done {
            return assert!(cut > 20);
        }
    }
}

#[test]
fn on_a_full_disk_pushes_fail_clearly_the_backlog_drains_and_pushes_resume() {
    rig(async |rig| {
        let (disk, events) = (Disk::default(), Events::default());
        disk.platter().size = Some(4 << 20);
        rig.recorder.set_down(true);
        let set_up = |outbox: Outbox<Lines>| {
            events.of(outbox.batch(Batching::up_to(1)).deliver_to(rig.recorder.clone()))
        };
        let (system, outbox) = on_disk(&disk, set_up).await.unwrap();
        let mut stored = 0;
        while outbox.push(&noise(30_000)).await.is_ok() {
            stored += 1;
        }
        let refused = outbox.push(&noise(30_000)).await.unwrap_err();
        assert!(matches!(refused, PushError::Store(_)) && refused.never_stored());
        let health = || system.inspect().snapshot_of("shop/clicks/outbox").unwrap().health;
        assert_eq!(health(), Health::Failing("the disk that holds the store disk is full".into()));
        assert!(!events.take("failed").is_empty());

        rig.recorder.set_down(false);
        outbox.flush().await.unwrap();
        let [delivered, rest @ ..] = ledger(&outbox).await;
        assert!(stored > 20 && (stored..=stored + 1).contains(&delivered) && rest == [0; 4]);
        rig.kit.advance(secs(60)).await;
        outbox.push("again").await.unwrap();
        assert_eq!(health(), Health::Good);
    });
}

#[test]
fn delivery_goes_on_while_nothing_at_all_can_be_written() {
    rig(async |rig| {
        let disk = Disk::default();
        let set_up = |outbox: Outbox<Lines>| {
            outbox
                .batch(Batching::up_to(1))
                .deliver_to(Lane::to(rig.recorder.clone()).rate(1, SECOND))
        };
        let (system, outbox) = on_disk(&disk, set_up).await.unwrap();
        outbox.push_all(numbers(0..100)).await.unwrap();
        disk.platter().fails_in = Some(0);
        outbox.flush().await.unwrap();
        outbox.push("refused").await.unwrap_err();
        assert_eq!(rig.recorder.items(), numbers(0..100));
        disk.platter().fails_in = None;
        rig.kit.advance(secs(120)).await;
        system.shutdown().await.unwrap();
        assert_eq!(ledger(&on_disk(&disk, set_up).await.unwrap().1).await[..2], [100, 0]);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn filling_and_draining_keeps_real_disk_use_within_the_quota_and_it_falls_when_idle() {
    use std::os::unix::fs::MetadataExt;
    rig(async |rig| {
        const QUOTA: u64 = 16 << 20;
        let used = || {
            fs::read_dir(&rig.folder)
                .unwrap()
                .map(|file| file.unwrap().metadata().unwrap().blocks() * 512)
                .sum::<u64>()
        };
        let outbox =
            rig.outbox(Batching::up_to(10)).quota(QUOTA).deliver_to(async |_: Batch| Outcome::Done);
        let outbox = rig.launch(outbox).await.unwrap();
        for round in 0..6 {
            outbox.pause().await.unwrap();
            let item = noise([200_000, 66_000, 25_000][round % 3]);
            while outbox.try_push(&item).await.is_ok() {}
            assert!((QUOTA / 3..=QUOTA).contains(&used()), "{} in round {round}", used());
            outbox.resume().await.unwrap();
            outbox.flush().await.unwrap();
            assert!(used() <= QUOTA && ledger(&outbox).await[1..] == [0; 4]);
        }
        rig.kit.advance(secs(60)).await;
        assert!(used() < 3 << 20, "{}", used());
    });
}

/// Flips a bit at the start of `text`, wherever the stopped store's file has it.
fn damage(rig: &Rig, text: &[u8]) {
    let mut file = fs::read(rig.path()).unwrap();
    let places: Vec<_> = memchr::memmem::find_iter(&file, text).collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| file[at] ^= 1);
    fs::write(rig.path(), file).unwrap();
}

#[test]
fn damage_costs_only_the_items_that_it_hits_and_the_rest_of_their_batch_gets_new_keys() {
    // A segment, a batch's bounds, the start of the lane's record, and redb's own header.
    for (hit, lost) in
        [(&b"precious"[..], 1), (b"\xa5Count", 0), (b"\x9d\x94\xa0\xcf", 0), (b"redb\x1a", 0)]
    {
        rig(async |rig| {
            let (items, events) =
                (["first", "second", "before", "precious", "after", "last"], Events::default());
            let start =
                async || rig.try_start(events.of(rig.outbox(Batching::up_to(5)))).await.unwrap();
            rig.recorder.set_down(true);
            let outbox = start().await;
            for item in items {
                outbox.push(item).await.unwrap();
            }
            rig.stop().await;
            damage(rig, hit);
            let whole = rig.recorder.batches().remove(0);
            rig.recorder.set_down(false);

            let outbox = start().await;
            outbox.push("new").await.unwrap();
            outbox.flush().await.unwrap();
            let batches = rig.recorder.batches();
            let expected = items.into_iter().chain(["new"]).filter(|item| item.as_bytes() != hit);
            assert!(batches.iter().flat_map(texts).eq(expected), "{hit:?}");
            assert!(
                batches
                    .iter()
                    .all(|batch| batch.key() != whole.key() || batch.body() == whole.body())
            );
            assert_eq!(events.take("damaged"), vec!["damaged 1"; lost as usize]);
            assert!(matches!(
                rig.inspect().snapshot_of("shop/clicks/store").unwrap().health,
                Health::Degraded(_)
            ));
            rig.stop().await;
            let outbox = start().await;
            assert_eq!(
                (ledger(&outbox).await, outbox.status().await.unwrap().bytes),
                ([7 - lost, 0, 0, 0, lost], 0)
            );
        });
    }
}

#[test]
fn a_damaged_dead_letter_is_counted_when_the_others_are_replayed() {
    for hit in ["precious", "rare reason"] {
        rig(async |rig| {
            rig.recorder
                .react(["no", "rare reason"].map(|why| Reaction::Say(Verdict::Reject(why.into()))));
            let outbox = rig.start(Batching::up_to(1)).await;
            outbox.push_all(["ordinary", "precious", "fine"]).await.unwrap();
            outbox.flush().await.unwrap();
            rig.stop().await;
            damage(rig, hit.as_bytes());
            let outbox = rig.start(Batching::up_to(1)).await;
            outbox.replay(Letters::All).await.unwrap();
            outbox.flush().await.unwrap();
            assert_eq!(ledger(&outbox).await, [2, 0, 0, 0, 1], "{hit}");
        });
    }
}

#[test]
fn an_outbox_stored_in_each_format_is_read_whole() {
    rig(async |rig| {
        let start = async || {
            rig.launch(
                rig.outbox(Batching::up_to(2))
                    .catch_all(Lane::to(rig.recorder.clone()).attempts(9)),
            )
            .await
            .unwrap()
        };
        rig.recorder.react([Verdict::Done, Verdict::Reject("no".into())].map(Reaction::Say));
        rig.recorder.set_down(true);
        let lane = start().await.lane("logs");
        lane.push_all(numbers(0..6)).await.unwrap();
        lane.push_with_id("id", "6").await.unwrap();
        rig.kit.settle().await;
        rig.stop().await;
        rig.recorder.set_down(false);
        for file in crate::formats::kept("delivery", &fs::read(rig.path()).unwrap()) {
            fs::write(rig.path(), file).unwrap();
            rig.recorder.offers();
            let outbox = start().await;
            assert!(!outbox.lane("logs").push_with_id("id", "again").await.unwrap());
            outbox.replay(Letters::All).await.unwrap();
            outbox.flush().await.unwrap();
            let batches = rig.recorder.batches();
            assert!(batches.iter().flat_map(texts).eq(["4", "5", "6", "2", "3"]));
            assert_eq!(
                (batches[0].tag(), batches[0].attempt(), ledger(&outbox).await),
                ("logs", 2, [7, 0, 0, 0, 0])
            );
            rig.stop().await;
        }
    });
}

#[test]
fn sync_every_is_a_setting_of_the_store_and_a_crash_still_loses_nothing() {
    rig(async |rig| {
        let error =
            rig.try_start(rig.outbox(Batching::default()).sync_every(ms(0))).await.unwrap_err();
        assert!(error.starts_with("shop/clicks/store: sync_every must be"), "{error}");
        let outbox =
            rig.try_start(rig.outbox(Batching::default()).sync_every(secs(60))).await.unwrap();
        for item in numbers(0..10) {
            outbox.push(&item).await.unwrap();
        }
        rig.crash().await;
        rig.start(Batching::default()).await.flush().await.unwrap();
        assert_eq!(rig.recorder.items(), numbers(0..10));
    });
}
