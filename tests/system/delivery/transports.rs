//! The application's own transports, and what an outbox tells it.

use callboard::delivery::{Letters, MessagePack, offers, typed};
use futures_util::{FutureExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::*;

#[test]
fn batches_are_offered_in_order_until_finished_and_the_last_finish_reports_an_empty_queue() {
    rig(async |rig| {
        let ((destination, mut offers), events) = (offers(), Events::default());
        let outbox = rig
            .launch(events.of(rig.outbox(Batching::up_to(1)).deliver_to(destination)))
            .await
            .unwrap();
        outbox.push_all(["b1", "b2", "b3", "b4"]).await.unwrap();
        assert_eq!(events.take("stored"), ["stored 4"]);
        for expected in ["b1", "b2"] {
            let offer = offers.next().await.unwrap();
            assert_eq!(texts(&offer), [expected]);
            offer.finish();
        }
        let third = offers.next().await.unwrap();
        rig.kit.advance(secs(3600)).await;
        assert!(texts(&third) == ["b3"] && offers.next().now_or_never().is_none());
        assert_eq!(ledger(&outbox).await, [2, 2, 0, 0, 0]);

        drop(third);
        offers.next().await.unwrap().finish();
        let last = offers.next().await.unwrap();
        assert_eq!(
            events.take(""),
            ["attempt 1 None", "attempt 1 None", "attempt 1 None", "attempt 2 None"]
        );
        last.finish();
        rig.kit.settle().await;
        assert_eq!(events.take(""), ["attempt 1 None", "emptied"]);
        rig.stop().await;
        rig.kit.settle().await;
        assert!(offers.next().await.is_none());
    });
}

#[test]
fn items_of_an_earlier_release_read_correctly_and_one_that_cannot_blocks_nothing() {
    #[derive(Serialize)]
    struct Old {
        id: u32,
        retired: bool,
        page: &'static str,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct New {
        page: String,
        id: u32,
        #[serde(default)]
        seconds: u32,
    }
    rig(async |rig| {
        let outbox = || Outbox::at(rig.path()).codec(MessagePack);
        let old = rig.try_start(outbox()).await.unwrap();
        old.push_all((0..3).map(|id| Old { id, retired: true, page: "home" })).await.unwrap();
        old.push("not a click").await.unwrap();
        old.push(&Old { id: 3, retired: true, page: "home" }).await.unwrap();
        rig.stop().await;

        let (sender, received) = std::sync::mpsc::channel();
        let destination = typed(async move |clicks: Vec<New>, _| {
            clicks.into_iter().for_each(|click| sender.send(click).unwrap());
            Outcome::Done
        });
        let new = rig.launch(outbox().deliver_to(destination)).await.unwrap();
        new.flush().await.unwrap();
        assert!(received.try_iter().eq((0..4).map(|id| New {
            page: "home".into(),
            id,
            seconds: 0
        })));
        assert_eq!(ledger(&new).await, [4, 0, 1, 0, 0]);
        let letter = new.dead_letters(Letters::All).try_next().await.unwrap().unwrap();
        assert!(
            letter.reason.contains("cannot be read")
                && letter.to_json().ends_with(r#""items":["not a click"]}"#)
        );
    });
}

#[test]
fn a_panic_in_the_event_hook_harms_nothing() {
    rig(async |rig| {
        let outbox = rig
            .try_start(rig.outbox(Batching::up_to(1)).on_event(|_| panic!("a bug")))
            .await
            .unwrap();
        outbox.push("a").await.unwrap();
        outbox.flush().await.unwrap();
        assert_eq!((rig.recorder.items().len(), ledger(&outbox).await), (1, [1, 0, 0, 0, 0]));
    });
}
