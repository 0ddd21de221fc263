//! The priority scheduler: one flow of items from many producers, by shares or by rank.
//!
//! [`Turns`] decides whose turn it is. A [`Scheduler`] puts [`Producer`]s behind that, and becomes
//! a plain stream or a supervised actor.
//!
//! ```
//! use callboard_priority::{Producer, Scheduler};
//! use callboard_runtime::Blocking;
//! use futures_util::{StreamExt, stream};
//!
//! let orders = Scheduler::new()
//!     .producer("paying", 3, Producer::stream(stream::repeat('p')))
//!     .producer("free", 1, Producer::stream(stream::repeat('f')))
//!     .into_stream()?;
//! assert_eq!(orders.take(8).collect::<String>().blocking(), "ppfpppfp");
//! # Ok::<(), callboard_runtime::BoxError>(())
//! ```

mod actor;
mod change;
mod error;
mod priority;
mod producer;
mod scheduler;
mod stream;
mod turns;

pub use actor::{Items, SchedulerHandle, SchedulerMessage};
pub use change::{Change, ChangeKind, ProducerStatus};
pub use error::SchedulerError;
pub use priority::{Order, Priority};
pub use producer::{Polled, Producer, Source};
pub use scheduler::Scheduler;
pub use stream::PriorityStream;
pub use turns::{MAX_PRODUCERS, Seat, Turns};
