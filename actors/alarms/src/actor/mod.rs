//! The actor that gives a shelf the time, and its alarms to the listener.

pub(crate) mod caller;
mod firing;
mod inspection;

use std::collections::HashMap;
use std::mem;
use std::time::{Duration, Instant, SystemTime};

use callboard_runtime::{Actor, BoxError, Context, Handle, Health, Inquiry, Reply, Report, Task};
use callboard_store::StoreError;
use jiff::SignedDuration;
use tokio::sync::OwnedMutexGuard;

use self::caller::Caller;
use crate::settings::Settings;
use crate::shelf::{Change, Effect, Ended, Shelf};
use crate::time::{self, Readings};
use crate::{AlarmId, AlarmsStatus, DeadLetter};

/// How many alarms are set in one commit, or in one part of a bulk set.
pub(crate) const PART: usize = 4096;
/// How long a stop waits for calls of the listener. It must leave time for the last commit.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) enum Request<T> {
    Change(Change<T>, Reply<Effect>),
    Due(AlarmId, Reply<Result<Option<SystemTime>, StoreError>>),
    DeadLetters(u64, Reply<Result<Vec<DeadLetter<T>>, StoreError>>),
    Offset(SignedDuration, Reply<()>),
    Status(Reply<AlarmsStatus>),
}

/// What outlives a restart. One incarnation at a time holds the lock on it.
pub(crate) struct Kept<S> {
    pub shelf: S,
    pub offset: SignedDuration,
    /// Where steady time is counted from.
    pub began: Option<Instant>,
    /// The figures that the actor counts itself.
    pub tally: AlarmsStatus,
}

pub(crate) struct Driver<T, S: Shelf<T>> {
    kept: OwnedMutexGuard<Kept<S>>,
    settings: Settings,
    caller: Caller<T>,
    /// The changes that will share the next commit, their replies, and how many alarms they name.
    changes: Vec<Change<T>>,
    replies: Vec<Reply<Effect>>,
    weight: usize,
    calls: HashMap<u64, Task>,
    calls_made: u64,
    /// How many of the calls hold an alarm that has failed before.
    retrying: usize,
    /// Its length, which the next is likely to share.
    last_batch: usize,
    /// These keep their places among the calls until they are settled, which bounds them.
    ended: Vec<Ended<S::Ticket>>,
    timer: Option<(Instant, Task)>,
    /// Why the store is failing, and how many times in a row it has.
    trouble: Option<(String, u32)>,
    /// Ends the calls that outlast a stop.
    grace: Option<Task>,
    health: Health,
}

impl<T: Send + 'static, S: Shelf<T>> Driver<T, S> {
    pub fn new(kept: OwnedMutexGuard<Kept<S>>, settings: Settings, caller: Caller<T>) -> Self {
        Self {
            kept,
            settings,
            caller,
            changes: Vec::new(),
            replies: Vec::new(),
            weight: 0,
            calls: HashMap::new(),
            calls_made: 0,
            retrying: 0,
            last_batch: 0,
            ended: Vec::new(),
            timer: None,
            trouble: None,
            grace: None,
            health: Health::Good,
        }
    }

    fn now(&mut self, cx: &Context<Self>) -> Readings {
        let (wall, instant) = (cx.clock().wall(), cx.clock().now());
        Readings {
            wall: time::since_epoch(wall) + self.kept.offset.as_nanos(),
            steady: time::nanos(instant - *self.kept.began.get_or_insert(instant)),
        }
    }

    /// Settles the calls that have ended, makes the waiting changes, and answers for them.
    async fn commit(&mut self, cx: &Context<Self>) -> Result<(), StoreError> {
        if self.changes.is_empty() && self.ended.is_empty() {
            return Ok(());
        }
        let (changes, now) = (mem::take(&mut self.changes), self.now(cx));
        let mut effects = vec![Effect::default(); changes.len()];
        self.weight = 0;
        let result = self.kept.shelf.commit(&mut self.ended, changes, &mut effects, now).await;
        self.replies.drain(..).zip(effects).for_each(|(reply, effect)| reply.send(effect));
        result
    }

    fn status(&self) -> AlarmsStatus {
        let AlarmsStatus { pending, dead_letters, damaged, .. } = self.kept.shelf.status();
        let (calls, tally) = (self.calls.len() as u64, self.kept.tally.clone());
        AlarmsStatus { pending, dead_letters, damaged, calls, ..tally }
    }

    fn publish_health(&mut self, cx: &Context<Self>) {
        let AlarmsStatus { pending, dead_letters: dead, .. } = self.kept.shelf.status();
        if pending == 0 {
            self.kept.tally.last_error = None;
        }
        let health = match (&self.trouble, &self.kept.tally.last_error) {
            (Some((why, _)), _) => Health::Failing(why.clone()),
            (None, Some(why)) => Health::Degraded(why.clone()),
            (None, None) if dead > 0 => Health::Degraded(format!("dead letters: {dead}")),
            (None, None) => Health::Good,
        };
        if health != self.health {
            self.health = health.clone();
            cx.set_health(health);
        }
    }
}

impl<T: Send + 'static, S: Shelf<T>> Actor for Driver<T, S> {
    type Message = Request<T>;
    type Handle = Handle<Request<T>>;

    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        let now = self.now(cx);
        self.kept.shelf.recall(now);
        self.kept.shelf.prepare(now).await?;
        self.wake_in(Duration::ZERO, cx);
        Ok(())
    }

    async fn handle(&mut self, request: Request<T>, cx: &mut Context<Self>) {
        // So that a question is answered in the light of all that came before it.
        if !matches!(request, Request::Change(..)) || self.weight >= PART {
            self.turn(cx).await;
        }
        match request {
            Request::Change(change, reply) => {
                self.weight += if let Change::Set(alarms) = &change { alarms.len() } else { 1 };
                self.changes.push(change);
                self.replies.push(reply);
            }
            Request::Due(id, reply) => reply.send(self.kept.shelf.due(id).await),
            Request::DeadLetters(after, reply) => {
                reply.send(self.kept.shelf.dead_letters(after).await);
            }
            Request::Offset(offset, reply) => {
                self.kept.offset = offset;
                reply.send(());
            }
            Request::Status(reply) => reply.send(self.status()),
        }
    }

    async fn batch_limit(&mut self, cx: &mut Context<Self>) {
        self.turn(cx).await;
    }

    async fn emptied(&mut self, cx: &mut Context<Self>) {
        self.turn(cx).await;
    }

    async fn stopping(&mut self, cx: &mut Context<Self>) {
        if !self.calls.is_empty() {
            self.grace = Some(cx.spawn(cx.clock().sleep(GRACE), async |this, (), _| {
                this.calls.drain().for_each(|(_, call)| call.cancel());
            }));
        }
    }

    async fn stopped(&mut self, cx: &mut Context<Self>) {
        let settled = self.commit(cx).await;
        match self.kept.shelf.status().pending {
            0 => {}
            pending => cx.leave_note(format!("pending alarms {}: {pending}", S::AT_STOP)),
        }
        if let Err(error) = settled {
            cx.fail(error);
        }
    }

    fn report(&self) -> Report {
        self.describe()
    }

    async fn inquired(&mut self, inquiry: Inquiry, cx: &mut Context<Self>) {
        let now = self.now(cx);
        let page = self.list(&inquiry, now).await;
        inquiry.answer(page);
    }

    async fn act(&mut self, _purge: &str, cx: &mut Context<Self>) -> Result<(), BoxError> {
        let (all, now) = (vec![Change::Purge(u64::MAX)], self.now(cx));
        let purged =
            self.kept.shelf.commit(&mut self.ended, all, &mut [Effect::default()], now).await;
        self.wake_in(Duration::ZERO, cx);
        Ok(purged?)
    }
}
