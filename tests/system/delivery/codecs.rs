//! What bodies look like.

use callboard::delivery::{Encode, Json, MessagePack, Ndjson, PushError};
use serde::Serialize;
use serde_json::json;

use super::*;

#[derive(Serialize)]
struct Click {
    page: &'static str,
}

fn delivered_with<C: Encode<Click>>(codec: C) -> (Vec<u8>, &'static str) {
    let mut delivered = None;
    rig(async |rig| {
        let outbox = rig.try_start(Outbox::at(rig.path()).codec(codec)).await.unwrap();
        outbox.push_all([Click { page: "a\nb" }, Click { page: "c" }]).await.unwrap();
        outbox.flush().await.unwrap();
        delivered = rig.recorder.batches().pop();
    });
    delivered.map(|batch| (batch.body(), batch.content_type())).unwrap()
}

#[test]
fn each_codec_makes_its_own_kind_of_body() {
    assert_eq!(
        delivered_with(Json),
        (br#"[{"page":"a\nb"},{"page":"c"}]"#.to_vec(), "application/json")
    );
    assert_eq!(
        delivered_with(Ndjson),
        (b"{\"page\":\"a\\nb\"}\n{\"page\":\"c\"}\n".to_vec(), "application/x-ndjson")
    );
    let (body, content_type) = delivered_with(MessagePack);
    let read: serde_json::Value = rmp_serde::from_slice(&body).unwrap();
    assert_eq!(
        (read, content_type),
        (json!([{"page": "a\nb"}, {"page": "c"}]), "application/msgpack")
    );
}

#[test]
fn a_bulk_push_stores_what_comes_before_an_item_that_cannot_be_encoded() {
    rig(async |rig| {
        let outbox = rig.start(Batching::default()).await;
        let failed = outbox.push_all(["a", "b", "two\nlines", "c"]).await.unwrap_err();
        assert!(
            failed.stored == 2
                && failed.error.never_stored()
                && matches!(failed.error, PushError::Encode(_))
        );
        outbox.flush().await.unwrap();
        assert_eq!(rig.recorder.batches()[0].body(), b"a\nb\n");
    });
}

#[test]
fn the_codec_can_change_only_once_the_backlog_is_gone() {
    rig(async |rig| {
        rig.start(Batching::default()).await.push("a").await.unwrap();
        rig.stop().await;
        let error = rig.try_start(Outbox::at(rig.path())).await.unwrap_err();
        assert!(error.contains(r#"stored with the codec "lines""#), "{error}");

        rig.start(Batching::default()).await.flush().await.unwrap();
        rig.stop().await;
        let outbox = rig.try_start(Outbox::at(rig.path())).await.unwrap();
        outbox.push("b").await.unwrap();
        outbox.flush().await.unwrap();
        assert_eq!(
            rig.recorder.batches().iter().map(Batch::body).collect::<Vec<_>>(),
            [&b"a\n"[..], br#"["b"]"#]
        );
    });
}
