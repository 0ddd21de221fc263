//! The batcher on its own, in memory.

use callboard::delivery::{Batched, Batcher, BatcherHandle, Closed, Cut};
use futures_util::FutureExt;

use super::*;

const HOUR: Duration = secs(3600);

/// Notes each batch that it is offered. It rejects one with a 400, and fails on a 500 or 666.
#[derive(Clone, Default)]
struct Notes(Arc<Mutex<Vec<Batched<u32>>>>);

impl callboard::Listener<Batched<u32>> for Notes {
    async fn receive(&mut self, batch: Batched<u32>) -> Outcome {
        self.0.lock().unwrap().push(batch.clone());
        match batch[0] {
            400 => Outcome::Reject("bad".into()),
            500 => Outcome::Retry("down".into()),
            666 => panic!("a bug"),
            _ => Outcome::Done,
        }
    }
}

impl Notes {
    fn take(&self) -> Vec<(usize, Closed)> {
        self.0.lock().unwrap().drain(..).map(|batch| (batch.len(), batch.closed())).collect()
    }
}

async fn start(batcher: Batcher<u32>) -> (System, BatcherHandle<u32>) {
    let mut app = Supervisor::new("app");
    let batcher = app.child("batcher", batcher);
    (app.start().await.unwrap(), batcher)
}

async fn push(batcher: &BatcherHandle<u32>, tag: &str, items: impl IntoIterator<Item = u32>) {
    for item in items {
        batcher.push_to(tag, item).await.unwrap();
    }
}

#[test]
fn batches_close_by_count_by_age_from_the_oldest_item_and_by_flush() {
    testkit::run(async |kit| {
        let notes = Notes::default();
        let (_system, batcher) =
            start(Batcher::new().deliver_to(Batching::up_to(5).within(secs(5)), notes.clone()))
                .await;
        for (add, full) in [(4, 0), (1, 1), (1, 0), (4, 1), (12, 2)] {
            push(&batcher, "", 0..add).await;
            kit.settle().await;
            assert_eq!(notes.take(), vec![(5, Closed::Count); full]);
        }
        for held in [vec![(2, Closed::Flush)], vec![]] {
            batcher.flush().await.unwrap();
            assert_eq!(notes.take(), held);
        }
        for _ in 0..2 {
            assert_eq!(notes.take(), []);
            batcher.push(1).await.unwrap();
            kit.advance(ms(2500)).await;
        }
        assert_eq!(notes.take(), [(2, Closed::Age)]);
    });
}

#[test]
fn batches_close_by_bytes_and_by_a_rule_of_one_s_own() {
    testkit::run(async |_| {
        let (notes, batching) = (Notes::default(), Batching::every(HOUR).bytes(10));
        let batcher = || Batcher::new().deliver_to(batching, notes.clone());
        let mut app = Supervisor::new("app");
        app.child("batcher", batcher());
        assert_eq!(
            app.start().await.unwrap_err().to_string(),
            "app/batcher: batching by bytes needs `size_by`"
        );

        let batcher = batcher()
            .size_by(|n| *n as usize)
            .cut_with(|n| if *n == 0 { Cut::After } else { Cut::No });
        let (_system, batcher) = start(batcher).await;
        push(&batcher, "", [4, 4, 4, 0, 25]).await;
        batcher.flush().await.unwrap();
        assert_eq!(notes.take(), [(2, Closed::Bytes), (2, Closed::Rule), (1, Closed::Bytes)]);
    });
}

#[test]
fn each_tag_goes_to_its_own_listener_and_an_unknown_one_is_handed_back() {
    testkit::run(async |kit| {
        let [ads, debug, rest] = [(); 3].map(|()| Notes::default());
        let routed = || {
            Batcher::new().route("ads", Batching::up_to(5).within(HOUR), ads.clone()).route(
                "debug",
                Batching::every(secs(5)),
                debug.clone(),
            )
        };
        let (_system, batcher) = start(routed()).await;
        push(&batcher, "ads", 0..2).await;
        push(&batcher, "debug", 0..2).await;
        batcher.flush().await.unwrap();
        assert_eq!([ads.take(), debug.take()], [[(2, Closed::Flush)]; 2]);
        assert_eq!(batcher.push_to("other", 7).await.unwrap_err().item, 7);

        // A listener that is down fills its own room, and then its pushes wait.
        let (_system, batcher) = start(routed().catch_all(Batching::up_to(2), rest.clone())).await;
        assert!(
            tokio::time::timeout(SECOND, push(&batcher, "ads", std::iter::repeat(500)))
                .await
                .is_err()
        );
        for tag in ["debug", "x", "y", "x"] {
            push(&batcher, tag, [1]).await;
        }
        kit.advance(secs(5)).await;
        assert_eq!(
            (debug.take(), rest.take()),
            (vec![(1, Closed::Age)], vec![(2, Closed::Count), (1, Closed::Age)])
        );
    });
}

#[test]
fn a_stop_delivers_what_is_held_and_what_cannot_be_delivered_is_handed_over() {
    testkit::run(async |kit| {
        let (notes, kept) = (Notes::default(), Arc::new(Mutex::new(Vec::new())));
        let keep = kept.clone();
        let batcher = Batcher::new().catch_all(Batching::every(HOUR), notes.clone());
        let batcher = batcher.on_undelivered(move |batch, why| {
            keep.lock().unwrap().push(format!("{}: {why}", batch[0]))
        });
        let (system, batcher) = start(batcher).await;
        for item in [200, 400, 500, 666] {
            push(&batcher, &item.to_string(), [item]).await;
        }
        let report = system.shutdown().await.unwrap();
        assert_eq!(
            (report.to_string(), kit.elapsed()),
            ("app/batcher: undelivered items: 1".into(), secs(4))
        );
        assert_eq!(
            *kept.lock().unwrap(),
            ["400: bad", "666: the listener panicked: a bug", "500: the batcher stopped"]
        );
        assert_eq!(notes.0.lock().unwrap().iter().filter(|batch| batch[0] == 200).count(), 1);
        assert_eq!(batcher.push(1).await.unwrap_err().why, "the batcher has stopped");
    });
}

#[test]
fn the_room_of_items_that_a_failure_gives_up_comes_back() {
    testkit::run(async |kit| {
        let batcher = Batcher::new().deliver_to(Batching::every(HOUR), Notes::default());
        let batcher = batcher.cut_with(|item| if *item == 666 { panic!("a bug") } else { Cut::No });
        let (_system, batcher) = start(batcher).await;
        // As many as a route can hold.
        push(&batcher, "", std::iter::repeat_n(1, (1 << 20) - 1).chain([666])).await;
        kit.advance(secs(60)).await;
        assert!(batcher.push(1).now_or_never().is_some_and(|pushed| pushed.is_ok()));
    });
}

#[test]
fn in_front_of_an_outbox_it_stores_each_batch_in_the_lane_of_its_tag() {
    rig(async |rig| {
        let mut app = Supervisor::new("app");
        let outbox = app.child("outbox", Outbox::at(rig.path()).lane("ads", rig.recorder.clone()));
        let batcher =
            app.child("batcher", Batcher::new().catch_all(Batching::up_to(3), outbox.clone()));
        let _system = app.start().await.unwrap();
        push(&batcher, "ads", 0..4).await;
        batcher.flush().await.unwrap();
        outbox.flush().await.unwrap();
        assert_eq!(rig.recorder.items(), numbers(0..4));
    });
}
