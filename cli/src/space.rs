//! `callboard space`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use callboard::BoxError;
use callboard::prelude::*;

use crate::files;

/// Look after a space whose store is not in use.
#[derive(clap::Args)]
pub struct Admin {
    #[command(subcommand)]
    task: Task,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Move every entry to another engine. If it is cut short, run it again
    Move(Move),
}

#[derive(clap::Args)]
struct Move {
    /// The store's file
    #[arg(long, value_name = "PATH")]
    from: PathBuf,

    /// The space's name, in a store that it shares
    #[arg(long, default_value = "space")]
    name: String,

    /// The other engine, such as postgres://app@db.example.com/shop; @FILE reads the URL from a file
    #[arg(long, value_name = "URL")]
    to: String,

    /// How many partitions the other space has [default: 16 for a new one]
    #[arg(long, value_name = "N")]
    partitions: Option<u16>,
}

impl Admin {
    pub async fn run(self) -> Result<ExitCode, BoxError> {
        let Task::Move(Move { from, name, to, partitions }) = self.task;
        let url = to.strip_prefix('@').map_or_else(|| Ok(to.clone()), files::text)?;
        if url.trim() == "memory:" {
            return Err("entries that are moved to memory: would be lost".into());
        }
        let mut app = Supervisor::new("callboard");
        let store = app.child("store", files::existing_store(&from)?);
        let source = app.child("source", Space::on(&store, &name));
        let target = partitions.into_iter().fold(Engine::at(url), Engine::partitions);
        let target = app.child("target", target);
        let system = app.start().await.map_err(|error| error.0.reason)?;
        let moved = source.move_to(&target).await;
        system.shutdown().await?;
        if moved == Ok(0) {
            crate::say(format_args!("there are no entries under the name {name:?}"));
        }
        writeln!(io::stdout(), "entries moved: {}", moved?)?;
        Ok(ExitCode::SUCCESS)
    }
}
