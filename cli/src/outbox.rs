//! `callboard outbox`.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use callboard::BoxError;
use callboard::delivery::{DeadLetter, Event, LaneState, LaneStatus, Letters, OutboxStatus};
use callboard::prelude::*;
use callboard::store::{MIN_QUOTA, StoreHandle};
use futures_util::TryStreamExt;
use serde_json::{Value, json};
use tokio::sync::mpsc;

/// Look after an outbox whose store is not in use. Nothing is delivered.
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
    /// Queue dead letters again, for the next run to deliver
    Replay(Selection),
    /// Delete dead letters
    Purge(Selection),
    /// Clear the store's report of damage, once you have seen it
    Acknowledge(Place),
}

#[derive(clap::Args)]
struct Place {
    /// The store's file
    #[arg(long, value_name = "PATH")]
    store: PathBuf,

    /// The outbox's name, in a store that several share
    #[arg(long, default_value = "outbox")]
    name: String,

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
    fn letters(&self) -> Letters {
        self.lane.clone().map(Letters::Lane).or(self.id.map(Letters::One)).unwrap_or(Letters::All)
    }
}

impl Admin {
    pub async fn run(self) -> Result<ExitCode, BoxError> {
        let (Task::Status(place)
        | Task::Acknowledge(place)
        | Task::Dead(Selection { place, .. })
        | Task::Replay(Selection { place, .. })
        | Task::Purge(Selection { place, .. })) = &self.task;
        // Opening would make a store that is missing.
        let path = place.store.display();
        let length = fs::metadata(&place.store)
            .map_err(|error| format!("cannot open the store {path}: {error}"))?
            .len();
        if length == 0 {
            return Err(format!("{path} is empty, and not a Callboard store").into());
        }

        let (mut app, (failed, mut failure)) = (Supervisor::new("callboard"), mpsc::channel(1));
        // Its own quota is not known. This one takes a reserve in proportion, and refuses nothing here.
        let store = app.child("store", Store::at(&place.store).quota(length.max(MIN_QUOTA)));
        let outbox = Outbox::on(&store, &place.name).on_event(move |event| {
            if let Event::StoreFailed(error) = event {
                let _ = failed.try_send(error.clone());
            }
        });
        let outbox = app.child("outbox", outbox);
        let system = app.start().await.map_err(|error| error.0.reason)?;
        let done = tokio::select! {
            done = self.task.run(place, &store, &outbox) => done,
            // The outbox would keep trying, and only a status can do without a write.
            Some(error) = failure.recv(), if !matches!(self.task, Task::Status(_)) => Err(error.into()),
        };
        system.shutdown().await?;
        match done {
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe) => {
            }
            done => done?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Task {
    async fn run(
        &self,
        place: &Place,
        store: &StoreHandle,
        outbox: &OutboxHandle,
    ) -> Result<(), BoxError> {
        let (status, mut out) = (outbox.status().await?, io::stdout().lock());
        if status.accepted == 0 && !matches!(self, Self::Acknowledge(_)) {
            crate::say(format_args!("nothing was ever stored under the name {:?}", place.name));
        }
        let (done, items) = match self {
            Self::Status(_) => {
                let usage = store.usage().await?;
                let damage = usage.recovery.map(|recovery| recovery.summary);
                let show = if place.json { status_json } else { status_table };
                return Ok(writeln!(out, "{}", show(&status, &outbox.lanes().await?, damage))?);
            }
            Self::Dead(selection) => {
                let mut letters = outbox.dead_letters(selection.letters());
                while let Some(letter) = letters.try_next().await? {
                    writeln!(
                        out,
                        "{}",
                        if place.json { letter.to_json() } else { letter_line(&letter) }
                    )?;
                }
                return Ok(());
            }
            Self::Acknowledge(_) => return Ok(store.acknowledge_damage().await?),
            Self::Replay(selection) => ("replayed", outbox.replay(selection.letters()).await?),
            Self::Purge(selection) => ("purged", outbox.purge(selection.letters()).await?),
        };
        let said = if place.json {
            json!({ done: items }).to_string()
        } else {
            format!("items {done}: {items}")
        };
        Ok(writeln!(out, "{said}")?)
    }
}

fn figures(status: &OutboxStatus) -> [(&'static str, u64); 7] {
    let OutboxStatus { accepted, delivered, pending, dead, trimmed, damaged, bytes, .. } = *status;
    [
        ("accepted", accepted),
        ("delivered", delivered),
        ("pending", pending),
        ("dead", dead),
        ("trimmed", trimmed),
        ("damaged", damaged),
        ("bytes", bytes),
    ]
}

fn status_json(status: &OutboxStatus, lanes: &[LaneStatus], recovery: Option<String>) -> String {
    let lane = |lane: &LaneStatus| {
        let mut all = Value::from_iter(figures(&lane.figures));
        all["tag"] = (*lane.tag).into();
        all["oldest_age_seconds"] = lane.figures.oldest.map(|age| age.as_secs_f64()).into();
        all["last_error"] = lane.last_failure.clone().into();
        all["disabled"] = (lane.state == LaneState::Disabled).into();
        all
    };
    let mut all = Value::from_iter(figures(status));
    (all["lanes"], all["recovery"]) = (lanes.iter().map(lane).collect(), recovery.into());
    all.to_string()
}

/// Tags, reasons and responses are quoted, so that none can pass for a line or steer the terminal.
fn status_table(status: &OutboxStatus, lanes: &[LaneStatus], recovery: Option<String>) -> String {
    let mut lines =
        Vec::from(figures(status).map(|(name, value)| format!("{name:<10}{value:>14}")));
    lines.extend(lanes.iter().map(|lane| {
        let OutboxStatus { pending, dead, oldest, .. } = lane.figures;
        let mut line = format!("lane {:?}: {pending} pending, {dead} dead", lane.tag);
        if let Some(age) = oldest {
            line += &format!(
                ", oldest {}",
                humantime::format_duration(Duration::from_secs(age.as_secs()))
            );
        }
        if lane.state == LaneState::Disabled {
            line += ", disabled";
        }
        lane.last_failure.iter().fold(line, |line, why| format!("{line}, last error {why:?}"))
    }));
    lines.extend(recovery);
    lines.join("\n")
}

fn letter_line(DeadLetter { id, tag, at, count, reason, response, .. }: &DeadLetter) -> String {
    let (at, response) =
        (humantime::format_rfc3339_seconds(*at), String::from_iter(response.chars().take(100)));
    format!("id {id}, {at}, lane {tag:?}, items {count}, reason {reason:?}, response {response:?}")
}
