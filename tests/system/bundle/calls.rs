//! Addresses, pools and ways of calling.

use callboard::bundle::{BundleError, ProblemKind, RawCall, feed, responses};
use callboard::prelude::*;
use callboard::{Listener, call_all, testkit};
use futures_util::StreamExt;
use serde_json::json;

use super::{Desk, DeskHandle, DeskMessage, start};

#[test]
fn service_is_reached_by_name_and_alias_under_the_root_and_only_if_exposed() {
    testkit::run(async |_| {
        let mut bundle = Bundle::new().root("/foo");
        bundle.expose("desk", Service::new(Desk::default).alias("adder"));
        bundle.add("private", Desk::default);
        let (_system, bundle) = start(bundle).await;
        assert_eq!(bundle.find::<DeskHandle>("/foo/adder").unwrap().add(1, 2).await, Ok(3));
        assert_eq!(bundle.call("/foo/adder", "add", [1, 2]).await.unwrap(), 3);
        assert_eq!(bundle.call("desk", "add", json!({"b": 2, "a": 5})).await.unwrap(), 7);
        assert_eq!(bundle.find::<DeskHandle>("private").unwrap().add(1, 1).await, Ok(2));
        assert_eq!(
            bundle.call("private", "add", [1, 2]).await.unwrap_err().kind,
            ProblemKind::NotFound
        );
        let typo = bundle.call("desk", "add", json!({"a": 1, "c": 2})).await.unwrap_err();
        assert_eq!(typo.message, r#"add(a, b) has no argument "c""#);
        assert!(matches!(bundle.find::<Handle<u8>>("desk"), Err(BundleError::Refused(_))));
    });
}

#[test]
fn repeated_address_is_refused_until_its_service_is_removed() {
    testkit::run(async |_| {
        let (mut app, mut twice) = (Supervisor::new("app"), Bundle::new());
        twice.add("a", Desk::default);
        twice.add("b", Service::new(Desk::default).alias("a"));
        app.child("bundle", twice);
        assert_eq!(
            app.start().await.unwrap_err().to_string(),
            "app/bundle: the address /services/a is taken"
        );

        let mut bundle = Bundle::new();
        let first = bundle.add("a", Desk::default);
        let (_system, bundle) = start(bundle).await;
        assert!(matches!(bundle.add("a", Desk::default).await, Err(BundleError::Refused(_))));
        for _ in 0..2 {
            bundle.remove("a").await.unwrap();
            bundle.expose("a", Service::pool(2, Desk::default)).await.unwrap();
            assert_eq!(bundle.call("a", "add", (2, 2)).await.unwrap(), 4);
        }
        assert!(first.add(1, 1).await.unwrap_err().never_ran());
    });
}

#[test]
fn round_robin_spreads_calls_and_bulk_sends_evenly() {
    testkit::run(async |_| {
        let mut bundle = Bundle::new();
        let pool = bundle.add("pool", Service::pool(4, Desk::default).child(|c| c.capacity(3)));
        let _running = start(bundle).await;
        pool.tell_all((0..196).map(|n| DeskMessage::note("k".into(), n))).await.unwrap();
        for notes in call_all((0..4).map(|n| pool.note("k".into(), n))).await {
            assert_eq!(notes.unwrap().len(), 50);
        }
    });
}

#[test]
fn sharded_pool_keeps_a_key_on_one_worker_in_order_across_a_restart() {
    testkit::run(async |_| {
        let key = |message: &DeskMessage| match message {
            DeskMessage::Note { key, .. } | DeskMessage::Crash { _key: key, .. } => key.clone(),
            _ => String::new(),
        };
        let mut bundle = Bundle::new();
        let pool = bundle.add("pool", Service::sharded(4, Desk::default, key));
        let (_system, bundle) = start(bundle).await;
        pool.tell().crash("k0".into()).await.unwrap();
        for n in 0..160 {
            pool.tell().note(format!("k{}", n % 16), n / 16).await.unwrap();
        }
        for key in (0..16).map(|k| format!("k{k}")) {
            let notes = pool.note(key.clone(), 10).await.unwrap();
            assert!(notes.len() < 160);
            assert!(notes.iter().filter(|note| note.0 == key).map(|note| note.1).eq(0..=10));
        }
        assert_eq!(bundle.status().await.unwrap()[0].restarts, 1);
    });
}

#[test]
fn running_actor_and_raw_consumer_are_services_too() {
    testkit::run(async |_| {
        let (mut app, mut bundle) = (Supervisor::new("app"), Bundle::new());
        let desk = app.child("desk", Desk::default);
        bundle.expose("desk", Service::running(desk.clone()));
        let mirror =
            async |call: RawCall| call.reply.send(Ok(json!([call.method, call.arguments])));
        bundle.expose("raw", Service::consumer(mirror));
        let bundle = app.child("bundle", bundle);
        let _system = app.start().await.unwrap();
        assert_eq!(bundle.call("raw", "any", [1]).await.unwrap(), json!(["any", [1]]));
        assert_eq!(bundle.call("desk", "add", [1, 2]).await.unwrap(), 3);
        bundle.remove("desk").await.unwrap();
        assert_eq!(feed(desk.clone(), DeskHandle::nap).receive(1).await, Outcome::Done);
        assert!(matches!(
            feed(desk, DeskHandle::crash).receive("k".into()).await,
            Outcome::Retry(_)
        ));
    });
}

#[test]
fn responses_come_as_they_are_ready_and_a_cut_stream_says_so() {
    testkit::run(async |_| {
        let mut bundle = Bundle::new();
        let pool = bundle.add("pool", Service::pool(2, Desk::default));
        let _running = start(bundle).await;
        let (requests, responses) = responses(8);
        requests.send("slow", pool.nap(5)).await.unwrap();
        requests.send("quick", pool.nap(1)).await.unwrap();
        drop(requests);
        assert_eq!(responses.collect::<Vec<_>>().await, [("quick", Ok(())), ("slow", Ok(()))]);

        let (sender, mut items) = Streaming::channel(1);
        sender.send(1).await.unwrap();
        drop(sender);
        assert_eq!(items.next_item().await, Ok(Some(1)));
        assert!(items.next_item().await.is_err());
    });
}

#[test]
fn calls_to_a_stuck_service_all_time_out_and_leave_nothing() {
    testkit::run(async |_| {
        let mut bundle = Bundle::new();
        let desk = bundle.add("desk", Desk::default);
        let (_system, bundle) = start(bundle).await;
        desk.tell().nap(100).await.unwrap();
        assert!(call_all((0..40_000).map(|n| desk.add(n, 1))).await.iter().all(Result::is_err));
        assert_eq!(desk.add(1, 1).no_timeout().await, Ok(2));
        assert_eq!(bundle.status().await.unwrap()[0].depth, 0);
    });
}

#[test]
fn feeder_is_drained_before_the_services_that_it_feeds() {
    struct Feeder(DeskHandle, std::sync::mpsc::Sender<Outcome>);

    #[service]
    impl Feeder {
        #[hook]
        async fn stopping(&mut self) {
            self.1.send(feed(self.0.clone(), DeskHandle::nap).receive(1).await).unwrap();
        }
    }

    testkit::run(async |_| {
        let ((log, seen), mut bundle) = (std::sync::mpsc::channel(), Bundle::new());
        let pool = bundle.add("pool", Service::pool(2, Desk::default));
        bundle.feeder("feeder", move || Feeder(pool.clone(), log.clone()));
        start(bundle).await.0.shutdown().await.unwrap();
        assert_eq!(seen.try_recv(), Ok(Outcome::Done));
    });
}
