//! Callboard's runtime: actors, their mailboxes and handles, and the tree that supervises them.
//!
//! Applications use it through the `callboard` crate. [`service`] writes an [`Actor`] for you;
//! this is one written by hand:
//!
//! ```
//! use callboard_runtime::{Actor, Blocking, Context, Handle, Reply, Supervisor};
//!
//! #[derive(Default)]
//! struct Counter(u64);
//!
//! enum Count {
//!     Add(u64),
//!     Total(Reply<u64>),
//! }
//!
//! impl Actor for Counter {
//!     type Message = Count;
//!     type Handle = Handle<Count>;
//!
//!     async fn handle(&mut self, message: Count, _: &mut Context<Self>) {
//!         match message {
//!             Count::Add(n) => self.0 += n,
//!             Count::Total(reply) => reply.send(self.0),
//!         }
//!     }
//! }
//!
//! let mut app = Supervisor::new("app");
//! let counter = app.child("counter", Counter::default);
//! let system = app.start().blocking()?;
//! counter.tell(Count::Add(2)).blocking()?;
//! assert_eq!(counter.call(Count::Total).blocking()?, 2);
//! system.shutdown().blocking()?;
//! # Ok::<(), callboard_runtime::BoxError>(())
//! ```

pub mod actix;
mod actor;
mod any_message;
mod backoff;
mod blocking;
mod cell;
mod clock;
mod control;
mod deadlines;
mod desk;
mod exit;
mod handle;
mod inquiry;
mod inspect;
mod listener;
mod mailbox;
mod member;
mod metadata;
mod monitor;
mod queue_event;
mod report;
#[doc(hidden)]
pub mod returned;
mod shutdown;
mod supervisor;
mod sync;
mod system;
#[cfg(feature = "testkit")]
pub mod testkit;
mod threads;
mod timeouts;
mod timer;
mod view;
mod wake;

pub use actor::Actor;
pub use any_message::{AnswerWatcher, AnyMessage, AnyReply};
pub use backoff::Backoff;
pub use blocking::Blocking;
pub use callboard_macros::service;
pub use cell::{Context, Task};
pub use clock::Clock;
pub use deadlines::{DeadlineId, Deadlines};
pub use desk::Direct;
pub use exit::{BoxError, ExitReason, Failure, catch_panic, guarded};
pub use handle::{
    ActorHandle, Call, CallError, CallErrorKind, DEFAULT_TIMEOUT, Fault, Handle, Offered, Pending,
    Protocol, Refusal, Route, SendError, Sending, ServiceHandle, Tell, TellAll, call_all,
};
pub use inquiry::{Arguments, Inquiry};
pub use inspect::{Inspect, InspectError, Snapshot};
pub use listener::{IntoOutcome, Listener, Outcome};
pub use mailbox::{Escort, Reply, Unhandled, UnhandledCause};
pub use member::Status;
pub use metadata::Metadata;
pub use monitor::{Exit, Monitor};
pub use queue_event::QueueEvent;
pub use report::{Health, Report, Value};
pub use shutdown::{Leftover, ShutdownError, ShutdownReport};
pub use supervisor::{
    Child, Declared, Factory, IntoChild, Restart, Restarts, Spawner, StartError, Strategy,
    Supervisor, declare,
};
pub use system::{System, SystemOptions};
pub use threads::Placement;
pub use timeouts::calls_until;
pub use timer::Timer;
pub use view::ActorView;
