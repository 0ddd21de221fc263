//! Calling a service by name, on whichever node should run the call.
//!
//! A call cannot be taken back from a link, so it waits here until a node that should have it is
//! connected. That hides the moments in which a node leaves or a partition moves.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use callboard_bundle::wire::Forward;
use callboard_bundle::{Interceptor, intercept};
use callboard_endpoint::PassDeadline;
use callboard_runtime::{
    Actor, ActorView, BoxError, CallError, CallErrorKind, Child, Clock, Context, Fault, Handle,
    Health, Metadata, Refusal, Report, Status, Timer, UnhandledCause,
};
use callboard_space::partition_of;

use super::heart::Outlets;
use super::{Member, Phase, Roster, Wiring};

/// With this many calls waiting, it takes no more until one has gone.
const MOST_WAITING: usize = 4096;
const RETRY_EVERY: Duration = Duration::from_millis(5);
/// Names the service and the partition that a call was routed by.
const PARTITION_HEADER: &str = "callboard-partition";

pub(super) type Key<M> = Arc<dyn Fn(&M) -> String + Send + Sync>;
type Make = Box<dyn FnOnce(&Wiring) -> Child<()> + Send>;

/// A handle, and what makes its actor.
pub(super) fn declare<M: Forward>(service: &str, key: Option<Key<M>>) -> (Handle<M>, Make) {
    let ((handle, declared), service) = (callboard_runtime::declare(), Arc::<str>::from(service));
    let make = move |wiring: &Wiring| {
        let wiring = wiring.clone();
        let router = move || {
            let (service, key, wiring) = (service.clone(), key.clone(), wiring.clone());
            let (roster, targets, turn, waiting, count, timer) = Default::default();
            Router { service, key, wiring, roster, targets, turn, waiting, count, timer }
        };
        Child::<Handle<M>>::declared(declared, router).map_handle(drop)
    };
    (Handle::routed(vec![handle], PassDeadline), Box::new(make))
}

/// Vetoes a call that was routed by a partition which this node does not hold at the call's turn.
pub(super) fn fence(outlets: &Outlets) -> impl Interceptor {
    let held = outlets.held.subscribe();
    intercept::before_call(move |call| {
        let routed =
            call.metadata.header(PARTITION_HEADER).and_then(|header| header.split_once('/'));
        let Some((_, partition)) = routed.filter(|(service, _)| *service == call.service) else {
            return Ok(());
        };
        let (partitions, until) = &*held.borrow();
        let is_held =
            partition.parse().is_ok_and(|partition| partitions.binary_search(&partition).is_ok());
        if is_held && until.is_some_and(|until| Clock::default().now() < until) {
            return Ok(());
        }
        Err(Fault::new(421, "the node no longer owns the call's partition"))
    })
}

struct Router<M> {
    service: Arc<str>,
    key: Option<Key<M>>,
    wiring: Wiring,
    roster: Arc<Roster>,
    /// By node.
    targets: BTreeMap<u64, Target<M>>,
    turn: usize,
    /// By partition, if calls have keys. Each list keeps its order.
    waiting: BTreeMap<Option<u16>, VecDeque<Waiting<M>>>,
    count: usize,
    timer: Timer,
}

struct Target<M> {
    handle: Handle<M>,
    /// `None` is this node's own service.
    link: Option<ActorView>,
}

struct Waiting<M> {
    message: M,
    metadata: Metadata,
    until: Instant,
}

impl<M: Forward> Router<M> {
    /// Keeps a link for as long as its node lives, so that calls in hand get their answers.
    fn follow_roster(&mut self) {
        let roster = self.wiring.node.roster();
        if Arc::ptr_eq(&roster, &self.roster) {
            return;
        }
        let is_live = |id: &u64| roster.members.iter().any(|member| member.id == *id);
        self.targets.retain(|id, target| target.link.is_some() && is_live(id));
        for member in &roster.members {
            if self.is_offered_by(member) && !self.targets.contains_key(&member.id) {
                let own = roster.own.filter(|own| *own == member.id);
                let own = own.and_then(|_| self.wiring.bundle.find(&self.service).ok());
                let target =
                    own.map(|handle| Target { handle, link: None }).or_else(|| self.link(member));
                self.targets.extend(target.map(|target| (member.id, target)));
            }
        }
        self.roster = roster;
    }

    fn link(&self, member: &Member) -> Option<Target<M>> {
        let link = member.record.door.as_ref()?.remote().service::<Handle<M>>(&self.service);
        let node = String::from_iter(
            member.name().chars().filter(|c| *c != '/' && !c.is_control()).take(20),
        );
        let name = format!("{} on {node} ({:08x})", self.service, fastrand::u32(..));
        let spawned = self.wiring.links.spawn(&name, link);
        let handle =
            spawned.inspect_err(|error| tracing::warn!(%error, "a node cannot be called")).ok()?;
        Some(Target { link: handle.actors().pop(), handle })
    }

    fn is_offered_by(&self, member: &Member) -> bool {
        member.phase() == Phase::Ready
            && member.services().iter().any(|name| **name == *self.service)
    }

    /// Sends a call on, or gives it back with the reason why it has to wait.
    fn pass(
        &mut self,
        partition: Option<u16>,
        mut call: Waiting<M>,
        cx: &Context<Self>,
    ) -> Result<(), (Waiting<M>, String)> {
        let should_run = |member: &&Member| {
            partition.is_none_or(|partition| {
                self.roster.own.is_some()
                    && member.partitions.contains_key(&partition)
                    && member.record.serving.contains(&partition)
            })
        };
        self.turn = self.turn.wrapping_add(1);
        let nodes = self
            .roster
            .members
            .iter()
            .filter(|member| self.is_offered_by(member))
            .filter(should_run);
        let (count, mut why) = (nodes.clone().count(), None);
        let nodes = nodes.cycle().skip(self.turn % count.max(1)).take(count);
        for target in nodes.filter_map(|member| self.targets.get(&member.id)) {
            match target
                .link
                .as_ref()
                .map(ActorView::snapshot)
                .map(|link| (link.status, link.health))
            {
                None | Some((Status::Running, Health::Good)) => {}
                Some((_, Health::Degraded(trouble) | Health::Failing(trouble))) => {
                    why = Some(trouble);
                    continue;
                }
                Some(_) => continue,
            }
            match target.handle.tell(call.message).with(call.metadata.clone()).try_now() {
                Ok(()) => return Ok(()),
                Err(refused) if refused.refusal == Refusal::Vetoed => {
                    let error =
                        CallError::new(refused.path, CallErrorKind::Refused(Refusal::Vetoed));
                    let fault = refused.fault.map(Arc::unwrap_or_clone);
                    refuse(refused.message, fault.into_iter().fold(error, CallError::because), cx);
                    return Ok(());
                }
                Err(refused) => {
                    (why, call.message) = (Some(refused.refusal.to_string()), refused.message)
                }
            }
        }
        let why = why.unwrap_or_else(|| match partition {
            Some(partition) => format!("no node that owns partition {partition} offers it"),
            None => "no node offers it".into(),
        });
        Err((call, why))
    }

    fn partition(&self, message: &M) -> Option<u16> {
        self.key.as_ref().map(|key| partition_of(&key(message), self.roster.partitions))
    }

    /// Sends on what can go, and fails what has waited until `now`.
    fn flush(&mut self, now: Instant, cx: &mut Context<Self>) {
        self.follow_roster();
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.retain(|partition, calls| {
            while let Some(call) = calls.pop_front() {
                match self.pass(*partition, call, cx) {
                    Ok(()) => {}
                    Err((call, why)) if call.until <= now => give_up(call.message, &why, cx),
                    Err((call, _)) => {
                        calls.push_front(call);
                        return true;
                    }
                }
                self.count -= 1;
            }
            false
        });
        self.waiting = waiting;
        self.retry_soon(cx);
    }

    fn retry_soon(&mut self, cx: &mut Context<Self>) {
        let retry = (self.count > 0).then(|| cx.clock().after(RETRY_EVERY));
        self.timer.set(
            retry,
            cx,
            |this| &mut this.timer,
            async |this, cx| this.flush(cx.clock().now(), cx),
        );
    }
}

fn give_up<M: Forward>(message: M, why: &str, cx: &Context<Router<M>>) {
    let error = CallError::new(cx.path(), CallErrorKind::Refused(Refusal::Unreachable));
    refuse(message, error.because(Fault::new(503, why)), cx);
}

fn refuse<M: Forward>(mut message: M, error: CallError, cx: &Context<Router<M>>) {
    if !message.reply().fail(error) {
        cx.count_unhandled(UnhandledCause::Refused);
    }
}

impl<M: Forward> Actor for Router<M> {
    type Message = M;
    type Handle = Handle<M>;

    async fn handle(&mut self, message: M, cx: &mut Context<Self>) {
        self.follow_roster();
        let (partition, mut metadata) = (self.partition(&message), Metadata::current());
        if let Some(partition) = partition {
            metadata =
                metadata.with_header(PARTITION_HEADER, &format!("{}/{partition}", self.service));
        }
        // Long enough for a dead node's partitions to move.
        let call = Waiting { message, metadata, until: cx.clock().after(self.wiring.lease * 2) };
        let waits = match self.waiting.contains_key(&partition) {
            true => Some(call),
            false => self.pass(partition, call, cx).err().map(|(call, _)| call),
        };
        let Some(call) = waits else { return };
        self.waiting.entry(partition).or_default().push_back(call);
        self.count += 1;
        self.retry_soon(cx);
        while self.count >= MOST_WAITING {
            cx.clock().sleep(RETRY_EVERY).await;
            self.flush(cx.clock().now(), cx);
        }
    }

    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        cx.stream(self.wiring.node.changes(), async |this, _, cx| this.flush(cx.clock().now(), cx));
        Ok(())
    }

    /// What waits gets a moment in which a partition could still change hands.
    async fn stopping(&mut self, cx: &mut Context<Self>) {
        let last_chance = cx.clock().after(Duration::from_secs(2));
        while self.count > 0 && cx.clock().now() < last_chance {
            cx.clock().sleep(RETRY_EVERY).await;
            self.flush(cx.clock().now(), cx);
        }
        self.flush(cx.clock().after(Duration::MAX), cx);
    }

    fn report(&self) -> Report {
        let nodes = self.roster.members.iter().filter(|member| self.is_offered_by(member)).count();
        Report::default()
            .field("service", &*self.service)
            .field("offered by", nodes)
            .field("waiting", self.count)
    }
}
