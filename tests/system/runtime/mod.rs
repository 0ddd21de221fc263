//! The runtime and `#[service]`.

mod actix_actors;
mod background;
mod bad_input;
mod calls;
mod chaos;
mod direct;
mod dynamic;
mod embedding;
mod failures;
mod hooks;
mod inspection;
mod kit;
mod leaks;
mod limits;
mod mailboxes;
mod neighbours;
mod services;
mod shutdown;
mod spans;
mod starting;
mod strategies;
mod support;
mod threads;
mod waits;
