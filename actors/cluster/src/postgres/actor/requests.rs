//! Turning requests into statements, and their results into answers.

use std::collections::VecDeque;
use std::rc::Rc;

use callboard_runtime::{Context, Reply};
use callboard_space::engine::{
    Access, Answer, Commit, Find, Finding, Request, Roll, Settle, Sweep,
};
use callboard_space::{SpaceError, SpaceStatus};

use super::Engine;
use crate::postgres::commits::{self, Sort};
use crate::postgres::database::{Cause, Trouble};
use crate::postgres::finds::Answers;
use crate::postgres::lanes::Lanes;

/// Beyond this, requests are refused. Making them wait in the mailbox would hold up heartbeats.
const MOST_IN_HAND: usize = 32_768;
/// Commits share a statement up to about this size.
const SHARED_BYTES: u64 = 4 << 20;
/// Takes of this many entries gain more from several of the server's cores than from sharing a statement.
const LARGE_TAKE: usize = 32;
const LANES_FOR_LARGE_TAKES: u8 = 4;

#[derive(Default)]
pub(super) struct Requests {
    commits: Lanes<Sort, (Commit, Caller<()>)>,
    /// By the encoded find, and for a large take its `turn`.
    finds: Lanes<Rc<[u8]>, (Find, Caller<Finding>)>,
    turn: u8,
    /// Leases that are being returned with nobody waiting for that.
    abandoned: usize,
    /// What came after those, and so must see their entries back.
    held_back: VecDeque<Request>,
    /// Each request in hand holds a clone.
    places: Rc<()>,
}

struct Caller<T> {
    reply: Answer<T>,
    _place: Rc<()>,
}

impl<T> Caller<T> {
    fn answer(self, result: Result<T, SpaceError>) {
        self.reply.send(result);
    }
}

impl Requests {
    fn caller<T>(&self, reply: Answer<T>) -> Caller<T> {
        Caller { reply, _place: self.places.clone() }
    }
}

impl Engine {
    pub(super) fn accept(&mut self, request: Request, cx: &mut Context<Self>) {
        let (space, requests, version) =
            (self.space.clone(), &mut self.requests, self.watchers.version);
        let is_full = Rc::strong_count(&requests.places) + requests.held_back.len() > MOST_IN_HAND;
        match request {
            Request::Watch(watch, reply) => {
                let until = cx.clock().after(watch.within);
                self.watchers.add(watch, until, reply);
            }
            Request::Beat(beat, reply) => {
                let beating = async move {
                    let roll = space.beat(&beat, || reply.is_awaited()).await;
                    reply.send(roll.map(|roll| Roll { version, ..roll }));
                };
                cx.spawn(beating, async |_, (), _| {});
            }
            Request::Export(..) => {
                let rule = "a backlog can be moved only out of an embedded space";
                request.refuse(SpaceError::Refused(rule.into()));
            }
            _ if is_full => {
                request.refuse(
                    space.database.failed(&format!("{MOST_IN_HAND} requests are waiting already")),
                );
            }
            Request::Commit(commit @ Commit { lease: Some(_), .. }, reply) => {
                self.commit(commit, reply, cx)
            }
            _ if requests.abandoned > 0 => requests.held_back.push_back(request),
            Request::Commit(commit, reply) => self.commit(commit, reply, cx),
            Request::Find(find, reply) => {
                let mut key = rmp_serde::to_vec(&find).expect("a find always encodes");
                if matches!(find.access, Access::Take(_))
                    && find.parts.iter().any(|part| part.most >= LARGE_TAKE)
                {
                    requests.turn = (requests.turn + 1) % LANES_FOR_LARGE_TAKES;
                    key.push(requests.turn);
                }
                let caller = requests.caller(reply);
                requests.finds.add(key.into(), (find, caller));
            }
            Request::Sweep(query, sweep, session, reply) => {
                let caller = requests.caller(reply);
                cx.spawn(
                    async move { space.sweep(&query, sweep, session).await },
                    async move |this, count, cx| {
                        caller.answer(count);
                        this.pace.has_news |= sweep != Sweep::Count;
                        this.proceed(cx);
                    },
                );
            }
            Request::Status(reply) => {
                let caller = requests.caller(reply);
                cx.spawn(async move { space.figures().await }, async move |this, figures, _| {
                    let expired = this.expired;
                    caller.answer(figures.map(|figures| SpaceStatus { expired, ..figures.status }));
                });
            }
        }
    }

    fn commit(&mut self, commit: Commit, reply: Answer<()>, cx: &mut Context<Self>) {
        let caller = self.requests.caller(reply);
        match Sort::of(&commit) {
            Some(sort) => self.requests.commits.add(sort, (commit, caller)),
            None => self.make(None, vec![(commit, caller)], cx),
        }
    }

    pub(super) fn start_lanes(&mut self, cx: &mut Context<Self>) {
        loop {
            let mut bytes = 0;
            let fits = |(commit, _): &(Commit, _)| {
                bytes += 1000 + commit.puts.iter().map(|put| put.size()).sum::<u64>();
                bytes <= SHARED_BYTES
            };
            let Some((sort, commits)) = self.requests.commits.start(fits) else { break };
            self.make(Some(sort), commits, cx);
        }
        while let Some((key, finds)) = self.requests.finds.start(|_| true) {
            self.find(key, finds, cx);
        }
    }

    fn make(
        &mut self,
        lane: Option<Sort>,
        commits: Vec<(Commit, Caller<()>)>,
        cx: &mut Context<Self>,
    ) {
        let (space, (commits, callers)): (_, (Vec<_>, Vec<_>)) =
            (self.space.clone(), commits.into_iter().unzip());
        let abandoned = usize::from(lane.is_none() && callers[0].reply.is_one_way());
        let is_news = !matches!(commits[0].lease, Some((_, Settle::Renew)));
        self.requests.abandoned += abandoned;
        let is_alone = lane.is_none() && commits.len() == 1;
        let making =
            async move { (commits::make(&space.database, &commits, is_alone).await, commits) };
        cx.spawn(making, async move |this, (outcomes, commits), cx| {
            let mut locked = Vec::new();
            for (outcome, (commit, caller)) in
                outcomes.into_iter().zip(commits.into_iter().zip(callers))
            {
                match outcome {
                    Err(Trouble { cause: Cause::Locked, .. }) if !is_alone => {
                        locked.push((commit, caller))
                    }
                    outcome => caller.answer(outcome.map_err(SpaceError::from)),
                }
            }
            // They leave the lane, in halves, until the one that has to wait is alone.
            for half in [locked.split_off(locked.len() / 2), locked] {
                if !half.is_empty() {
                    this.make(None, half, cx);
                }
            }
            lane.into_iter().for_each(|lane| this.requests.commits.finish(lane, [].into_iter()));
            this.pace.has_news |= is_news;
            this.requests.abandoned -= abandoned;
            while this.requests.abandoned == 0
                && let Some(request) = this.requests.held_back.pop_front()
            {
                this.accept(request, cx);
            }
            this.proceed(cx);
        });
    }

    fn find(
        &mut self,
        key: Rc<[u8]>,
        mut finds: Vec<(Find, Caller<Finding>)>,
        cx: &mut Context<Self>,
    ) {
        finds.retain(|(_, caller)| caller.reply.is_awaited());
        let Some(find) = finds.first().map(|(find, _)| find.clone()) else {
            return self.requests.finds.finish(key, [].into_iter());
        };
        let (space, version, callers) = (self.space.clone(), self.watchers.version, finds.len());
        let is_take = matches!(find.access, Access::Take(_));
        cx.spawn(
            async move { space.find(&find, callers).await },
            async move |this, answers, cx| {
                let mut finds = finds.into_iter();
                let mut answer_all = |answer: Result<Finding, _>| {
                    finds.by_ref().for_each(|(_, caller)| caller.answer(answer.clone()));
                };
                match answers {
                    Ok(Answers::Leases(leases)) => {
                        this.pace.has_news = true;
                        for (lease, (_, caller)) in leases.into_iter().zip(&mut finds) {
                            this.hand_over(Finding { version, ..lease }, caller.reply, cx);
                        }
                    }
                    Ok(Answers::Same(finding)) => answer_all(Ok(Finding { version, ..finding })),
                    Err(error) => {
                        this.pace.has_news |= is_take;
                        answer_all(Err(error));
                    }
                }
                this.requests.finds.finish(key, finds);
                this.proceed(cx);
            },
        );
    }

    /// Gives a take its entries, or returns them if its caller has left and so never had them.
    fn hand_over(&mut self, lease: Finding, reply: Answer<Finding>, cx: &mut Context<Self>) {
        if reply.is_awaited() {
            return reply.send(Ok(lease));
        }
        let release = Commit { lease: Some((lease.token, Settle::Release)), ..Commit::default() };
        self.commit(release, Reply::none(), cx);
    }
}
