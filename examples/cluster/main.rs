//! Three node processes ship lines to a collector while things go wrong, and lose none.
//!
//! ```text
//! cargo run --release --example cluster -- [--input FILE] [--to URL] [--json]
//! ```
//!
//! `node.rs` is the part that an application would have: services and an outbox under a supervisor.
//! The rest feeds the nodes, breaks them, and counts what arrives.

mod collector;
mod feeder;
mod input;
mod ledger;
mod node;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use callboard::BoxError;
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use crate::collector::Collector;
use crate::feeder::{Fault, Feeder};

/// The run is given up when the collector has taken nothing for this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Ships lines through three nodes, one of which is killed, and checks that none is lost.
#[derive(Parser)]
struct Options {
    /// A text file whose lines to ship [default: generated events]
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,

    /// A collector to deliver to [default: a built-in one that sometimes fails]
    #[arg(long, value_name = "URL")]
    to: Option<String>,

    /// End with the ledger as one line of JSON
    #[arg(long)]
    json: bool,

    /// Be one of the nodes, with this store
    #[arg(long, hide = true, requires = "to")]
    node: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::parse();
    let outcome = match (&options.node, &options.to) {
        (Some(store), Some(to)) => node::run(store, to).await,
        _ => run(options).await,
    };
    if let Err(error) = outcome {
        eprintln!("cluster: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

async fn run(options: Options) -> Result<(), BoxError> {
    let lines = options.input.as_deref().map_or_else(|| Ok(input::generate()), input::read)?;
    let collector = Collector::start(&lines, options.to.as_deref()).await?;
    // Caught, so that the stores are removed.
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stores = tempfile::tempdir()?;
    println!("Spreading {} lines over 3 nodes, which deliver to {}", lines.len(), collector.name);

    let faults = [Fault::Panic, Fault::Kill, Fault::None];
    let mut feeders = [0, 1, 2].map(|n| {
        let share = lines.iter().skip(n).step_by(faults.len()).cloned().collect();
        Feeder::new(n + 1, stores.path(), &collector.url, share, faults[n])
    });
    let [first, second, third] = &mut feeders;
    let outcome = tokio::select! {
        fed = async { tokio::try_join!(first.run(), second.run(), third.run()) } => fed.map(drop),
        stalled = collector.watch(PATIENCE) => Err(stalled),
        _ = interrupt.recv() => Err("interrupted".into()),
        _ = terminate.recv() => Err("interrupted".into()),
    };
    for feeder in &mut feeders {
        feeder.end().await;
    }

    let accepted: u64 = feeders.iter().map(|feeder| feeder.accepted).sum();
    let kills: u64 = feeders.iter().map(|feeder| feeder.kills).sum();
    let ledger::Totals { delivered, lost, duplicates, wrong } = collector.totals().await?;
    println!("\nLedger, counted at the collector");
    for (name, count) in [
        ("accepted", accepted),
        ("delivered", delivered),
        ("lost", lost),
        ("duplicates", duplicates),
        ("kills", kills),
    ] {
        println!("  {name:<11}{count:>9}");
    }
    if options.json {
        println!(
            r#"{{"accepted": {accepted}, "delivered": {delivered}, "lost": {lost}, "duplicates": {duplicates}, "kills": {kills}}}"#
        );
    }
    outcome?;
    match (lost, wrong) {
        (0, 0) => Ok(()),
        _ => Err(format!("{lost} lines are missing, and {wrong} arrived changed").into()),
    }
}
