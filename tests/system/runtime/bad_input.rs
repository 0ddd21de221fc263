//! Settings that are refused before any actor runs.

use std::time::Duration;

use futures_util::FutureExt;

use super::support::*;

type Settings = fn(Child<WorkerHandle>) -> Child<WorkerHandle>;

/// Why a tree is refused whose subtree has a good child `a`, and then `name` with `settings`.
fn refusal(
    name: &str,
    settings: impl FnOnce(Child<WorkerHandle>) -> Child<WorkerHandle>,
) -> String {
    run(async |_| {
        let journal = Journal::default();
        let mut inner = Supervisor::subtree();
        let good = inner.child("a", journal.worker("a"));
        inner.child(name, settings(journal.worker(name)));
        let mut app = Supervisor::new("app");
        app.child("inner", inner);
        let error = app.start().await.unwrap_err();
        assert!(journal.take(&["factory"]).is_empty());
        assert!(good.add(1).await.unwrap_err().never_ran());
        error.to_string()
    })
}

#[test]
fn a_duplicate_name_is_refused() {
    let expected = "app/inner/a: its supervisor already has a child of that name";
    assert_eq!(refusal("a", |child| child), expected);
}

#[test]
fn a_name_that_cannot_be_part_of_a_path_is_refused() {
    for name in ["", "x/y", "x\ny", "x\0", &"x".repeat(256)] {
        let rule = "a name must be 1 to 255 bytes with no '/' or control character";
        assert_eq!(refusal(name, |child| child), format!("app/inner/{name}: {rule}, got {name:?}"));
        let root = run(async |_| Supervisor::new(name).start().await.unwrap_err());
        assert!(root.to_string().contains(rule));
    }
}

#[test]
fn a_bad_setting_is_refused_with_the_path_and_the_rule() {
    const SECOND: Backoff = Backoff::new(secs(1), secs(1));
    let cases: [(Settings, &str); 11] = [
        (|child| child.capacity(0), "mailbox capacity must be at least 1, got 0"),
        (|child| child.batch_size(0), "batch size must be at least 1, got 0"),
        (|child| child.background_limit(0), "the background limit must be at least 1, got 0"),
        (|child| child.refuse("no such port"), "no such port"),
        (
            |child| child.start_within(Duration::ZERO),
            "the time allowed for starting must be longer than 0s",
        ),
        (
            |child| child.restart(Restart::Temporary).restarts(Restarts::forever()),
            "a temporary child is never restarted, so it cannot have a restart limit",
        ),
        (
            |child| child.restarts(Restarts::up_to(1, Duration::ZERO)),
            "the restart window must be longer than 0s, or the limit never trips",
        ),
        (
            |child| child.restarts(Restarts::forever().backoff(Backoff::new(secs(0), secs(1)))),
            "restarting for ever needs a backoff longer than 0s",
        ),
        (
            |child| child.restarts(Restarts::forever().backoff(Backoff::new(secs(2), secs(1)))),
            "the first backoff wait must not exceed the cap of 1s, got 2s",
        ),
        (
            |child| child.restarts(Restarts::forever().backoff(SECOND.multiplier(f64::NAN))),
            "the backoff multiplier must be 0 or more, got NaN",
        ),
        (
            |child| child.restarts(Restarts::forever().backoff(SECOND.jitter(1.5))),
            "the backoff jitter must be from 0 to 1, got 1.5",
        ),
    ];
    for (settings, rule) in cases {
        assert_eq!(refusal("b", settings), format!("app/inner/b: {rule}"));
    }
}

#[test]
fn a_supervisors_bad_setting_is_refused_with_its_path() {
    run(async |_| {
        let mut app = Supervisor::new("app");
        app.child("inner", Supervisor::subtree().restarts(Restarts::up_to(1, Duration::ZERO)));
        assert_eq!(&*app.start().await.unwrap_err().0.path, "app/inner");
    });
}

#[test]
fn a_dynamic_childs_bad_setting_is_refused_and_harms_nothing() {
    run(async |_| {
        let (system, _, journal) = solo(|child| child).await;
        let error = system.spawner().spawn("d", journal.worker("d").capacity(0)).unwrap_err();
        assert_eq!(error.to_string(), "app/d: mailbox capacity must be at least 1, got 0");
        assert_eq!(system.inspect().snapshot().children.len(), 1);
        system.shutdown().await.unwrap();
    });
}

#[test]
fn a_refused_tree_ends_its_monitors_and_takes_no_children() {
    run(async |_| {
        let journal = Journal::default();
        let mut app = Supervisor::new("app");
        let monitor = app.child("a", journal.worker("a")).monitor();
        let pool = app.child("pool", Supervisor::subtree());
        app.child("a", journal.worker("a"));
        app.start().await.unwrap_err();
        assert!(monitor.ended().now_or_never().is_some());
        let error = pool.spawn("d", journal.worker("d")).unwrap_err();
        assert_eq!(error.to_string(), "app/pool/d: its supervisor has stopped");
    });
}
