//! The actor that decides where batches end.
//!
//! The outbox asks it before each commit, so that a batch's bounds are stored with its last item
//! and cost no commit of their own.

use callboard_runtime::{Context, Reply, service};
use callboard_store::queue::{Closed, Items};

use crate::batching::{Batching, Cut, OpenBatch};

pub(crate) struct Batcher {
    open: OpenBatch,
    /// Whether this incarnation has been told of all items that are in no batch.
    in_step: bool,
    /// The outbox, waiting to hear that the open batch is old enough.
    waiter: Option<Reply<()>>,
    timer_is_set: bool,
}

#[service(crate = callboard_runtime)]
impl Batcher {
    pub fn new(rules: Batching) -> Self {
        Self { open: OpenBatch::new(rules), in_step: false, waiter: None, timer_is_set: false }
    }

    /// Starts over with no items.
    pub(crate) fn begin(&mut self) {
        self.open.close(Closed::Flush);
        self.in_step = true;
    }

    /// Adds `items`, and gives the batches that have closed. `None` means that the batcher has been
    /// restarted, and has lost count.
    pub(crate) fn add(
        &mut self,
        items: Items,
        flush: bool,
        cx: &mut Context<Self>,
    ) -> Option<Vec<Cut>> {
        let now = cx.clock().now();
        let mut cuts = Vec::from_iter(self.open.expire(now));
        items.iter().for_each(|item| self.open.push(item.len(), now, &mut cuts));
        if flush {
            cuts.extend(self.open.close(Closed::Flush));
        }
        self.watch(cx);
        self.in_step.then_some(cuts)
    }

    /// Answers when the open batch has reached its age, so that [`Self::add`] would close it.
    pub(crate) fn due(&mut self, reply: Reply<()>, cx: &mut Context<Self>) {
        if self.in_step {
            self.waiter = Some(reply);
            self.watch(cx);
        }
    }

    fn watch(&mut self, cx: &mut Context<Self>) {
        let Some(deadline) = self.open.deadline() else { return };
        if deadline <= cx.clock().now() {
            if let Some(waiter) = self.waiter.take() {
                waiter.send(());
            }
        } else if !std::mem::replace(&mut self.timer_is_set, true) {
            // Deadlines only move later, so a timer left from an earlier batch is never too late.
            cx.when(cx.clock().sleep_until(deadline), async |this, (), cx| {
                this.timer_is_set = false;
                this.watch(cx);
            });
        }
    }
}
