//! The same counting actor in each runtime.

use std::sync::{Arc, Mutex};

use callboard::{ActorHandle, BoxError, ServiceHandle, service};
use kameo::actor::Spawn;

type Done<T = ()> = Result<T, BoxError>;

/// A handle to an actor that keeps a sum.
pub trait Counter: Clone + Send + Sync + 'static {
    /// Whether a send can wait for room. If not, a sender on the actor's thread has to yield.
    const BOUNDED: bool;

    fn add(&self, n: u64) -> impl Future<Output = Done> + Send;

    fn add_and_get(&self, n: u64) -> impl Future<Output = Done<u64>> + Send;

    fn add_all(&self, numbers: std::ops::Range<u64>) -> impl Future<Output = Done> + Send {
        async {
            for n in numbers {
                self.add(n).await?;
            }
            Ok(())
        }
    }
}

pub trait Peer: Counter {
    /// Whether its actors need an actix thread.
    const NEEDS_ARBITER: bool = false;

    /// Starts the actor on the current runtime.
    fn start() -> impl Future<Output = Done<Self>> + Send;
}

#[derive(Default)]
pub struct Sum(u64);

#[service]
impl Sum {
    pub fn add(&mut self, n: u64) -> u64 {
        self.0 += n;
        self.0
    }
}

#[derive(Default)]
pub struct AsyncSum(Sum);

#[service]
impl AsyncSum {
    pub async fn add(&mut self, n: u64) -> u64 {
        self.0.add(n)
    }
}

#[derive(Default)]
pub struct DirectSum(Sum);

#[service(direct)]
impl DirectSum {
    pub fn add(&mut self, n: u64) -> u64 {
        self.0.add(n)
    }
}

macro_rules! counter_for_service {
    ($handle:ident, $message:ident) => {
        impl Counter for $handle {
            const BOUNDED: bool = true;

            async fn add(&self, n: u64) -> Done {
                Ok(self.tell().add(n).await?)
            }

            async fn add_and_get(&self, n: u64) -> Done<u64> {
                Ok($handle::add(self, n).await?)
            }

            async fn add_all(&self, numbers: std::ops::Range<u64>) -> Done {
                Ok(self.tell_all(numbers.map($message::add)).await?)
            }
        }
    };
}

counter_for_service!(SumHandle, SumMessage);
counter_for_service!(AsyncSumHandle, AsyncSumMessage);
counter_for_service!(DirectSumHandle, DirectSumMessage);

pub struct Add(u64);

#[derive(Clone)]
pub struct Actix(actix::Addr<Sum>);

impl actix::Actor for Sum {
    type Context = actix::Context<Self>;
}

impl actix::Message for Add {
    type Result = u64;
}

impl actix::Handler<Add> for Sum {
    type Result = u64;

    fn handle(&mut self, Add(n): Add, _: &mut Self::Context) -> u64 {
        self.add(n)
    }
}

impl Counter for Actix {
    const BOUNDED: bool = false;

    async fn add(&self, n: u64) -> Done {
        self.0.do_send(Add(n));
        Ok(())
    }

    async fn add_and_get(&self, n: u64) -> Done<u64> {
        Ok(self.0.send(Add(n)).await?)
    }
}

impl Peer for Actix {
    const NEEDS_ARBITER: bool = true;

    async fn start() -> Done<Self> {
        Ok(Self(actix::Actor::create(|context: &mut actix::Context<Sum>| {
            // With no limit it never parks a sender, which is its quickest setting.
            context.set_mailbox_capacity(0);
            Sum::default()
        })))
    }
}

#[derive(Clone)]
pub struct Ractor(pub ractor::ActorRef<RactorAdd>);

pub struct RactorAdd(u64, Option<ractor::RpcReplyPort<u64>>);

/// Calls its argument when it starts.
pub struct RactorSum;

impl ractor::Actor for RactorSum {
    type Msg = RactorAdd;
    type State = Sum;
    type Arguments = fn();

    async fn pre_start(&self, _: ractor::ActorRef<RactorAdd>, started: fn()) -> Done<Sum> {
        started();
        Ok(Sum::default())
    }

    async fn handle(
        &self,
        _: ractor::ActorRef<RactorAdd>,
        RactorAdd(n, reply): RactorAdd,
        sum: &mut Sum,
    ) -> Done {
        let total = sum.add(n);
        Ok(reply.map_or(Ok(()), |reply| reply.send(total))?)
    }
}

impl Counter for Ractor {
    const BOUNDED: bool = false;

    async fn add(&self, n: u64) -> Done {
        Ok(self.0.cast(RactorAdd(n, None))?)
    }

    async fn add_and_get(&self, n: u64) -> Done<u64> {
        Ok(self.0.call(|reply| RactorAdd(n, Some(reply)), None).await?.success_or("no answer")?)
    }
}

impl Peer for Ractor {
    async fn start() -> Done<Self> {
        Ok(Self(ractor::Actor::spawn(None, RactorSum, || ()).await?.0))
    }
}

#[derive(Clone)]
pub struct Kameo(pub kameo::actor::ActorRef<Sum>);

impl kameo::Actor for Sum {
    /// Called when it starts.
    type Args = fn();
    type Error = kameo::error::Infallible;

    async fn on_start(started: fn(), _: kameo::actor::ActorRef<Self>) -> Result<Self, Self::Error> {
        started();
        Ok(Self::default())
    }
}

impl kameo::message::Message<Add> for Sum {
    type Reply = u64;

    async fn handle(&mut self, Add(n): Add, _: &mut kameo::message::Context<Self, u64>) -> u64 {
        self.add(n)
    }
}

impl Counter for Kameo {
    const BOUNDED: bool = true;

    async fn add(&self, n: u64) -> Done {
        Ok(self.0.tell(Add(n)).await?)
    }

    async fn add_and_get(&self, n: u64) -> Done<u64> {
        Ok(self.0.ask(Add(n)).await?)
    }
}

impl Peer for Kameo {
    async fn start() -> Done<Self> {
        Ok(Self(Sum::spawn_with_mailbox(|| (), kameo::mailbox::bounded(1024))))
    }
}

/// The limit: no actor, only the lock that any way of sharing the sum has to take.
#[derive(Clone, Default)]
pub struct Locked(Arc<Mutex<Sum>>);

impl Counter for Locked {
    const BOUNDED: bool = true;

    async fn add(&self, n: u64) -> Done {
        self.add_and_get(n).await.map(drop)
    }

    async fn add_and_get(&self, n: u64) -> Done<u64> {
        Ok(self.0.lock().map_err(|_| "a holder panicked")?.add(n))
    }
}

impl Peer for Locked {
    async fn start() -> Done<Self> {
        Ok(Self::default())
    }
}
