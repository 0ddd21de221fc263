//! What survives a stop or a crash.

use std::collections::HashMap;

use super::*;

#[test]
fn items_that_were_waiting_for_their_batch_leave_after_a_crash_with_no_new_push() {
    rig(async |rig| {
        let batching = Batching::up_to(500).within(SECOND * 30);
        let outbox = rig.start(batching).await;
        for item in numbers(0..100) {
            outbox.push(&item).await.unwrap();
        }
        rig.crash().await;
        rig.start(batching).await;
        rig.kit.settle().await;
        assert_eq!(rig.recorder.items(), numbers(0..100));
    });
}

#[test]
fn a_resend_has_the_same_key_and_body_even_if_the_settings_change() {
    rig(async |rig| {
        rig.recorder.react([Reaction::Hang]);
        rig.start(Batching::up_to(3)).await.push_all(numbers(0..5)).await.unwrap();
        rig.kit.settle().await;
        rig.crash().await;
        rig.start(Batching::up_to(1)).await.flush().await.unwrap();
        let batches = rig.recorder.batches();
        assert_eq!(batches.iter().map(Batch::count).collect::<Vec<_>>(), [3, 3, 2]);
        assert_eq!((batches[0].key(), batches[0].body()), (batches[1].key(), batches[1].body()));
    });
}

#[test]
fn a_store_restored_from_a_copy_does_not_use_a_key_again() {
    rig(async |rig| {
        rig.start(Batching::up_to(1)).await.push("first").await.unwrap();
        rig.stop().await;
        let copy = std::fs::read(rig.path()).unwrap();
        let mut keys = Vec::new();
        for item in ["one future", "another"] {
            std::fs::write(rig.path(), &copy).unwrap();
            let outbox = rig.start(Batching::up_to(1)).await;
            outbox.push(item).await.unwrap();
            outbox.flush().await.unwrap();
            rig.stop().await;
            keys.push(rig.recorder.batches().pop().unwrap().key());
        }
        assert_ne!(keys[0], keys[1]);
    });
}

#[test]
fn a_clean_stop_repeats_nothing_and_stores_the_pushes_in_its_mailbox() {
    rig(async |rig| {
        let outbox = rig.start(Batching::up_to(2)).await;
        outbox.push_all(numbers(0..4)).await.unwrap();
        let (pushed, _) = tokio::join!(biased; outbox.push_all(numbers(4..7)), rig.stop());
        assert_eq!(pushed.unwrap(), 3);
        rig.start(Batching::up_to(2)).await.flush().await.unwrap();
        assert_eq!(rig.recorder.items(), numbers(0..7));
    });
}

#[test]
fn random_runs_deliver_everything_in_order_and_a_key_never_names_two_bodies() {
    for seed in 0..12 {
        rig(async |rig| {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut pushed = Vec::new();
            for _ in 0..5 {
                let batching = Batching::up_to(random.usize(1..40)).bytes(random.usize(1..200_000));
                let outbox = rig.start(batching).await;
                for _ in 0..random.usize(..25) {
                    match random.u8(..10) {
                        0 => rig.recorder.set_down(random.bool()),
                        1 => rig.recorder.react([Reaction::Panic]),
                        2..4 => rig.kit.advance(Duration::from_millis(random.u64(..3000))).await,
                        _ => {
                            let (from, largest) =
                                (pushed.len(), [10, 300, 20_000][random.usize(..3)]);
                            for n in from..from + random.usize(..30) {
                                pushed.push(format!("{n} {}", "x".repeat(random.usize(..largest))));
                            }
                            outbox.push_all(&pushed[from..]).await.unwrap();
                        }
                    }
                }
                if random.bool() { rig.crash().await } else { drop(rig.stop().await) }
            }
            rig.recorder.set_down(false);
            let outbox = rig.start(Batching::default()).await;
            outbox.flush().await.unwrap();

            let (mut seen, mut arrived) = (HashMap::new(), Vec::new());
            for batch in rig.recorder.batches() {
                match seen.insert(batch.key(), batch.body()) {
                    Some(body) => assert!(body == batch.body(), "seed {seed}"),
                    None => arrived.extend(texts(&batch)),
                }
            }
            assert!(arrived == pushed, "seed {seed}");
            let status = outbox.status().await.unwrap();
            assert_eq!(
                (status.delivered, status.pending, status.bytes),
                (pushed.len() as u64, 0, 0),
                "seed {seed}"
            );
        });
    }
}

#[test]
fn a_backlog_beyond_what_is_kept_in_memory_is_read_back_in_order() {
    for (count, size, batch) in [(6000, 1, 1), (1200, 10_000, 1000)] {
        rig(async |rig| {
            let items: Vec<_> = (0..count).map(|n| format!("{n:size$}")).collect();
            let outbox = rig.start(Batching::up_to(batch).bytes(9_000_000)).await;
            rig.recorder.react([retry()]);
            outbox.push_all(&items).await.unwrap();
            outbox.flush().await.unwrap();
            assert!(rig.recorder.batches()[1..].iter().flat_map(texts).eq(items));
        });
    }
}

#[test]
fn outboxes_share_a_store_under_their_own_names() {
    rig(async |rig| {
        let start = async |names: [&str; 2]| {
            let mut app = Supervisor::new("shop");
            let store = app.child("store", Store::at(rig.path()));
            let outboxes = [0, 1].map(|n| {
                let outbox =
                    Outbox::on(&store, names[n]).codec(Lines).deliver_to(rig.recorder.clone());
                app.child(format!("outbox {n}"), outbox)
            });
            app.start().await.map(|system| (system, outboxes))
        };
        let error = start(["a", "a"]).await.unwrap_err().to_string();
        assert_eq!(error, r#"shop/outbox 1: the keyspace "a" is already in use on this store"#);

        let (system, [a, b]) = start(["a", "b"]).await.unwrap();
        a.push("for a").await.unwrap();
        b.push_all(["for b"; 2]).await.unwrap();
        system.shutdown().await.unwrap();
        let (_system, [b, a]) = start(["b", "a"]).await.unwrap();
        assert_eq!(
            (a.status().await.unwrap().accepted, b.status().await.unwrap().accepted),
            (1, 2)
        );
    });
}

#[test]
fn an_id_is_stored_once_across_a_crash_and_among_concurrent_pushes() {
    rig(async |rig| {
        let start = async || {
            rig.launch(rig.outbox(Batching::up_to(1)).catch_all(rig.recorder.clone()))
                .await
                .unwrap()
        };
        let outbox = start().await;
        let both =
            tokio::join!(biased; outbox.push_with_id("1", "a"), outbox.push_with_id("1", "b"));
        assert_eq!((both.0.unwrap(), both.1.unwrap()), (true, false));
        assert!(outbox.lane("other").push_with_id("1", "c").await.unwrap());
        rig.kit.advance(SECOND).await;
        rig.crash().await;
        let outbox = start().await;
        assert!(!outbox.push_with_id("1", "d").await.unwrap());
        outbox.flush().await.unwrap();
        assert_eq!(
            (rig.recorder.items(), ledger(&outbox).await),
            (vec!["a".into(), "c".into()], [2, 0, 0, 0, 0])
        );
    });
}

#[test]
fn ids_are_remembered_for_their_window_and_no_longer() {
    rig(async |rig| {
        let start =
            async || rig.try_start(rig.outbox(Batching::default()).remember_ids(50)).await.unwrap();
        let mut outbox = start().await;
        for id in numbers(0..200) {
            assert!(outbox.push_with_id(id, "x").await.unwrap());
        }
        for oldest in ["0", "1"] {
            for id in numbers(151..200) {
                assert!(!outbox.push_with_id(id, "x").await.unwrap());
            }
            assert!(outbox.push_with_id(oldest, "x").await.unwrap());
            rig.stop().await;
            outbox = start().await;
        }
    });
}
