//! Random failures, stops and spawns against random trees.

use std::collections::{HashMap, HashSet};

use callboard::{CallErrorKind, Spawner, Status};
use fastrand::Rng;

use super::support::*;

const POINTS: [&str; 7] =
    ["factory", "started", "batch_started", "emptied", "stopping", "stopped", "dropped"];

struct World {
    rng: Rng,
    journal: Journal,
    /// A worker's name is its index.
    workers: Vec<WorkerHandle>,
    spawners: Vec<Spawner>,
}

impl World {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn restart(&mut self) -> Restart {
        self.pick(&[Restart::Permanent, Restart::Permanent, Restart::Transient, Restart::Temporary])
    }

    fn worker(&mut self) -> (String, Child<WorkerHandle>) {
        let name = self.workers.len().to_string();
        let child = self.journal.worker(&name).capacity(self.rng.usize(1..8));
        (name, child.restart(self.restart()).stop_within(secs(1)).start_within(secs(1)))
    }

    fn tree(&mut self, depth: u32) -> Supervisor {
        let strategy = self.pick(&[Strategy::OneForOne, Strategy::OneForAll, Strategy::RestForOne]);
        let restarts = restarts_after(self.pick(&[1, 3, 50]), ms(self.pick(&[0, 5, 400])));
        let mut tree = Supervisor::new("app").strategy(strategy).restarts(restarts);
        for position in 0..self.rng.usize(1..5) {
            if depth > 0 && self.rng.u8(..3) == 0 {
                let subtree = Child::new(self.tree(depth - 1)).restart(self.restart());
                tree.child(format!("s{position}"), subtree);
            } else {
                let (name, child) = self.worker();
                self.workers.push(tree.child(name, child));
            }
        }
        self.spawners.push(tree.spawner());
        tree
    }

    fn disturb(&mut self, target: usize) {
        let fault = self.pick(&[Fault::Panic, Fault::Fail, Fault::Hang, Fault::Slow(ms(20))]);
        let worker = self.workers[target].clone();
        match self.rng.u8(..12) {
            0..3 => drop(worker.tell().fail().try_now()),
            3..5 => drop(worker.tell().quit().try_now()),
            5 => drop(worker.tell().crash_after(ms(5)).try_now()),
            6 => worker.close(),
            7..10 => {
                let point = self.pick(&POINTS);
                // An actor that stops by itself has no deadline for its hooks.
                let endless = matches!(fault, Fault::Hang) && point.starts_with("stop");
                self.journal
                    .arm(&format!("{target} {point}"), if endless { Fault::Fail } else { fault });
            }
            _ => {
                let (name, child) = self.worker();
                let parent = self.rng.usize(..self.spawners.len());
                self.workers.extend(self.spawners[parent].spawn(&name, child));
            }
        }
    }
}

async fn check(seed: u64, kit: callboard::testkit::Kit) {
    let (rng, journal) = (Rng::with_seed(seed), Journal::default());
    let mut world = World { rng, journal: journal.clone(), workers: vec![], spawners: vec![] };
    let system = world.tree(2).start_with(journal.options()).await.unwrap();
    let declared = world.workers.len();
    let in_order: Vec<_> = (0..declared).map(|name| format!("{name} started")).collect();
    assert_eq!(journal.lives(), in_order, "seed {seed}");

    let mut calls = Vec::new();
    for n in 0..world.rng.u32(20..150) {
        let target = world.rng.usize(..world.workers.len());
        match world.rng.u8(..10) {
            0..2 => world.disturb(target),
            2 => sleep(ms(world.pick(&[1, 10, 500]))).await,
            3 => tokio::task::yield_now().await,
            _ => {
                let call = world.workers[target].note(n).no_timeout().unless_full();
                calls.extend(call.send().await.map(|answer| (n, answer)));
            }
        }
    }

    // Given time, no supervisor stays half-way through a restart.
    let inspect = system.inspect();
    if world.rng.bool() {
        kit.advance(secs(600)).await;
        for seen in inspect.snapshot().iter() {
            let at_rest = matches!(seen.status, Status::Running | Status::Stopped);
            assert!(at_rest, "seed {seed}: {} is {:?}", seen.path, seen.status);
        }
    }
    let mut lines = journal.take(&["note", "discarded", "started", "dropped"]);
    let before = kit.elapsed();
    let gave_up = system.shutdown().await.is_err_and(|error| error.0.failure.is_some());
    assert!(kit.elapsed() - before <= secs(30), "seed {seed}");
    let quiet = !gave_up && kit.elapsed() == before;
    let stop = journal.take(&["note", "discarded", "started", "dropped"]);
    if quiet && stop.iter().all(|line| !line.ends_with("started")) {
        let names = stop.iter().filter_map(|line| line.strip_suffix(" dropped")?.parse().ok());
        let names: Vec<usize> = names.filter(|name| *name < declared).collect();
        let undisturbed = before >= secs(600);
        assert!(!undisturbed || names.is_sorted_by(|a, b| a > b), "seed {seed}: {names:?}");
    }
    lines.extend(stop);
    assert!(inspect.snapshot().iter().all(|seen| seen.status == Status::Stopped), "seed {seed}");
    assert!(world.workers.iter().all(ActorHandle::is_closed), "seed {seed}");

    let (mut ran, mut discarded, mut latest) =
        (HashSet::new(), HashSet::<u32>::new(), HashMap::new());
    let mut alive: HashSet<_> = (0..declared).map(|name| name.to_string()).collect();
    for line in &lines {
        match line.split(' ').collect::<Vec<_>>()[..] {
            [name, "started"] => assert!(alive.insert(name.into()), "seed {seed}: two of {name}"),
            [name, "dropped"] => assert!(alive.remove(name), "seed {seed}: {line}"),
            [name, "note", n] => {
                let n: u32 = n.parse().unwrap();
                assert!(latest.insert(name, n) < Some(n) && ran.insert(n), "seed {seed}: {line}");
            }
            [_, "discarded", n] => assert!(discarded.insert(n.parse().unwrap()), "seed {seed}"),
            _ => {}
        }
    }
    assert!(alive.is_empty(), "seed {seed}: {alive:?} were never dropped");
    assert_eq!(calls.len(), ran.len() + discarded.len(), "seed {seed}");
    for (n, answer) in calls {
        let answer = tokio::time::timeout(secs(1), answer).await.expect("every call is answered");
        let expected = if ran.contains(&n) { Ok(()) } else { Err(CallErrorKind::Discarded) };
        assert_eq!(answer.map_err(|error| error.kind), expected, "seed {seed}: call {n}");
        assert_ne!(ran.contains(&n), discarded.contains(&n), "seed {seed}: call {n}");
    }
}

/// `CALLBOARD_CHAOS_RUNS` makes the search longer.
#[test]
fn every_accepted_call_runs_once_in_order_or_is_reported_whatever_happens() {
    let runs = std::env::var("CALLBOARD_CHAOS_RUNS").map_or(300, |runs| runs.parse().unwrap());
    for seed in 0..runs {
        run(async |kit| check(seed, kit).await);
    }
}
