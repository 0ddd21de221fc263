//! What a cluster needs of an engine: sessions that end unless they are renewed, and named seats
//! that one session holds at a time.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// The type to [watch](super::Watch) for a change to the [`Roll`].
pub const ROSTER: &str = "callboard/roster";

/// The most sessions that an engine keeps.
pub const MOST_SESSIONS: usize = 256;

/// Opens or renews a session, and changes its seats.
///
/// When a session ends, its seats are free, and the entries that were taken in it return at once, with
/// their attempt counted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Beat {
    /// `None` opens one. One that has ended gives [`NotMember`](crate::SpaceError::NotMember).
    pub session: Option<u64>,
    /// How long it lasts from now, by the engine's clock. Zero ends it.
    pub lease: Duration,
    /// What the others are to know of it.
    pub record: Bytes,
    /// Seats that it is given if they are free.
    pub claims: Vec<String>,
    /// The tokens of seats that it gives up. By name, a beat that came late could free a later claim.
    pub releases: Vec<u64>,
}

/// Every session and seat, after a [`Beat`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Roll {
    /// The session of whoever asked.
    pub session: u64,
    /// Each session and its record, oldest first.
    pub sessions: Vec<(u64, Bytes)>,
    /// The seats that are held.
    pub seats: Vec<Seat>,
    /// How many partitions the space has.
    pub partitions: u16,
    /// The version at which it looked.
    pub version: u64,
}

/// A name that one session holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seat {
    /// The name.
    pub name: String,
    /// The session.
    pub session: u64,
    /// Greater for each later holder.
    pub token: u64,
}
