//! Which files open, and what becomes of those that do not.

use std::fs;
use std::path::Path;

use callboard::prelude::*;
use callboard::store::StoreError;

use super::{TABLES, open};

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

/// The refusal of a closed store, as `change` leaves its bytes.
fn refusal_of_changed(change: impl FnOnce(&mut Vec<u8>)) -> StoreError {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store");
    drop(open(&path).unwrap());
    let mut bytes = fs::read(&path).unwrap();
    change(&mut bytes);
    fs::write(&path, bytes).unwrap();
    refusal_that_leaves_it_untouched(&path)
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
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3, "a file was left beside them");
}

#[test]
fn another_format_is_refused_untouched_and_by_name() {
    let refusal = |version| {
        refusal_of_changed(|bytes| {
            bytes[16] = version;
            let checksum = crc32fast::hash(&bytes[..32]);
            bytes[32..36].copy_from_slice(&checksum.to_le_bytes());
        })
    };
    assert!(matches!(refusal(1), StoreError::OlderFormat { version: 1, .. }));
    assert!(matches!(refusal(3), StoreError::NewerFormat { version: 3, .. }));
}

#[test]
fn a_store_with_both_headers_damaged_is_refused_untouched() {
    let error = refusal_of_changed(|bytes| {
        [24, TABLES - 4096 + 24].into_iter().for_each(|at| bytes[at] ^= 1)
    });
    assert!(matches!(error, StoreError::Damaged(_)));
}

#[test]
fn a_store_that_lost_its_mark_of_completion_is_not_made_afresh() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("store");
    let (system, store) = open(&file).unwrap();
    store.keyspace("k").unwrap().put("kept", "v").blocking().unwrap();
    drop(system);
    let mut bytes = fs::read(&file).unwrap();
    bytes[48..56].fill(0);
    bytes[TABLES - 4096..TABLES].fill(0);
    fs::write(&file, bytes).unwrap();
    let (_system, store) = open(&file).unwrap();
    assert!(store.keyspace("k").unwrap().get("kept").blocking().unwrap().is_some());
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

#[tokio::test]
async fn a_backend_s_own_error_is_never_taken_for_damage() {
    use std::sync::Arc;
    use std::sync::atomic::AtomicU8;
    use std::sync::atomic::Ordering::SeqCst;

    use redb::backends::InMemoryBackend;
    use redb::{BackendError, StorageBackend};

    /// While its number is not 0, it cannot read the pages of the tables.
    #[derive(Debug, Default)]
    struct Remote(InMemoryBackend, AtomicU8);

    impl StorageBackend for Remote {
        fn len(&self) -> Result<u64, BackendError> {
            self.0.len()
        }

        fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
            match self.1.load(SeqCst) {
                1 if offset > 1 << 20 => Err(BackendError::Other("the link is down".into())),
                2 if offset > 1 << 20 => Err(BackendError::Unsupported),
                _ => self.0.read(offset, out),
            }
        }

        fn set_len(&self, length: u64) -> Result<(), BackendError> {
            self.0.set_len(length)
        }

        fn sync_data(&self) -> Result<(), BackendError> {
            self.0.sync_data()
        }

        fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
            self.0.write(offset, data)
        }
    }

    let backend = Arc::new(Remote::default());
    let open = async || {
        let mut app = callboard::Supervisor::new("app");
        app.child("store", Store::on_backend("remote", backend.clone()));
        app.start().await
    };
    open().await.unwrap().shutdown().await.unwrap();
    for failure in [1, 2] {
        backend.1.store(failure, SeqCst);
        let error = open().await.unwrap_err().to_string();
        assert!(error.contains("cannot open") && !error.contains("damage"), "{error}");
    }
}
