//! One worker serves three queues by priority: `cargo run --example priority`.

use std::time::Duration;

use callboard::prelude::*;
use futures_util::stream;
use tokio::sync::mpsc;

/// Stands in for a table of low-value jobs that is read a page at a time.
struct Archive {
    pages: u32,
}

#[service]
impl Archive {
    pub fn next_page(&mut self) -> Option<Vec<String>> {
        self.pages = self.pages.checked_sub(1)?;
        Some((1..=3).map(|row| format!("archive row {row}")).collect())
    }
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let mut app = Supervisor::new("shop");
    let archive = app.child("archive", || Archive { pages: 2 });
    let (alerts, alert_queue) = mpsc::channel(16);
    let orders = stream::iter((1..).map(|n| format!("order {n}")));

    let scheduler = Scheduler::new()
        .producer("alerts", Priority::rank(1), Producer::channel(alert_queue))
        .producer("orders", 75, Producer::stream(orders))
        .producer(
            "archive",
            Priority::shares(25).penalty(20),
            Producer::polled(async move || archive.next_page().await).flatten(),
        )
        .on_change(|change| {
            println!("  ({} is {:?}, at {} shares)", change.producer, change.kind, change.shares);
        })
        .deliver_to(async |job: String| {
            println!("{job}");
            tokio::time::sleep(Duration::from_millis(20)).await;
            Outcome::Done
        });
    let scheduler = app.child("scheduler", scheduler);
    let system = app.start().await?;

    tokio::time::sleep(Duration::from_millis(200)).await;
    alerts.send("ALERT: the freezer is open".into()).await.expect("the scheduler is running");
    scheduler.reweight("orders", 25).await?;
    tokio::time::sleep(Duration::from_millis(300)).await;

    println!("stopped: {}", system.shutdown().await?);
    Ok(())
}
