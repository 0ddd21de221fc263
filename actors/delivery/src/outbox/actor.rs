//! The actor that stores pushes and feeds the courier.
//!
//! It has at most one write, one read and one delivery in flight. Pushes that arrive during a write
//! share the next. When anything goes wrong with the store it fails, since a failed write may have
//! happened, and its next incarnation loads what is really there.

use std::collections::VecDeque;
use std::time::Duration;

use callboard_runtime::{ActorHandle, BoxError, Context, Health, Reply, Report, Task, service};
use callboard_store::queue::{Closed, Items, ItemsBuilder, LaneRecord, Queue};
use callboard_store::{Keyspace, StoreError};
use tokio::sync::OwnedSemaphorePermit;

use super::lane::Lane;
use super::pushes::Pushes;
use super::{OutboxStatus, PushError};
use crate::batch::Framing;
use crate::batcher::BatcherHandle;
use crate::batching::Cut;
use crate::courier::{CourierHandle, Errand};

/// The tag of the lane that items without one go to.
const DEFAULT_LANE: &str = "";
/// How long a delivery waits for a push to share its commit with. A crash in this time repeats it.
const SAVE_WITHIN: Duration = Duration::from_millis(5);
/// How long a stop waits for an attempt in flight. Its batch is kept either way; waiting only
/// spares the destination a repeat.
const LAST_CHANCE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(super) struct Parts {
    pub batcher: BatcherHandle,
    pub courier: CourierHandle,
    pub framing: Framing,
    pub quota: u64,
}

pub(super) struct OutboxActor {
    parts: Parts,
    lane: Lane,
    pushes: Pushes,
    /// Callers of `flush`, and the number of items that each waits to see delivered.
    flushes: VecDeque<(u64, Reply<Result<(), StoreError>>)>,
    /// Items in the write in flight, if there is one.
    writing: Option<u64>,
    reading: bool,
    delivery: Option<Task>,
    /// Gives up on the delivery during a stop.
    last_chance: Option<Task>,
    stopping: bool,
    save_timer_is_set: bool,
    wanted: Wanted,
    damage: Option<StoreError>,
    /// Why the current batch has not been delivered.
    last_error: Option<String>,
}

/// Reasons for a write other than pushes.
#[derive(Default)]
struct Wanted {
    close_by_age: bool,
    save: bool,
}

#[service(crate = callboard_runtime)]
impl OutboxActor {
    pub async fn load(keyspace: Keyspace, parts: Parts) -> Result<Self, BoxError> {
        let queue = Queue::open(keyspace).await?;
        let codec = parts.framing.name;
        let mut record =
            queue.lane(DEFAULT_LANE).await?.unwrap_or_else(|| LaneRecord::new(DEFAULT_LANE, codec));
        if record.encoding != codec && record.head < record.next {
            let stored = record.encoding;
            return Err(format!(
                "the backlog was stored with the codec {stored:?}, so deliver it with that before changing to {codec:?}"
            )
            .into());
        }
        record.encoding = codec.into();
        Ok(Self {
            lane: Lane::new(queue, record, parts.framing),
            parts,
            pushes: Pushes::default(),
            flushes: VecDeque::new(),
            writing: None,
            reading: false,
            delivery: None,
            last_chance: None,
            stopping: false,
            save_timer_is_set: false,
            wanted: Wanted::default(),
            damage: None,
            last_error: None,
        })
    }

    pub(super) fn push(
        &mut self,
        items: ItemsBuilder,
        room: OwnedSemaphorePermit,
        reply: Reply<Result<(), PushError>>,
    ) {
        self.pushes.add(items, room, reply);
    }

    pub(super) fn flush(&mut self, reply: Reply<Result<(), StoreError>>) {
        if self.flushes.len().is_power_of_two() {
            self.flushes.retain(|(_, reply)| reply.is_awaited());
        }
        let target = self.lane.accepted() + self.writing.unwrap_or(0) + self.pushes.count();
        self.flushes.push_back((target, reply));
    }

    pub(super) fn status(&self) -> OutboxStatus {
        let (accepted, delivered) = (self.lane.accepted(), self.lane.delivered());
        OutboxStatus {
            accepted,
            delivered,
            pending: accepted - delivered,
            bytes: self.lane.charged(),
            full: self.is_full(),
            last_error: self.damage.as_ref().map(ToString::to_string).or(self.last_error.clone()),
        }
    }

    #[hook]
    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        self.parts.batcher.begin().await?;
        // The batch that an earlier run left open has waited long enough.
        if let count @ 1.. = self.lane.unbatched() as u32 {
            self.start_write(
                Pushes::default(),
                Items::default(),
                vec![Cut { count, closed: Closed::Flush }],
                cx,
            );
        }
        self.await_age(cx);
        cx.stream(self.parts.courier.monitor(), async |this, exit, _| {
            if let Some(exit) = exit {
                this.last_error = Some(format!("the destination's code failed: {}", exit.reason));
            }
        });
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
        if let Some(delivery) = self.delivery.clone() {
            let wait = if self.last_error.is_some() { Duration::ZERO } else { LAST_CHANCE };
            self.last_chance =
                Some(cx.spawn(cx.clock().sleep(wait), async move |_, (), _| delivery.cancel()));
        }
        self.advance(cx).await;
    }

    #[hook]
    fn stopped(&mut self, cx: &mut Context<Self>) {
        self.pushes.answer(|| Err(PushError::FullAtStop));
        match self.status().pending {
            0 => {}
            1 => cx.leave_note("1 item is on disk, to be delivered after the next start"),
            pending => cx.leave_note(format!(
                "{pending} items are on disk, to be delivered after the next start"
            )),
        }
    }

    #[hook]
    fn report(&self) -> Report {
        let OutboxStatus { accepted, delivered, pending, bytes, last_error, .. } = self.status();
        let report = Report::default().field("accepted", accepted).field("delivered", delivered);
        let report =
            report.field("pending", pending).field("bytes", bytes).field("quota", self.parts.quota);
        last_error.into_iter().fold(report, |report, error| report.field("last error", error))
    }
}

impl OutboxActor {
    fn is_full(&self) -> bool {
        self.lane.charged() >= self.parts.quota
    }

    /// Starts whatever is due and not in flight.
    async fn advance(&mut self, cx: &mut Context<Self>) {
        if !self.stopping {
            self.deliver(cx);
            self.read(cx);
        }
        self.answer_flushes();
        if self.writing.is_none()
            && let Err(error) = self.write(cx).await
        {
            cx.fail(error);
        }
    }

    fn answer_flushes(&mut self) {
        // Behind damage, only what is already in memory can still be delivered.
        let stuck = self.damage.as_ref().filter(|_| self.delivery.is_none());
        let delivered = self.lane.delivered();
        while let Some((target, reply)) =
            self.flushes.pop_front_if(|(target, _)| *target <= delivered || stuck.is_some())
        {
            reply.send(stuck.filter(|_| target > delivered).cloned().map_or(Ok(()), Err));
        }
    }

    async fn write(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        let mut pushes =
            if self.is_full() { Pushes::default() } else { std::mem::take(&mut self.pushes) };
        self.wanted.save |= self.stopping;
        let wanted = std::mem::take(&mut self.wanted);
        let save = wanted.save && self.lane.has_unsaved_progress();
        let items = pushes.take_items();
        let mut cuts = Vec::new();
        // Only delivery makes room, so a full outbox does not wait for its open batch either.
        let batched = self.lane.accepted() - self.lane.unbatched();
        let flush =
            self.is_full() || self.flushes.back().is_some_and(|(target, _)| *target > batched);
        if items.count() > 0 || wanted.close_by_age || (flush && self.lane.unbatched() > 0) {
            let added = self.parts.batcher.add(items.clone(), flush).await?;
            cuts = added.ok_or("the batcher was restarted")?;
        }
        if wanted.close_by_age {
            self.await_age(cx);
        }
        if items.count() > 0 || !cuts.is_empty() || save {
            self.start_write(pushes, items, cuts, cx);
        }
        Ok(())
    }

    fn start_write(
        &mut self,
        mut pushes: Pushes,
        items: Items,
        cuts: Vec<Cut>,
        cx: &mut Context<Self>,
    ) {
        self.writing = Some(items.count() as u64);
        let write = self.lane.write(items, cuts, cx.clock().wall());
        cx.spawn(write, async move |this, written, cx| match written {
            Ok(written) => {
                this.lane.apply(written);
                this.writing = None;
                // The disk gets its next write first, and works while the pushers are woken.
                this.advance(cx).await;
                cx.spawn(async move { pushes.answer(|| Ok(())) }, async |_, (), _| {});
            }
            Err(error) => {
                let failed = || Err(PushError::Store(error.clone()));
                pushes.answer(failed);
                this.pushes.answer(failed);
                cx.fail(error);
            }
        });
    }

    fn await_age(&self, cx: &mut Context<Self>) {
        let batcher = self.parts.batcher.clone();
        // An error means that the batcher was restarted, which the next write finds out.
        cx.when(async move { batcher.due().no_timeout().await }, async |this, _, cx| {
            this.wanted.close_by_age = true;
            this.advance(cx).await;
        });
    }

    fn read(&mut self, cx: &mut Context<Self>) {
        if self.reading || self.damage.is_some() {
            return;
        }
        let Some(read) = self.lane.read() else { return };
        self.reading = true;
        cx.when(read, async |this, read, cx| {
            this.reading = false;
            match read.and_then(|read| this.lane.take_in(read)) {
                Ok(()) => {}
                Err(damage @ StoreError::Damaged(_)) => {
                    tracing::error!(actor = %cx.path(), %damage, "delivery cannot go past this point");
                    cx.set_health(Health::Failing(damage.to_string()));
                    this.damage = Some(damage);
                }
                Err(error) => return cx.fail(error),
            }
            this.advance(cx).await;
        });
    }

    fn deliver(&mut self, cx: &mut Context<Self>) {
        if self.delivery.is_some() {
            return;
        }
        let Some(batch) = self.lane.batch() else { return };
        let courier = self.parts.courier.clone();
        let delivery = async move { courier.call(|reply| Errand(batch, reply)).no_timeout().await };
        let delivery = cx.spawn(delivery, async |this, delivered, cx| {
            this.delivery = None;
            this.last_chance.take().inspect(Task::cancel);
            match delivered {
                Ok(Ok(())) => this.finish(cx),
                Ok(Err(why)) => this.last_error = Some(why),
                Err(error) if error.never_ran() && !this.stopping => return cx.fail(error),
                // The courier was restarted. The batch is still the current one.
                Err(_) => {}
            }
            this.advance(cx).await;
        });
        self.delivery = Some(delivery);
    }

    fn finish(&mut self, cx: &mut Context<Self>) {
        self.lane.finish();
        self.last_error = None;
        if !std::mem::replace(&mut self.save_timer_is_set, true) {
            cx.after(SAVE_WITHIN, async |this, cx| {
                (this.save_timer_is_set, this.wanted.save) = (false, true);
                this.advance(cx).await;
            });
        }
    }
}
