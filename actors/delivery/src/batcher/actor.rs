//! The actor that holds a batcher's items and offers its batches.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use callboard_runtime::Timer;
use callboard_runtime::{
    Actor, Backoff, Context, DeadlineId, Deadlines, Handle, Health, Outcome, Reply, Report, Task,
    catch_panic,
};
use callboard_store::queue::Closed;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{AnyListener, Batched, OnUndelivered, Receives};
use crate::batching::{End, OpenBatch, Rules};

/// How long a stop gives the listeners to take what is held.
pub(super) const FINISH_WITHIN: Duration = Duration::from_secs(4);
/// A route holds two batches and this many items more, and at most [`MOST_HELD`].
const SPARE_ROOM: usize = 4096;
const MOST_HELD: usize = 1 << 20;
/// A batch whose listener has panicked this often is given up, so that the rest can go.
const MOST_PANICS: u32 = 3;

/// The settings, which the handles read too.
pub(super) struct Shared<T> {
    pub routes: HashMap<Arc<str>, Arc<Route<T>>>,
    pub catch_all: Option<Arc<Route<T>>>,
    pub size: Option<fn(&T) -> usize>,
    pub backoff: Backoff,
    pub on_undelivered: Option<OnUndelivered<T>>,
}

pub(super) struct Route<T> {
    rules: Rules<T>,
    listener: AnyListener<T>,
    /// Bounds its items, from their push until their batch is dealt with.
    pub room: Arc<Semaphore>,
}

impl<T> Route<T> {
    pub fn new(rules: Rules<T>, listener: AnyListener<T>) -> Self {
        let room = (2 * rules.batching.most_items().min(MOST_HELD) + SPARE_ROOM).min(MOST_HELD);
        Self { rules, listener, room: Arc::new(Semaphore::new(room)) }
    }
}

pub(super) enum Message<T> {
    Push(Arc<str>, T, OwnedSemaphorePermit),
    Flush(Reply<()>),
}

pub(super) struct BatcherActor<T> {
    shared: Arc<Shared<T>>,
    /// A tag of the catch-all is here only while it holds items.
    tags: HashMap<Arc<str>, Tag<T>>,
    deadlines: Deadlines<Arc<str>>,
    timer: Timer,
    /// Batches are numbered as they close. These are not dealt with yet.
    unfinished: BTreeSet<u64>,
    closed: u64,
    /// Each waits for the batches up to its number.
    flushes: VecDeque<(u64, Reply<()>)>,
    undelivered: u64,
    failing: usize,
    /// Gives up on the listeners during a stop.
    last_chance: Option<Task>,
}

struct Tag<T> {
    route: Arc<Route<T>>,
    open: OpenBatch<T>,
    items: Vec<T>,
    room: Option<OwnedSemaphorePermit>,
    deadline: Option<DeadlineId>,
    batches: VecDeque<(u64, Batched<T>, Option<OwnedSemaphorePermit>)>,
    /// `None` before its first batch, while it is in a call, and after a panic.
    listener: Option<Box<dyn Receives<T>>>,
    call: Option<Task>,
    failures: u32,
    panics: u32,
}

impl<T> BatcherActor<T> {
    pub fn new(shared: Arc<Shared<T>>) -> Self {
        let (tags, deadlines, timer, unfinished, flushes) = Default::default();
        Self {
            shared,
            tags,
            deadlines,
            timer,
            unfinished,
            closed: 0,
            flushes,
            undelivered: 0,
            failing: 0,
            last_chance: None,
        }
    }

    fn give_up(&mut self, batch: Batched<T>, why: &str) {
        tracing::warn!(
            tag = batch.tag(),
            items = batch.len(),
            why,
            "a batcher could not deliver a batch"
        );
        self.undelivered += batch.len() as u64;
        if let Some(keep) = &self.shared.on_undelivered
            && catch_unwind(AssertUnwindSafe(|| keep(batch, why))).is_err()
        {
            tracing::error!("a batcher's `on_undelivered` panicked");
        }
    }

    fn give_up_all(&mut self, why: &str) {
        for (tag, Tag { items, batches, .. }) in std::mem::take(&mut self.tags) {
            let open = Batched { tag, items: items.into(), closed: Closed::Flush };
            let batches = batches.into_iter().map(|(_, batch, _)| batch).chain([open]);
            batches.filter(|batch| !batch.is_empty()).for_each(|batch| self.give_up(batch, why));
        }
    }
}

/// An actor that fails or is cut off runs no hook.
impl<T> Drop for BatcherActor<T> {
    fn drop(&mut self) {
        self.give_up_all("the batcher failed");
    }
}

impl<T: Send + Sync + 'static> BatcherActor<T> {
    fn push(
        &mut self,
        name: Arc<str>,
        item: T,
        room: OwnedSemaphorePermit,
        cx: &mut Context<Self>,
    ) {
        let shared = &self.shared;
        let tag = self.tags.entry(name.clone()).or_insert_with(|| {
            let route = shared
                .routes
                .get(&name)
                .or(shared.catch_all.as_ref())
                .expect("the handle checked it");
            let (items, room, deadline, batches, listener, call, failures, panics) =
                Default::default();
            let (open, route) = (OpenBatch::new(route.rules.clone()), route.clone());
            Tag { route, open, items, room, deadline, batches, listener, call, failures, panics }
        });
        match &mut tag.room {
            Some(held) => held.merge(room),
            None => tag.room = Some(room),
        }
        // It is held before the application's code sees it, so that a panic there cannot lose it.
        tag.items.push(item);
        let (item, mut ends) = (&tag.items[tag.items.len() - 1], Vec::new());
        tag.open.push(item, shared.size.map_or(0, |size| size(item)), cx.clock().now(), &mut ends);
        // With no room left, nothing more can come to fill it.
        if tag.items.len() >= MOST_HELD {
            ends.extend(tag.open.close(Closed::Count));
        }
        if !ends.is_empty() || tag.deadline.is_none() {
            self.close(&name, ends, cx);
        }
    }

    /// Makes batches of a tag's items, and times what is left.
    fn close(
        &mut self,
        name: &Arc<str>,
        ends: impl IntoIterator<Item = End>,
        cx: &mut Context<Self>,
    ) {
        let Some(tag) = self.tags.get_mut(name) else { return };
        for End { count, closed } in ends {
            let rest = tag.items.split_off(count as usize);
            let items = std::mem::replace(&mut tag.items, rest).into();
            let room = tag.room.as_mut().and_then(|room| room.split(count as usize));
            self.closed += 1;
            self.unfinished.insert(self.closed);
            tag.batches.push_back((
                self.closed,
                Batched { tag: name.clone(), items, closed },
                room,
            ));
        }
        tag.deadline.take().map(|timed| self.deadlines.cancel(timed));
        tag.deadline = tag.open.deadline().map(|at| self.deadlines.insert(at, name.clone()));
        self.offer(name.clone(), Duration::ZERO, cx);
        self.watch(cx);
    }

    fn watch(&mut self, cx: &mut Context<Self>) {
        self.timer.set(
            self.deadlines.next(),
            cx,
            |this| &mut this.timer,
            async |this, cx| {
                while let Some(name) = this.deadlines.pop(cx.clock().now()) {
                    let end = this.tags.get_mut(&name).and_then(|tag| tag.open.close(Closed::Age));
                    this.close(&name, end, cx);
                }
                this.watch(cx);
            },
        );
    }

    fn close_all(&mut self, cx: &mut Context<Self>) {
        let open = self
            .tags
            .iter_mut()
            .filter_map(|(name, tag)| Some((name.clone(), tag.open.close(Closed::Flush)?)));
        Vec::from_iter(open).into_iter().for_each(|(name, end)| self.close(&name, [end], cx));
    }

    fn offer(&mut self, name: Arc<str>, wait: Duration, cx: &mut Context<Self>) {
        let Some(tag) = self.tags.get_mut(&name).filter(|tag| tag.call.is_none()) else { return };
        let Some((_, batch, _)) = tag.batches.front() else {
            if tag.items.is_empty() && !self.shared.routes.contains_key(&name) {
                self.tags.remove(&name);
            }
            return;
        };
        let (batch, clock) = (batch.clone(), cx.clock().clone());
        let mut listener = tag.listener.take().unwrap_or_else(|| tag.route.listener.lock()());
        let call = catch_panic(async move {
            if !wait.is_zero() {
                clock.sleep(wait).await;
            }
            (listener.receive(batch).await, listener)
        });
        tag.call = Some(cx.spawn(call, async move |this, called, cx| {
            let Some(tag) = this.tags.get_mut(&name) else { return };
            (tag.call, tag.panics) = (None, tag.panics + u32::from(called.is_err()));
            let outcome = match called {
                Ok((outcome, listener)) => {
                    tag.listener = Some(listener);
                    outcome
                }
                Err(panic) if tag.panics >= MOST_PANICS => {
                    Outcome::Reject(format!("the listener {panic}"))
                }
                Err(panic) => Outcome::Retry(format!("the listener {panic}")),
            };
            let wait = this.take_outcome(&name, outcome, cx);
            this.offer(name, wait, cx);
        }));
    }

    /// Gives the wait before the tag's next call.
    fn take_outcome(&mut self, name: &str, outcome: Outcome, cx: &Context<Self>) -> Duration {
        let Some(tag) = self.tags.get_mut(name) else { return Duration::ZERO };
        if let Outcome::Retry(why) | Outcome::RetryAfter(_, why) = &outcome {
            tracing::warn!(actor = %cx.path(), tag = name, why, "a batch was not taken, and is kept");
            cx.set_health(Health::Degraded(why.clone()));
            self.failing += usize::from(tag.failures == 0);
            tag.failures = tag.failures.saturating_add(1);
            return match outcome {
                Outcome::RetryAfter(wait, _) => wait.max(self.shared.backoff.first()),
                _ => self.shared.backoff.wait(tag.failures),
            };
        }
        if std::mem::take(&mut tag.failures) > 0 {
            self.failing -= 1;
            if self.failing == 0 {
                cx.set_health(Health::Good);
            }
        }
        tag.panics = 0;
        if let Some((number, batch, _)) = tag.batches.pop_front() {
            self.unfinished.remove(&number);
            if let Outcome::Reject(why) = outcome {
                self.give_up(batch, &why);
            }
        }
        self.answer_flushes();
        Duration::ZERO
    }

    fn answer_flushes(&mut self) {
        let oldest = self.unfinished.first().copied().unwrap_or(u64::MAX);
        while let Some((_, reply)) = self.flushes.pop_front_if(|(last, _)| *last < oldest) {
            reply.send(());
        }
        self.last_chance.take_if(|_| self.unfinished.is_empty()).inspect(Task::cancel);
    }
}

impl<T: Send + Sync + 'static> Actor for BatcherActor<T> {
    type Message = Message<T>;
    type Handle = Handle<Message<T>>;

    async fn handle(&mut self, message: Message<T>, cx: &mut Context<Self>) {
        match message {
            Message::Push(tag, item, room) => self.push(tag, item, room, cx),
            Message::Flush(reply) => {
                self.close_all(cx);
                if self.flushes.len().is_power_of_two() {
                    self.flushes.retain(|(_, reply)| reply.is_awaited());
                }
                self.flushes.push_back((self.closed, reply));
                self.answer_flushes();
            }
        }
    }

    async fn stopping(&mut self, cx: &mut Context<Self>) {
        self.close_all(cx);
        self.last_chance = Some(cx.spawn(cx.clock().sleep(FINISH_WITHIN), async |this, (), _| {
            this.tags.values().filter_map(|tag| tag.call.as_ref()).for_each(Task::cancel);
        }));
        self.answer_flushes();
    }

    async fn stopped(&mut self, cx: &mut Context<Self>) {
        let before = self.undelivered;
        self.give_up_all("the batcher stopped");
        if let left @ 1.. = self.undelivered - before {
            cx.leave_note(format!("undelivered items: {left}"));
        }
    }

    fn report(&self) -> Report {
        let open: usize = self.tags.values().map(|tag| tag.items.len()).sum();
        let report = Report::default()
            .field("batches", self.closed)
            .field("waiting batches", self.unfinished.len());
        report.field("open items", open).field("undelivered", self.undelivered)
    }
}
