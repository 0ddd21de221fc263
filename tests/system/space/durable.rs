//! The embedded engine through restarts, crashes and a failing disk.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use super::*;
use crate::store::simulated::Disk;

async fn start(path: &Path) -> (System, SpaceHandle) {
    let mut app = Supervisor::new("app");
    let space = app.child("space", Space::at(path)).terms(BRISK);
    (app.start().await.unwrap(), space)
}

async fn on_disk(disk: &Disk) -> (System, SpaceHandle) {
    let mut app = Supervisor::new("app");
    let store = app.child("store", disk.store());
    let space = app.child("space", Space::on(&store, "space")).terms(BRISK);
    (app.start().await.unwrap(), space)
}

async fn all(space: &SpaceHandle) -> Vec<Task> {
    space.read(Task::any().limit(10_000)).await.unwrap().unwrap_or_default()
}

#[test]
fn kill_9_loses_no_acknowledged_write_and_returns_leased_entries() {
    const FILE: &str = "CALLBOARD_TEST_SPACE";
    if let Some(path) = std::env::var_os(FILE) {
        let (_system, space) = start(path.as_ref()).blocking();
        for id in 0..=u32::MAX {
            space.write(&task(id)).blocking().unwrap();
            std::mem::forget(space.take(Task::any().id(id).eq("id", 3)).blocking());
            println!("\nwrote {id}");
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let (path, test) =
        (folder.path().join("space"), std::thread::current().name().unwrap().to_owned());
    let mut command = Command::new(std::env::current_exe().unwrap());
    let mut child = command
        .args(["--exact", &test, "--nocapture"])
        .env(FILE, &path)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "wrote 50"));
    child.kill().unwrap();
    child.wait().unwrap();

    let (_system, space) = start(&path).blocking();
    assert!(all(&space).blocking().iter().map(|task| task.id).take(51).eq(0..=50));
    assert_eq!(space.take(Task::any().id(3)).blocking().unwrap().unwrap().attempt(), 2);
}

#[test]
fn an_entry_that_kills_the_process_each_time_runs_its_attempts_and_no_more() {
    testkit::run(async |_| {
        let (disk, mut tokens) = (Disk::default(), Vec::new());
        for run in 0..5 {
            let (system, space) = on_disk(&disk).await;
            if run == 0 {
                space.write(&task(1)).await.unwrap();
            }
            let lease =
                space.terms(Terms { attempts: 4, ..BRISK }).take(Task::any()).await.unwrap();
            tokens.extend(lease.as_ref().map(|lease| lease.token()));
            assert_eq!(space.status().await.unwrap().dead, u64::from(run == 4));
            std::mem::forget(lease);
            system.shutdown().await.unwrap();
        }
        assert!(tokens.len() == 4 && tokens.is_sorted_by(|a, b| a < b));
    });
}

#[test]
fn after_a_power_cut_at_each_operation_every_entry_is_there_or_has_left_its_result() {
    for cut in 0.. {
        let is_done = testkit::run(async |_| {
            let (disk, mut written, mut completed) = (Disk::default(), 0, 0);
            let (system, space) = on_disk(&disk).await;
            disk.platter().fails_in = Some(cut);
            let work = async {
                for id in 0..5 {
                    space.write_all([task(2 * id), task(2 * id + 1)]).await?;
                    written += 2;
                    let lease = space.take(Task::any()).await?.unwrap();
                    let result = Write::new(&Part { id: lease.id, task: lease.id });
                    lease.complete_with([result]).await?;
                    completed += 1;
                }
                Ok::<_, SpaceError>(())
            };
            let is_done = work.await.is_ok();
            disk.platter().fails_in = Some(0);
            drop(system.shutdown().await);
            disk.cut_power(&mut fastrand::Rng::with_seed(cut as u64));
            disk.platter().fails_in = None;

            let (_system, space) = on_disk(&disk).await;
            let parts = space.read(Part::any().limit(99)).await.unwrap().unwrap_or_default();
            let found: Vec<_> =
                parts.iter().map(|part| part.id).chain(ids(Some(all(&space).await))).collect();
            assert!(
                parts.len() >= completed && [written, written + 2].contains(&found.len()),
                "cut {cut}"
            );
            assert!(found.iter().copied().eq(0..found.len() as u32), "cut {cut}: {found:?}");
            is_done
        });
        if is_done {
            return assert!(cut > 20);
        }
    }
}

#[test]
fn a_few_lasting_entries_do_not_keep_the_journal_from_shrinking_and_it_reads_back_the_same() {
    testkit::run(async |kit| {
        // Twice as much passes through as the store's quota.
        let (disk, mut random, mut model) =
            (Disk::default(), fastrand::Rng::with_seed(1), BTreeMap::new());
        for round in 0..4 {
            let (system, space) = on_disk(&disk).await;
            assert!(all(&space).await.iter().eq(model.values()), "round {round}");
            for step in 0..50 {
                let first = (round * 50 + step) * 10;
                let tasks = (first..first + 10).map(|id| Task {
                    priority: random.i32(0..99),
                    note: "x".repeat(8000),
                    ..task(id)
                });
                let tasks: Vec<_> = tasks.collect();
                space.write_all(tasks.clone()).await.unwrap();
                model.extend(tasks.into_iter().map(|task| (task.id, task)));
                if let Some(lease) =
                    space.take(Task::any().ge("priority", 2).limit(10)).await.unwrap()
                {
                    lease
                        .complete()
                        .await
                        .unwrap()
                        .iter()
                        .for_each(|task| _ = model.remove(&task.id));
                }
                if let Some(oldest) = model.values_mut().next().filter(|_| step % 20 == 0) {
                    oldest.note.push('y');
                    space.update(oldest).await.unwrap();
                }
            }
            system.shutdown().await.unwrap();
        }
        assert_eq!(kit.elapsed(), ms(0), "a write had to wait for room");
    });
}

#[test]
fn with_its_store_full_writers_wait_and_leases_still_complete() {
    testkit::run(async |_| {
        let (_system, space) = on_disk(&Disk::default()).await;
        let large = |id| Write::new(&Task { note: "x".repeat(50_000), ..task(id) });
        space.apply([large(0)]).await.unwrap();
        let (lease, mut count) = (space.take(Task::any()).await.unwrap().unwrap(), 1);
        while space.try_apply([large(count)]).await != Err(SpaceError::Full) {
            count += 1;
        }
        assert_eq!(space.count(Task::any()).await, Ok(u64::from(count) - 1));
        let drain = async {
            lease.complete().await.unwrap();
            space.take(Task::any().limit(10)).await.unwrap().unwrap().complete().await.unwrap();
        };
        let (written, ()) = tokio::time::timeout(secs(60), async {
            tokio::join!(space.apply([large(count)]), drain)
        })
        .await
        .unwrap();
        assert_eq!(written, Ok(()));
    });
}

#[test]
fn a_space_in_memory_outlives_a_restart_of_its_actor_and_says_what_a_stop_loses() {
    struct Fragile;

    #[service]
    impl Fragile {
        pub fn break_down(&self) {
            panic!("a bug");
        }
    }
    testkit::run(async |kit| {
        let mut app = Supervisor::new("app").strategy(Strategy::OneForAll);
        let (fragile, space) =
            (app.child("fragile", || Fragile), app.child("space", Space::in_memory()));
        let system = app.start().await.unwrap();
        space.write(&task(1)).await.unwrap();
        let restart = async {
            fragile.break_down().await.unwrap_err();
            kit.advance(secs(5)).await;
            space.write(&task(2)).await.unwrap();
        };
        assert_eq!(
            ids(tokio::join!(space.read_within(Task::any().exactly(2), secs(9)), restart)
                .0
                .unwrap()),
            [1, 2]
        );
        assert_eq!(
            system.shutdown().await.unwrap().to_string(),
            "app/space/engine: entries lost, as the space was in memory: 2"
        );
    });
}

#[test]
fn a_space_stored_in_each_format_is_read_whole() {
    testkit::run(async |kit| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("space");
        let (system, space) = start(&path).await;
        let grouped = |id| Task { group: Some('g'), priority: -5, ..task(id) };
        space.write_all([task(1), task(2), grouped(3), grouped(4)]).await.unwrap();
        space.apply([Write::new(&task(5)).delay(secs(50)).lifetime(secs(70))]).await.unwrap();
        space.take(Task::any()).await.unwrap().unwrap().complete().await.unwrap();
        space.take(Task::any()).await.unwrap().unwrap().reject("no").await.unwrap();
        system.shutdown().await.unwrap();

        let written = kit.clock().wall();
        for file in crate::formats::kept("space", &fs::read(&path).unwrap()) {
            fs::write(&path, file).unwrap();
            kit.set_wall(written + secs(60));
            let (system, space) = start(&path).await;
            assert_eq!(all(&space).await, [grouped(3), grouped(4), task(5)]);
            assert_eq!(&*space.dead_letters(Task::any(), 9).await.unwrap()[0].reason, "no");
            kit.advance(secs(10)).await;
            assert_eq!(
                ids(space
                    .take(Task::any().le("priority", 0).limit(9))
                    .await
                    .unwrap()
                    .map(|lease| lease.to_vec())),
                [3]
            );
            system.shutdown().await.unwrap();
        }
    });
}

#[test]
fn reading_a_space_of_dead_letters_with_long_reasons_writes_nothing() {
    testkit::run(async |_| {
        let disk = Disk::default();
        let (_system, space) = on_disk(&disk).await;
        space.write_all((0..3000).map(|id| Part { id, task: 0 })).await.unwrap();
        let lease = space.take(Part::any().limit(3000)).await.unwrap().unwrap();
        lease.reject("x".repeat(1024)).await.unwrap();
        let mut syncs = Vec::new();
        for _ in 0..10 {
            assert_eq!(space.status().await.unwrap().dead, 3000);
            syncs.push(disk.platter().syncs);
        }
        assert_eq!(syncs[5], syncs[9], "{syncs:?}");
    });
}

#[test]
fn the_room_that_updates_free_in_a_full_store_is_given_to_the_next_writer() {
    testkit::run(async |_| {
        let (_system, space) = on_disk(&Disk::default()).await;
        let (large, mut count) = (|id| Task { note: "x".repeat(50_000), ..task(id) }, 0);
        while space.try_apply([Write::new(&large(count))]).await != Err(SpaceError::Full) {
            count += 1;
        }
        space.clear(Task::any()).await.unwrap();
        let most = count * 2 / 3;
        space.write_all((0..most).map(large)).await.unwrap();
        space.apply((0..most).map(|id| Write::update(&task(id)))).await.unwrap();
        let written = tokio::time::timeout(secs(60), space.write_all((most..2 * most).map(large)));
        assert_eq!(written.await, Ok(Ok(())));
    });
}
