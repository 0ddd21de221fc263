//! A disk that is full, or fails.

use std::time::Duration;

use callboard::store::{StoreError, WriteBatch};
use callboard::{Health, testkit};

use super::simulated::Disk;
use super::{MIB, Running};

const A_WHILE: Duration = Duration::from_secs(6);

/// Puts rows of `size` until the disk is full, and gives how many were acknowledged.
async fn fill(running: &Running, size: usize) -> u32 {
    let mut count = 0u32;
    while running.rows.put(count.to_be_bytes(), vec![7; size]).await.is_ok() {
        count += 1;
    }
    let refused = running.rows.put("refused", vec![7; size]).await.unwrap_err();
    assert!(matches!(refused, StoreError::DiskFull(_)) && refused.is_full(), "{refused}");
    assert_eq!(running.health(), Health::Degraded(refused.to_string()));
    count
}

/// Reads and removes each row as an outbox would, with a note of its progress.
async fn drain(running: &Running, count: u32) {
    for key in (0..count).map(u32::to_be_bytes) {
        assert!(running.rows.get(key).await.unwrap().is_some());
        let mut batch = WriteBatch::new();
        batch.delete(&running.rows, key).put(&running.rows, "progress", key).completing();
        running.store.write(batch).await.unwrap();
    }
}

#[test]
fn a_store_that_filled_its_disk_drains_and_takes_writes_again() {
    for size in [3000, 60_000, 300_000] {
        testkit::run(async |kit| {
            let disk = Disk::default();
            disk.platter().size = Some(5 * MIB);
            let running = Running::start(disk.store()).await;
            for _ in 0..2 {
                let count = fill(&running, size).await;
                let taken = u64::from(count) * callboard::store::charge(4, size);
                assert!(taken > MIB, "only {count} rows of {size} fitted");
                drain(&running, count).await;
                assert_eq!(running.rows.get("refused").await.unwrap(), None);
                kit.advance(A_WHILE).await;
                running.rows.put("again", "v").await.unwrap();
                assert_eq!(running.health(), Health::Good);
                assert!(disk.platter().used() >= 2 * MIB, "the reserve was not taken again");
            }
        });
    }
}

#[test]
fn a_store_starts_on_a_full_disk_and_recovers_unasked() {
    testkit::run(async |kit| {
        let disk = Disk::default();
        disk.platter().size = Some(4 * MIB);
        let running = Running::start(disk.store()).await;
        let count = fill(&running, 60_000).await;
        running.stop().await;

        // Something else has taken what the reserve gave up.
        disk.leave_room(0);
        let running = Running::start(disk.store()).await;
        assert!(matches!(running.rows.put("k", "v").await, Err(StoreError::DiskFull(_))));
        drain(&running, count / 2).await;

        disk.platter().size = None;
        kit.advance(10 * A_WHILE).await;
        assert_eq!(running.health(), Health::Good);
        running.rows.put("k", "v").await.unwrap();
    });
}

#[test]
fn a_disk_too_small_for_the_whole_reserve_still_takes_writes() {
    testkit::run(async |_| {
        let disk = Disk::default();
        disk.platter().size = Some(6 * MIB);
        let running = Running::start(disk.store().quota(1024 * MIB)).await;
        let count = fill(&running, 60_000).await;
        assert!(count > 30, "only {count} rows fitted");
        drain(&running, count).await;
    });
}

#[test]
fn writes_that_keep_failing_do_not_keep_reopening_the_store() {
    let troubles: [fn(&Disk); 2] =
        [|disk| disk.leave_room(0), |disk| disk.platter().fails_in = Some(0)];
    for trouble in troubles {
        testkit::run(async |kit| {
            let disk = Disk::default();
            let running = Running::start(disk.store()).await;
            running.rows.put("kept", "v").await.unwrap();
            let mut reads = Vec::new();
            for _ in 0..1000 {
                trouble(&disk);
                running.rows.put("large", vec![0; 3 << 20]).await.unwrap_err();
                assert!(running.rows.get("kept").await.unwrap().is_some());
                reads.push(disk.platter().reads);
                kit.advance(Duration::from_millis(1)).await;
            }
            reads.dedup();
            assert!(reads.len() < 10, "{} attempts read from the disk", reads.len());
        });
    }
}

#[test]
fn after_an_error_the_store_serves_reads_and_reopens_by_itself() {
    testkit::run(async |_| {
        let disk = Disk::default();
        let running = Running::start(disk.store()).await;
        running.rows.put("before", "v").await.unwrap();

        disk.platter().fails_in = Some(0);
        let error = running.rows.put("during", "v").await.unwrap_err().to_string();
        assert_eq!(error, "cannot write to the store disk: the disk is gone");
        assert!(running.rows.get("before").await.unwrap().is_some());
        assert_eq!(running.health(), Health::Failing(error));

        disk.platter().fails_in = None;
        running.rows.put("after", "v").await.unwrap();
        assert_eq!(running.health(), Health::Good);
    });
}
