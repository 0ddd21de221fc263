//! Nodes: the roster, partitions, singletons, and what becomes of one that is cut off.

use std::sync::atomic::{AtomicBool, Ordering};

use callboard::cluster::{Event, Tenure};
use callboard::space::engine::Request;
use callboard::space::partition_of;
use futures_util::{FutureExt, StreamExt};
use tokio::time::sleep;

use super::*;

const LEASE: Duration = secs(4);

/// Stands between a node and the engine, and loses all requests while it is cut.
struct Wire(Handle<Request>, Arc<AtomicBool>);

impl Actor for Wire {
    type Message = Request;
    type Handle = Handle<Request>;

    async fn handle(&mut self, request: Request, _: &mut Context<Self>) {
        match self.1.load(Ordering::Relaxed) {
            true => request.refuse(SpaceError::Failed("the wire is cut".into())),
            false => drop(self.0.tell(request).await),
        }
    }
}

pub(super) struct Member {
    node: NodeHandle,
    is_cut: Arc<AtomicBool>,
    pub system: System,
}

impl Member {
    /// `declare` gives the children that come after the node.
    pub async fn join(
        site: &Site,
        name: &str,
        declare: impl FnOnce(&mut Node) -> Vec<Child<ContainerHandle>>,
    ) -> Self {
        let (mut app, is_cut) = (Supervisor::new(name), Arc::<AtomicBool>::default());
        let (engine, cut) = (site.space.engine().clone(), is_cut.clone());
        let wire = app.child("wire", move || Wire(engine.clone(), cut.clone()));
        // Only the node's end can bring its entries back in time.
        let terms = Terms { lease: secs(3600), first_wait: secs(60), ..Terms::default() };
        let mut node = Node::new(&SpaceHandle::on_engine(wire).terms(terms), name).lease(LEASE);
        let children = declare(&mut node);
        let node = app.child("node", node);
        for (n, child) in children.into_iter().enumerate() {
            app.child(format!("child {n}"), child);
        }
        let system = app.start().await.unwrap();
        site.kit.advance(secs(2)).await;
        Self { node, is_cut, system }
    }

    async fn owning(site: &Site, name: &str) -> Self {
        Self::join(site, name, |node| {
            node.owned();
            Vec::new()
        })
        .await
    }

    pub fn cut(&self, yes: bool) {
        self.is_cut.store(yes, Ordering::Relaxed);
    }

    fn partitions(&self) -> Vec<(u16, u64)> {
        self.node.roster().me().into_iter().flat_map(|me| me.partitions.clone()).collect()
    }
}

fn drain(events: &mut callboard::cluster::Events) -> Vec<String> {
    let name = |event| match event {
        Event::Joined(member) => format!("+{}", member.name()),
        Event::Left(member) => format!("-{}", member.name()),
        other => format!("{other:?}"),
    };
    std::iter::from_fn(|| events.next().now_or_never().flatten()).map(name).collect()
}

fn in_partition(partition: u16, id: u32) -> Task {
    let route = (0..).map(|n: u32| n.to_string()).find(|route| partition_of(route, 2) == partition);
    Task { route, ..task(id) }
}

#[test]
fn partitions_spread_over_the_nodes_that_join_and_return_from_one_that_leaves() {
    on_each_engine(async |site @ Site { kit, .. }| {
        let a = Member::owning(site, "a").await;
        let mut events = a.node.events();
        assert_eq!(drain(&mut events), ["+a", "Gained(0)", "Gained(1)"]);
        let before = a.partitions()[1];

        let b = Member::owning(site, "b").await;
        let idle = Member::join(site, "idle", |_| Vec::new()).await;
        assert_eq!(drain(&mut events), ["Lost(1)", "+b", "+idle"]);
        let [moved] = b.partitions()[..] else { panic!("{:?}", b.node.roster()) };
        assert!(moved.0 == 1 && moved.1 > before.1 && idle.partitions().is_empty());
        let key = in_partition(1, 0).route.unwrap();
        assert_eq!(idle.node.roster().owner_of(&key).unwrap().name(), "b");

        let mut own_events = b.node.events();
        drain(&mut own_events);
        b.system.shutdown().await.unwrap();
        kit.advance(LEASE / 8).await;
        assert_eq!(drain(&mut events), ["-b", "Gained(1)"]);
        assert_eq!(drain(&mut own_events), ["Lost(1)"]);
        assert!(a.partitions()[1].1 > moved.1);
    });
}

#[test]
fn a_node_that_is_asked_late_for_its_owned_view_gets_its_share_despite_other_work_in_hand() {
    on_each_engine(async |site @ Site { space, kit, .. }| {
        let (a, b) =
            (Member::owning(site, "a").await, Member::join(site, "b", |_| Vec::new()).await);
        space.write(&in_partition(1, 1)).await.unwrap();
        let _in_hand = a.node.space().take(Task::any()).await.unwrap().unwrap();
        b.node.owned();
        kit.advance(secs(2)).await;
        assert_eq!((a.partitions().len(), b.partitions().len()), (1, 1));
    });
}

#[test]
fn a_partition_moves_only_when_its_work_in_hand_is_done() {
    on_each_engine(async |site @ Site { space, kit, .. }| {
        let (seen, _) = Seen::new();
        let worker = |name: &'static str| {
            let seen = seen.clone();
            move |node: &mut Node| {
                let container = Container::new(&node.owned(), Task::any());
                vec![container.deliver_to(async move |job: Job<Task>| {
                    seen.add((name, "began", job.id));
                    sleep(secs(10)).await;
                    seen.add((name, "ended", job.id))
                })]
            }
        };
        space.write_all([in_partition(1, 1), in_partition(1, 2)]).await.unwrap();
        let _a = Member::join(site, "a", worker("a")).await;
        let _b = Member::join(site, "b", worker("b")).await;
        kit.advance(secs(20)).await;
        let expected = [("a", "began", 1), ("a", "ended", 1), ("b", "began", 2), ("b", "ended", 2)];
        assert_eq!(seen.take(), expected);
    });
}

#[test]
fn a_node_that_cannot_renew_stops_its_work_before_another_resumes_it_within_two_leases() {
    struct Stopped(Seen<(&'static str, Duration)>, Kit);

    impl Drop for Stopped {
        fn drop(&mut self) {
            self.0.add(("stopped", self.1.elapsed()));
        }
    }

    on_each_engine(async |site @ Site { space, kit, .. }| {
        let (seen, _) = Seen::new();
        let worker = |node: &mut Node| {
            let (seen, kit) = (seen.clone(), kit.clone());
            let container = Container::new(&node.owned(), Task::any());
            vec![container.deliver_to(async move |job: Job<Task>| {
                if job.run().attempt() == 1 {
                    let _stopped = Stopped(seen.clone(), kit.clone());
                    std::future::pending::<()>().await;
                }
                seen.add(("resumed", kit.elapsed()))
            })]
        };
        let a = Member::join(site, "a", worker).await;
        let b = Member::join(site, "b", worker).await;
        space.write(&in_partition(0, 1)).await.unwrap();
        kit.advance(secs(1)).await;
        let mut events = a.node.events();
        drain(&mut events);

        a.cut(true);
        let cut = kit.elapsed();
        kit.advance(LEASE * 2).await;
        let [("stopped", stopped), ("resumed", resumed)] = seen.take()[..] else { panic!() };
        assert!(stopped < cut + LEASE && stopped < resumed, "{cut:?} {stopped:?} {resumed:?}");
        assert_eq!((b.partitions().len(), space.status().await.unwrap().leased), (2, 0));
        assert_eq!(drain(&mut events), ["Evicted", "Lost(0)"]);
        let health = a.system.inspect().snapshot_of("a/node/member").unwrap().health;
        assert!(
            format!("{health:?}").contains("out of the cluster: the wire is cut"),
            "{health:?}"
        );

        a.cut(false);
        kit.advance(secs(2)).await;
        assert_eq!((a.partitions().len(), b.partitions().len()), (1, 1));
    });
}

#[test]
fn a_node_that_was_counted_as_dead_cannot_complete_what_it_held() {
    on_each_engine(async |site @ Site { space, kit, .. }| {
        let a = Member::owning(site, "a").await;
        space.write(&task(1)).await.unwrap();
        let lease = a.node.space().take(Task::any()).await.unwrap().unwrap();
        a.cut(true);
        kit.advance(LEASE * 2).await;
        assert_eq!(a.node.space().take(Task::any()).await.unwrap_err(), SpaceError::NotMember);
        a.cut(false);
        kit.advance(secs(2)).await;
        let completed = lease.complete_with([Write::new(&Part { id: 1, task: 1 })]).await;
        assert_eq!(
            (completed, space.count(Part::any()).await),
            (Err(SpaceError::LeaseLost), Ok(0))
        );
        assert_eq!(a.node.space().take(Task::any()).await.unwrap().unwrap().attempt(), 2);
    });
}

struct Leader(&'static str, Seen<String>);

#[service]
impl Leader {
    pub fn name(&self) -> &'static str {
        self.0
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        self.1.add(format!("{} ends", self.0));
    }
}

#[test]
fn a_singleton_runs_on_one_node_at_a_time_and_an_earlier_holder_is_fenced_out() {
    on_each_engine(async |site @ Site { kit, .. }| {
        let ((story, _), (tenures, _)) = (Seen::new(), Seen::new());
        let candidate = |name: &'static str| {
            let (story, tenures) = (story.clone(), tenures.clone());
            move |node: &mut Node| {
                node.singleton("leader", move |tenure: Tenure| {
                    tenures.add(tenure);
                    let story = story.clone();
                    move || {
                        story.add(format!("{name} begins"));
                        Leader(name, story.clone())
                    }
                });
                Vec::new()
            }
        };
        let a = Member::join(site, "a", candidate("a")).await;
        let b = Member::join(site, "b", candidate("b")).await;
        a.cut(true);
        kit.advance(LEASE * 2).await;
        a.cut(false);
        kit.advance(LEASE).await;
        assert_eq!(story.take(), ["a begins", "a ends", "b begins"]);

        let [first, second] = &tenures.take()[..] else { panic!() };
        assert!(first.token < second.token);
        assert_eq!(first.space.write(&task(1)).await, Err(SpaceError::NotMember));
        assert_eq!(second.space.write(&task(1)).await, Ok(()));
        assert_eq!(first.space.clear(Task::any()).await, Err(SpaceError::NotMember));
        assert_eq!(first.space.count(Task::any()).await, Ok(1));
        assert_eq!(first.space.take(Task::any()).await.unwrap_err(), SpaceError::NotMember);

        b.system.shutdown().await.unwrap();
        kit.advance(LEASE / 8).await;
        assert_eq!(story.take(), ["b ends", "a begins"]);
    });
}

#[test]
fn a_bad_setting_of_a_node_is_refused_at_start() {
    type Spoil = fn(Node) -> Node;
    on_each_engine(async |Site { space, .. }| {
        let cases: [(Spoil, _); 3] = [
            (|node| node.lease(ms(1)), "lease must be from 100ms to an hour, got 1ms"),
            (
                |mut node| {
                    node.serve(Bundle::new());
                    node.bind(([0, 0, 0, 0], 0))
                },
                "needs `advertise`",
            ),
            (
                |mut node| {
                    node.serve(Bundle::new());
                    node.advertise("host:80")
                },
                "with no port",
            ),
        ];
        for (spoil, expected) in cases {
            let mut app = Supervisor::new("app");
            app.child("node", spoil(Node::new(space, "a")));
            let error = app.start().await.unwrap_err().to_string();
            assert!(error.contains("app/node") && error.contains(expected), "{error}");
        }
    });
}
