//! Whole-system tests, through the public API.

mod bundle;
mod cluster;
mod collector;
mod delivery;
mod endpoint;
mod priority;
mod runtime;
mod store;
mod time;
