//! One timer for an actor's many deadlines.

use std::time::Instant;

use crate::{Actor, Context, Task};

/// Wakes an actor for the earliest of its [`Deadlines`](crate::Deadlines).
#[derive(Default)]
pub struct Timer(Option<(Instant, Task)>);

impl Timer {
    /// Has `ring` called no later than `deadline`. It may be called early, with nothing due.
    /// `timer` finds this timer in the actor.
    pub fn set<A: Actor>(
        &mut self,
        deadline: Option<Instant>,
        cx: &mut Context<A>,
        timer: fn(&mut A) -> &mut Self,
        ring: impl AsyncFnOnce(&mut A, &mut Context<A>) + 'static,
    ) {
        let is_sooner = |deadline: &Instant| self.0.as_ref().is_none_or(|(set, _)| deadline < set);
        let Some(deadline) = deadline.filter(is_sooner) else { return };
        let task = cx.when(cx.clock().sleep_until(deadline), async move |actor, (), cx| {
            timer(actor).0 = None;
            ring(actor, cx).await;
        });
        if let Some((_, later)) = self.0.replace((deadline, task)) {
            later.cancel();
        }
    }
}
