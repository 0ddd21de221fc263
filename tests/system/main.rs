//! Whole-system tests, through the public API.

mod alarms;
mod cluster;
mod collector;
mod delivery;
mod runtime;
mod store;
