//! The `callboard` command. It is a library too, so that the benchmark runs the same code.
//!
//! ```
//! let code = callboard_cli::run(["callboard", "ship", "--store", "s.redb", "--to", "nowhere"]);
//! assert_eq!(code, std::process::ExitCode::FAILURE);
//! ```

mod files;
mod headers;
mod input;
mod outbox;
mod progress;
mod ship;
mod signal;
mod space;
mod window;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use callboard::BoxError;
use clap::Parser;

/// Durable delivery from the command line.
#[derive(Parser)]
#[command(name = "callboard", version)]
enum Command {
    Ship(ship::Ship),
    Outbox(outbox::Admin),
    Space(space::Admin),
}

/// Runs the command line `arguments`, whose first is the program's name.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> ExitCode {
    let command = Command::parse_from(arguments);
    let work = async {
        match command {
            Command::Ship(ship) => ship.run().await,
            Command::Outbox(admin) => admin.run().await,
            Command::Space(admin) => admin.run().await,
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(BoxError::from).and_then(|runtime| runtime.block_on(work)).unwrap_or_else(
        |error| {
            say(error);
            ExitCode::FAILURE
        },
    )
}

/// Writes one line to standard error. A closed one is no reason to stop shipping.
fn say(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "callboard: {message}");
}
