//! The actor that stores pushes and feeds the courier.
//!
//! It has at most one write in flight, which all its lanes share. When a write fails in a way that
//! may have left it on disk, the actor fails, and its next incarnation loads what is really there.
//!
//! Whatever changes a lane calls `refresh` on it, and then `advance` starts what has become due.

mod attempts;
mod commit;
mod dispatch;
mod flush;
mod inspection;
mod intake;
mod letters;
mod refresh;
mod removal;
mod routing;
mod slot;
mod trimming;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use callboard_priority::{Order, Seat, Turns};
use callboard_runtime::Timer;
use callboard_runtime::{
    BoxError, Clock, Context, Deadlines, Inquiry, Reply, Report, guarded, service,
};
use callboard_store::Keyspace;
use callboard_store::queue::{LaneRecord, Packer, Queue, QueueRecord};
use callboard_store::timeline::Timeline;
use parking_lot::Mutex;

use self::commit::Commit;
use self::dispatch::Dispatch;
pub(super) use self::intake::{Push, Pushed};
pub(super) use self::letters::Sweep;
use self::letters::{Sweeps, Swept};
use self::routing::Resolving;
use self::slot::{Slot, Totals};
use self::trimming::Trimming;
use super::cutter::CutterHandle;
use super::ids::Ids;
use super::route::{Defaults, Orders, Resolver, Route};
use super::{LaneStatus, Letters, OutboxError, OutboxStatus, PushError};
use crate::courier::CourierHandle;
use crate::{Backlog, Event, Lane, Trim};

pub(super) type OnEvent = Arc<dyn Fn(Event<'_>) + Send + Sync>;

#[derive(Clone)]
pub(super) struct Parts {
    pub cutter: CutterHandle,
    pub courier: CourierHandle,
    pub defaults: Defaults,
    pub orders: Arc<Mutex<Orders>>,
    pub catch_all: Option<Arc<Route>>,
    pub resolver: Option<Resolver>,
    /// On a shared store.
    pub quota: Option<u64>,
    pub trim: Option<Trim>,
    pub in_flight: usize,
    pub remembered_ids: usize,
    pub on_event: Option<OnEvent>,
}

impl Parts {
    fn tell(&self, event: Event<'_>) {
        if let Some(on_event) = &self.on_event
            && let Err(panic) = guarded(|| on_event(event))
        {
            tracing::error!(%panic, "an outbox's `on_event` failed");
        }
    }
}

pub(super) struct OutboxActor {
    parts: Parts,
    queue: Queue,
    packer: Packer,
    record: QueueRecord,
    /// The store's room for rows.
    capacity: u64,
    ids: Ids,
    timeline: Timeline,
    lanes: Turns<Slot>,
    tags: HashMap<Arc<str>, Seat>,
    /// Loaded, and not yet seated.
    stored: Vec<LaneRecord>,
    totals: Totals,
    /// Why lanes are not delivering.
    troubles: BTreeMap<Arc<str>, String>,
    health_is_stale: bool,
    deadlines: Deadlines<Due>,
    timer: Timer,
    commit: Commit,
    dispatch: Dispatch,
    resolving: Resolving,
    trimming: Trimming,
    sweeps: Sweeps,
    stopping: bool,
}

enum Due {
    Lane(Seat),
    Resolve(Seat),
    Save,
    RetryStore,
    RetryTrim,
}

#[service(crate = callboard_runtime)]
impl OutboxActor {
    pub async fn load(keyspace: Keyspace, parts: Parts) -> Result<Self, BoxError> {
        let queue = Queue::open(keyspace).await?;
        let (record, stored) = queue.load().await?;
        let capacity = queue.store().usage().await?.capacity;
        Ok(Self {
            ids: Ids::new(queue.ids().await?, parts.remembered_ids, capacity),
            packer: queue.packer(),
            timeline: Timeline::resume(Clock::default(), None, None),
            lanes: Turns::new(Order::Smooth),
            tags: HashMap::new(),
            totals: Totals::default(),
            troubles: BTreeMap::new(),
            health_is_stale: false,
            deadlines: Deadlines::new(),
            timer: Timer::default(),
            commit: Commit::new(record),
            dispatch: Dispatch::default(),
            resolving: Resolving::default(),
            trimming: Trimming::default(),
            sweeps: Sweeps::default(),
            stopping: false,
            parts,
            queue,
            record,
            capacity,
            stored,
        })
    }

    pub(super) fn push(
        &mut self,
        tag: Arc<str>,
        push: Push,
        reply: Reply<Result<Pushed, PushError>>,
    ) {
        self.take_push(tag, push, reply);
    }

    pub(super) fn flush(&mut self, tag: Option<Arc<str>>, reply: Reply<Result<(), OutboxError>>) {
        self.take_flush(tag, reply);
    }

    pub(super) fn set_lane(&mut self, tag: Arc<str>, lane: Lane) -> Result<(), OutboxError> {
        self.set_route(tag, lane).map_err(OutboxError::Refused)
    }

    pub(super) fn remove_lane(&mut self, tag: Arc<str>, backlog: Backlog, reply: Reply<()>) {
        self.remove_route(&tag, backlog, reply);
    }

    pub(super) fn set_paused(
        &mut self,
        tag: Option<Arc<str>>,
        paused: bool,
    ) -> Result<(), OutboxError> {
        self.pause(tag, paused).map_err(OutboxError::Refused)
    }

    pub(super) fn network_changed(&mut self) {
        self.hurry(|slot| slot.pace.is_offline());
    }

    pub(super) fn sweep(
        &mut self,
        which: Letters,
        sweep: Sweep,
        reply: Reply<Result<Swept, OutboxError>>,
    ) {
        self.take_sweep(which, sweep, |swept| reply.send(swept));
    }

    pub(super) fn status(&self) -> OutboxStatus {
        let mut status = OutboxStatus::default();
        status.add(&slot::figures(&self.record.retired));
        self.lanes.iter().for_each(|(_, slot)| status.add(&self.lane_status(slot).figures));
        OutboxStatus { last_error: self.trouble(), ..status }
    }

    pub(super) fn lanes(&self, tag: Option<Arc<str>>) -> Vec<LaneStatus> {
        let mut lanes: Vec<_> = self
            .seats(tag.as_deref())
            .into_iter()
            .filter_map(|seat| self.lanes.get(seat))
            .map(|slot| self.lane_status(slot))
            .collect();
        lanes.sort_unstable_by(|a, b| a.tag.cmp(&b.tag));
        lanes
    }

    #[hook]
    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        self.parts.cutter.begin().await?;
        self.parts.courier.begin().await?;
        let latest = self.stored.iter().map(|lane| lane.written).max();
        self.timeline = Timeline::resume(cx.clock().clone(), latest, self.record.clock_lead);
        self.seat_lanes()?;
        self.trim_at_start();
        self.await_age(cx);
        self.await_network(cx);
        self.advance(cx).await;
        Ok(())
    }

    #[hook]
    async fn emptied(&mut self, cx: &mut Context<Self>) {
        self.advance(cx).await;
    }

    #[hook]
    async fn batch_limit(&mut self, cx: &mut Context<Self>) {
        self.advance(cx).await;
    }

    #[hook]
    async fn stopping(&mut self, cx: &mut Context<Self>) {
        self.stopping = true;
        self.give_last_chance(cx);
        self.advance(cx).await;
    }

    #[hook]
    fn stopped(&mut self, cx: &mut Context<Self>) {
        match self.totals.backlog.items {
            0 => {}
            1 => cx.leave_note("1 item is on disk, to be delivered after the next start"),
            pending => cx.leave_note(format!(
                "{pending} items are on disk, to be delivered after the next start"
            )),
        }
    }

    #[hook]
    fn report(&self) -> Report {
        self.describe()
    }

    #[hook]
    async fn inquired(&mut self, inquiry: Inquiry, cx: &mut Context<Self>) {
        self.take_inquiry(inquiry, cx.clock().wall());
        self.advance(cx).await;
    }
}

impl OutboxActor {
    /// The lane with this tag, if there is one, or all of them.
    fn seats(&self, tag: Option<&str>) -> Vec<Seat> {
        match tag {
            Some(tag) => Vec::from_iter(self.tags.get(tag).copied()),
            None => self.lanes.iter().map(|(seat, _)| seat).collect(),
        }
    }

    /// Starts whatever is due and not under way.
    async fn advance(&mut self, cx: &mut Context<Self>) {
        if !self.stopping {
            self.resolve(cx);
            self.trim(cx);
            self.empty_removed(cx);
            self.sweep_letters(cx);
            self.deliver(cx);
        }
        if let Err(error) = self.write(cx).await {
            cx.fail(error);
        }
        self.publish_health(cx);
        self.timer.set(
            self.deadlines.next(),
            cx,
            |this| &mut this.timer,
            async |this, cx| {
                let now = cx.clock().now();
                while let Some(due) = this.deadlines.pop(now) {
                    match due {
                        Due::Lane(seat) => this.refresh(seat),
                        Due::Resolve(seat) => this.resolve_again(seat),
                        Due::Save => this.commit.save_now(),
                        Due::RetryStore => this.retry_store(),
                        Due::RetryTrim => this.retry_trim(),
                    }
                }
                Box::pin(this.advance(cx)).await;
            },
        );
    }
}
