//! The actor that owns the file, and groups writes into commits.

use std::time::Duration;

use callboard_runtime::{Actor, BoxError, Context, Handle, Health, Reply, Report};

use crate::disk::{Disk, Scan};
use crate::engine::Engine;
use crate::write::Change;
use crate::{Identity, Row, StoreError, Usage, WriteBatch};

/// Writes are committed at this size even if more are waiting.
const COMMIT_BYTES: usize = 16 << 20;
/// The same when room is tight, so that each commit fits in the log.
const TIGHT_COMMIT_BYTES: usize = 256 << 10;
/// A store is idle after a stretch of this length with no commit.
const IDLE: Duration = Duration::from_secs(5);
/// How often a full or failing disk is tried while no write does so.
const TROUBLE_CHECK: Duration = Duration::from_secs(30);
const ACKNOWLEDGE: &str = "acknowledge-damage";

type Answer<T> = Reply<Result<T, StoreError>>;

pub(crate) enum Request {
    Write(WriteBatch, Answer<()>),
    Scan(Scan, Answer<Vec<Row>>),
    Identify(Answer<Identity>),
    Usage(Answer<Usage>),
    Acknowledge(Answer<()>),
}

pub(crate) struct Keeper {
    engine: Engine,
    sync_every: Option<Duration>,
    group: Group,
    commits: u64,
    health: Health,
    /// Which timers are set. Neither is while a healthy store is idle.
    will_sync: bool,
    will_rest: bool,
}

/// The writes that will share the next commit.
#[derive(Default)]
struct Group {
    changes: Vec<Change>,
    bytes: usize,
    charge: u64,
    replies: Vec<Answer<()>>,
}

impl Keeper {
    pub fn new(engine: Engine, sync_every: Option<Duration>) -> Self {
        let (group, health) = Default::default();
        Self { engine, sync_every, group, commits: 0, health, will_sync: false, will_rest: false }
    }

    fn write(&mut self, batch: WriteBatch, reply: Answer<()>, cx: &mut Context<Self>) {
        let steps = self.group.changes.len() + batch.changes.len();
        if self.group.bytes + batch.bytes > TIGHT_COMMIT_BYTES
            && self.engine.disk().is_none_or(|disk| disk.is_tight(steps))
        {
            self.commit(cx);
        }
        if !batch.is_completing() && !self.engine.has_room(self.group.charge, &batch) {
            // The group's deletes may make the room, and its puts have been promised theirs.
            self.commit(cx);
            if let Err(error) = self.engine.make_room(&batch) {
                self.rest_later(cx);
                return self.answer(reply, Err(error), cx);
            }
        }
        self.group.changes.extend(batch.changes);
        self.group.bytes += batch.bytes;
        self.group.charge += batch.charge;
        self.group.replies.push(reply);
        if self.group.bytes >= COMMIT_BYTES {
            self.commit(cx);
        }
    }

    fn commit(&mut self, cx: &mut Context<Self>) {
        if self.group.replies.is_empty() {
            return;
        }
        let Group { changes, bytes, replies, .. } = std::mem::take(&mut self.group);
        let result = self.engine.commit(changes, bytes, self.sync_every.is_none());
        self.publish_health(cx);
        replies.into_iter().for_each(|reply| reply.send(result.clone()));
        self.rest_later(cx);
        if result.is_err() {
            return;
        }
        self.commits += 1;
        match self.sync_every {
            None => self.sync(cx),
            Some(window) if !std::mem::replace(&mut self.will_sync, true) => {
                cx.after(window, async |keeper, cx| keeper.sync(cx));
            }
            Some(_) => {}
        }
        // The writers have their answers, so none of them waits for this.
        self.engine.tidy();
        self.publish_health(cx);
    }

    fn sync(&mut self, cx: &mut Context<Self>) {
        self.will_sync = false;
        if self.engine.write(|disk| disk.sync().and_then(|()| disk.write_receipt())).is_err() {
            self.publish_health(cx);
        }
    }

    /// Has the engine rest once there has been no commit for a while. Reads do not put that off.
    fn rest_later(&mut self, cx: &mut Context<Self>) {
        if std::mem::replace(&mut self.will_rest, true) {
            return;
        }
        let commits = self.commits;
        let wait = if self.engine.is_troubled() { TROUBLE_CHECK } else { IDLE };
        cx.after(wait, async move |keeper, cx| {
            keeper.commit(cx);
            keeper.will_rest = false;
            let busy = keeper.commits != commits && !keeper.engine.is_troubled();
            if busy || keeper.engine.rest().is_err() {
                keeper.rest_later(cx);
            }
            keeper.publish_health(cx);
        });
    }

    /// Whoever gets an answer can see the health that goes with it.
    fn answer<T>(
        &mut self,
        reply: Answer<T>,
        result: Result<T, StoreError>,
        cx: &mut Context<Self>,
    ) {
        self.engine.tidy();
        self.publish_health(cx);
        reply.send(result);
    }

    fn publish_health(&mut self, cx: &mut Context<Self>) {
        let health = self.engine.health();
        if health != self.health {
            self.health = health.clone();
            cx.set_health(health);
            self.rest_later(cx);
        }
    }
}

impl Actor for Keeper {
    type Message = Request;
    type Handle = Handle<Request>;

    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        self.publish_health(cx);
        self.rest_later(cx);
        Ok(())
    }

    async fn handle(&mut self, request: Request, cx: &mut Context<Self>) {
        // A read sees every write that was sent before it.
        if matches!(request, Request::Scan(..) | Request::Usage(_)) {
            self.commit(cx);
        }
        match request {
            Request::Write(batch, reply) => self.write(batch, reply, cx),
            Request::Scan(scan, reply) => {
                let rows = self.engine.read(|disk| disk.scan(&scan)).flatten();
                self.answer(reply, rows, cx);
            }
            Request::Identify(reply) => {
                let identity = self.engine.read(|disk| Ok(disk.identity));
                self.answer(reply, identity, cx);
            }
            Request::Usage(reply) => {
                let usage = self.engine.usage();
                self.answer(reply, usage, cx);
            }
            Request::Acknowledge(reply) => {
                let acknowledged = self.engine.write(Disk::acknowledge);
                self.answer(reply, acknowledged, cx);
            }
        }
    }

    async fn batch_limit(&mut self, cx: &mut Context<Self>) {
        self.commit(cx);
    }

    async fn emptied(&mut self, cx: &mut Context<Self>) {
        self.commit(cx);
    }

    async fn stopped(&mut self, cx: &mut Context<Self>) {
        self.commit(cx);
        if let Err(error) = self.engine.close() {
            cx.fail(error);
        }
    }

    fn report(&self) -> Report {
        self.engine.report().field("commits", self.commits).action(ACKNOWLEDGE)
    }

    async fn act(&mut self, _: &str, cx: &mut Context<Self>) -> Result<(), BoxError> {
        let acknowledged = self.engine.write(Disk::acknowledge);
        self.publish_health(cx);
        Ok(acknowledged?)
    }
}
