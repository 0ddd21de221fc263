//! The actor that passes a node's requests to the database.
//!
//! Its handler never waits: statements run as background work, over the pool.

mod looking;
mod requests;

use std::rc::Rc;

use callboard_runtime::{Actor, BoxError, Clock, Context, Handle, Report, Timer};
use callboard_space::engine::{ROSTER, Request};
use tokio::sync::Notify;

use self::requests::Requests;
use super::address::Address;
use super::database::Database;
use super::pace::Pace;
use super::space::Space;
use super::survey::Figures;
use super::watchers::Watchers;
use super::{Settings, hints, micros, schema};

pub(super) struct Engine {
    space: Rc<Space>,
    /// Tells its own notifications from others'.
    node: Rc<str>,
    requests: Requests,
    watchers: Watchers,
    pace: Pace,
    timer: Timer,
    /// As of the last survey.
    figures: Figures,
    expired: u64,
}

impl Engine {
    pub async fn open(address: Address, settings: Settings) -> Result<Self, BoxError> {
        let (database, clock) = (Database::new(address, settings), Clock::default());
        let identity = schema::open(&database, settings).await?;
        let (kinds, chores, requests, timer, expired) = Default::default();
        let space = Rc::new(Space { database, identity, kinds, chores });
        // From the wall clock, so that versions also rise from one incarnation to the next.
        let since_epoch = clock.wall().duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
        let mut watchers = Watchers::new(micros(since_epoch).cast_unsigned());
        let figures = space.figures().await?;
        watchers.note(&figures);
        let (node, pace) = (format!("{:x}", fastrand::u64(..)).into(), Pace::new(clock.now()));
        Ok(Self { space, node, requests, watchers, pace, timer, figures, expired })
    }

    /// Begins whatever can begin.
    fn proceed(&mut self, cx: &mut Context<Self>) {
        self.start_lanes(cx);
        self.look_when_due(cx);
    }

    fn await_hint(&self, hints: Rc<Notify>, cx: &mut Context<Self>) {
        let hint = async move {
            hints.notified().await;
            hints
        };
        cx.when(hint, async |this, hints, cx| {
            this.pace.has_hint = true;
            this.look_when_due(cx);
            this.await_hint(hints, cx);
        });
    }
}

impl Actor for Engine {
    type Message = Request;
    type Handle = Handle<Request>;

    async fn handle(&mut self, request: Request, cx: &mut Context<Self>) {
        self.accept(request, cx);
    }

    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        let (space, node, hints) = (self.space.clone(), self.node.clone(), Rc::new(Notify::new()));
        self.await_hint(hints.clone(), cx);
        let upkeep = async move {
            let listening = hints::listen(&space.database.address, &node, &hints);
            tokio::join!(listening, space.chores.run(&space.database));
        };
        cx.when(upkeep, async |_, (), _| {});
        self.proceed(cx);
        Ok(())
    }

    async fn emptied(&mut self, cx: &mut Context<Self>) {
        self.proceed(cx);
    }

    async fn batch_limit(&mut self, cx: &mut Context<Self>) {
        self.proceed(cx);
    }

    async fn stopping(&mut self, cx: &mut Context<Self>) {
        self.start_lanes(cx);
    }

    fn report(&self) -> Report {
        let status = callboard_space::SpaceStatus { expired: self.expired, ..self.figures.status };
        let report = status.report().field("capacity", self.space.identity.capacity);
        let report = report.field("waiting callers", self.watchers.count());
        let report = report.field("database", &*self.space.database.address.shown);
        let mut kinds =
            Vec::from_iter(self.figures.kinds.iter().filter(|(name, _)| *name != ROSTER));
        kinds.sort_by_key(|(name, _)| *name);
        kinds.into_iter().fold(report, |report, (name, kind)| {
            report.field(format!("type {name}"), Report::default().field("entries", kind.entries))
        })
    }
}
