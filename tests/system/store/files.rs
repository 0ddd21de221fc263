//! Which files open, and what becomes of those that do not.

use std::fs;
use std::path::Path;

use callboard::prelude::*;
use callboard::store::StoreError;
use tempfile::NamedTempFile;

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

/// A closed store, as `change` leaves its bytes.
fn changed_store(change: impl FnOnce(&mut Vec<u8>)) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    drop(open(file.path()).unwrap());
    let mut bytes = fs::read(&file).unwrap();
    change(&mut bytes);
    fs::write(&file, bytes).unwrap();
    file
}

#[test]
fn a_second_opener_is_told_and_the_first_carries_on() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store");
    let (_system, store) = open(&path).unwrap();
    assert!(matches!(refusal(&path), StoreError::InUse(_)));
    store.keyspace("names").unwrap().put("k", "v").blocking().unwrap();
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
    drop(redb::Database::create(&foreign).unwrap());
    for path in [short, long, foreign] {
        assert!(
            matches!(refusal_that_leaves_it_untouched(&path), StoreError::NotAStore(_)),
            "{path:?}"
        );
    }
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let file = changed_store(|bytes| {
        bytes[16] = 2;
        let checksum = crc32fast::hash(&bytes[..32]);
        bytes[32..36].copy_from_slice(&checksum.to_le_bytes());
    });
    let error = refusal_that_leaves_it_untouched(file.path());
    assert!(matches!(error, StoreError::NewerFormat { version: 2, .. }));
}

#[test]
fn a_damaged_header_or_a_shortened_file_is_refused_untouched() {
    let changes: [fn(&mut Vec<u8>); 3] =
        [|bytes| bytes[24] ^= 1, |bytes| bytes.truncate(4096), |bytes| bytes.truncate(1 << 20)];
    for file in changes.map(changed_store) {
        assert!(matches!(refusal_that_leaves_it_untouched(file.path()), StoreError::Damaged(_)));
    }
}

#[test]
fn a_store_that_lost_its_mark_of_completion_is_not_made_afresh() {
    let file = NamedTempFile::new().unwrap();
    let (system, store) = open(file.path()).unwrap();
    store.keyspace("k").unwrap().put("kept", "v").blocking().unwrap();
    drop(system);
    let mut bytes = fs::read(&file).unwrap();
    bytes[40..48].fill(0);
    fs::write(&file, bytes).unwrap();
    let (_system, store) = open(file.path()).unwrap();
    assert!(store.keyspace("k").unwrap().get("kept").blocking().unwrap().is_some());
}

#[test]
fn damage_in_the_middle_of_the_log_is_not_taken_for_its_end() {
    let (file, copy) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
    let (_system, store) = open(file.path()).unwrap();
    let keyspace = store.keyspace("k").unwrap();
    for key in ["first", "second", "third"] {
        keyspace.put(key, "v").blocking().unwrap();
    }
    let mut bytes = fs::read(&file).unwrap();
    bytes[2 * 4096 + 25] ^= 1;
    fs::write(&copy, bytes).unwrap();
    assert!(matches!(refusal(copy.path()), StoreError::Damaged(_)));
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
