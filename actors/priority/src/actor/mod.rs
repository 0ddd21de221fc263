//! The scheduler as a supervised actor.

mod handle;
mod kept;
mod outlets;
mod undelivered;

use std::sync::Arc;
use std::time::Duration;

use callboard_runtime::{Actor, ActorHandle, BoxError, Child, Context, Report, Restarts, Task};
use parking_lot::Mutex;

use self::handle::Request;
pub use self::handle::{SchedulerHandle, SchedulerMessage};
use self::kept::{Kept, Phase, Shared};
pub use self::outlets::Items;
pub(crate) use self::outlets::{Outlet, to_listener, to_stream};
pub(crate) use self::undelivered::Undelivered;
use crate::PriorityStream;

/// A report lists this many producers, the failing ones first.
const REPORTED: usize = 100;

pub(crate) fn child<T: Send + 'static, O: Outlet<T>>(
    stream: PriorityStream<T>,
    outlet: O,
    undelivered: Undelivered<T>,
    finish_within: Duration,
) -> Child<SchedulerHandle<T>> {
    let kept = Arc::new(Mutex::new(Kept {
        stream,
        phase: Phase::Running,
        in_hand: None,
        broken_calls: 0,
        delivered: 0,
        undelivered,
        waiter: None,
    }));
    let build = move || SchedulerActor {
        kept: kept.clone(),
        outlet: outlet.clone(),
        finish_within,
        delivery: None,
        deadline: None,
    };
    // A panicking listener must not take the application down with it.
    Child::new(build)
        .restarts(Restarts::forever())
        .stop_within(finish_within.saturating_add(Duration::from_secs(1)))
}

struct SchedulerActor<T, O> {
    kept: Shared<T>,
    outlet: O,
    finish_within: Duration,
    delivery: Option<Task>,
    /// Gives up on the delivery during a stop.
    deadline: Option<Task>,
}

impl<T: Send + 'static, O: Outlet<T>> SchedulerActor<T, O> {
    fn deliver(&mut self, mut outlet: O, cx: &mut Context<Self>) {
        let kept = self.kept.clone();
        let run = async move { (outlet.run(&kept).await, outlet) };
        self.delivery = Some(cx.spawn(run, async |this, (health, outlet), cx| match health {
            Some(health) => {
                cx.set_health(health);
                this.deliver(outlet, cx);
            }
            None => drop(this.deadline.take().inspect(Task::cancel)),
        }));
    }
}

impl<T: Send + 'static, O: Outlet<T>> Actor for SchedulerActor<T, O> {
    type Message = SchedulerMessage<T>;
    type Handle = SchedulerHandle<T>;

    async fn handle(&mut self, SchedulerMessage(request): Self::Message, _: &mut Context<Self>) {
        let mut kept = self.kept.lock();
        let stream = &mut kept.stream;
        match request {
            Request::Add(name, priority, producer, reply) => {
                reply.send(stream.add(&name, priority, producer));
            }
            Request::Reweight(name, priority, reply) => {
                reply.send(stream.reweight(&name, priority))
            }
            Request::Remove(name, reply) => reply.send(stream.remove(&name)),
            Request::Producers(reply) => reply.send(stream.producers().collect()),
        }
        kept.wake();
    }

    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        self.kept.lock().phase = Phase::Running;
        self.deliver(self.outlet.clone(), cx);
        Ok(())
    }

    async fn stopping(&mut self, cx: &mut Context<Self>) {
        let mut kept = self.kept.lock();
        kept.phase = if cx.handle().is_closed() { Phase::Closing } else { Phase::Pausing };
        if kept.phase == Phase::Closing {
            kept.stream.close();
        }
        kept.wake();
        let deadline = cx.clock().sleep(self.finish_within);
        self.deadline = Some(cx.spawn(deadline, async |this, (), _| {
            this.delivery.take().inspect(Task::cancel);
        }));
    }

    async fn stopped(&mut self, cx: &mut Context<Self>) {
        let mut kept = self.kept.lock();
        if kept.phase == Phase::Closing
            && let left @ (items, calls) = kept.give_up()
            && left != (0, 0)
        {
            cx.leave_note(format!(
                "undelivered items: {items}; unanswered calls to producers: {calls}"
            ));
        }
    }

    fn report(&self) -> Report {
        let kept = self.kept.lock();
        let mut producers: Vec<_> = kept.stream.producers().collect();
        producers.sort_by_key(|producer| producer.failure.is_none());
        let report = Report::default()
            .field("delivered", kept.delivered.saturating_sub(kept.undelivered.taken_back()))
            .field("undelivered", kept.undelivered.count())
            .field("producers", producers.len());
        producers.into_iter().take(REPORTED).fold(report, |report, producer| {
            let figures =
                Report::default().field("shares", producer.shares).field("items", producer.items);
            let figures =
                producer.failure.into_iter().fold(figures, |all, why| all.field("failure", why));
            report.field(format!("producer {}", producer.name), figures)
        })
    }
}
