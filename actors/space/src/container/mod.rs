//! Polling containers: consumers that each loop over template, trigger, receive, listener, complete.

mod actor;
mod consumer;
mod handle;
mod job;
mod trigger;

use std::sync::Arc;
use std::time::Duration;

use callboard_runtime::{BoxError, Child, Listener, Restarts};
use parking_lot::Mutex;
use tokio::sync::watch;

use self::actor::ContainerActor;
pub use self::handle::{ContainerHandle, ContainerStatus};
pub use self::job::{Job, Run};
use self::trigger::AnyTrigger;
pub use self::trigger::{Trigger, Triggered, Turn};
use crate::engine::Access;
use crate::finding::Sought;
use crate::{Selection, SpaceHandle};

const MOST_CONSUMERS: usize = 10_000;

/// Takes entries from a space and gives them to a listener. Finish it with
/// [`deliver_to`](Self::deliver_to), and add that to a supervisor after the space.
///
/// It takes on the [terms](SpaceHandle::terms), and from the [partitions](SpaceHandle::partitions),
/// of the handle that it is given.
#[must_use = "finish it with `deliver_to`, and add that to a supervisor"]
pub struct Container<S>(Settings<S>);

struct Settings<S> {
    space: SpaceHandle,
    /// The lock only spares the closure from having to be `Sync`.
    template: Mutex<Box<dyn FnMut() -> S + Send>>,
    is_dynamic: bool,
    trigger: Option<AnyTrigger<S>>,
    trigger_is_template: bool,
    highest_first: bool,
    takes: bool,
    consumers: (usize, usize),
    run_limit: Duration,
    auto_start: bool,
    on_success: Option<OnSuccess>,
    on_error: Option<OnError>,
}

type OnSuccess = Box<dyn Fn(&Run) + Send + Sync>;
type OnError = Box<dyn Fn(&Run, &str) + Send + Sync>;

/// Makes a listener for each of a container's consumers. Any listener that is `Clone + Send` does,
/// such as the closure `async |job: Job<Order>| Outcome::Done`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot take a container's jobs",
    note = "use a closure `async move |job: Job<{V}>| -> Outcome` that is `Clone + Send`; it may also give a `Result`"
)]
pub trait Work<V>: Send + 'static {
    /// It stays on the container's thread, so it need not be `Send`.
    type Listener: Listener<Job<V>>;

    /// Called when a consumer starts, and after its listener has panicked or been cut off.
    fn open(&self) -> Result<Self::Listener, BoxError>;
}

#[diagnostic::do_not_recommend]
impl<V, L: Listener<Job<V>> + Clone + Send> Work<V> for L {
    type Listener = Self;

    fn open(&self) -> Result<Self, BoxError> {
        Ok(self.clone())
    }
}

impl<S: Selection> Container<S> {
    /// A container that receives by `selection` at every turn.
    pub fn new(space: &SpaceHandle, selection: S) -> Self {
        Self(Settings { is_dynamic: false, ..Self::dynamic(space, move || selection.clone()).0 })
    }

    /// A container that calls `template` at each turn for what to receive. A turn that finds nothing
    /// ends at the next change, or after a second.
    pub fn dynamic(space: &SpaceHandle, template: impl FnMut() -> S + Send + 'static) -> Self {
        Self(Settings {
            space: space.clone(),
            template: Mutex::new(Box::new(template)),
            is_dynamic: true,
            trigger: None,
            trigger_is_template: true,
            highest_first: false,
            takes: true,
            consumers: (1, 1),
            run_limit: Duration::from_secs(10 * 60),
            auto_start: true,
            on_success: None,
            on_error: None,
        })
    }

    /// Asks `trigger` before each receive. It is an async closure of a [`Turn`].
    pub fn trigger(mut self, trigger: impl Trigger<S>) -> Self {
        self.0.trigger = Some(trigger::erase(trigger));
        self
    }

    /// Whether to receive by what the trigger gives, which is the default, or by the container's own
    /// template.
    pub fn use_trigger_as_template(mut self, yes: bool) -> Self {
        self.0.trigger_is_template = yes;
        self
    }

    /// Keeps to the template's order across partitions. An entry is taken only when no container with
    /// the same template and a free consumer has an earlier one in its own partitions.
    pub fn highest_first(mut self) -> Self {
        self.0.highest_first = true;
        self
    }

    /// Reads entries instead of taking them, so they stay. The listener gets what matches once at
    /// the start and once after each change to its type, until it no longer matches.
    pub fn reading(mut self) -> Self {
        self.0.takes = false;
        self
    }

    /// Keeps `least` consumers, and adds more, up to `most`, while all are busy. The default is one.
    /// They share the container's thread, so hand heavy work to a service or a pool.
    pub fn consumers(mut self, least: usize, most: usize) -> Self {
        self.0.consumers = (least, most);
        self
    }

    /// How long the listener may run before it is cut off and its attempt fails. That is also the
    /// deadline of the calls that it makes. The default is 10 minutes.
    pub fn run_limit(mut self, limit: Duration) -> Self {
        self.0.run_limit = limit;
        self
    }

    /// With `false`, it receives nothing until it is [started](ContainerHandle::start).
    pub fn auto_start(mut self, yes: bool) -> Self {
        self.0.auto_start = yes;
        self
    }

    /// Calls `hook` after each run whose entries were completed.
    pub fn on_success(mut self, hook: impl Fn(&Run) + Send + Sync + 'static) -> Self {
        self.0.on_success = Some(Box::new(hook));
        self
    }

    /// Calls `hook` after each other run, with the reason.
    pub fn on_error(mut self, hook: impl Fn(&Run, &str) + Send + Sync + 'static) -> Self {
        self.0.on_error = Some(Box::new(hook));
        self
    }

    /// Names the listener, and gives the child to add to a supervisor. `Outcome::Done` completes the
    /// entries, `Retry` or a panic returns them after a backoff, and `Reject` makes them dead letters.
    pub fn deliver_to<W: Work<S::Output>>(self, work: W) -> Child<ContainerHandle> {
        let problem = self.0.check().err();
        let is_on = watch::Sender::new(self.0.auto_start);
        let (settings, work) = (Arc::new(self.0), Arc::new(Mutex::new(work)));
        let build = move || ContainerActor::new(settings.clone(), work.clone(), is_on.clone());
        let child =
            Child::new(build).restarts(Restarts::forever()).stop_within(Duration::from_secs(25));
        problem.into_iter().fold(child, Child::refuse)
    }
}

impl<S: Selection> Settings<S> {
    fn check(&self) -> Result<(), String> {
        let (least, most) = self.consumers;
        self.space.terms.check().map_err(|error| error.to_string())?;
        if !self.is_dynamic {
            Sought::new(&self.space, &self.template.lock()(), Access::Read)
                .and_then(|mut sought| {
                    sought.check_needs_an_entry()?;
                    sought.contend(self.highest_first.then_some(0))
                })
                .map_err(|error| error.to_string())?;
        }
        if least == 0 || least > most || most > MOST_CONSUMERS {
            Err(format!(
                "consumers must be from 1 to {MOST_CONSUMERS}, the least first, got {least} and {most}"
            ))
        } else if self.run_limit.is_zero() {
            Err("the run limit must be longer than 0s, got 0s".into())
        } else if self.highest_first && !self.takes {
            Err("`highest_first` decides who takes, so it cannot go with `reading`".into())
        } else if !self.takes && most > 1 && !self.is_dynamic && self.trigger.is_none() {
            Err(format!(
                "`reading` by a fixed template needs one consumer, as each would read the same, got {most}"
            ))
        } else {
            Ok(())
        }
    }
}
