//! Whole-system tests, through the public API.

mod cluster;
mod collector;
mod delivery;
mod priority;
mod runtime;
mod store;
mod time;
