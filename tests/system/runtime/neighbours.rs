//! Calls between actors on one thread, where a callee may run inside its caller's poll.

use callboard::{Metadata, calls_until};

use super::support::*;

/// Calls the next one, if there is one.
struct Link(Option<LinkHandle>, Journal);

#[service]
impl Link {
    pub async fn length(&self) -> u32 {
        match &self.0 {
            Some(next) => next.length().await.unwrap() + 1,
            None => 1,
        }
    }

    pub async fn call_for_ever(&self) {
        while self.0.as_ref().unwrap().length().await.is_ok() {}
    }

    pub async fn call_by(&self, to: WorkerHandle, deadline: std::time::Instant) {
        calls_until(deadline, self.0.as_ref().unwrap().wait_for(to)).await.ok();
    }

    pub async fn wait_for(&self, to: WorkerHandle) {
        self.1.write(format!("link waited {}", to.nap(secs(10)).await.is_ok()));
    }

    #[hook]
    fn emptied(&mut self) {
        self.1.write(format!("link emptied {:?}", Metadata::current().caller()));
    }
}

async fn chain(length: usize, journal: &Journal) -> (System, LinkHandle) {
    let mut app = Supervisor::new("app");
    let first = (0..length).fold(None, |next: Option<LinkHandle>, n| {
        let journal = journal.clone();
        let link = Child::new(move || Link(next.clone(), journal.clone()));
        Some(app.child(n.to_string(), link.stop_within(secs(1))))
    });
    (app.start().await.unwrap(), first.unwrap())
}

#[test]
fn a_long_chain_of_calls_needs_no_deep_stack() {
    let (_system, first) = chain(5000, &Journal::default()).blocking();
    assert_eq!(first.length().blocking(), Ok(5000));
}

#[test]
fn a_callee_sees_neither_the_metadata_nor_the_deadline_of_its_caller() {
    run(async |kit| {
        let (_other, worker, journal) = solo(|child| child).await;
        let (_system, first) = chain(2, &journal).await;
        for _ in 0..4 {
            first.length().with(Metadata::default().with_caller("test")).await.unwrap();
            kit.settle().await;
            assert_eq!(journal.take(&["emptied"]), ["link emptied None"; 2]);
        }
        for _ in 0..4 {
            first.call_by(worker.clone(), kit.clock().after(secs(1))).await.unwrap();
            kit.advance(secs(10)).await;
            assert_eq!(journal.take(&["waited"]), ["link waited true"]);
        }
    });
}

#[test]
fn an_endless_loop_of_calls_starves_neither_timers_nor_the_stop() {
    let journal = Journal::default();
    let (system, first) = chain(2, &journal).blocking();
    let napper = system.spawner().spawn("napper", journal.worker("napper")).unwrap();
    first.tell().call_for_ever().blocking().unwrap();
    napper.nap(ms(1)).blocking().unwrap();
    let report = system.shutdown().blocking().unwrap_err().0;
    assert!(matches!(report.left[0].failure, Some(callboard::ExitReason::Killed)), "{report}");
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
