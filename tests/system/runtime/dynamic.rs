//! Children that are added while the tree runs.

use callboard::ExitReason;

use super::support::*;

#[test]
fn a_dynamic_child_drains_and_ends_with_its_last_handle_and_a_declared_one_lives_on() {
    run(async |kit| {
        let (system, declared, journal) = solo(|child| child).await;
        let child = system.spawner().spawn("d", journal.worker("d")).unwrap();
        let (clone, monitor) = (child.clone(), child.monitor());
        drop((child, declared));
        kit.settle().await;
        clone.tell_all((0..1000).map(WorkerMessage::note)).await.unwrap();
        drop(clone);
        assert!(matches!(monitor.ended().await.unwrap().reason, ExitReason::Shutdown));
        assert_eq!(journal.notes(), Vec::from_iter(0..1000));
        assert!(system.inspect().snapshot_of("app/d").is_none());
        system.spawner().start("d", journal.worker("d")).await.expect("the name is free");
        let declared: WorkerHandle = system.inspect().find("app/w").unwrap();
        assert_eq!(declared.add(1).await, Ok(1));
    });
}

#[test]
fn a_dynamic_child_restarts_alone_after_a_failure_and_not_after_a_stop() {
    run(async |_| {
        let journal = Journal::default();
        let mut app = Supervisor::new("app").strategy(Strategy::OneForAll);
        app.child("w", journal.worker("w"));
        let system = app.start().await.unwrap();
        let child = system.spawner().start("d", journal.worker("d")).await.unwrap();
        journal.lives();
        child.fail().await.unwrap();
        child.quit().await.unwrap();
        child.monitor().ended().await;
        assert_eq!(journal.lives(), ["d started", "d stopped"]);
    });
}

#[test]
fn dynamic_children_count_as_last_in_a_group_restart_and_at_shutdown() {
    run(async |kit| {
        let journal = Journal::default();
        let mut app = Supervisor::new("app").strategy(Strategy::RestForOne);
        let worker = app.child("w", journal.worker("w"));
        let system = app.start().await.unwrap();
        let _child = system.spawner().start("d", journal.worker("d")).await.unwrap();
        journal.lives();
        worker.fail().await.unwrap();
        kit.advance(secs(1)).await;
        assert_eq!(journal.lives(), ["d stopped", "w started", "d started"]);
        system.shutdown().await.unwrap();
        assert_eq!(journal.lives(), ["d stopped", "w stopped"]);
    });
}

#[test]
fn dynamic_children_stop_all_at_once() {
    run(async |kit| {
        let (system, _, journal) = solo(|child| child).await;
        let spawn = |n: u32| system.spawner().spawn(&n.to_string(), journal.worker("d")).unwrap();
        let children: Vec<_> = (0..1000).map(spawn).collect();
        for child in &children {
            child.tell().nap(secs(2)).await.unwrap();
        }
        system.shutdown().await.unwrap();
        assert_eq!(kit.elapsed(), secs(2));
        assert_eq!(journal.take(&["stopped"]).len(), 1001);
    });
}

#[test]
fn an_awaited_start_that_fails_is_reported_and_frees_the_name() {
    run(async |_| {
        let (system, _, journal) = solo(|child| child).await;
        journal.arm("d started", Fault::Fail);
        let error = system.spawner().start("d", journal.worker("d")).await.unwrap_err();
        assert_eq!(error.to_string(), "app/d: d started failed");
        system.spawner().start("d", journal.worker("d")).await.unwrap();
    });
}

#[test]
fn a_start_that_is_not_awaited_is_retried_with_its_messages() {
    run(async |_| {
        let (system, _, journal) = solo(|child| child).await;
        journal.arm("d started", Fault::Fail);
        let child = system.spawner().spawn("d", journal.worker("d")).unwrap();
        assert_eq!(child.add(1).await, Ok(1));
    });
}

#[test]
fn a_dynamic_child_that_spends_its_restarts_escalates() {
    run(async |_| {
        let (system, _, journal) = solo(|child| child).await;
        let child = system.spawner().spawn("d", journal.worker("d")).unwrap();
        while child.fail().await.is_ok() {}
        assert_eq!(&*system.failure().await.path, "app/d");
    });
}

#[test]
fn a_subtree_can_be_added_and_added_to() {
    run(async |_| {
        let (system, _, journal) = solo(|child| child).await;
        let mut tenant = Supervisor::subtree();
        tenant.child("a", journal.worker("a"));
        let tenant = system.spawner().start("tenant", tenant).await.unwrap();
        let b = tenant.start("b", journal.worker("b")).await.unwrap();
        assert_eq!(&*b.path(), "app/tenant/b");
        system.shutdown().await.unwrap();
        assert_eq!(journal.take(&["stopped"]), ["b stopped", "a stopped", "w stopped"]);
    });
}

#[test]
fn a_spawn_is_refused_before_the_start_at_the_limit_under_a_taken_name_and_after_the_stop() {
    run(async |_| {
        let journal = Journal::default();
        let app = Supervisor::new("app").max_children(2);
        let spawner = app.spawner();
        let spawn = |name| spawner.spawn(name, journal.worker(name)).map_err(|e| e.to_string());
        assert_eq!(spawn("a").unwrap_err(), "a: its supervisor has not been started");
        let system = app.start().await.unwrap();
        let _a = spawn("a").unwrap();
        assert_eq!(
            spawn("a").unwrap_err(),
            "app/a: its supervisor already has a child of that name"
        );
        let _b = spawn("b").unwrap();
        assert_eq!(spawn("c").unwrap_err(), "app/c: its supervisor is at its limit of 2 children");
        system.shutdown().await.unwrap();
        assert_eq!(spawn("c").unwrap_err(), "app/c: its supervisor has stopped");
    });
}

#[test]
fn a_spawner_drains_and_removes_an_actor_or_a_whole_subtree() {
    run(async |_| {
        let (system, declared, journal) = solo(|child| child).await;
        let mut subtree = Supervisor::subtree();
        let inner = subtree.child("inner", journal.worker("inner"));
        system.spawner().spawn("tree", subtree).unwrap();
        let actor = system.spawner().spawn("actor", journal.worker("actor")).unwrap();
        for (name, handle) in [("tree", &inner), ("actor", &actor), ("w", &declared)] {
            handle.tell_all((0..10).map(WorkerMessage::note)).await.unwrap();
            assert!(system.spawner().stop(name).await.unwrap());
            assert!(handle.is_closed());
            assert_eq!(journal.notes(), Vec::from_iter(0..10), "{name}");
        }
        for name in ["tree", "w"] {
            assert!(!system.spawner().stop(name).await.unwrap());
        }
        system.shutdown().await.unwrap();
    });
}

#[test]
fn a_spawner_says_what_its_stop_lost() {
    run(async |_| {
        let (system, _, journal) = solo(|child| child).await;
        let mut subtree = Supervisor::subtree();
        let inner = subtree.child("inner", journal.worker("inner"));
        system.spawner().start("tree", subtree).await.unwrap();
        inner.tell_all([WorkerMessage::hang(), WorkerMessage::note(1)]).await.unwrap();
        let error = system.spawner().stop("tree").await.unwrap_err().to_string();
        assert_eq!(
            error,
            "app/tree/inner: was cut off at its deadline, 2 messages were not handled"
        );
    });
}

#[test]
fn a_child_that_nobody_can_reach_any_more_is_not_restarted() {
    run(async |kit| {
        let (system, _, _) = solo(|child| child).await;
        let child = system.spawner().spawn("d", || Err::<Worker, _>("no luck")).unwrap();
        drop(child);
        kit.advance(secs(60)).await;
        assert!(system.inspect().snapshot_of("app/d").is_none());
        system.shutdown().await.unwrap();
    });
}
