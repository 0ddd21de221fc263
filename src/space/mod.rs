//! The space: typed entries that workers match by template and take under a lease.
//!
//! Beside the space itself, this has the listeners that join a [`Container`] to other components.

#[cfg(feature = "delivery")]
mod delivery;
#[cfg(feature = "priority")]
mod priority;

pub use callboard_space::*;

#[cfg(feature = "delivery")]
pub use self::delivery::{to_destination, to_outbox};
#[cfg(feature = "priority")]
pub use self::priority::{Ticket, to_producer};
