//! Nothing is left in the process after a system has stopped.
#![cfg(target_os = "linux")]

use std::fs;
use std::sync::Arc;

use callboard::SystemOptions;

use super::support::*;

fn count(directory: &str) -> usize {
    fs::read_dir(directory).unwrap().count()
}

fn heap_kib() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

/// One life of a system in which the hook, a factory and a timer all hold `token` and a handle.
fn start_and_stop(token: &Arc<()>, refused: bool) {
    let journal = Journal::default();
    let mut app = Supervisor::new("app").restarts(restarts_after(5, ms(0)));
    let (worker, declared) = callboard::declare::<WorkerHandle>();
    let held = (token.clone(), worker.clone());
    let (in_hook, in_factory, mut build) = (held.clone(), held.clone(), journal.factory("w"));
    let factory = move || {
        let _ = &in_factory;
        build()
    };
    app.child("w", Child::declared(declared, factory).capacity(usize::from(!refused)));
    let pool = app.child("pool", Supervisor::subtree());
    let options = SystemOptions::default().on_unhandled(move |_| drop(in_hook.clone()));
    let started = app.start_with(options).blocking();
    assert_eq!(started.is_err(), refused);
    let Ok(system) = started else { return };
    let own = pool.spawn("own", journal.worker("own").placement(Placement::Own)).unwrap();
    worker.fail().blocking().unwrap();
    own.relay(worker.clone(), 1).blocking().unwrap().unwrap();
    worker.with(|_, cx| drop(cx.after(secs(1000), async |_, _| drop(held)))).blocking();
    system.shutdown().blocking().unwrap();
}

#[test]
fn a_refused_tree_frees_all_that_it_was_given() {
    let token = Arc::new(());
    start_and_stop(&token, true);
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn a_thousand_systems_leave_no_thread_descriptor_or_memory() {
    in_own_process(|| {
        // tokio's first runtime opens a pair of sockets for signals, and keeps them.
        drop(tokio::runtime::Builder::new_current_thread().enable_all().build());
        let (threads, descriptors) = (count("/proc/self/task"), count("/proc/self/fd"));
        let token = Arc::new(());
        (0..200).for_each(|_| start_and_stop(&token, false));
        let warm = heap_kib();
        (0..1000).for_each(|_| start_and_stop(&token, false));
        let grown = heap_kib().saturating_sub(warm);
        assert!(grown < 600, "the heap grew by {grown} KiB");
        assert_eq!(Arc::strong_count(&token), 1);
        // The thread that times calls out lingers for two seconds.
        eventually("every thread has ended", || count("/proc/self/task") == threads);
        assert_eq!(count("/proc/self/fd"), descriptors);
    });
}
