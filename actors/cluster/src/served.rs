//! A space as a remote service: its requests, the end that serves them and the end that sends them.

use std::cell::Cell;
use std::time::Duration;

use callboard_endpoint::{Endpoint, Limits, Remote};
use callboard_runtime::{
    Actor, ActorHandle, BoxError, Child, Context, Handle, Placement, Reply, Report, Restarts,
    Supervisor, service,
};
use callboard_space::engine::{
    Beat, Commit, Find, Finding, MOST_WATCHERS, Query, Request, Roll, Settle, Sweep, Watch,
};
use callboard_space::{SpaceError, SpaceHandle, SpaceStatus};

/// Its name changes with the protocol, so that two releases which differ refuse each other.
const SERVICE: &str = "space-1";
/// A link does not stop until its calls have been answered, even those that nobody waits for any more.
const LONGEST_WATCH: Duration = Duration::from_secs(1);

/// An endpoint through which other processes use `space`, by [`Engine::at`](crate::Engine::at) its
/// URL. Give it a port and a [`bearer`](Endpoint::bearer) token, and add it after the space.
pub fn serve(space: &SpaceHandle) -> Endpoint {
    let engine = space.engine().clone();
    // Each consumer that waits has a call in hand.
    let (per_socket, outstanding) = (MOST_WATCHERS, 2 * MOST_WATCHERS);
    let limits = Limits { body: 64 << 20, per_socket, outstanding, ..Limits::default() };
    Endpoint::new().limits(limits).expose(SERVICE, move || Served(engine.clone()))
}

struct Served(Handle<Request>);

#[service(crate = callboard_runtime, remote = callboard_bundle)]
impl Served {
    pub async fn commit(&self, commit: Commit, reply: Reply<Result<(), SpaceError>>) {
        pass(&self.0, Request::Commit(commit, reply)).await;
    }

    pub async fn find(&self, find: Find, reply: Reply<Result<Finding, SpaceError>>) {
        pass(&self.0, Request::Find(find, reply)).await;
    }

    pub async fn sweep(
        &self,
        query: Query,
        sweep: Sweep,
        session: Option<u64>,
        reply: Reply<Result<u64, SpaceError>>,
    ) {
        pass(&self.0, Request::Sweep(query, sweep, session, reply)).await;
    }

    pub async fn watch(&self, watch: Watch, reply: Reply<Result<u64, SpaceError>>) {
        pass(&self.0, Request::Watch(watch, reply)).await;
    }

    pub async fn status(&self, reply: Reply<Result<SpaceStatus, SpaceError>>) {
        pass(&self.0, Request::Status(reply)).await;
    }

    pub async fn beat(&self, beat: Beat, reply: Reply<Result<Roll, SpaceError>>) {
        pass(&self.0, Request::Beat(beat, reply)).await;
    }
}

/// A message that is refused is dropped with its reply, which tells its caller.
async fn pass<M>(to: &Handle<M>, message: M) {
    let _ = to.tell(message).await;
}

/// The space that is served at `url`.
pub(crate) fn client(url: &str, token: Option<&str>) -> Child<SpaceHandle> {
    let remote = token.into_iter().fold(Remote::at(url), Remote::bearer);
    let mut tree = Supervisor::subtree().restarts(Restarts::forever());
    let link: ServedHandle = tree.child("link", remote.service(SERVICE));
    let engine = tree.child("engine", move || Sender {
        link: link.clone(),
        status: SpaceStatus::default(),
        is_read: Cell::new(false),
    });
    // Heartbeats go through it, so no other actor's handler may hold it up.
    Child::new(tree).placement(Placement::Own).map_handle(|_| SpaceHandle::on_engine(engine))
}

struct Sender {
    link: ServedHandle,
    /// It is kept fresh only while someone reads reports.
    status: SpaceStatus,
    is_read: Cell<bool>,
}

impl Sender {
    /// Entries that arrive after their taker has left go back, with no attempt used.
    async fn find(
        &self,
        find: Find,
        reply: Reply<Result<Finding, SpaceError>>,
        cx: &mut Context<Self>,
    ) {
        let answer = match self.link.find(find).send().await {
            Ok(answer) => answer,
            Err(error) => return reply.fail(error),
        };
        cx.spawn(answer, async |this, answer, _| match answer {
            Ok(Ok(Finding { token: token @ 1.., .. })) if !reply.is_awaited() => {
                let commit = Commit { lease: Some((token, Settle::Release)), ..Commit::default() };
                pass(this.link.raw(), ServedMessage::Commit { commit, reply: Reply::none() }).await;
            }
            Ok(finding) => reply.send(finding),
            Err(error) => reply.fail(error),
        });
    }
}

impl Actor for Sender {
    type Message = Request;
    type Handle = Handle<Request>;

    async fn handle(&mut self, request: Request, cx: &mut Context<Self>) {
        let message = match request {
            Request::Commit(commit, reply) => ServedMessage::Commit { commit, reply },
            Request::Sweep(query, sweep, session, reply) => {
                ServedMessage::Sweep { query, sweep, session, reply }
            }
            Request::Watch(watch, reply) => {
                let watch = Watch { within: watch.within.min(LONGEST_WATCH), ..watch };
                ServedMessage::Watch { watch, reply }
            }
            Request::Status(reply) => ServedMessage::Status { reply },
            Request::Beat(beat, reply) => ServedMessage::Beat { beat, reply },
            Request::Find(find, reply) => return self.find(find, reply, cx).await,
            Request::Export(..) => {
                let rule = "a backlog can be moved only by the process that holds its space";
                return request.refuse(SpaceError::Refused(rule.into()));
            }
        };
        pass(self.link.raw(), message).await;
    }

    fn report(&self) -> Report {
        self.is_read.set(true);
        self.status.report()
    }

    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        cx.every(Duration::from_secs(1), async |this, cx| {
            if this.is_read.take() {
                let link = this.link.clone();
                cx.when(async move { link.status().await }, async |this, status, _| {
                    if let Ok(Ok(status)) = status {
                        this.status = status;
                    }
                });
            }
        });
        // So that a wrong URL or token fails the start.
        match self.link.status().await {
            Ok(status) => Ok(status.map(|status| self.status = status)?),
            Err(error) => {
                let why =
                    error.fault.as_ref().map_or_else(|| error.to_string(), ToString::to_string);
                Err(format!("the space cannot be reached: {why}").into())
            }
        }
    }
}
