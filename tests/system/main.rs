//! Whole-system tests, through the public API.

mod alarms;
mod cluster;
mod collector;
mod delivery;
mod priority;
mod process;
mod runtime;
mod space;
mod store;
mod time;
