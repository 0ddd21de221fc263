//! What any thread can read about a member of the tree, even one that is stuck.

use std::any::Any;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use actix::Addr;
use parking_lot::Mutex;
use tokio::sync::broadcast;

use crate::cell::Cell;
use crate::monitor::{self, Exit, Monitor};
use crate::system::Shared;
use crate::{ExitReason, Health, Leftover, clock};

/// An actor's mailbox or a supervisor's branch, whatever its message type.
pub(crate) trait Member: Any + Send + Sync {
    fn vitals(&self) -> &Vitals;

    /// Accepts no more messages or children.
    fn close(&self);

    /// Gives up on the member's thread, and answers every caller from this one.
    fn abandon(&self) {}

    fn depth(&self) -> u64 {
        0
    }

    fn handled(&self) -> u64 {
        0
    }

    /// Whether a message is waiting for this member, or for any under it.
    fn has_backlog(&self) -> bool {
        self.depth() > 0
            || self.vitals().outside_queue().is_some_and(|queue| !queue.is_empty())
            || self.children().iter().any(|child| child.has_backlog())
    }

    /// Whether it has no messages and will get none, so that a restart would serve no purpose.
    fn is_spent(&self) -> bool {
        false
    }

    fn set_capacity(&self, _capacity: usize) {}

    fn end_with_handles(&self) {}

    fn child(&self, _name: &str) -> Option<Arc<dyn Member>> {
        None
    }

    /// In start order.
    fn children(&self) -> Vec<Arc<dyn Member>> {
        Vec::new()
    }
}

/// A queue that an actor reads besides its mailbox, and that a stop has to drain too.
pub(crate) trait OutsideQueue: Send + Sync {
    fn is_empty(&self) -> bool;

    /// How many messages have been taken from it.
    fn taken(&self) -> u64;
}

/// Where an actor or supervisor is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    /// Its first start has not finished. Messages queue.
    #[default]
    Starting,
    /// It is handling messages.
    Running,
    /// It is between incarnations. Messages queue.
    Restarting,
    /// It is handling the last of its messages.
    Stopping,
    /// It has ended for good.
    Stopped,
}

#[derive(Default)]
pub(crate) struct Vitals {
    place: OnceLock<(Arc<str>, Arc<Shared>)>,
    pub cell: OnceLock<Addr<Cell>>,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub status: Status,
    pub is_dynamic: bool,
    /// A function, which takes half the room of the name that it gives.
    pub actor_type: Option<fn() -> &'static str>,
    /// Its key in its supervisor.
    pub slot: u32,
    pub restarts: u64,
    pub unhandled: u64,
    /// Most actors never need these, and a system may have a million actors.
    rare: Option<Box<Rare>>,
}

#[derive(Clone, Default)]
pub(crate) struct Rare {
    pub health: Health,
    pub last_failure: Option<ExitReason>,
    pub failed_at: Option<Instant>,
    pub stalls: u64,
    pub parting_note: Option<String>,
    pub outside_queue: Option<Weak<dyn OutsideQueue>>,
    pub last_exit: Option<ExitReason>,
    pub exits: u64,
    monitors: Option<broadcast::Sender<Exit>>,
}

impl State {
    pub fn rare(&self) -> Option<&Rare> {
        self.rare.as_deref()
    }

    pub fn rare_mut(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }
}

impl Vitals {
    pub fn place(&self, path: Arc<str>, system: Arc<Shared>) {
        self.place.get_or_init(|| (path, system));
    }

    pub fn path(&self) -> Arc<str> {
        self.place.get().map_or_else(|| "(not started)".into(), |(path, _)| path.clone())
    }

    pub fn system(&self) -> Option<&Arc<Shared>> {
        self.place.get().map(|(_, system)| system)
    }

    pub fn outside_queue(&self) -> Option<Arc<dyn OutsideQueue>> {
        self.state.lock().rare()?.outside_queue.as_ref()?.upgrade()
    }

    pub fn count_unhandled(&self, count: u64) {
        self.state.lock().unhandled += count;
    }

    pub fn status(&self) -> Status {
        self.state.lock().status
    }

    pub fn set_status(&self, status: Status) {
        self.state.lock().status = status;
    }

    pub fn record_start(&self) {
        let mut state = self.state.lock();
        if matches!(state.status, Status::Starting | Status::Restarting) {
            state.status = Status::Running;
        }
    }

    /// Logs the end of an incarnation and tells the monitors.
    pub fn record_exit(&self, reason: &ExitReason) {
        let path = self.path();
        if reason.is_failure() {
            tracing::error!(actor = %path, %reason, "actor failed");
        }
        let mut state = self.state.lock();
        if state.status == Status::Running {
            state.status = Status::Restarting;
        }
        let rare = state.rare_mut();
        rare.exits += 1;
        rare.health = Health::Good;
        rare.last_exit = Some(reason.clone());
        if reason.is_failure() {
            (rare.last_failure, rare.failed_at) = (Some(reason.clone()), Some(clock::now()));
        }
        if let Some(monitors) = &rare.monitors {
            let _ = monitors.send(Exit { path, reason: reason.clone(), number: rare.exits });
        }
    }

    /// What a report should say about a member that has ended, with `failure` on the way, and that
    /// had `unhandled_before` when it was told to stop.
    pub fn leftover(&self, unhandled_before: u64, failure: Option<ExitReason>) -> Option<Leftover> {
        let state = self.state.lock();
        let unhandled = state.unhandled - unhandled_before;
        let note = state.rare().and_then(|rare| rare.parting_note.clone());
        (unhandled > 0 || failure.is_some() || note.is_some()).then(|| Leftover {
            path: self.path(),
            unhandled,
            failure,
            note,
        })
    }

    /// Marks the member as gone for good, which ends its monitors.
    pub fn end(&self) {
        let mut state = self.state.lock();
        state.status = Status::Stopped;
        if let Some(rare) = &mut state.rare {
            rare.monitors = None;
        }
    }

    pub fn monitor(&self) -> Monitor {
        let mut state = self.state.lock();
        let ended = state.status == Status::Stopped;
        let rare = state.rare_mut();
        let last = rare.last_exit.clone();
        let last = last.map(|reason| Exit { path: self.path(), reason, number: rare.exits });
        let exits = if ended {
            broadcast::channel(1).1
        } else {
            rare.monitors
                .get_or_insert_with(|| broadcast::Sender::new(monitor::BACKLOG))
                .subscribe()
        };
        Monitor::new(exits, last)
    }
}
