//! Whole-system tests, through the public API.

mod alarms;
mod bundle;
mod cluster;
mod collector;
mod console;
mod delivery;
mod endpoint;
mod formats;
mod fuzz;
mod manual;
mod postgres;
mod priority;
mod process;
mod runtime;
mod space;
mod store;
mod time;
