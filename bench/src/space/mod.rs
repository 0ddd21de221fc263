//! The space's rows.

mod embedded;
mod postgres;
// A link to the tests' file, which `cargo package` follows and `#[path]` would not give it.
mod server;
mod unindexed;

use callboard::prelude::*;
use serde::{Deserialize, Serialize};

use crate::measure::Row;

#[derive(Clone, Entry, Serialize, Deserialize)]
struct Event {
    #[entry(id)]
    id: u64,
    #[entry(index)]
    priority: u32,
    body: String,
}

pub fn rows() -> Vec<Row> {
    embedded::rows().into_iter().chain([unindexed::row()]).chain(postgres::rows()).collect()
}

/// The events with these ids, and priorities at random.
fn events(ids: std::ops::Range<u64>) -> Vec<Event> {
    let mut random = fastrand::Rng::with_seed(ids.start);
    let bodies = crate::events::json((ids.end - ids.start) as usize);
    let event = |(id, body): (u64, &Vec<u8>)| Event {
        id,
        priority: random.u32(..1_000_000),
        body: String::from_utf8_lossy(body).into(),
    };
    ids.zip(bodies.iter()).map(event).collect()
}
