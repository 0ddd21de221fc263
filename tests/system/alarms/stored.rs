//! What only alarms on a store do.

use callboard::alarms::AlarmError;
use callboard::store::{Keyspace, MIN_QUOTA, ScanLimit, StoreHandle, WriteBatch};
use serde::{Deserialize, Serialize};

use super::*;

/// Starts the rig's store, and whatever `add` puts after it.
async fn with_store<H>(
    rig: &Rig,
    quota: u64,
    add: impl FnOnce(&mut Supervisor, &StoreHandle) -> H,
) -> (System, H) {
    let path = rig.folder.as_ref().unwrap().path().join("alarms");
    let mut app = Supervisor::new("app");
    let store = app.child("store", Store::at(path).quota(quota));
    let added = add(&mut app, &store);
    (app.start().await.unwrap(), added)
}

async fn raw_rows(rig: &Rig) -> (System, Keyspace) {
    with_store(rig, 1 << 30, |_, store| store.keyspace("alarms").unwrap()).await
}

#[test]
fn ids_attempts_and_dead_letters_survive_a_restart() {
    on_a_store(async |rig| {
        let (system, alarms) = rig.start().await;
        rig.react(1, vec![retry(); 4]);
        rig.react(2, [reject()]);
        let failing = alarms.set(rig.at(0, 1)).await.unwrap();
        alarms.set(rig.at(0, 2)).await.unwrap();
        let cancelled = alarms.set(rig.at(30, 3)).await.unwrap();
        assert_eq!(rig.payloads_after(8 * SECOND).await, [1, 2, 1, 1, 1]);
        system.shutdown().await.unwrap();

        rig.kit.advance(2 * SECOND).await;
        let (_system, alarms) = rig.start().await;
        assert!(alarms.cancel(cancelled).await.unwrap());
        let [(at, fifth)] = &rig.offers_after(MINUTE).await[..] else { panic!() };
        assert_eq!((*at, &fifth.id, fifth.attempt), (rig.zero + 15 * SECOND, &failing, 5));
        assert_eq!(alarms.dead_letters(0).await.unwrap()[0].payload, Ok(2));
    });
}

#[test]
fn more_alarms_than_memory_holds_fire_in_order_and_answer_to_their_ids() {
    on_a_store(async |rig| {
        let (ring, rung) = std::sync::mpsc::channel();
        let listener = async move |alarm: Fired<(u32, String)>| {
            ring.send(alarm.payload.0).unwrap();
            Outcome::Done
        };
        let (_system, alarms) = start(rig.alarms().deliver_to(listener)).await;
        // Over 9 MB in all, latest first, so that each one pushes others out of memory.
        let large = |n: u32| {
            let payload = (n, "x".repeat(60_000));
            Alarm::at(rig.zero + SECOND + MILLI * n, payload).id(n.to_string())
        };
        assert_eq!(alarms.set_all((0..160).rev().map(large)).await.unwrap(), 160);
        assert!(alarms.cancel("150").await.unwrap());
        assert!(alarms.move_to("159", rig.zero).await.unwrap());
        assert!(alarms.move_to("0", rig.zero + 2 * SECOND).await.unwrap());

        rig.kit.set_wall(rig.zero + DAY);
        rig.kit.advance(SECOND).await;
        let expected = [159].into_iter().chain((1..159).filter(|n| *n != 150)).chain([0]);
        assert_eq!(Vec::from_iter(rung.try_iter()), Vec::from_iter(expected));
        let status = alarms.status().await.unwrap();
        assert_eq!((status.pending, status.damaged), (0, 0));
    });
}

#[test]
fn a_changed_payload_type_is_read_and_what_cannot_be_is_a_dead_letter() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Old {
        from: String,
        to: Option<String>,
    }

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct New {
        #[serde(default)]
        urgent: bool,
        to: String,
        from: String,
    }

    on_a_store(async |rig| {
        let (system, alarms) = start(rig.alarms().deliver_to(async |_| Outcome::Done)).await;
        let old = |to: Option<&str>| Old { from: "ann".into(), to: to.map(Into::into) };
        let both = [Alarm::after(SECOND, old(None)), Alarm::after(SECOND, old(Some("bob")))];
        alarms.set_all(both).await.unwrap();
        system.shutdown().await.unwrap();

        let (ring, rung) = std::sync::mpsc::channel();
        let listener = async move |alarm: Fired<New>| {
            ring.send(alarm.payload).unwrap();
            Outcome::Done
        };
        let (_system, alarms) = start(rig.alarms().deliver_to(listener)).await;
        rig.kit.advance(SECOND).await;
        let expected = New { urgent: false, to: "bob".into(), from: "ann".into() };
        assert_eq!(Vec::from_iter(rung.try_iter()), [expected]);

        let [dead] = &alarms.dead_letters(0).await.unwrap()[..] else { panic!() };
        assert!(dead.reason.starts_with("the alarm cannot be decoded"), "{}", dead.reason);
        assert_eq!(dead.payload, Err(rmp_serde::to_vec_named(&old(None)).unwrap()));
        assert_eq!(alarms.status().await.unwrap().rejected, 1);
    });
}

#[test]
fn holders_share_a_store_but_not_a_name() {
    on_a_store(async |rig| {
        let on = |store: &_, name| Alarms::on(store, name).deliver_to(rig.recorder.clone());
        let (_system, (a, b, store)) = with_store(&rig, 1 << 30, |app, store| {
            (app.child("a", on(store, "a")), app.child("b", on(store, "b")), store.clone())
        })
        .await;
        a.set(rig.at(1, 1).id("same")).await.unwrap();
        b.set(rig.at(2, 2).id("same")).await.unwrap();
        assert_eq!(rig.payloads_after(MINUTE).await, [1, 2]);

        let mut second = Supervisor::new("second");
        second.child("a", on(&store, "a"));
        let error = second.start().await.unwrap_err().to_string();
        assert!(error.contains(r#"the keyspace "a" is already in use"#), "{error}");
    });
}

#[test]
fn a_full_store_refuses_new_alarms_and_still_fires_and_cancels() {
    on_a_store(async |rig| {
        let (_system, alarms) = with_store(&rig, MIN_QUOTA, |app, store| {
            app.child("alarms", Alarms::on(store, "alarms").deliver_to(async |_| Outcome::Done))
        })
        .await;
        let large = |n: u32| Alarm::after(SECOND, "x".repeat(60_000)).id(n.to_string());
        let mut set = 0;
        let refusal = loop {
            match alarms.set(large(set)).await {
                Ok(_) => set += 1,
                Err(refusal) => break refusal,
            }
            assert!(set < 200, "the quota should have been reached");
        };
        assert!(matches!(&refusal, AlarmError::Store(error) if error.is_full()), "{refusal}");
        assert!(refusal.changed_nothing());

        let more = alarms.set_all((1000..1010).map(large));
        let (more, cancelled) = tokio::join!(more, alarms.cancel("0"));
        assert!(more.unwrap_err().set == 0 && cancelled.unwrap());
        rig.kit.advance(SECOND).await;
        assert_eq!(alarms.status().await.unwrap().done, u64::from(set) - 1);
        alarms.set(large(0)).await.unwrap();
    });
}

#[test]
fn the_rejected_runs_of_a_schedule_stay_within_the_quota() {
    on_a_store(async |rig| {
        let (system, alarms) = with_store(&rig, MIN_QUOTA, |app, store| {
            let refuse = async |_| Outcome::Reject("no".into());
            app.child("alarms", Alarms::on(store, "alarms").deliver_to(refuse))
        })
        .await;
        let large = Alarm::repeating(Repeat::every(SECOND).unwrap(), "x".repeat(60_000));
        alarms.set(large).await.unwrap();
        rig.kit.advance(200 * SECOND).await;
        let status = alarms.status().await.unwrap();
        assert_eq!((status.pending, status.rejected), (1, 200));
        assert!((1..MIN_QUOTA / 60_000).contains(&status.dead_letters), "{status:?}");
        assert!(matches!(health(&system), Health::Degraded(_)));
    });
}

#[test]
fn a_schedule_that_cannot_be_decoded_is_one_dead_letter() {
    on_a_store(async |rig| {
        let (system, alarms) = start(rig.alarms().deliver_to(async |_| Outcome::Done)).await;
        let text = Alarm::repeating(Repeat::every(SECOND).unwrap(), "text".to_owned());
        alarms.set(text).await.unwrap();
        system.shutdown().await.unwrap();

        let (_system, alarms) = rig.start().await;
        assert_eq!(rig.fired_after(MINUTE).await, []);
        let status = alarms.status().await.unwrap();
        assert_eq!((status.pending, status.dead_letters), (0, 1));
    });
}

#[test]
fn a_payload_that_panics_as_it_is_encoded_is_refused_alone() {
    #[derive(Clone, Deserialize)]
    struct Brittle(bool);

    impl Serialize for Brittle {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            assert!(!self.0, "a bug in `serialize`");
            serializer.serialize_bool(self.0)
        }
    }

    on_a_store(async |rig| {
        let (_system, alarms) = start(rig.alarms().deliver_to(async |_| Outcome::Done)).await;
        let set = |breaks| alarms.set(Alarm::after(DAY, Brittle(breaks)));
        let (good, bad) = tokio::join!(set(false), set(true));
        let refusal = bad.unwrap_err();
        assert!(refusal.changed_nothing() && refusal.to_string().contains("a bug"), "{refusal}");
        good.unwrap();
    });
}

#[test]
fn finished_alarms_leave_no_rows_behind() {
    on_a_store(async |rig| {
        let (system, alarms) = rig.start().await;
        rig.react(1, [retry()]);
        rig.react(2, [retry(), reject()]);
        let moved = alarms.set(rig.at(5, 3)).await.unwrap();
        alarms.set_all([rig.at(1, 1), rig.at(1, 2).id("a"), rig.at(1, 4)]).await.unwrap();
        for seconds in [9, 5, 7] {
            assert!(alarms.move_to(&moved, rig.zero + SECOND * seconds).await.unwrap());
        }
        assert_eq!(rig.fired_after(MINUTE).await.last(), Some(&(3, 7)));
        assert_eq!(alarms.purge_dead_letters(u64::MAX).await.unwrap(), 1);
        system.shutdown().await.unwrap();

        let (_system, keyspace) = raw_rows(&rig).await;
        let rows = keyspace.scan("".., ScanLimit::default()).await.unwrap();
        assert_eq!(Vec::from_iter(rows.into_iter().map(|row| row.key)), [b"l"]);
    });
}

#[test]
fn lost_totals_are_counted_again_and_a_newer_format_is_refused() {
    on_a_store(async |rig| {
        let overwrite_totals = async |value: Vec<u8>| {
            let (system, keyspace) = raw_rows(&rig).await;
            keyspace.put("l", value).await.unwrap();
            system.shutdown().await.unwrap();
        };
        let (system, alarms) = rig.start().await;
        rig.react(1, [reject()]);
        alarms.set_all([rig.at(0, 1), rig.at(100, 2)]).await.unwrap();
        rig.kit.advance(SECOND).await;
        system.shutdown().await.unwrap();

        overwrite_totals(b"garbled".into()).await;
        let (system, alarms) = rig.start().await;
        let status = alarms.status().await.unwrap();
        assert_eq!((status.pending, status.dead_letters, status.damaged), (1, 1, 0));
        system.shutdown().await.unwrap();

        overwrite_totals(rmp_serde::to_vec(&(2, "anything")).unwrap()).await;
        let mut app = Supervisor::new("app");
        app.child("alarms", rig.alarms().deliver_to(rig.recorder.clone()));
        let error = app.start().await.unwrap_err().to_string();
        assert!(error.contains("format version 2, which needs a newer release"), "{error}");
    });
}

#[test]
fn lost_and_garbled_rows_are_counted_and_block_nothing() {
    on_a_store(async |rig| {
        let (system, alarms) = rig.start().await;
        alarms.set_all((1..=3).map(|n| rig.at(n, n))).await.unwrap();
        system.shutdown().await.unwrap();

        let (system, keyspace) = raw_rows(&rig).await;
        let rows = keyspace.scan("t".."u", ScanLimit::default()).await.unwrap();
        let mut harm = WriteBatch::new();
        harm.delete(&keyspace, &rows[0].key[..]).put(&keyspace, &rows[1].key[..], "garbled");
        keyspace.store().write(harm).await.unwrap();
        system.shutdown().await.unwrap();

        let (_system, alarms) = rig.start().await;
        assert_eq!(rig.payloads_after(MINUTE).await, [3]);
        let status = alarms.status().await.unwrap();
        assert_eq!((status.pending, status.damaged, status.dead_letters), (0, 1, 1));
        assert_eq!(alarms.dead_letters(0).await.unwrap()[0].payload, Err(b"garbled".into()));
    });
}

#[test]
fn alarms_stored_in_each_format_are_read_whole() {
    on_a_store(async |rig| {
        let (system, alarms) = rig.start().await;
        rig.react(1, [Reaction::Say(Outcome::RetryAfter(20 * SECOND, "later".into()))]);
        rig.react(2, [reject()]);
        alarms.set_all([rig.at(0, 1), rig.at(0, 2), rig.at(30, 3)]).await.unwrap();
        alarms.set(rig.at(40, 4).id("mine")).await.unwrap();
        alarms.set(rig.at(50, 5).repeat(Repeat::every(MINUTE).unwrap())).await.unwrap();
        let cron = Repeat::cron("2 * * * *", "Europe/Paris").unwrap();
        alarms.set(Alarm::repeating(cron, 6)).await.unwrap();
        rig.kit.advance(SECOND).await;
        system.shutdown().await.unwrap();

        let path = rig.folder.as_ref().unwrap().path().join("alarms");
        for file in crate::formats::kept("alarms", &std::fs::read(&path).unwrap()) {
            std::fs::write(&path, file).unwrap();
            rig.kit.set_wall(rig.zero + SECOND);
            rig.offers_after(Duration::ZERO).await;
            let (system, alarms) = rig.start().await;
            assert_eq!(alarms.due("mine").await.unwrap(), Some(rig.zero + 40 * SECOND));
            assert_eq!(alarms.dead_letters(0).await.unwrap()[0].payload, Ok(2));
            let fired = [(1, 20), (3, 30), (4, 40), (5, 50), (5, 110), (6, 120)];
            assert_eq!(rig.fired_after(2 * MINUTE).await, fired);
            system.shutdown().await.unwrap();
        }
    });
}
