//! What is particular to the PostgreSQL engine, and the servers for all tests that need one.

mod logs;
mod outages;
mod server;
mod settings;
mod starting;
mod tls;
mod transactions;
mod virtual_clock;

use std::sync::LazyLock;

pub use self::server::Server;
pub use self::virtual_clock::under_virtual_clock;

/// For tests that leave the server itself alone.
static SHARED: LazyLock<Server> = LazyLock::new(Server::start);

fn new_schema() -> String {
    format!("space_{:x}", fastrand::u64(..))
}

/// The URL of a new space.
pub fn new_space() -> String {
    format!("{}?schema={}", SHARED.url(), new_schema())
}
