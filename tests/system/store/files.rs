//! Which files open, and what becomes of those that do not.

use std::fs;
use std::path::Path;

use callboard::prelude::*;
use callboard::store::{StoreError, WriteBatch};
use redb::TableDefinition;

use super::open;

fn refusal(path: &Path) -> StoreError {
    let failure = open(path).unwrap_err().0;
    assert_eq!(&*failure.path, "app/store");
    failure.cause::<StoreError>().unwrap().clone()
}

fn refusal_that_leaves_it_untouched(path: &Path) -> StoreError {
    let before = fs::read(path).unwrap();
    let error = refusal(path);
    assert!(fs::read(path).unwrap() == before, "the file was changed");
    error
}

fn put_in_redb(path: &Path, table: &str, key: &[u8], value: u64) {
    let database = redb::Database::create(path).unwrap();
    let transaction = database.begin_write().unwrap();
    transaction
        .open_table(TableDefinition::<&[u8], u64>::new(table))
        .unwrap()
        .insert(key, value)
        .unwrap();
    transaction.commit().unwrap();
}

#[test]
fn a_second_opener_is_told_and_the_first_carries_on() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store");
    let (_system, store) = open(&path).unwrap();
    assert!(matches!(refusal(&path), StoreError::InUse(_)));
    let (names, mut batch) = (store.keyspace("names").unwrap(), WriteBatch::new());
    batch.put(&names, "k", "v");
    store.write(batch).blocking().unwrap();
}

#[test]
fn of_many_that_race_to_make_a_store_one_wins() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store");
    let results: Vec<_> = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(|| open(&path))).map(|racer| racer.join().unwrap()).into()
    });
    let losers: Vec<_> = results.iter().filter_map(|result| result.as_ref().err()).collect();
    assert_eq!(losers.len(), 5, "{losers:?}");
    assert!(
        losers.iter().all(|lost| matches!(lost.0.cause(), Some(StoreError::InUse(_)))),
        "{losers:?}"
    );
}

#[test]
fn a_file_that_is_not_a_store_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let (short, long, foreign) =
        (folder.path().join("a"), folder.path().join("b"), folder.path().join("c"));
    fs::write(&short, "x").unwrap();
    fs::write(&long, "some notes\n".repeat(10_000)).unwrap();
    put_in_redb(&foreign, "theirs", b"k", 1);
    for path in [short, long, foreign] {
        assert!(
            matches!(refusal_that_leaves_it_untouched(&path), StoreError::NotAStore(_)),
            "{path:?}"
        );
    }
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store");
    drop(open(&path).unwrap());
    put_in_redb(&path, "callboard", b"format", 2);
    assert!(matches!(
        refusal_that_leaves_it_untouched(&path),
        StoreError::NewerFormat { version: 2, .. }
    ));
}

#[test]
fn a_path_that_cannot_hold_a_store_is_named() {
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path().join("missing/store"), folder.path().into()] {
        let error = refusal(&path).to_string();
        assert!(
            error.starts_with(&format!("cannot open the store {}: ", path.display())),
            "{error}"
        );
    }
}

#[test]
fn a_creation_that_was_cut_short_is_done_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store");
    fs::write(&path, "").unwrap();
    fs::write(folder.path().join("store.creating"), [0; 5000]).unwrap();
    drop(open(&path).unwrap());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn a_new_store_is_private_to_its_owner() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store");
    drop(open(&path).unwrap());
    assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn the_id_lasts_and_the_epoch_is_new_at_each_open() {
    let folder = tempfile::tempdir().unwrap();
    let identify = |name| {
        let (_system, store) = open(&folder.path().join(name)).unwrap();
        store.identity().blocking().unwrap()
    };
    let (first, again, other) = (identify("a"), identify("a"), identify("b"));
    assert!(first.id == again.id && first.epoch != again.epoch && first.id != other.id);
}
