//! Writing and reading.

use std::collections::BTreeMap;

use callboard::prelude::*;
use callboard::store::{MAX_KEY_BYTES, ScanLimit, StoreError, WriteBatch};
use callboard::{Value, testkit};
use futures_util::future::try_join_all;

use super::open;

#[test]
fn random_batches_match_a_model_across_reopening() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let mut models = [BTreeMap::new(), BTreeMap::new()];
    for _ in 0..4 {
        let (_system, store) = open(&folder.path().join("store")).unwrap();
        let keyspaces = ["a", "callboard"].map(|name| store.keyspace(name).unwrap());
        for _ in 0..40 {
            let mut batch = WriteBatch::new();
            for _ in 0..random.usize(..12) {
                let (which, key, other) =
                    (random.usize(..2), vec![random.u8(..40)], vec![random.u8(..40)]);
                let (keyspace, model) = (&keyspaces[which], &mut models[which]);
                match random.u8(..10) {
                    0 => {
                        model.retain(|known, _| !(&key..&other).contains(&known));
                        batch.delete_range(keyspace, key..other)
                    }
                    1..3 => {
                        model.remove(&key);
                        batch.delete(keyspace, key)
                    }
                    _ => {
                        // Some batches are too large for the log.
                        let size =
                            if random.u8(..25) == 0 { 300_000 } else { random.usize(..6000) };
                        let value = vec![random.u8(..); size];
                        model.insert(key.clone(), value.clone());
                        batch.put(keyspace, key, value)
                    }
                };
            }
            let (which, from) = (random.usize(..2), vec![random.u8(..40)]);
            store.write(batch).blocking().unwrap();
            let rows = keyspaces[which].scan(from.clone().., super::ALL).blocking().unwrap();
            assert!(rows.iter().map(|row| (&row.key, &row.value)).eq(models[which].range(from..)));
        }
    }
}

#[test]
fn a_scan_stops_at_its_limit_but_always_gives_a_row() {
    let folder = tempfile::tempdir().unwrap();
    let (_system, store) = open(&folder.path().join("store")).unwrap();
    let keyspace = store.keyspace("k").unwrap();
    (0..10).for_each(|n| keyspace.put([n], [0; 99]).blocking().unwrap());
    let count = |rows, bytes| {
        keyspace.scan::<[u8; 1]>(.., ScanLimit { rows, bytes }).blocking().unwrap().len()
    };
    assert_eq!([count(3, 9999), count(99, 250), count(99, 1), count(99, 9999)], [3, 3, 1, 10]);
    assert_eq!(keyspace.get([10]).blocking().unwrap(), None);
}

#[test]
fn writes_that_arrive_together_share_a_commit_and_a_read_sees_them() {
    let folder = tempfile::tempdir().unwrap();
    testkit::run(async |_| {
        let mut app = Supervisor::new("app");
        let store = app.child("store", Store::at(folder.path().join("store")));
        let (system, keyspace) = (app.start().await.unwrap(), store.keyspace("k").unwrap());
        let writes = try_join_all((0..20).map(|n| keyspace.put([n], [n])));
        let (written, read) = futures_util::future::join(writes, keyspace.get([19])).await;
        assert_eq!((written.unwrap().len(), read.unwrap()), (20, Some(vec![19])));
        let report = system.inspect().report("app/store").await.unwrap();
        assert_eq!(report.get("commits"), Some(&Value::Count(1)));
    });
}

#[test]
fn a_batch_that_breaks_a_rule_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (_system, store) = open(&folder.path().join("a")).unwrap();
    let (_other_system, other) = open(&folder.path().join("b")).unwrap();
    let (ours, theirs) = (store.keyspace("k").unwrap(), other.keyspace("k").unwrap());
    for (keyspace, key) in [(&ours, vec![0; MAX_KEY_BYTES + 1]), (&theirs, vec![0])] {
        let mut batch = WriteBatch::new();
        batch.put(&ours, "fine", "v").put(keyspace, key, "v");
        assert!(matches!(store.write(batch).blocking(), Err(StoreError::Refused(_))));
    }
    assert_eq!(ours.get("fine").blocking().unwrap(), None);
}

#[test]
fn a_keyspace_has_one_claim_at_a_time() {
    let store = Supervisor::new("app").child("store", Store::at("never opened"));
    let claim = store.keyspace("k").unwrap();
    assert!(store.keyspace("k").is_err() && store.keyspace("").is_err());
    drop(claim);
    assert!(store.keyspace("k").is_ok());
}

#[test]
fn one_key_can_be_deleted() {
    testkit::run(async |_| {
        let folder = tempfile::tempdir().unwrap();
        let running = super::Running::start(Store::at(folder.path().join("store"))).await;
        let key = String::from("acme");
        running.rows.put(&key, "secret").await.unwrap();
        running.rows.delete(&key).await.unwrap();
        assert_eq!(running.rows.get(key).await.unwrap(), None);
    });
}
