//! The actor that decides where an outbox's batches end.
//!
//! The outbox asks it before each commit, so that a batch's bounds are stored with its last item
//! and cost no commit of their own.

use std::collections::HashMap;
use std::sync::Arc;

use callboard_priority::Seat;
use callboard_runtime::Timer;
use callboard_runtime::{Context, DeadlineId, Deadlines, Reply, Report, service};
use callboard_store::queue::{Closed, Items};

use super::route::Route;
use crate::batching::{End, OpenBatch};

/// One lane's news.
pub(super) struct Feed {
    pub lane: Seat,
    /// `None` if the lane has no settings, and so no new items.
    pub route: Option<Arc<Route>>,
    /// The outbox has closed the open batch itself.
    pub forget: bool,
    /// Whether the open batch closes if it is old enough.
    pub expire: bool,
    pub items: Items,
    pub flush: bool,
}

#[derive(Default)]
pub(super) struct Cutter {
    /// Only the lanes that have an open batch.
    open: HashMap<Seat, (OpenBatch<[u8]>, DeadlineId)>,
    deadlines: Deadlines<Seat>,
    timer: Timer,
    /// Whether this incarnation has been told of all items that are in no batch.
    in_step: bool,
    /// The outbox, waiting to hear of batches that are old enough.
    waiter: Option<Reply<Vec<Seat>>>,
}

#[service(crate = callboard_runtime)]
impl Cutter {
    /// Starts over with no items.
    pub(super) fn begin(&mut self) {
        (self.open, self.deadlines, self.in_step) = (HashMap::new(), Deadlines::new(), true);
    }

    /// Gives the batches that each feed closes. `None` means that this actor has been restarted, and
    /// has lost count.
    pub(super) fn add(
        &mut self,
        feeds: Vec<Feed>,
        cx: &mut Context<Self>,
    ) -> Option<Vec<Vec<End>>> {
        let now = cx.clock().now();
        let each = |Feed { lane, route, forget, expire, items, flush }| {
            let (mut ends, (open, timed)) = (Vec::new(), self.open.remove(&lane).unzip());
            let mut open = open.filter(|_| !forget);
            ends.extend(open.as_mut().filter(|_| expire).and_then(|open| open.expire(now)));
            if let Some(route) = route {
                let open = open.get_or_insert_with(|| OpenBatch::new(route.rules.clone()));
                open.rules = route.rules.clone();
                items.iter().for_each(|item| open.push(item, item.len(), || now, &mut ends));
            }
            ends.extend(open.as_mut().filter(|_| flush).and_then(|open| open.close(Closed::Flush)));

            let kept = timed.filter(|_| !forget && ends.is_empty());
            if let Some(timed) = timed.filter(|_| kept.is_none()) {
                self.deadlines.cancel(timed);
            }
            if let Some((deadline, open)) = open.and_then(|open| Some((open.deadline()?, open))) {
                let timed = kept.unwrap_or_else(|| self.deadlines.insert(deadline, lane));
                self.open.insert(lane, (open, timed));
            }
            ends
        };
        let ends = feeds.into_iter().map(each).collect();
        self.watch(cx);
        self.in_step.then_some(ends)
    }

    /// Answers with the lanes whose open batch has reached its age, when there are any. Each batch
    /// is named once.
    pub(super) fn due(&mut self, reply: Reply<Vec<Seat>>, cx: &mut Context<Self>) {
        if self.in_step {
            self.waiter = Some(reply);
            self.watch(cx);
        }
    }

    fn watch(&mut self, cx: &mut Context<Self>) {
        let (now, next) = (cx.clock().now(), self.deadlines.next());
        if next.is_none_or(|next| next > now) {
            self.timer.set(next, cx, |this| &mut this.timer, async |this, cx| this.watch(cx));
        } else if let Some(waiter) = self.waiter.take() {
            waiter.send(std::iter::from_fn(|| self.deadlines.pop(now)).collect());
        }
    }

    #[hook]
    fn report(&self) -> Report {
        Report::default().field("open batches", self.open.len())
    }
}
