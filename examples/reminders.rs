//! Reminders outlast a restart and a failing pager: `cargo run --example reminders`.

use std::path::Path;
use std::time::{Duration, SystemTime};

use callboard::alarms::jiff::Timestamp;
use callboard::prelude::*;

const MILLI: Duration = Duration::from_millis(1);

async fn page(reminder: Fired<String>) -> Outcome {
    let Fired { id, attempt, payload, .. } = reminder;
    if id.name() == Some("oven") && attempt == 1 {
        println!("could not page about the {id}");
        return Outcome::RetryAfter(100 * MILLI, "no signal".into());
    }
    println!("{payload} (attempt {attempt})");
    Outcome::Done
}

async fn start(store: &Path) -> Result<(System, AlarmsHandle<String>), Error> {
    let mut app = Supervisor::new("home");
    let reminders = app.child("reminders", Alarms::at(store).deliver_to(page));
    Ok((app.start().await?, reminders))
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let folder = tempfile::tempdir()?;
    let store = folder.path().join("reminders.redb");

    let (system, reminders) = start(&store).await?;
    reminders.set(Alarm::after(300 * MILLI, "Turn the oven off".into()).id("oven")).await?;
    let tea = reminders.set(Alarm::after(60_000 * MILLI, "The tea is ready".into())).await?;
    let weekdays = Repeat::cron("0 9 * * MON-FRI", "Europe/Paris")?;
    reminders.set(Alarm::repeating(weekdays, "Stand-up".into()).id("stand-up")).await?;
    println!("stopped: {}", system.shutdown().await?);

    let (system, reminders) = start(&store).await?;
    reminders.move_to(tea, SystemTime::now()).await?;
    if let Some(Ok(next)) = reminders.due("stand-up").await?.map(Timestamp::try_from) {
        println!("the next stand-up is at {next}");
    }
    reminders.cancel("stand-up").await?;
    while reminders.status().await?.pending > 0 {
        tokio::time::sleep(50 * MILLI).await;
    }
    println!("stopped: {}", system.shutdown().await?);
    Ok(())
}
