//! `callboard outbox`.

mod printing;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use callboard::delivery::Event;
use callboard::prelude::*;
use callboard::{Arguments, BoxError};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::LocalSet;

use self::printing::{Figures, LaneStatus, Status, letter_line};
use crate::window::{Client, Window};

/// Nothing else is using this process's outbox, so only the disk can keep it from answering.
const PATIENCE: Duration = Duration::from_secs(365 * 24 * 3600);

/// Look after an outbox: in a store that is not in use, or in a running process through its console
#[derive(clap::Args)]
pub struct Admin {
    #[command(subcommand)]
    task: Task,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Show where the items have gone, and how each lane is doing
    Status(Place),
    /// List the dead letters; with --json, export them with their items
    Dead(Selection),
    /// Queue dead letters again
    Replay(Selection),
    /// Delete dead letters
    Purge(Selection),
    /// Clear the store's report of damage, once you have seen it
    Acknowledge(Place),
}

#[derive(clap::Args)]
struct Place {
    /// The store's file. Nothing is delivered from it
    #[arg(long, value_name = "PATH", required_unless_present = "console")]
    store: Option<PathBuf>,

    /// The console of the process that is using the store
    #[arg(long, value_name = "URL", conflicts_with = "store")]
    console: Option<String>,

    /// A header for the console, or @FILE for a file of them; may be repeated
    #[arg(long, value_name = "'K: V'", conflicts_with = "store")]
    header: Vec<String>,

    /// Which outbox, if there are several: its name in the store, or its path in the process
    #[arg(long)]
    name: Option<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct Selection {
    #[command(flatten)]
    place: Place,

    /// Only the letters of this lane
    #[arg(long, value_name = "TAG")]
    lane: Option<String>,

    /// Only the letter with this id
    #[arg(long, conflicts_with = "lane")]
    id: Option<u64>,
}

impl Selection {
    fn arguments(&self) -> Arguments {
        let lane = self.lane.clone().map(|tag| ("lane", tag));
        lane.into_iter().chain(self.id.map(|id| ("id", id.to_string()))).collect()
    }
}

impl Admin {
    pub async fn run(self) -> Result<ExitCode, BoxError> {
        let (Task::Status(place)
        | Task::Acknowledge(place)
        | Task::Dead(Selection { place, .. })
        | Task::Replay(Selection { place, .. })
        | Task::Purge(Selection { place, .. })) = &self.task;
        let done = match (&place.console, &place.store) {
            (Some(url), _) => LocalSet::new().run_until(self.through_console(url, place)).await,
            (None, Some(file)) => self.on_file(file, place).await,
            (None, None) => unreachable!("clap requires one of the two"),
        };
        let is_closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
        match done {
            Err(error) if !error.downcast_ref().is_some_and(is_closed_pipe) => Err(error),
            _ => Ok(ExitCode::SUCCESS),
        }
    }

    async fn through_console(&self, url: &str, place: &Place) -> Result<(), BoxError> {
        let client = Client::new(url, &place.header)?;
        // The page shows the path of the actor inside, so that will do too.
        let wanted = place.name.as_deref().unwrap_or_default();
        let find = format!("{}/outbox", wanted.strip_suffix("/outbox").unwrap_or(wanted));
        let found = client.get("actors", [("find", &*find), ("limit", "1000")]).await?;
        let names = found["rows"].as_array().into_iter().flatten().filter_map(|row| {
            let is_ours = row["type"].as_str()?.starts_with("callboard_delivery::");
            let name = row["path"].as_str()?.strip_suffix("/outbox").filter(|_| is_ours)?;
            let is_meant = |wanted: &String| wanted == name || row["path"] == **wanted;
            place.name.as_ref().is_none_or(is_meant).then_some(name)
        });
        let outbox = match (&names.collect::<Vec<_>>()[..], &place.name) {
            ([name], _) => Ok(format!("{name}/outbox")),
            ([], None) => Err("that process has no outbox".into()),
            ([], Some(name)) => Err(format!("that process has no outbox at the path {name:?}")),
            (names, _) => Err(format!("choose an outbox with --name: {names:?}")),
        }?;
        self.task.run(&Window::Console(client), &outbox, place).await
    }

    async fn on_file(&self, file: &Path, place: &Place) -> Result<(), BoxError> {
        let name = place.name.as_deref().unwrap_or("outbox");
        let (mut app, (failed, mut failure)) = (Supervisor::new("callboard"), mpsc::channel(1));
        let store = app.child("store", crate::files::existing_store(file)?);
        let outbox = Outbox::on(&store, name).on_event(move |event| {
            if let Event::StoreFailed(error) = event {
                let _ = failed.try_send(error.clone());
            }
        });
        let outbox = app.child("outbox", outbox);
        let system = app.start().await.map_err(|error| error.0.reason)?;
        if outbox.status().await?.accepted == 0 && !matches!(self.task, Task::Acknowledge(_)) {
            crate::say(format_args!("nothing was ever stored under the name {name:?}"));
        }
        let window = Window::Here(system.inspect().within(PATIENCE));
        let done = tokio::select! {
            done = self.task.run(&window, "callboard/outbox/outbox", place) => done,
            // The outbox would keep trying, and only a status can do without a write.
            Some(error) = failure.recv(), if !matches!(self.task, Task::Status(_)) => Err(error.into()),
        };
        system.shutdown().await?;
        done
    }
}

impl Task {
    async fn run(&self, window: &Window, outbox: &str, place: &Place) -> Result<(), BoxError> {
        let (report, mut out) = (window.report(outbox).await?, io::stdout().lock());
        let store = report["store"].as_str().ok_or("the outbox does not name its store")?;
        let (action, done, selection) = match self {
            Self::Status(_) => {
                let (mut lanes, by_tag) = (Vec::new(), Arguments::default().with("order", "tag"));
                let add = |row| LaneStatus::of(row).map(|lane| lanes.push(lane));
                window.list(outbox, "lanes", by_tag, add).await?;
                let recovery = window.report(store).await?["recovery"].as_str().map(Into::into);
                let status = Status { figures: Figures::deserialize(&report)?, recovery, lanes };
                let text =
                    if place.json { serde_json::to_string(&status)? } else { status.table() };
                return Ok(writeln!(out, "{text}")?);
            }
            Self::Dead(selection) => {
                let print = |row: Value| {
                    let json = row["json"].as_str().ok_or("a dead letter came without its JSON")?;
                    let line = if place.json { json.into() } else { letter_line(json)? };
                    Ok(writeln!(out, "{line}")?)
                };
                let arguments = selection.arguments().with("export", true);
                return window.list(outbox, "dead letters", arguments, print).await;
            }
            Self::Acknowledge(_) => {
                return window
                    .act(store, "acknowledge-damage", Arguments::default())
                    .await
                    .map(drop);
            }
            Self::Replay(selection) => ("replay", "replayed", selection),
            Self::Purge(selection) => ("purge", "purged", selection),
        };
        let outcome = window.act(outbox, action, selection.arguments()).await?;
        let said = match place.json {
            true => outcome.to_string(),
            false => format!("items {done}: {}", outcome[done]),
        };
        Ok(writeln!(out, "{said}")?)
    }
}
