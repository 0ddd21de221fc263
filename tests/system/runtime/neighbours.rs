//! Actors that share a thread, and so one task.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::thread;

use super::support::*;

tokio::task_local! {
    static TENANT: u32;
}

/// Counts the slow handlers that have run on its thread.
struct Toiler(Arc<AtomicU32>);

#[service]
impl Toiler {
    pub fn toil(&self) {
        self.0.fetch_add(1, SeqCst);
        thread::sleep(ms(1));
    }

    pub async fn toils_during_a_nap(&self) -> u32 {
        let before = self.0.load(SeqCst);
        sleep(ms(1)).await;
        self.0.load(SeqCst) - before
    }

    pub fn toils(&self) -> u32 {
        self.0.load(SeqCst)
    }

    pub fn toil_on(&self, left: u32, cx: &mut Context<Self>) {
        self.toil();
        if left > 0 {
            cx.handle().tell().toil_on(left - 1).try_now().unwrap();
        }
    }

    /// Gives how many slow handlers of `other` run before it lets this one go on.
    pub async fn toils_in_one_turn(&self, other: ToilerHandle) -> u32 {
        let before = self.0.load(SeqCst);
        other.tell().toil_on(40).await.unwrap();
        tokio::task::yield_now().await;
        self.0.load(SeqCst) - before
    }

    pub fn tenant(&self) -> Option<u32> {
        TENANT.try_with(|tenant| *tenant).ok()
    }

    pub async fn tenant_of(&self, other: ToilerHandle) -> Option<u32> {
        TENANT.scope(7, other.tenant()).await.unwrap()
    }

    pub async fn call_for_ever(&self, other: ToilerHandle) {
        while other.toils().await.is_ok() {}
    }
}

fn toilers<const N: usize>() -> (System, [ToilerHandle; N]) {
    let (mut app, toils) = (Supervisor::new("app"), Arc::<AtomicU32>::default());
    let toilers = std::array::from_fn(|n| {
        let toils = toils.clone();
        app.child(n.to_string(), Child::new(move || Toiler(toils.clone())).stop_within(secs(1)))
    });
    (app.start().blocking().unwrap(), toilers)
}

#[test]
fn a_callee_does_not_see_its_callers_task_locals() {
    let (_system, [callee, caller]) = toilers();
    for _ in 0..10 {
        assert_eq!(caller.tenant_of(callee.clone()).blocking(), Ok(None));
    }
}

#[test]
fn an_endless_loop_of_calls_starves_neither_timers_nor_the_stop() {
    let (system, [napper, callee, caller]) = toilers();
    caller.tell().call_for_ever(callee).blocking().unwrap();
    napper.toils_during_a_nap().blocking().unwrap();
    let report = system.shutdown().blocking().unwrap_err().0;
    assert!(matches!(report.left[0].failure, Some(callboard::ExitReason::Killed)), "{report}");
}

#[test]
fn calls_from_other_threads_do_not_hold_up_timers() {
    let ((_system, [napper, busy @ ..]), done) = (toilers::<9>(), AtomicBool::new(false));
    let mut toils = thread::scope(|scope| {
        for toiler in &busy {
            scope.spawn(|| {
                while !done.load(SeqCst) {
                    toiler.toil().blocking().unwrap()
                }
            });
        }
        eventually("they are busy", || napper.toils().blocking().unwrap() > 50);
        let toils = [(); 5].map(|()| napper.toils_during_a_nap().blocking());
        done.store(true, SeqCst);
        toils.map(Result::unwrap)
    });
    toils.sort();
    assert!(toils[2] < 50, "{toils:?}");
}

#[test]
fn an_actor_that_was_quick_gives_up_its_turn_once_it_is_slow() {
    let (_system, [toiler, neighbour]) = toilers();
    toiler.tell_all((0..1000).map(|_| ToilerMessage::toils())).blocking().unwrap();
    toiler.toils().blocking().unwrap();
    let toils = neighbour.toils_in_one_turn(toiler).blocking().unwrap();
    assert!(toils <= 3, "{toils}");
}

#[test]
fn calls_from_many_neighbours_share_a_batch() {
    run(async |kit| {
        let (system, shared, journal) = solo(|child| child).await;
        let spawn = |n: u32| system.spawner().spawn(&n.to_string(), journal.worker("n")).unwrap();
        let callers: Vec<_> = (0..20).map(spawn).collect();
        kit.settle().await;
        for caller in &callers {
            caller.tell().relay(shared.clone(), 1).try_now().unwrap();
        }
        kit.settle().await;
        assert_eq!(
            journal.take(&["emptied"]).iter().filter(|line| *line == "w emptied").count(),
            1
        );
    });
}
