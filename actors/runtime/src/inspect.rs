//! Looking into a running tree.

use std::any::Any;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use crate::cell::Question;
use crate::inquiry::Purpose;
use crate::mailbox::Mailbox;
use crate::member::{Member, Status};
use crate::timeouts::Timeout;
use crate::{
    ActorHandle, Arguments, BoxError, ExitReason, Handle, Health, Inquiry, Monitor, Reply, Report,
};

/// An actor answers between handlers, so one that takes longer than this is stuck or very busy.
const ANSWER_WITHIN: Duration = Duration::from_secs(5);

/// A window on a system's tree, for any thread. Paths look like `shop/orders/stock`.
#[derive(Clone)]
pub struct Inspect {
    root: Arc<dyn Member>,
    patience: Duration,
}

/// An actor or supervisor at one moment. Taking it asks nothing of the actor.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// Its path from the root.
    pub path: Arc<str>,
    /// The name of its Rust type, for people to read. A supervisor has none.
    pub actor_type: Option<&'static str>,
    /// Whether a [`Spawner`](crate::Spawner) added it.
    pub is_dynamic: bool,
    /// Where it is in its life.
    pub status: Status,
    /// What it last said with [`Context::set_health`](crate::Context::set_health).
    pub health: Health,
    /// Messages waiting in its mailbox.
    pub depth: u64,
    /// Messages given to its handlers so far. Two snapshots give its throughput.
    pub handled: u64,
    /// Messages that it accepted and did not handle to the end.
    pub unhandled: u64,
    /// How often it has been started again.
    pub restarts: u64,
    /// How often it has held a shared thread for too long.
    pub stalls: u64,
    /// How it last failed.
    pub last_failure: Option<ExitReason>,
    /// When that was, on the system's clock.
    pub failed_at: Option<Instant>,
    /// A supervisor's children, in start order.
    pub children: Vec<Snapshot>,
}

/// Why an actor could not be asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InspectError {
    /// No actor has this path.
    #[error("{0}: there is no such actor")]
    NotFound(String),
    /// The actor is not running, or did not answer in time. An action may still be run.
    #[error("{0}: the actor did not answer")]
    NoAnswer(String),
    /// The actor refused the action or the list, or failed at it or at its report.
    #[error("{0}: {1}")]
    Action(String, BoxError),
}

impl Inspect {
    pub(crate) fn new(root: Arc<dyn Member>) -> Self {
        Self { root, patience: ANSWER_WITHIN }
    }

    /// The same window, waiting this long for an actor's answer. The default is 5 s.
    #[must_use]
    pub fn within(&self, patience: Duration) -> Self {
        Self { root: self.root.clone(), patience }
    }

    /// The whole tree.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::of(&*self.root)
    }

    /// The root's status, which is quick however large the tree.
    pub fn status(&self) -> Status {
        self.root.vitals().status()
    }

    /// The actor or subtree at `path`.
    pub fn snapshot_of(&self, path: &str) -> Option<Snapshot> {
        self.member(path).map(|member| Snapshot::of(&*member))
    }

    /// A handle to the actor at `path`, if it takes messages and speaks `H`'s protocol.
    pub fn find<H: ActorHandle>(&self, path: &str) -> Option<H> {
        let member: Arc<dyn Any + Send + Sync> = self.member(path)?;
        let mailbox = member.downcast::<Mailbox<H::Message>>().ok()?;
        (!mailbox.queue.is_closed()).then(|| H::from_raw(Handle::new(mailbox)))
    }

    /// Watches the exits of the actor or supervisor at `path`.
    pub fn monitor(&self, path: &str) -> Option<Monitor> {
        self.member(path).map(|member| member.vitals().monitor())
    }

    /// Asks the actor at `path` for its [`Report`]. The question passes a full mailbox.
    pub async fn report(&self, path: &str) -> Result<Report, InspectError> {
        let report = self.ask(path, Question::Report).await?;
        report.map_err(|error| InspectError::Action(path.into(), error))
    }

    /// Has the actor at `path` carry out one of the actions in its report.
    pub async fn act(&self, path: &str, action: &str) -> Result<(), InspectError> {
        self.act_with(path, action, Arguments::default()).await.map(drop)
    }

    /// Like [`act`](Self::act), with arguments. It gives what the actor says that it did.
    pub async fn act_with(
        &self,
        path: &str,
        action: &str,
        arguments: Arguments,
    ) -> Result<Report, InspectError> {
        self.inquire(path, Purpose::Action, action, arguments).await
    }

    /// Asks the actor at `path` for a [page](Report::page) of one of the lists in its report.
    pub async fn list(
        &self,
        path: &str,
        list: &str,
        arguments: Arguments,
    ) -> Result<Report, InspectError> {
        self.inquire(path, Purpose::List, list, arguments).await
    }

    async fn inquire(
        &self,
        path: &str,
        purpose: Purpose,
        name: &str,
        arguments: Arguments,
    ) -> Result<Report, InspectError> {
        let inquiry = |reply| Box::new(Inquiry { name: name.into(), arguments, reply });
        let outcome = self.ask(path, |reply| Question::Inquire(purpose, inquiry(reply))).await?;
        outcome.map_err(|error| InspectError::Action(path.into(), error))
    }

    async fn ask<T>(
        &self,
        path: &str,
        question: impl FnOnce(Reply<T>) -> Question,
    ) -> Result<T, InspectError> {
        let member = self.member(path);
        let cell = member.as_ref().and_then(|member| member.vitals().cell.get());
        let cell = cell.ok_or_else(|| InspectError::NotFound(path.into()))?;
        let (reply, answer) = Reply::pair();
        // A refused question is dropped, which answers it.
        let _ = cell.try_send(question(reply));
        let mut timeout = Timeout::new(Some(self.patience));
        let answer = poll_fn(|task| match answer.poll(task.waker()) {
            Poll::Ready(answer) => Poll::Ready(answer.ok()),
            Poll::Pending => timeout.poll(task.waker()).map(|()| None),
        });
        answer.await.ok_or_else(|| InspectError::NoAnswer(path.into()))
    }

    fn member(&self, path: &str) -> Option<Arc<dyn Member>> {
        let mut names = path.split('/');
        if names.next()? != &*self.root.vitals().path() {
            return None;
        }
        names.try_fold(self.root.clone(), |member, name| member.child(name))
    }
}

impl Snapshot {
    pub(crate) fn of(member: &dyn Member) -> Self {
        let children = member.children().iter().map(|child| Self::of(&**child)).collect();
        let (path, depth, handled) = (member.vitals().path(), member.depth(), member.handled());
        let state = member.vitals().state.lock();
        let rare = state.rare();
        Self {
            path,
            actor_type: state.actor_type.map(|name| name()),
            is_dynamic: state.is_dynamic,
            status: state.status,
            health: rare.map(|rare| rare.health.clone()).unwrap_or_default(),
            depth: if state.status == Status::Stopped { 0 } else { depth },
            handled,
            unhandled: state.unhandled,
            restarts: state.restarts,
            stalls: rare.map_or(0, |rare| rare.stalls),
            last_failure: rare.and_then(|rare| rare.last_failure.clone()),
            failed_at: rare.and_then(|rare| rare.failed_at),
            children,
        }
    }

    /// This member and everything under it, parents first.
    pub fn iter(&self) -> impl Iterator<Item = &Self> {
        let mut stack = vec![self];
        std::iter::from_fn(move || {
            let next = stack.pop()?;
            stack.extend(next.children.iter().rev());
            Some(next)
        })
    }
}
