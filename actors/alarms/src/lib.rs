//! Callboard's alarms: work that is handed to a listener at a set time, once or again and again.
//!
//! [`Alarms`] is the supervised actor, in memory or on a store, where an alarm fires at least once
//! through any crash. [`Holder`] and [`TimeRange`] are plain structures that are given the time.
//!
//! ```
//! use std::time::Duration;
//!
//! use callboard_alarms::{Alarm, Alarms, Fired};
//! use callboard_runtime::{Blocking, Outcome, Supervisor};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("reminders.redb");
//! let (ring, rung) = std::sync::mpsc::channel();
//! let remind = async move |alarm: Fired<String>| {
//!     ring.send(alarm.payload).unwrap();
//!     Outcome::Done
//! };
//! let mut app = Supervisor::new("kitchen");
//! let reminders = app.child("reminders", Alarms::at(path).deliver_to(remind));
//! let system = app.start().blocking()?;
//!
//! let tea = Alarm::after(Duration::from_millis(20), "tea".into());
//! reminders.set(tea).blocking()?; // on disk now
//! assert_eq!(rung.recv()?, "tea");
//! system.shutdown().blocking()?;
//! # Ok::<(), callboard_runtime::BoxError>(())
//! ```

mod actor;
mod alarm;
mod declare;
mod error;
mod fate;
mod handle;
mod holder;
mod id;
mod memory;
mod range;
mod repeat;
mod settings;
mod shelf;
mod stored;
mod sub_ranges;
mod time;

pub use alarm::{Alarm, DeadLetter, Fired};
pub use declare::Alarms;
pub use error::{AlarmError, ScheduleError, SetAllError};
pub use handle::{AlarmsHandle, AlarmsStatus};
pub use holder::{Holder, Ticket};
pub use id::{AlarmId, MAX_ID_BYTES};
pub use jiff::{self, SignedDuration};
pub use range::{Extracted, Packed, RangeFactory, RangeShape, TimeRange, Timed};
pub use repeat::Repeat;
pub use stored::MAX_PAYLOAD_BYTES;
pub use time::{Moment, Now};
