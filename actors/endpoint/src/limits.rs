//! What an endpoint refuses to exceed.

use std::time::Duration;

/// An endpoint's limits. Change some with `Limits { body: 4 << 20, ..Limits::default() }`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The most bytes in a request's body or a WebSocket message. The default is 1 MiB.
    pub body: usize,
    /// The most calls in a JSON-RPC batch. The default is 1,000.
    pub batch: usize,
    /// The most calls and streams in hand, over all connections. The default is 16,384.
    pub outstanding: usize,
    /// The most calls and streams in hand for one WebSocket. The default is 1,024.
    pub per_socket: usize,
    /// The most bytes held for calls in hand and for answers not yet read. The default is 256 MiB.
    pub buffered: usize,
    /// The most open WebSockets. Twice as many connections are accepted. The default is 10,000.
    pub sockets: usize,
    /// How long a call may take. The default is 30 s.
    pub timeout: Duration,
    /// The longest timeout that a remote handle may ask for instead. The default is 1 hour.
    pub longest_timeout: Duration,
    /// How long a request's head may take to arrive, and then its body. A peer that is silent, or
    /// does not read, for three or four times as long is cut off. The default is 10 s.
    pub slow_after: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body: 1 << 20,
            batch: 1000,
            outstanding: 16_384,
            per_socket: 1024,
            buffered: 256 << 20,
            sockets: 10_000,
            timeout: callboard_runtime::DEFAULT_TIMEOUT,
            longest_timeout: Duration::from_secs(3600),
            slow_after: crate::pulse::USUAL_PERIOD,
        }
    }
}

impl Limits {
    pub(crate) fn check(&self) -> Result<(), String> {
        const MOST: u64 = 1 << 22;
        const YEAR: Duration = Duration::from_secs(366 * 24 * 3600);
        for (name, value, least, most) in [
            ("body", self.body, 1, 1 << 31),
            ("batch", self.batch, 1, MOST),
            ("outstanding", self.outstanding, 1, MOST),
            ("per_socket", self.per_socket, 1, MOST),
            ("buffered", self.buffered, self.body as u64, 1 << 38),
            ("sockets", self.sockets, 1, MOST),
        ] {
            if !(least..=most).contains(&(value as u64)) {
                return Err(format!("the limit `{name}` must be {least} to {most}, got {value}"));
            }
        }
        for (name, value) in [
            ("timeout", self.timeout),
            ("longest_timeout", self.longest_timeout),
            ("slow_after", self.slow_after),
        ] {
            if !(Duration::from_millis(1)..=YEAR).contains(&value) {
                return Err(format!("the limit `{name}` must be 1ms to a year, got {value:?}"));
            }
        }
        Ok(())
    }
}
