//! Files that redb cannot open.

use std::fs;

use callboard::prelude::*;
use callboard::store::StoreError;
use callboard::{Health, testkit};

use super::damage::{Sample, file_of};
use super::{Running, TABLES, places};

fn without_tables_header(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes[TABLES..][..4096].fill(0);
    bytes
}

#[test]
fn with_no_tree_to_follow_the_newest_version_of_every_row_is_found() {
    testkit::run(async |_| {
        let sample = Sample::new().await;
        for bytes in [&sample.closed, &sample.crashed] {
            let (_folder, path) = file_of(&without_tables_header(bytes));
            let running = Running::start(Store::at(&path)).await;
            let found = running.contents().await.unwrap();
            assert!(sample.contents.iter().all(|(key, value)| found.get(key) == Some(value)));
            let recovery = running.store.usage().await.unwrap().recovery.unwrap();
            assert!(recovery.salvaged && recovery.summary.contains("may be back"), "{recovery}");
        }
    });
}

#[test]
fn where_the_tree_can_be_followed_no_deleted_row_comes_back() {
    testkit::run(async |_| {
        let (mut bytes, mut contents) = {
            let sample = Sample::new().await;
            (sample.closed, sample.contents)
        };
        let (key, _) = contents.pop_first().unwrap();
        places(&bytes, &key).into_iter().for_each(|at| bytes[at] ^= 1);
        // So that the row cannot be mended in place.
        bytes[TABLES] ^= 1;
        let (_folder, path) = file_of(&bytes);
        let running = Running::start(Store::at(&path)).await;
        assert!(running.contents().await.unwrap() == contents);
        let usage = running.store.usage().await.unwrap();
        assert!(usage.damaged == 1 && usage.recovery.unwrap().summary.ends_with("Rows lost: 1."));
    });
}

#[test]
fn the_damaged_file_is_kept_as_it_was_and_the_new_one_is_locked() {
    testkit::run(async |_| {
        let damaged = without_tables_header(&Sample::new().await.closed);
        let (folder, path) = file_of(&damaged);
        let beside = |name| folder.path().join(name);
        fs::write(beside("store.damaged-1"), "an earlier one").unwrap();
        // What a salvage leaves when it is cut short just before its end.
        fs::write(beside("store-salvage"), &damaged[..TABLES + 9000]).unwrap();
        fs::hard_link(&path, beside("store.damaged-2")).unwrap();

        let running = Running::start(Store::at(&path)).await;
        assert!(
            matches!(running.health(), Health::Degraded(why) if why.contains("store.damaged-2"))
        );
        assert_eq!(fs::read(beside("store.damaged-1")).unwrap(), b"an earlier one");
        assert!(fs::read(beside("store.damaged-2")).unwrap() == damaged);
        assert!(!beside("store-salvage").exists());
        let second = Running::try_start(Store::at(&path)).await.err().unwrap();
        assert!(matches!(second.0.cause(), Some(StoreError::InUse(_))));
    });
}

#[test]
fn a_value_that_holds_rows_is_not_taken_for_them() {
    testkit::run(async |_| {
        let foreign = Sample::new().await.crashed;
        let (_folder, path) = file_of(&[]);
        let running = Running::start(Store::at(&path)).await;
        let id = running.store.identity().await.unwrap().id;
        running.rows.put("intact", foreign.clone()).await.unwrap();
        running.rows.put("damaged", [b"the start", &foreign[..]].concat()).await.unwrap();
        running.stop().await;
        let mut bytes = without_tables_header(&fs::read(&path).unwrap());
        places(&bytes, b"the start").into_iter().for_each(|at| bytes[at] ^= 1);
        fs::write(&path, bytes).unwrap();

        let running = Running::start(Store::at(&path)).await;
        assert!(running.contents().await.unwrap() == [(b"intact".to_vec(), foreign)].into());
        assert_eq!(running.store.identity().await.unwrap().id, id);
    });
}

#[test]
fn a_file_that_was_cut_short_gives_what_is_left_and_says_so() {
    testkit::run(async |_| {
        let bytes = Sample::new().await.crashed;
        let mut counts = Vec::new();
        for length in [4096, TABLES, TABLES + 40_000] {
            let (_folder, path) = file_of(&bytes[..length]);
            let running = Running::start(Store::at(&path)).await;
            assert!(running.store.usage().await.unwrap().recovery.unwrap().salvaged);
            counts.push(running.contents().await.unwrap().len());
        }
        assert!(counts[0] == 0 && counts.is_sorted_by(|a, b| a < b), "{counts:?}");
    });
}

#[test]
fn a_store_that_lost_its_first_page_opens_from_the_copy() {
    testkit::run(async |_| {
        let mut sample = Sample::new().await;
        let header = sample.closed[..4096].to_vec();
        sample.closed[..4096].fill(0);
        let (_folder, path) = file_of(&sample.closed);
        let running = Running::start(Store::at(&path)).await;
        assert!(running.contents().await.unwrap() == sample.contents);
        assert!(fs::read(&path).unwrap().starts_with(&header));
    });
}

#[test]
fn tables_that_fall_back_to_an_earlier_checkpoint_are_reported() {
    testkit::run(async |_| {
        let (_folder, path) = file_of(&[]);
        let running = Running::start(Store::at(&path)).await;
        running.rows.put("logged", "v").await.unwrap();
        running.rows.put("too large for the log", vec![1; 300_000]).await.unwrap();
        let mut bytes = fs::read(&path).unwrap();
        // The bit that says which of redb's two commits is the last.
        bytes[TABLES + 9] ^= 1;
        let (_folder, path) = file_of(&bytes);
        let running = Running::start(Store::at(&path)).await;
        let recovery = running.store.usage().await.unwrap().recovery.unwrap();
        assert!(recovery.summary.contains("was rolled back"), "{recovery}");
    });
}
