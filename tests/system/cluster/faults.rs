//! Three node processes under load, and things that go wrong with them.

use std::collections::BTreeSet;

use callboard::space::SpaceError;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::worker::{LEASE, Snag, Snagged, Worker};
use super::*;

on_both_engines!(
    a_node_is_killed_and_comes_back,
    a_node_is_lost_for_good,
    a_node_is_paused_past_its_lease,
    a_node_is_cut_off_from_the_engine,
    the_engine_is_restarted,
    all_nodes_are_rolled,
);

const SNAG: u32 = u32::MAX;

struct Cluster {
    hub: Hub,
    workers: Vec<Worker>,
    space: SpaceHandle,
    /// It has no partitions.
    observer: NodeHandle,
    is_loading: watch::Sender<bool>,
    /// Gives the tasks that were acknowledged.
    load: JoinHandle<BTreeSet<u32>>,
    _system: System,
}

impl Cluster {
    async fn start(hub: Hub) -> Self {
        let mut app = Supervisor::new("test");
        let space = app.child("space", Engine::at(hub.url()));
        let observer = app.child("node", Node::new(&space, "observer").lease(LEASE));
        let _system = app.start().await.unwrap();
        let mut workers = Vec::new();
        for name in ["a", "b", "c"] {
            workers.push(Worker::start(&hub, name).await);
        }
        let is_loading = watch::Sender::new(true);
        let load = tokio::spawn(load(space.clone(), is_loading.subscribe()));
        let cluster = Self { hub, workers, space, observer, is_loading, load, _system };
        cluster.settle().await;
        cluster
    }

    /// Waits until the workers, and no others, have even shares, and each has completed a new task.
    async fn settle(&self) {
        let names = BTreeSet::from_iter(self.workers.iter().map(|worker| &*worker.name));
        let is_even = |roster: &callboard::cluster::Roster| {
            let owners = roster.members.iter().filter(|member| member.name() != "observer");
            let shares = Vec::from_iter(owners.clone().map(|owner| owner.partitions.len()));
            roster.own.is_some()
                && names == owners.map(|owner| owner.name()).collect()
                && shares.iter().sum::<usize>() == 16
                && shares.iter().all(|share| *share >= 16 / names.len())
        };
        self.observer.roster_where(is_even).await.unwrap();
        let latest = Done::any().lt("task", SNAG).highest_first("task");
        let latest = until(async || self.space.read(latest.clone()).await.ok()?).await.task;
        let new = Done::any().gt("task", latest).limit(10_000);
        until(async || {
            let new = self.space.read(new.clone()).await.ok()??;
            names.iter().all(|name| new.iter().any(|done| done.by == *name)).then_some(())
        })
        .await;
    }

    /// Takes out a worker that is in the middle of a task.
    async fn snag(&mut self) -> Worker {
        self.space.write(&Snag { id: SNAG }).await.unwrap();
        let by = self.space.read_within(Snagged::any(), LONG).await.unwrap().unwrap().by;
        self.workers.remove(self.workers.iter().position(|worker| worker.name == by).unwrap())
    }

    async fn await_resumption(&self) {
        self.space.read_within(Done::any().eq("task", SNAG), LONG).await.unwrap().unwrap();
        self.settle().await;
    }

    /// Checks that every task which was acknowledged was completed, and none twice.
    async fn finish(self) {
        self.settle().await;
        self.is_loading.send_replace(false);
        let acknowledged = self.load.await.unwrap();
        self.space.clear(Snagged::any()).await.unwrap();
        let mut completed = Vec::new();
        until(async || {
            while let Some(lease) = self.space.take(Done::any().limit(10_000)).await.unwrap() {
                completed.extend(lease.complete().await.unwrap().iter().map(|done| done.task));
            }
            (self.space.status().await.unwrap().bytes == 0).then_some(())
        })
        .await;
        let once = BTreeSet::from_iter(completed.iter().copied());
        assert_eq!(once.len(), completed.len(), "a task was completed twice");
        assert_eq!(acknowledged.difference(&once).next(), None, "a task was lost");
        for worker in self.workers {
            worker.stop().await;
        }
    }
}

/// Writes tasks, and never the same twice.
async fn load(space: SpaceHandle, is_on: watch::Receiver<bool>) -> BTreeSet<u32> {
    let mut acknowledged = BTreeSet::new();
    for first in (0..).step_by(10).take_while(|_| *is_on.borrow()) {
        match space.write_all((first..first + 10).map(task)).await {
            Ok(()) => acknowledged.extend(first..first + 10),
            Err(SpaceError::Failed(_) | SpaceError::Unavailable(_)) => {}
            Err(error) => panic!("{error}"),
        }
        tokio::time::sleep(ms(25)).await;
    }
    acknowledged
}

async fn a_node_is_killed_and_comes_back(hub: Hub) {
    let mut cluster = Cluster::start(hub).await;
    let victim = cluster.snag().await;
    victim.signal("KILL").await;
    cluster.workers.push(Worker::start(&cluster.hub, "again").await);
    cluster.await_resumption().await;
    cluster.finish().await;
}

async fn a_node_is_lost_for_good(hub: Hub) {
    let mut cluster = Cluster::start(hub).await;
    let victim = cluster.snag().await;
    // As when its machine dies, no connection is closed.
    victim.relay.cut(true);
    victim.signal("KILL").await;
    cluster.await_resumption().await;
    cluster.finish().await;
}

async fn a_node_is_paused_past_its_lease(hub: Hub) {
    let mut cluster = Cluster::start(hub).await;
    let victim = cluster.snag().await;
    victim.signal("STOP").await;
    cluster.await_resumption().await;
    victim.signal("CONT").await;
    cluster.workers.push(victim);
    cluster.finish().await;
}

async fn a_node_is_cut_off_from_the_engine(hub: Hub) {
    let mut cluster = Cluster::start(hub).await;
    let victim = cluster.snag().await;
    victim.relay.cut(true);
    cluster.await_resumption().await;
    victim.relay.cut(false);
    cluster.workers.push(victim);
    cluster.finish().await;
}

async fn the_engine_is_restarted(hub: Hub) {
    let mut cluster = Cluster::start(hub).await;
    // First for less than a lease, and then for longer.
    cluster.hub.stop().await;
    cluster.hub.start().await;
    cluster.settle().await;
    cluster.hub.stop().await;
    cluster.observer.roster_where(|roster| roster.own.is_none()).await.unwrap();
    cluster.hub.start().await;
    cluster.finish().await;
}

async fn all_nodes_are_rolled(hub: Hub) {
    let mut cluster = Cluster::start(hub).await;
    for name in ["d", "e", "f"] {
        cluster.workers.remove(0).stop().await;
        cluster.workers.push(Worker::start(&cluster.hub, name).await);
        cluster.settle().await;
    }
    cluster.finish().await;
}
