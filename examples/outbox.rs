//! An outbox keeps its items through an outage and a restart: `cargo run --example outbox`.

use std::path::Path;
use std::time::Duration;

use callboard::prelude::*;

#[derive(serde::Serialize)]
struct Reading {
    celsius: f32,
}

async fn start(store: &Path, online: bool) -> Result<(System, OutboxHandle), Error> {
    // A real program would have `Http::post(url)?` here.
    let uplink = async move |batch: Batch| {
        let body = String::from_utf8_lossy(&batch.body()).into_owned();
        println!("{} {body} as {}", if online { "sent" } else { "could not send" }, batch.key());
        if online { Outcome::Done } else { Outcome::Retry("no signal".into()) }
    };
    let batching = Batching::up_to(2).within(Duration::from_secs(10));
    let mut app = Supervisor::new("sensor");
    let readings = app.child("readings", Outbox::at(store).batch(batching).deliver_to(uplink));
    Ok((app.start().await?, readings))
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let folder = tempfile::tempdir()?;
    let store = folder.path().join("readings.redb");

    let (system, readings) = start(&store, false).await?;
    for celsius in [20.5, 21.0, 21.5] {
        readings.push(&Reading { celsius }).await?;
    }
    println!("stopped: {}", system.shutdown().await?);

    let (system, readings) = start(&store, true).await?;
    readings.flush().await?;
    println!("stopped: {}", system.shutdown().await?);
    Ok(())
}
