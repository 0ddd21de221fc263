//! The store's own format.

use std::fs;

use callboard::prelude::*;
use callboard::store::WriteBatch;
use callboard::testkit;

use super::damage::file_of;
use super::{ALL, Running, TABLES};

/// A store with rows in its tables, and later changes of each kind only in its log.
async fn sample() -> Vec<u8> {
    let (_folder, path) = file_of(&[]);
    let running = Running::start(Store::at(&path)).await;
    for key in ["deleted", "in range", "kept", "replaced"] {
        running.rows.put(key, "from the tables").await.unwrap();
    }
    running.store.keyspace("other").unwrap().put("large", [7; 5000]).await.unwrap();
    running.stop().await;

    let (running, mut batch) = (Running::start(Store::at(&path)).await, WriteBatch::new());
    batch.delete(&running.rows, "deleted").delete_range(&running.rows, "i".."j");
    running.store.write(batch).await.unwrap();
    running.rows.put("replaced", "from the log").await.unwrap();
    fs::read(&path).unwrap()
}

async fn check(bytes: &[u8], salvaged: bool) {
    let (_folder, path) = file_of(bytes);
    let running = Running::start(Store::at(&path)).await;
    let rows = running.rows.scan("".., ALL).await.unwrap();
    let expected = [("kept", "from the tables"), ("replaced", "from the log")];
    let expected = expected.map(|(key, value)| (key.as_bytes(), value.as_bytes()));
    assert!(rows.iter().map(|row| (&row.key[..], &row.value[..])).eq(expected), "{rows:?}");
    let large = running.store.keyspace("other").unwrap().get("large").await.unwrap();
    assert_eq!(large, Some(vec![7; 5000]));
    assert_eq!(running.store.usage().await.unwrap().recovery.is_some(), salvaged);
}

#[test]
fn a_file_of_each_format_is_read_and_can_be_salvaged() {
    testkit::run(async |_| {
        for mut bytes in crate::formats::kept("store", &sample().await) {
            check(&bytes, false).await;
            bytes[TABLES] ^= 1;
            check(&bytes, true).await;
        }
    });
}
