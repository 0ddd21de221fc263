//! The actor that drives a table.
//!
//! It handles all the requests that have come, writes the journal once, and then answers them. While
//! it waits for the disk, the next requests gather in its mailbox.

mod storing;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use callboard_runtime::{Actor, BoxError, Clock, Context, Handle, Health, Report, Timer};
use callboard_store::Keyspace;
use callboard_store::queue::random_id;
use callboard_store::timeline::Timeline;
use parking_lot::Mutex;

use self::storing::{WRITE_BYTES, size};
use super::journal::Mark;
use super::load::load;
use super::stored::Now;
use super::table::{Limits, Table};
use super::watchers::Watchers;
use crate::SpaceError;
use crate::engine::{Answer, Commit, Finding, Put, Request, Settle};
use crate::value::micros;

/// A space in memory, between incarnations of its actor.
pub(super) type Kept = Mutex<Option<(Table, Timeline)>>;

pub(super) struct Engine {
    table: Table,
    timeline: Option<Timeline>,
    /// The last one in the journal.
    mark: Option<Mark>,
    keyspace: Option<Keyspace>,
    kept: Arc<Kept>,
    /// Takes whose leases are not on disk yet.
    takes: Vec<(Finding, Answer<Finding>)>,
    /// Other answers that rest on what is not on disk yet.
    answers: Vec<Box<dyn FnOnce()>>,
    /// Plain writes, which join the table only once the store has had room for them.
    intake: VecDeque<(Arc<[Put]>, Answer<()>)>,
    /// The bytes that have come since the last write.
    unwritten: usize,
    watchers: Watchers,
    timer: Timer,
    lost_rows: u64,
}

impl Engine {
    pub async fn load(
        keyspace: Option<Keyspace>,
        limits: Limits,
        kept: Arc<Kept>,
    ) -> Result<Self, BoxError> {
        // From the wall clock, so that numbers also rise from one space in memory to the next.
        let fresh = || {
            Table::new(limits, random_id(), micros(Clock::default().wall()).max(1).cast_unsigned())
        };
        let (table, timeline) = kept.lock().take().unzip();
        let mut table = table.unwrap_or_else(fresh);
        let (mark, lost_rows) = match &keyspace {
            Some(keyspace) => load(&mut table, keyspace).await?,
            None => (None, 0),
        };
        let (takes, answers, intake, unwritten, watchers, timer) = Default::default();
        Ok(Self {
            table,
            timeline,
            mark,
            keyspace,
            kept,
            takes,
            answers,
            intake,
            unwritten,
            watchers,
            timer,
            lost_rows,
        })
    }

    /// It begins at its first use, as a factory does not have the system's clock.
    fn timeline(&mut self, cx: &Context<Self>) -> &Timeline {
        let (latest, lead) = self.mark.map(|mark| (mark.stamp, mark.lead)).unzip();
        self.timeline
            .get_or_insert_with(|| Timeline::resume(cx.clock().clone(), latest, lead.flatten()))
    }

    fn now(&mut self, cx: &Context<Self>) -> Now {
        Now { stamp: self.timeline(cx).now(), wall: micros(cx.clock().wall()) }
    }

    fn answer<T: 'static>(&mut self, reply: Answer<T>, result: Result<T, SpaceError>) {
        if self.has_unwritten() {
            self.answers.push(Box::new(|| reply.send(result)));
        } else {
            reply.send(result);
        }
    }

    fn has_unwritten(&self) -> bool {
        self.table.journal.as_ref().is_some_and(|journal| journal.has_unwritten())
    }

    /// Gives a take its entries, or returns them if its caller has left and so never had them.
    fn hand_over(&mut self, finding: Finding, reply: Answer<Finding>, now: Now) {
        if reply.is_awaited() {
            reply.send(Ok(finding));
        } else {
            self.table.settle(finding.token, Settle::Release, now);
        }
    }

    /// Writes what has changed, gives the answers that waited for that, and sets the timer.
    async fn finish(&mut self, cx: &mut Context<Self>) {
        loop {
            let now = self.now(cx);
            self.table.tick(now);
            if let Err(error) = self.write(now, cx).await {
                let failed = SpaceError::Failed(error.to_string());
                self.intake.drain(..).for_each(|(_, reply)| reply.send(Err(failed.clone())));
                // The table is ahead of the disk, so the next incarnation loads what is really there.
                return cx.fail(error);
            }
            self.answers.drain(..).for_each(|answer| answer());
            for (finding, reply) in std::mem::take(&mut self.takes) {
                self.hand_over(finding, reply, now);
            }
            if self.intake.is_empty() && !self.has_unwritten() {
                break;
            }
        }
        let now = self.now(cx);
        let next = self.watchers.wake(&mut self.table, now);
        let next = next.into_iter().chain(self.table.timers.first().map(|(at, _)| *at)).min();
        let next = next.map(|at| self.timeline(cx).instant(at));
        self.timer.set(
            next,
            cx,
            |this| &mut this.timer,
            async |this, cx| Box::pin(this.finish(cx)).await,
        );
    }
}

impl Actor for Engine {
    type Message = Request;
    type Handle = Handle<Request>;

    async fn handle(&mut self, request: Request, cx: &mut Context<Self>) {
        let now = self.now(cx);
        self.table.tick(now);
        match request {
            Request::Commit(commit, reply) => {
                self.unwritten += size(&commit.puts);
                match commit {
                    Commit { lease: None, session: None, puts, .. }
                        if self.keyspace.is_some() && !puts.is_empty() =>
                    {
                        self.intake.push_back((puts, reply));
                    }
                    commit => {
                        let done = self.table.commit(commit, now);
                        self.answer(reply, done);
                    }
                }
            }
            Request::Find(find, reply) => match self.table.find(find, now) {
                Ok(taken) if taken.token != 0 && self.has_unwritten() => {
                    self.takes.push((taken, reply))
                }
                Ok(taken) if taken.token != 0 => self.hand_over(taken, reply, now),
                found => self.answer(reply, found),
            },
            Request::Sweep(query, sweep, session, reply) => {
                let count = query
                    .check(self.table.limits.partitions)
                    .and_then(|()| self.table.roster.check(session))
                    .map(|()| self.table.sweep(&query, sweep, now));
                self.answer(reply, count);
            }
            Request::Watch(watch, reply) => self.watchers.add(watch, reply, now),
            Request::Status(reply) => self.answer(reply, Ok(self.table.status())),
            Request::Beat(beat, reply) => {
                let roll = self.table.beat(beat, now);
                self.answer(reply, roll);
            }
            Request::Export(arrived, reply) => {
                let exported = self.table.export(arrived, now);
                self.answer(reply, exported);
            }
        }
        if self.unwritten >= WRITE_BYTES {
            self.finish(cx).await;
        }
    }

    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        if self.lost_rows > 0 {
            let why = format!(
                "{} rows of its journal are lost to damage, so entries may be missing or back",
                self.lost_rows
            );
            tracing::error!(actor = %cx.path(), why, "a space is damaged");
            cx.set_health(Health::Degraded(why));
        }
        if let Some(grace) = self.mark.and_then(|mark| mark.grace) {
            let now = self.now(cx);
            self.table.close_seats(grace, now);
        }
        // Not here, where a full disk would keep the application from starting.
        cx.after(Duration::ZERO, async |this, cx| this.finish(cx).await);
        Ok(())
    }

    async fn emptied(&mut self, cx: &mut Context<Self>) {
        self.finish(cx).await;
    }

    async fn batch_limit(&mut self, cx: &mut Context<Self>) {
        self.finish(cx).await;
    }

    async fn stopped(&mut self, cx: &mut Context<Self>) {
        self.finish(cx).await;
        let status = self.table.status();
        if let left @ 1.. = status.available + status.hidden + status.leased + status.dead {
            let place = if self.keyspace.is_some() {
                "on disk"
            } else {
                "lost, as the space was in memory"
            };
            cx.leave_note(format!("entries {place}: {left}"));
        }
    }

    fn report(&self) -> Report {
        self.table.kinds.iter().fold(
            self.table
                .status()
                .report()
                .field("capacity", self.table.limits.bytes)
                .field("waiting callers", self.watchers.count()),
            |report, kind| {
                let figures = Report::default()
                    .field("entries", kind.ids.len())
                    .field("indexes", kind.indexes.len());
                report.field(format!("type {}", kind.name), figures)
            },
        )
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if let Some(timeline) = self.timeline.take().filter(|_| self.keyspace.is_none()) {
            let empty = Table::new(self.table.limits, 0, 0);
            *self.kept.lock() = Some((std::mem::replace(&mut self.table, empty), timeline));
        }
    }
}
