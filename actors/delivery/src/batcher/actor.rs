//! The actor that holds a batcher's items and offers its batches.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use callboard_runtime::Timer;
use callboard_runtime::{
    Actor, Context, DeadlineId, Deadlines, Handle, Health, Outcome, Reply, Report, Task,
    catch_panic, guarded,
};
use callboard_store::queue::Closed;
use foldhash::HashMap;

use super::routes::{Label, MOST_HELD, Shared};
use super::{Batched, Receives};
use crate::batching::{End, OpenBatch};

/// How long a stop gives the listeners to take what is held.
pub(super) const FINISH_WITHIN: Duration = Duration::from_secs(4);
/// A batch whose listener has panicked this often is given up, so that the rest can go.
const MOST_PANICS: u32 = 3;

pub(super) enum Message<T> {
    Push(Label, T),
    Flush(Reply<()>),
}

pub(super) struct BatcherActor<T> {
    shared: Arc<Shared<T>>,
    /// A tag of the catch-all is here only while it holds items.
    tags: HashMap<Label, Tag<T>>,
    deadlines: Deadlines<Label>,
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
    open: OpenBatch<T>,
    items: Vec<T>,
    deadline: Option<DeadlineId>,
    batches: VecDeque<(u64, Batched<T>)>,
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
            && let Err(panic) = guarded(|| keep(batch, why))
        {
            tracing::error!(%panic, "a batcher's `on_undelivered` failed");
        }
    }

    fn give_up_all(&mut self, why: &str) {
        for (label, Tag { items, batches, .. }) in std::mem::take(&mut self.tags) {
            let tag = self.shared.tag(&label);
            let open = Batched { tag, items: items.into(), closed: Closed::Flush };
            let batches = batches.into_iter().map(|(_, batch)| batch).chain([open]);
            for batch in batches.filter(|batch| !batch.is_empty()) {
                self.shared.routes[label.route].room.add_permits(batch.len());
                self.give_up(batch, why);
            }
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
    fn push(&mut self, label: Label, item: T, cx: &mut Context<Self>) {
        let shared = &self.shared;
        let tag = self.tags.entry(label.clone()).or_insert_with(|| {
            let (items, deadline, batches, listener, call, failures, panics) = Default::default();
            let open = OpenBatch::new(shared.routes[label.route].rules.clone());
            Tag { open, items, deadline, batches, listener, call, failures, panics }
        });
        // It is held before the application's code sees it, so that a panic there cannot lose it.
        tag.items.push(item);
        let (item, mut ends) = (&tag.items[tag.items.len() - 1], Vec::new());
        tag.open.push(
            item,
            shared.size.map_or(0, |size| size(item)),
            || cx.clock().now(),
            &mut ends,
        );
        // With no room left, nothing more can come to fill it.
        if tag.items.len() >= MOST_HELD {
            ends.extend(tag.open.close(Closed::Count));
        }
        if !ends.is_empty() || tag.deadline.is_none() {
            self.close(&label, ends, cx);
        }
    }

    /// Makes batches of a tag's items, and times what is left.
    fn close(
        &mut self,
        label: &Label,
        ends: impl IntoIterator<Item = End>,
        cx: &mut Context<Self>,
    ) {
        let Some(tag) = self.tags.get_mut(label) else { return };
        for End { count, closed } in ends {
            let rest = tag.items.split_off(count as usize);
            let items = std::mem::replace(&mut tag.items, rest).into();
            self.closed += 1;
            self.unfinished.insert(self.closed);
            tag.batches
                .push_back((self.closed, Batched { tag: self.shared.tag(label), items, closed }));
        }
        tag.deadline.take().map(|timed| self.deadlines.cancel(timed));
        tag.deadline = tag.open.deadline().map(|at| self.deadlines.insert(at, label.clone()));
        self.offer(label.clone(), Duration::ZERO, cx);
        self.watch(cx);
    }

    fn watch(&mut self, cx: &mut Context<Self>) {
        self.timer.set(
            self.deadlines.next(),
            cx,
            |this| &mut this.timer,
            async |this, cx| {
                while let Some(label) = this.deadlines.pop(cx.clock().now()) {
                    let end = this.tags.get_mut(&label).and_then(|tag| tag.open.close(Closed::Age));
                    this.close(&label, end, cx);
                }
                this.watch(cx);
            },
        );
    }

    fn close_all(&mut self, cx: &mut Context<Self>) {
        let open = self
            .tags
            .iter_mut()
            .filter_map(|(label, tag)| Some((label.clone(), tag.open.close(Closed::Flush)?)));
        Vec::from_iter(open).into_iter().for_each(|(label, end)| self.close(&label, [end], cx));
    }

    fn offer(&mut self, label: Label, wait: Duration, cx: &mut Context<Self>) {
        let Some(tag) = self.tags.get_mut(&label).filter(|tag| tag.call.is_none()) else { return };
        let Some((_, batch)) = tag.batches.front() else {
            if tag.items.is_empty() && label.caught.is_some() {
                self.tags.remove(&label);
            }
            return;
        };
        let (batch, clock) = (batch.clone(), cx.clock().clone());
        let mut listener = tag
            .listener
            .take()
            .unwrap_or_else(|| self.shared.routes[label.route].listener.lock()());
        let call = catch_panic(async move {
            if !wait.is_zero() {
                clock.sleep(wait).await;
            }
            (listener.receive(batch).await, listener)
        });
        tag.call = Some(cx.spawn(call, async move |this, called, cx| {
            let Some(tag) = this.tags.get_mut(&label) else { return };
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
            let wait = this.take_outcome(&label, outcome, cx);
            this.offer(label, wait, cx);
        }));
    }

    /// Gives the wait before the tag's next call.
    fn take_outcome(&mut self, label: &Label, outcome: Outcome, cx: &Context<Self>) -> Duration {
        let Some(tag) = self.tags.get_mut(label) else { return Duration::ZERO };
        if let Outcome::Retry(why) | Outcome::RetryAfter(_, why) = &outcome {
            tracing::warn!(actor = %cx.path(), tag = &*self.shared.tag(label), why, "a batch was not taken, and is kept");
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
        if let Some((number, batch)) = tag.batches.pop_front() {
            self.shared.routes[label.route].room.add_permits(batch.len());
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
            Message::Push(label, item) => self.push(label, item, cx),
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
