//! Children that run on one node at a time.

use std::sync::Arc;

use callboard_bundle::wire::Remote;
use callboard_bundle::{BundleError, BundleHandle, Service};
use callboard_runtime::{
    Actor, ActorHandle, BoxError, Child, Context, Handle, IntoChild, Report, Spawner, Supervisor,
};
use callboard_space::SpaceHandle;
use futures_util::future::LocalBoxFuture;

use super::{Part, Roster, Wiring};

const INSTANCE: &str = "instance";

/// One node's time as the holder of a singleton.
///
/// A node that is paused cannot know that it has been replaced, so a singleton may act once more when
/// it wakes. These keep that from doing harm.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tenure {
    /// Greater for each later holder. Give it to whatever you change, so that it can refuse an earlier one.
    pub token: u64,
    /// The whole space. It can change nothing once this node has lost its place.
    pub space: SpaceHandle,
}

type Make<H> = Arc<dyn Fn(Tenure) -> Child<H> + Send + Sync>;
type Expose<H> =
    for<'a> fn(&'a BundleHandle, &'a str, &'a H) -> LocalBoxFuture<'a, Result<(), BundleError>>;

pub(super) fn expose<'a, H: ActorHandle<Message: Remote>>(
    bundle: &'a BundleHandle,
    name: &'a str,
    handle: &'a H,
) -> LocalBoxFuture<'a, Result<(), BundleError>> {
    Box::pin(async { bundle.expose(name, Service::running(handle.clone())).await.map(drop) })
}

/// A subtree with a keeper, and the instance while this node holds the seat.
pub(super) fn part<K, C: IntoChild<K, Handle: Send + 'static>>(
    name: &str,
    make: impl Fn(Tenure) -> C + Send + Sync + 'static,
    expose: Option<Expose<C::Handle>>,
) -> Part {
    let (own, make): (String, Make<_>) =
        (name.into(), Arc::new(move |tenure| make(tenure).into_child()));
    let subtree = move |wiring: &Wiring| {
        let mut tree = Supervisor::subtree();
        let (stop_within, wiring, spawner) = (wiring.lease, wiring.clone(), tree.spawner());
        let keeper = move || {
            let (name, wiring, spawner, make) =
                (own.clone(), wiring.clone(), spawner.clone(), make.clone());
            Keeper { name, wiring, spawner, make, expose, running: None }
        };
        tree.child("keeper", Child::new(keeper).stop_within(stop_within));
        Child::new(tree).map_handle(drop)
    };
    (name.into(), Box::new(subtree))
}

struct Keeper<H> {
    name: String,
    wiring: Wiring,
    spawner: Spawner,
    make: Make<H>,
    expose: Option<Expose<H>>,
    /// The tenure's token, and the handle that keeps its instance alive.
    running: Option<(u64, H)>,
}

impl<H: 'static> Keeper<H> {
    async fn follow(&mut self, roster: &Roster) -> Result<(), BoxError> {
        let token = roster.me().and_then(|me| me.singletons.get(&self.name).copied());
        if token == self.running.as_ref().map(|(token, _)| *token) {
            return Ok(());
        }
        self.end_instance().await;
        let (Some(token), Some(session)) = (token, roster.own) else { return Ok(()) };
        let Wiring { node, lease, bundle, .. } = &self.wiring;
        let instance = (self.make)(Tenure { token, space: node.space().fenced_by(session) });
        // It must be gone before the session that the node has given up runs out.
        let handle = self.spawner.spawn(INSTANCE, instance.stop_within(*lease / 5))?;
        if let Some(expose) = self.expose {
            expose(bundle, &self.name, &handle).await?;
        }
        self.running = Some((token, handle));
        Ok(())
    }

    async fn end_instance(&mut self) {
        if let Err(error) = self.spawner.stop(INSTANCE).await {
            tracing::warn!(singleton = self.name, %error, "a singleton did not stop cleanly");
        }
        self.running = None;
        if self.expose.is_some() {
            // It is there if this incarnation or an earlier one has run the instance.
            let _ = self.wiring.bundle.remove(&self.name).await;
        }
    }
}

impl<H: 'static> Actor for Keeper<H> {
    type Message = !;
    type Handle = Handle<!>;

    async fn handle(&mut self, never: !, _: &mut Context<Self>) {
        match never {}
    }

    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        self.wiring
            .node
            .wishes
            .send_modify(|wishes| _ = wishes.singletons.insert(self.name.clone()));
        cx.stream(self.wiring.node.changes(), async |this, _, cx| {
            if let Err(error) = this.follow(&this.wiring.node.roster()).await {
                cx.fail(error);
            }
        });
        Ok(())
    }

    async fn stopping(&mut self, _: &mut Context<Self>) {
        self.end_instance().await;
        let Wiring { node, lease, .. } = &self.wiring;
        node.wishes.send_modify(|wishes| _ = wishes.singletons.remove(&self.name));
        // A next incarnation must not find the seat that is being given up.
        let is_released =
            |roster: &Roster| roster.me().is_none_or(|me| !me.singletons.contains_key(&self.name));
        let _ = tokio::time::timeout(*lease * 3 / 4, node.roster_where(is_released)).await;
    }

    fn report(&self) -> Report {
        Report::default()
            .field("state", if self.running.is_some() { "running here" } else { "standing by" })
    }
}
