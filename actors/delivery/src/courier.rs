//! The actor that makes attempts, and watches the network.
//!
//! The application's transports run only here, so none of their faults can touch a push.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use callboard_runtime::{BoxError, Context, Health, Reply, Report, Task, catch_panic, service};
use futures_util::stream;
use netwatcher::async_adapter::Tokio;
use parking_lot::Mutex;

use crate::destination::{AnyDestination, Opens, Sends};
use crate::{Answer, Batch, Origin, Verdict};

/// An attempt that lasts this long is reported, since its own deadline may be far off.
const SLOW_ATTEMPT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Courier {
    /// By the destination's address, which its weak reference keeps from being used again.
    idle: HashMap<(usize, Origin), Idle>,
    /// Destinations that are gone are forgotten when `idle` has grown to this.
    sweep_at: usize,
    running: HashMap<u64, Attempt>,
    attempts: u64,
    slow: usize,
    is_watching: bool,
    /// The outbox, waiting to hear that the network has changed.
    watcher: Option<Reply<()>>,
}

struct Idle {
    destination: Weak<Mutex<dyn Opens>>,
    transports: Vec<Box<dyn Sends>>,
}

struct Attempt {
    task: Task,
    /// `None` once it has turned out slow.
    timer: Option<Task>,
}

#[service(crate = callboard_runtime)]
impl Courier {
    pub fn new(declared: &[AnyDestination]) -> Result<Self, BoxError> {
        let mut courier = Self::default();
        for destination in declared {
            let transport = destination.lock().open(Origin::Declared)?;
            courier.idle(destination, Origin::Declared).push(transport);
        }
        Ok(courier)
    }

    /// Drops the attempts of an earlier outbox, which would otherwise run beside their repeats.
    pub(crate) fn begin(&mut self, cx: &mut Context<Self>) {
        for id in Vec::from_iter(self.running.keys().copied()) {
            self.end(id, cx);
        }
    }

    pub(crate) fn attempt(
        &mut self,
        destination: AnyDestination,
        origin: Origin,
        batch: Batch,
        reply: Reply<Answer>,
        cx: &mut Context<Self>,
    ) {
        self.attempts += 1;
        let (id, idle) = (self.attempts, self.idle(&destination, origin).pop());
        let opener = destination.clone();
        let attempt = catch_panic(async move {
            let mut transport = idle.map_or_else(|| opener.lock().open(origin), Ok)?;
            Ok::<_, BoxError>((transport.send(batch).await, transport))
        });
        let task = cx.when(attempt, async move |this, ended, cx| {
            this.end(id, cx);
            let answer = match ended {
                Ok(Ok((answer, transport))) => {
                    this.idle(&destination, origin).push(transport);
                    answer
                }
                Ok(Err(error)) => Verdict::Pause(format!("it cannot be opened: {error}")).into(),
                Err(panic) => Verdict::Retry(format!("the destination's code {panic}")).into(),
            };
            if matches!(answer.verdict, Verdict::Offline(_)) {
                this.watch_network(cx);
            }
            reply.send(answer);
        });
        let timer = cx.after(SLOW_ATTEMPT, async move |this, cx| {
            this.running.entry(id).and_modify(|attempt| attempt.timer = None);
            this.slow += 1;
            cx.set_health(Health::Degraded(format!(
                "an attempt has had no answer for {SLOW_ATTEMPT:?}"
            )));
        });
        self.running.insert(id, Attempt { task, timer: Some(timer) });
    }

    /// Answers when this machine next gains a network address.
    pub(crate) fn network_changed(&mut self, reply: Reply<()>) {
        self.watcher = Some(reply);
    }

    #[hook]
    fn report(&self) -> Report {
        let report = Report::default().field("attempts", self.attempts);
        report.field("in flight", self.running.len()).field("slow", self.slow)
    }
}

impl Courier {
    fn end(&mut self, id: u64, cx: &Context<Self>) {
        let Some(Attempt { task, timer }) = self.running.remove(&id) else { return };
        task.cancel();
        if timer.inspect(Task::cancel).is_none() {
            self.slow -= 1;
            if self.slow == 0 {
                cx.set_health(Health::Good);
            }
        }
    }

    fn idle(&mut self, destination: &AnyDestination, origin: Origin) -> &mut Vec<Box<dyn Sends>> {
        if self.idle.len() >= self.sweep_at {
            self.idle.retain(|_, idle| idle.destination.strong_count() > 0);
            self.sweep_at = 2 * self.idle.len() + 1;
        }
        let new = || Idle { destination: Arc::downgrade(destination), transports: Vec::new() };
        &mut self
            .idle
            .entry((Arc::as_ptr(destination).addr(), origin))
            .or_insert_with(new)
            .transports
    }

    /// Begun at the first attempt that finds no network, so that most outboxes never pay for it.
    fn watch_network(&mut self, cx: &mut Context<Self>) {
        if std::mem::replace(&mut self.is_watching, true) {
            return;
        }
        let watch = match netwatcher::watch_interfaces_async::<Tokio>() {
            Ok(watch) => watch,
            Err(error) => {
                return tracing::warn!(%error, "network changes cannot be watched, so only the backoff retries");
            }
        };
        let updates = stream::unfold(watch, async |mut watch| Some((watch.changed().await, watch)));
        cx.stream(updates, async |this, update, _| {
            if update.is_some_and(|new| !new.is_initial && new.addrs_added().next().is_some())
                && let Some(watcher) = this.watcher.take()
            {
                watcher.send(());
            }
        });
    }
}
