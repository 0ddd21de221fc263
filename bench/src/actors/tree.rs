//! A tree of short-lived actors. Each starts ten more and adds up their answers, and each leaf
//! answers with its own number. The time runs until the root has the sum.

use std::ops::Range;
use std::time::Instant;

use actix::{ActorContext, AsyncContext};
use callboard::{Blocking, BoxError, Context, ServiceHandle, Spawner, Supervisor, service};
use kameo::actor::Spawn;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::crowd::apart;
use super::setups::two_workers;
use crate::measure::{Row, check, nanos_each};

const LEAVES: u64 = 1_000_000;
/// For the peers that would take over ten seconds and several gigabytes a round.
const FEWER_LEAVES: u64 = LEAVES / 10;

type Done<T = ()> = Result<T, BoxError>;

pub fn row() -> Row {
    let run = |contender| move || apart(&["tree", contender], 0);
    Row::new("tree", Some(2.0), run("callboard"))
        .peer("actix", run("actix"))
        .peer("ractor", run("ractor"))
        .peer("kameo", run("kameo"))
        .slow()
}

/// Prints the time for each actor, and exits.
pub fn run_here(contender: &str) -> Done {
    let leaves = if matches!(contender, "kameo" | "ractor") { FEWER_LEAVES } else { LEAVES };
    let ((finished, mut sums), start) = (unbounded_channel(), Instant::now());
    let finish = async {
        check(sums.recv().await.ok_or("the root is gone")?, leaves * (leaves - 1) / 2)?;
        println!("{}", nanos_each(start.elapsed(), leaves * 10 / 9));
        std::process::exit(0)
    };
    match contender {
        "actix" => actix::System::new().block_on(async {
            actix::Actor::start(Actix(Branch::root(leaves, finished)));
            finish.await
        }),
        "ractor" => two_workers()?.block_on(async {
            ractor::ActorRuntime::spawn_instant(None, Ractor, Branch::root(leaves, finished))?;
            finish.await
        }),
        "kameo" => two_workers()?.block_on(async {
            Kameo::spawn(Branch::root(leaves, finished));
            finish.await
        }),
        _ => {
            let system = Supervisor::new("bench").max_children(usize::MAX).start().blocking()?;
            let _root = Ours::spawn(system.spawner(), Branch::root(leaves, finished))?;
            finish.blocking()
        }
    }
}

/// The logic that every runtime's actor has, where `A` is that runtime's address.
#[derive(Clone)]
struct Branch<A> {
    leaves: Range<u64>,
    parent: Result<A, UnboundedSender<u64>>,
    answers: u8,
    sum: u64,
}

impl<A: Clone> Branch<A> {
    fn root(leaves: u64, finished: UnboundedSender<u64>) -> Self {
        Self { leaves: 0..leaves, parent: Err(finished), answers: 0, sum: 0 }
    }

    fn children(&self, own: impl Fn() -> A) -> impl Iterator<Item = Self> {
        let each = (self.leaves.end - self.leaves.start) / 10;
        let firsts = (0..10).filter(move |_| each > 0).map(move |n| self.leaves.start + n * each);
        firsts.map(move |first| Self {
            leaves: first..first + each,
            parent: Ok(own()),
            answers: 0,
            sum: 0,
        })
    }

    /// What a leaf tells its parent.
    fn as_leaf(&self) -> Option<(&A, u64)> {
        let parent = self.parent.as_ref().ok()?;
        (self.leaves.end - self.leaves.start == 1).then_some((parent, self.leaves.start))
    }

    /// Takes a child's answer. After the last, it gives what to tell the parent.
    fn add(&mut self, n: u64) -> Option<(&A, u64)> {
        (self.answers, self.sum) = (self.answers + 1, self.sum + n);
        let parent = (self.answers == 10).then_some(self.parent.as_ref())?;
        Some((parent.map_err(|finished| finished.send(self.sum)).ok()?, self.sum))
    }
}

struct Ours {
    branch: Branch<OursHandle>,
    spawner: Spawner,
    /// A dynamic child lives while it has a handle.
    children: Vec<OursHandle>,
}

impl Ours {
    fn spawn(spawner: &Spawner, branch: Branch<OursHandle>) -> Done<OursHandle> {
        let (name, own) = (format!("{:?}", branch.leaves), spawner.clone());
        let build = move || Self { branch: branch.clone(), spawner: own.clone(), children: vec![] };
        Ok(spawner.spawn(&name, build)?)
    }
}

#[service]
impl Ours {
    #[hook]
    async fn started(&mut self, cx: &mut Context<Self>) -> Done {
        let children = self.branch.children(|| cx.handle());
        self.children =
            children.map(|child| Self::spawn(&self.spawner, child)).collect::<Done<_>>()?;
        if let Some((parent, n)) = self.branch.as_leaf() {
            parent.tell().add(n).await?;
            cx.stop();
        }
        Ok(())
    }

    pub async fn add(&mut self, n: u64, cx: &mut Context<Self>) {
        if let Some((parent, sum)) = self.branch.add(n) {
            parent.tell().add(sum).await.expect("a parent waits for its children");
            cx.stop();
        }
    }
}

struct Answer(u64);

struct Actix(Branch<actix::Addr<Self>>);

impl actix::Actor for Actix {
    type Context = actix::Context<Self>;

    fn started(&mut self, context: &mut Self::Context) {
        self.0.children(|| context.address()).for_each(|child| drop(Self(child).start()));
        if let Some((parent, n)) = self.0.as_leaf() {
            parent.do_send(Answer(n));
            context.stop();
        }
    }
}

impl actix::Message for Answer {
    type Result = ();
}

impl actix::Handler<Answer> for Actix {
    type Result = ();

    fn handle(&mut self, Answer(n): Answer, context: &mut Self::Context) {
        if let Some((parent, sum)) = self.0.add(n) {
            parent.do_send(Answer(sum));
            context.stop();
        }
    }
}

struct Ractor;

type RactorRef = ractor::ActorRef<u64>;

impl ractor::Actor for Ractor {
    type Msg = u64;
    type State = Branch<RactorRef>;
    type Arguments = Self::State;

    async fn pre_start(&self, own: RactorRef, branch: Self::State) -> Done<Self::State> {
        for child in branch.children(|| own.clone()) {
            ractor::ActorRuntime::spawn_instant(None, Self, child)?;
        }
        if let Some((parent, n)) = branch.as_leaf() {
            parent.cast(n)?;
            own.stop(None);
        }
        Ok(branch)
    }

    async fn handle(&self, own: RactorRef, n: u64, branch: &mut Self::State) -> Done {
        if let Some((parent, sum)) = branch.add(n) {
            parent.cast(sum)?;
            own.stop(None);
        }
        Ok(())
    }
}

/// It ends with its last address.
struct Kameo(Branch<KameoRef>);

type KameoRef = kameo::actor::ActorRef<Kameo>;

impl kameo::Actor for Kameo {
    type Args = Branch<KameoRef>;
    type Error = kameo::error::SendError<Answer>;

    async fn on_start(branch: Self::Args, own: KameoRef) -> Result<Self, Self::Error> {
        branch.children(|| own.clone()).for_each(|child| drop(Self::spawn(child)));
        if let Some((parent, n)) = branch.as_leaf() {
            parent.tell(Answer(n)).await?;
        }
        Ok(Self(branch))
    }
}

impl kameo::message::Message<Answer> for Kameo {
    type Reply = ();

    async fn handle(&mut self, Answer(n): Answer, _: &mut kameo::message::Context<Self, ()>) {
        if let Some((parent, sum)) = self.0.add(n) {
            parent.tell(Answer(sum)).await.expect("a parent waits for its children");
        }
    }
}
