//! The actor that keeps a node in the cluster.

use std::sync::Arc;
use std::time::{Duration, Instant};

use callboard_runtime::{Actor, BoxError, Clock, Context, Handle, Health, Report, Task, Timer};
use callboard_space::engine::{Beat, ROSTER, Request, Roll, Standing, Watch};
use callboard_space::{SpaceError, SpaceHandle};
use tokio::sync::watch;

use super::Roster;
use super::membership::Membership;
use super::record::Wishes;

/// The longest that a stop waits to tell the engine.
const GOODBYE_WITHIN: Duration = Duration::from_secs(3);

/// Where it publishes what it knows. They outlive its restarts.
#[derive(Clone, Default)]
pub(super) struct Outlets {
    pub roster: watch::Sender<Arc<Roster>>,
    pub standing: watch::Sender<Arc<Standing>>,
    /// The partitions that it takes calls for, and until when it may.
    pub held: watch::Sender<(Vec<u16>, Option<Instant>)>,
}

pub(super) struct Heart {
    engine: Handle<Request>,
    lease: Duration,
    membership: Membership,
    wishes: watch::Receiver<Wishes>,
    outlets: Outlets,
    /// What the last heartbeat said. One that would say more goes early.
    last: Beat,
    /// When the next is due, unless one is under way.
    due: Option<Instant>,
    trouble: Option<String>,
    watching: Option<Task>,
    timer: Timer,
}

impl Heart {
    pub fn new(
        space: &SpaceHandle,
        lease: Duration,
        wishes: watch::Receiver<Wishes>,
        outlets: Outlets,
    ) -> Self {
        let (engine, membership) = (space.engine().clone(), Membership::new(lease));
        let (last, due, trouble, watching, timer) = Default::default();
        Self { engine, lease, membership, wishes, outlets, last, due, trouble, watching, timer }
    }

    fn send(
        &self,
        beat: Beat,
        limit: Duration,
    ) -> impl Future<Output = Result<Roll, SpaceError>> + use<> {
        let engine = self.engine.clone();
        async move { engine.call(|reply| Request::Beat(beat, reply)).timeout(limit).await? }
    }

    fn step(&mut self, cx: &mut Context<Self>) {
        let now = cx.clock().now();
        // First, so that the old standing lets go of its pins.
        self.publish();
        let next = self.membership.tick(now);
        // Again before the heartbeat, so that a partition gets no call once it may have been released.
        self.publish();
        cx.set_health(match (&self.trouble, self.membership.roster.own) {
            (None, Some(_)) => Health::Good,
            (Some(why), Some(_)) => Health::Degraded(format!("its last heartbeat failed: {why}")),
            (why, None) => Health::Failing(format!(
                "it is out of the cluster: {}",
                why.as_deref().unwrap_or("it was stalled")
            )),
        });
        let beat = self.membership.next_beat(&self.wishes.borrow());
        let is_new = |new: &Vec<_>, old| !new.is_empty() && new != old;
        let has_news = beat.record != self.last.record
            || is_new(&beat.claims, &self.last.claims)
            || (!beat.releases.is_empty() && beat.releases != self.last.releases);
        if self.due.take_if(|due| *due <= now || (has_news && self.trouble.is_none())).is_some() {
            self.last = beat.clone();
            cx.when(self.send(beat, self.lease / 2), async move |this, roll, cx| {
                this.hear(roll, now, cx)
            });
        }
        let next = next.into_iter().chain(self.due).min();
        self.timer.set(next, cx, |this| &mut this.timer, async |this, cx| this.step(cx));
    }

    fn hear(&mut self, roll: Result<Roll, SpaceError>, sent: Instant, cx: &mut Context<Self>) {
        let now = cx.clock().now();
        self.membership.tick(now);
        self.trouble = roll.as_ref().err().map(ToString::to_string);
        self.due = Some(match roll {
            // It has given that session up meanwhile.
            Ok(_) if self.last.session != self.membership.roster.own => now,
            Ok(roll) => {
                self.watch_roster(roll.version, cx);
                self.membership.hear(roll, sent, now);
                sent + self.lease / 5
            }
            Err(SpaceError::NotMember) => {
                self.membership.lose();
                now
            }
            Err(_) => now + self.lease / 20,
        });
        self.step(cx);
    }

    /// Has the next heartbeat go as soon as the roster changes, since its answer is the new one.
    fn watch_roster(&mut self, since: u64, cx: &mut Context<Self>) {
        let watch = Watch {
            kinds: vec![ROSTER.into()],
            queries: Vec::new(),
            since,
            within: self.lease / 5,
        };
        let engine = self.engine.clone();
        let change = async move { engine.call(|reply| Request::Watch(watch, reply)).await };
        let watching = cx.when(change, async move |this, version, cx| {
            if matches!(version, Ok(Ok(version)) if version > since) {
                this.due = this.due.map(|_| cx.clock().now());
                this.step(cx);
            }
        });
        self.watching.replace(watching).into_iter().for_each(|earlier| earlier.cancel());
    }

    fn await_wishes(&self, cx: &mut Context<Self>) {
        let mut wishes = self.wishes.clone();
        cx.when(async move { wishes.changed().await }, async |this, changed, cx| {
            if changed.is_ok() {
                this.wishes.mark_unchanged();
                this.await_wishes(cx);
                this.step(cx);
            }
        });
    }

    fn publish(&self) {
        let (Membership { roster, trusted_until, .. }, outlets) = (&self.membership, &self.outlets);
        outlets.held.send_replace((self.membership.held(), *trusted_until));
        let standing = Standing { session: roster.own, partitions: self.membership.active() };
        let was = outlets.standing.borrow().clone();
        if was.session.is_some() && was.session != standing.session {
            tracing::warn!(
                why = self.trouble,
                "this node is out of the cluster, and stops its work"
            );
        }
        if was.session != standing.session || !was.partitions.keys().eq(standing.partitions.keys())
        {
            outlets.standing.send_replace(Arc::new(standing));
        }
        if *outlets.roster.borrow() != *roster {
            super::events::log(&outlets.roster.send_replace(roster.clone()), roster);
        }
    }
}

impl Actor for Heart {
    type Message = !;
    type Handle = Handle<!>;

    async fn handle(&mut self, never: !, _: &mut Context<Self>) {
        match never {}
    }

    /// It joins here, so that whatever starts after it finds it a member.
    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        self.await_wishes(cx);
        self.last = self.membership.next_beat(&self.wishes.borrow());
        let sent = Clock::default().now();
        let roll = self.send(self.last.clone(), callboard_runtime::DEFAULT_TIMEOUT).await?;
        self.hear(Ok(roll), sent, cx);
        Ok(())
    }

    async fn stopping(&mut self, cx: &mut Context<Self>) {
        let Some(session) = self.membership.roster.own else { return };
        self.membership.lose();
        Arc::make_mut(&mut self.membership.roster).has_left = true;
        self.outlets.standing.send_replace(Arc::default());
        self.publish();
        let goodbye = Beat { session: Some(session), ..Beat::default() };
        if let Err(error) = self.send(goodbye, GOODBYE_WITHIN).await {
            cx.leave_note(format!("its work moves only when its lease runs out: {error}"));
        }
    }

    fn report(&self) -> Report {
        self.membership.roster.report(&self.wishes.borrow().record.name)
    }
}

/// Nothing would renew the session, so the node's work has to stop.
impl Drop for Heart {
    fn drop(&mut self) {
        self.membership.lose();
        self.publish();
    }
}
