//! Time ranges and alarms.
