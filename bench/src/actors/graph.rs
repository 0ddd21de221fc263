//! Actors that pass numbers to each other: in a ring, from many to one, and from one to many.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use callboard::{Blocking, BoxError, ServiceHandle, Supervisor, service};
use kameo::actor::Spawn;
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::setups::{one_thread, two_workers};
use crate::measure::{Cost, Row, check, nanos_each, tenfold};

const MESSAGES: u64 = 500_000;

type Done<T = ()> = Result<T, BoxError>;

pub fn rows() -> Vec<Row> {
    let row = |name, target, shape: Shape| {
        let on = |runtime: fn() -> std::io::Result<Runtime>, kameo: bool| {
            move || {
                let runtime = runtime()?;
                match kameo {
                    true => runtime.block_on(runtime.spawn(shape.run(Kameo::start)))?,
                    false => runtime.block_on(runtime.spawn(shape.run(Ractor::start)))?,
                }
            }
        };
        Row::new(name, target, move || ours(shape))
            .peer("actix", move || actix::System::new().block_on(shape.run(Actix::start)))
            .peer("ractor", on(one_thread, false))
            .peer("ractor on two workers", on(two_workers, false))
            .peer("kameo", on(one_thread, true))
            .peer("kameo on two workers", on(two_workers, true))
            .slow()
    };
    vec![
        row("ring", Some(2.0), Shape::Ring(1000)),
        row("fan-in", Some(2.0), Shape::FanIn(100)),
        row("fan-out", Some(2.0), Shape::FanOut(100)),
        tenfold("ring-10x", 1000, |size| ours(Shape::Ring(size))),
        row("fan-in-crowd", None, Shape::FanIn(10_000)),
        row("fan-out-crowd", None, Shape::FanOut(10_000)),
    ]
}

/// With how many actors there are, not counting a hub, which is first.
#[derive(Clone, Copy)]
enum Shape {
    Ring(usize),
    FanIn(usize),
    FanOut(usize),
}

/// What an actor does with the number `n`.
enum Role {
    /// Passes `n - 1` to this actor, or finishes at 0.
    Relay(usize),
    /// Sends each number below `n` to each of these actors.
    Source(Range<usize>),
    /// Adds it up, and finishes after this many.
    Sink(u64),
}

/// The logic that every runtime's actor has, where `A` is that runtime's address.
struct Node<A> {
    role: Role,
    sum: u64,
    all: Arc<OnceLock<Vec<A>>>,
    finished: UnboundedSender<u64>,
}

impl<A> Node<A> {
    /// Gives the numbers to send, and those who get each.
    fn take(&mut self, n: u64) -> (Range<u64>, &[A]) {
        self.sum += n;
        let all = self.all.get().expect("nothing is sent before all have started");
        match &mut self.role {
            Role::Relay(next) if n > 0 => return (n - 1..n, &all[*next..=*next]),
            Role::Source(sinks) => return (0..n, &all[sinks.clone()]),
            Role::Sink(left @ 2..) => *left -= 1,
            Role::Relay(_) | Role::Sink(_) => drop(self.finished.send(self.sum)),
        }
        (0..0, &[])
    }
}

trait Address: Clone + Send + Sync + 'static {
    fn send(&self, n: u64) -> impl Future<Output = Done> + Send;
}

/// Gives `n` to `node`, and sends what that leads to.
async fn pass_on<A: Address>(node: &mut Node<A>, n: u64) {
    let (numbers, targets) = node.take(n);
    for n in numbers {
        for target in targets {
            target.send(n).await.expect("the actors outlive the work");
        }
    }
}

impl Shape {
    async fn run<A: Address, F: Future<Output = Done<A>>>(
        self,
        start: impl Fn(Node<A>) -> F,
    ) -> Cost {
        let (Self::Ring(size) | Self::FanIn(size) | Self::FanOut(size)) = self;
        let each = MESSAGES / size as u64;
        let sum_of_all = size as u64 * each * (each - 1) / 2;
        // Who is sent which number, how many finish, and what they must have added up to.
        let (starters, first, finishers, expected) = match self {
            Self::Ring(_) => (1..2, MESSAGES, 1, MESSAGES * (each + 1) / 2),
            Self::FanIn(_) => (1..size + 1, each, 1, sum_of_all),
            Self::FanOut(_) => (0..1, each, size, sum_of_all),
        };
        let ((finished, mut sums), all) = (unbounded_channel(), Arc::<OnceLock<_>>::default());
        let mut addresses = Vec::new();
        for place in 0..=size {
            let role = match (self, place) {
                (Self::Ring(_), _) => Role::Relay(place % size + 1),
                (Self::FanIn(_), 0) => Role::Sink(MESSAGES),
                (Self::FanIn(_), _) => Role::Source(0..1),
                (Self::FanOut(_), 0) => Role::Source(1..size + 1),
                (Self::FanOut(_), _) => Role::Sink(each),
            };
            let node = Node { role, sum: 0, all: all.clone(), finished: finished.clone() };
            addresses.push(start(node).await?);
        }
        let (addresses, began, mut sum) = (all.get_or_init(|| addresses), Instant::now(), 0);
        for starter in &addresses[starters] {
            starter.send(first).await?;
        }
        for _ in 0..finishers {
            sum += sums.recv().await.ok_or("the actors are gone")?;
        }
        check(sum, expected)?;
        Ok(nanos_each(began.elapsed(), MESSAGES))
    }
}

struct Ours(Node<OursHandle>);

#[service]
impl Ours {
    pub async fn take(&mut self, n: u64) {
        let (numbers, targets) = self.0.take(n);
        for n in numbers {
            for target in targets {
                target.tell().take(n).await.expect("the actors outlive the work");
            }
        }
    }
}

impl Address for OursHandle {
    async fn send(&self, n: u64) -> Done {
        Ok(self.tell().take(n).await?)
    }
}

fn ours(shape: Shape) -> Cost {
    let system = Supervisor::new("bench").start().blocking()?;
    let (spawner, names) = (system.spawner(), std::cell::Cell::new(0));
    let cost = shape.run(|node| {
        let (spawner, name, mut node) = (&spawner, names.replace(names.get() + 1), Some(node));
        let build = move || node.take().map(Ours).ok_or("it failed");
        async move { Ok(spawner.start(&name.to_string(), build).await?) }
    });
    let cost = cost.blocking();
    system.shutdown().blocking()?;
    cost
}

struct Number(u64);

struct Actix(Node<actix::Addr<Self>>);

impl Actix {
    async fn start(node: Node<actix::Addr<Self>>) -> Done<actix::Addr<Self>> {
        let address = actix::Actor::create(|context: &mut actix::Context<Self>| {
            context.set_mailbox_capacity(0);
            Self(node)
        });
        // So that its start is not timed.
        tokio::task::yield_now().await;
        Ok(address)
    }
}

impl actix::Actor for Actix {
    type Context = actix::Context<Self>;
}

impl actix::Message for Number {
    type Result = ();
}

impl actix::Handler<Number> for Actix {
    type Result = ();

    /// It cannot await, and need not.
    fn handle(&mut self, Number(n): Number, _: &mut Self::Context) {
        let (numbers, targets) = self.0.take(n);
        numbers.for_each(|n| targets.iter().for_each(|target| target.do_send(Number(n))));
    }
}

impl Address for actix::Addr<Actix> {
    async fn send(&self, n: u64) -> Done {
        self.do_send(Number(n));
        Ok(())
    }
}

struct Ractor;

type RactorRef = ractor::ActorRef<u64>;

impl Ractor {
    async fn start(node: Node<RactorRef>) -> Done<RactorRef> {
        Ok(ractor::Actor::spawn(None, Self, node).await?.0)
    }
}

impl ractor::Actor for Ractor {
    type Msg = u64;
    type State = Node<RactorRef>;
    type Arguments = Self::State;

    async fn pre_start(&self, _: RactorRef, node: Self::State) -> Done<Self::State> {
        Ok(node)
    }

    async fn handle(&self, _: RactorRef, n: u64, node: &mut Self::State) -> Done {
        pass_on(node, n).await;
        Ok(())
    }
}

impl Address for RactorRef {
    async fn send(&self, n: u64) -> Done {
        Ok(self.cast(n)?)
    }
}

struct Kameo(Node<KameoRef>);

type KameoRef = kameo::actor::ActorRef<Kameo>;

impl Kameo {
    async fn start(node: Node<KameoRef>) -> Done<KameoRef> {
        let address = Self::spawn_with_mailbox(Self(node), kameo::mailbox::bounded(1024));
        address.wait_for_startup().await;
        Ok(address)
    }
}

impl kameo::Actor for Kameo {
    type Args = Self;
    type Error = kameo::error::Infallible;

    async fn on_start(this: Self, _: KameoRef) -> Result<Self, Self::Error> {
        Ok(this)
    }
}

impl kameo::message::Message<Number> for Kameo {
    type Reply = ();

    async fn handle(&mut self, Number(n): Number, _: &mut kameo::message::Context<Self, ()>) {
        pass_on(&mut self.0, n).await;
    }
}

impl Address for KameoRef {
    async fn send(&self, n: u64) -> Done {
        Ok(self.tell(Number(n)).await?)
    }
}
