//! The priority scheduler.
