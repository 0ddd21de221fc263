//! Answering writes before they are synced.

use std::time::Duration;

use callboard::testkit;

use super::simulated::Disk;
use super::{Running, places};

const WINDOW: Duration = Duration::from_secs(1);

async fn with_ten_writes(disk: &Disk) -> Running {
    let running = Running::start(disk.store().sync_every(WINDOW)).await;
    for n in 0..10 {
        running.rows.put([n], format!("value {n}")).await.unwrap();
    }
    running
}

/// Ends the store as a killed process would, with all that it wrote still in the system's cache.
async fn kill(running: Running, disk: &Disk) {
    disk.platter().fails_in = Some(0);
    let _ = running.system.shutdown().await;
    disk.platter().fails_in = None;
}

async fn rows_after_reopening(disk: &Disk) -> usize {
    Running::start(disk.store()).await.contents().await.unwrap().len()
}

#[test]
fn a_killed_process_loses_nothing() {
    testkit::run(async |_| {
        let disk = Disk::default();
        kill(with_ten_writes(&disk).await, &disk).await;
        assert_eq!(rows_after_reopening(&disk).await, 10);
    });
}

#[test]
fn a_power_cut_loses_only_the_window() {
    for (waited, kept) in [(WINDOW / 2, 0), (WINDOW, 10)] {
        testkit::run(async |kit| {
            let disk = Disk::default();
            let running = with_ten_writes(&disk).await;
            kit.advance(waited).await;
            kill(running, &disk).await;
            disk.lose_unsynced();
            assert_eq!(rows_after_reopening(&disk).await, kept);
        });
    }
}

#[test]
fn a_stop_syncs() {
    testkit::run(async |_| {
        let disk = Disk::default();
        with_ten_writes(&disk).await.stop().await;
        disk.lose_unsynced();
        assert_eq!(rows_after_reopening(&disk).await, 10);
    });
}

#[test]
fn writes_after_one_that_is_lost_are_dropped_too_and_that_is_reported() {
    testkit::run(async |_| {
        let disk = Disk::default();
        kill(with_ten_writes(&disk).await, &disk).await;
        disk.damage(|bytes| places(bytes, b"value 4").into_iter().for_each(|at| bytes[at] = 0));
        let running = Running::start(disk.store()).await;
        assert!(running.contents().await.unwrap().keys().eq(&[[0], [1], [2], [3]]));
        let recovery = running.store.usage().await.unwrap().recovery.unwrap();
        assert!(recovery.summary.contains("6 of its latest commits"), "{recovery}");
    });
}

#[test]
fn writes_that_a_failed_sync_lost_are_reported() {
    testkit::run(async |kit| {
        let disk = Disk::default();
        let running = with_ten_writes(&disk).await;
        disk.platter().fails_in = Some(0);
        kit.advance(WINDOW).await;
        disk.lose_unsynced();
        assert!(running.store.usage().await.unwrap().recovery.is_some());
    });
}

#[test]
fn it_syncs_and_writes_far_less() {
    let [each, windowed] = [None, Some(WINDOW)].map(|window| {
        testkit::run(async |kit| {
            let disk = Disk::default();
            let store =
                window.into_iter().fold(disk.store(), |store, window| store.sync_every(window));
            let running = Running::start(store).await;
            disk.platter().syncs = 0;
            disk.platter().pages_synced = 0;
            for n in 0..1000u32 {
                running.rows.put(n.to_be_bytes(), [0; 50]).await.unwrap();
                kit.advance(WINDOW / 100).await;
            }
            let platter = disk.platter();
            (platter.syncs, platter.pages_synced)
        })
    });
    assert!(windowed.0 * 50 < each.0 && windowed.1 * 15 < each.1, "{windowed:?} against {each:?}");
}
