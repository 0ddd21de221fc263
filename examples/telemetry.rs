//! A gateway that is offline for a long time: `cargo run --release --example telemetry`.
//!
//! It may take 200 MB of disk. Alarms outrank logs, so when the disk fills the oldest logs go and no
//! alarm does, and when the link comes back the alarms leave first.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use callboard::delivery::{Event, MessagePack, Trim};
use callboard::prelude::*;

#[derive(serde::Serialize)]
struct Log {
    hour: u32,
    /// Stands in for readings, which hardly compress.
    samples: [u64; 32],
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let folder = tempfile::tempdir()?;
    let is_online = Arc::new(AtomicBool::new(false));

    // A real gateway would have `Http::post(url)?.gzip()` here.
    let (link, mut last_tag) = (is_online.clone(), String::new());
    let uplink = async move |batch: Batch| {
        if !link.load(Ordering::SeqCst) {
            return Outcome::Retry("no signal".into());
        }
        if std::mem::replace(&mut last_tag, batch.tag().into()) != batch.tag() {
            println!("sending {}", batch.tag());
        }
        Outcome::Done
    };
    let outbox = Outbox::at(folder.path().join("gateway.redb"))
        .codec(MessagePack)
        .quota(200_000_000)
        .trim(Trim::when_full())
        .in_flight(1) // the link is thin, so one request at a time
        .lane(
            "alarms",
            Lane::to(uplink.clone())
                .priority(Priority::rank(1))
                .never_trim()
                .batch(Batching::up_to(1)),
        )
        .lane("logs", Lane::to(uplink).batch(Batching::up_to(5000).within(Duration::from_secs(60))))
        .on_event(|event| {
            if let Event::Trimmed { old, new, .. } = event {
                println!(
                    "full: trimmed from {} MB to {} MB",
                    old.bytes / 1_000_000,
                    new.bytes / 1_000_000
                );
            }
        });

    let mut app = Supervisor::new("gateway");
    let outbox = app.child("uplink", outbox);
    let system = app.start().await?;
    let (alarms, logs) = (outbox.lane("alarms"), outbox.lane("logs"));

    println!("three days with no signal");
    for hour in 0..72 {
        let log = |_| Log { hour, samples: std::array::from_fn(|_| fastrand::u64(..)) };
        logs.push_all((0..8000).map(log)).await?;
        if hour % 12 == 0 {
            alarms.push(&format!("the pump stalled in hour {hour}")).await?;
        }
    }

    println!("the signal is back");
    is_online.store(true, Ordering::SeqCst);
    outbox.resume().await?; // do not wait out the backoff
    outbox.flush().await?;
    for lane in outbox.lanes().await? {
        let figures = lane.figures;
        println!(
            "{}: {} accepted = {} delivered + {} trimmed",
            lane.tag, figures.accepted, figures.delivered, figures.trimmed
        );
    }
    system.shutdown().await?;
    Ok(())
}
