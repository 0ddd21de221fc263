//! The rows of a queue, as an outbox finds them. The store gives each a good checksum.
//!
//! An input is keys and values in turn.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use callboard::delivery::{Letters, Lines};
use callboard::prelude::*;
use callboard::store::{ScanLimit, WriteBatch};
use callboard::testkit;

use super::file::{Scratch, start_store};
use super::{SEPARATOR, parts};

const NAME: &str = "queue";
const A_WHILE: Duration = Duration::from_secs(2);
const SEGMENT_MAGIC: &[u8] = b"CBSEGMT1";

async fn start_outbox(
    file: &Scratch,
    answer: impl Fn(Batch) -> Outcome + Clone + Send + 'static,
) -> Option<(System, OutboxHandle<Lines>)> {
    let mut app = Supervisor::new("app");
    let store = app.child("store", file.store());
    let outbox = Outbox::on(&store, NAME).codec(Lines).batch(Batching::up_to(2));
    let outbox = app.child("outbox", outbox.deliver_to(async move |batch: Batch| answer(batch)));
    Some((app.start().await.ok()?, outbox))
}

/// The rows of an outbox with a delivered batch, a dead letter, a failed batch and loose items.
pub fn samples() -> Vec<Vec<u8>> {
    testkit::run(async |kit| {
        let file = Scratch::holding(&[]);
        let answer = |batch: Batch| match batch.body()[0] {
            b'a' => Outcome::Done,
            b'c' => Outcome::Reject("no".into()),
            _ => Outcome::Retry("later".into()),
        };
        let (system, outbox) = start_outbox(&file, answer).await.unwrap();
        outbox.push_all(["a", "b", "c", "d", "e", "f", "g", "h"]).await.unwrap();
        kit.advance(A_WHILE).await;
        outbox.push_with_id("id", "i").await.unwrap();
        system.shutdown().await.unwrap();

        let (system, store) = start_store(&file).await.unwrap();
        let rows = store.keyspace(NAME).unwrap();
        let rows = rows.scan::<&[u8]>(.., ScanLimit::default()).await.unwrap();
        system.shutdown().await.unwrap();
        let whole = Vec::from_iter(rows.into_iter().flat_map(|row| [row.key, row.value]));
        // Without the lane's record, which is first, the queue is mended from the other rows.
        vec![whole.join(SEPARATOR), whole[2..].join(SEPARATOR)]
    })
}

/// It counts as good if the sample's whole backlog is delivered.
pub fn check(input: &[u8]) -> bool {
    testkit::run(async |kit| {
        let file = Scratch::holding(&[]);
        plant(&file, input).await;
        let delivered = Arc::new(Mutex::new(Vec::new()));
        let record = delivered.clone();
        let answer = move |batch: Batch| {
            record.lock().unwrap().extend(batch.body());
            Outcome::Done
        };
        // A lane with another encoding is refused.
        let Some((system, outbox)) = start_outbox(&file, answer).await else { return false };
        kit.advance(A_WHILE).await;
        outbox.replay(Letters::All).await.unwrap();
        let is_stored = outbox.try_push("new item").await.is_ok();
        kit.advance(30 * A_WHILE).await;
        let status = outbox.status().await.unwrap();
        system.shutdown().await.unwrap();

        let delivered = String::from_utf8_lossy(&delivered.lock().unwrap()).into_owned();
        let is_kept = delivered.contains("new item") || status.pending > 0;
        assert!(!is_stored || is_kept, "a new item was lost: {status:?}");
        delivered.ends_with("e\nf\ng\nh\ni\nc\nd\nnew item\n")
    })
}

async fn plant(file: &Scratch, input: &[u8]) {
    let (system, store) = start_store(file).await.unwrap();
    let (rows, id) = (store.keyspace(NAME).unwrap(), store.identity().await.unwrap().id);
    let mut batch = WriteBatch::new();
    for [key, value] in parts(input).as_chunks().0 {
        let mut value = value.to_vec();
        // A segment names the store that it is in.
        if value.starts_with(SEGMENT_MAGIC) && value.len() >= 16 {
            value[8..16].copy_from_slice(&id.to_le_bytes());
        }
        batch.put(&rows, &key[..key.len().min(64)], value);
    }
    store.write(batch).await.unwrap();
    system.shutdown().await.unwrap();
}
