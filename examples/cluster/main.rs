//! Three node processes ship lines to a collector while things go wrong, and lose none.
//!
//! ```text
//! cargo run --release --example cluster -- [--input FILE] [--to URL] [--postgres URL] [--watch] [--json]
//! cargo run --release --example cluster -- soak [--seed N] [--faults N] [--postgres [URL]] [--logs]
//! ```
//!
//! `app.rs` and `services.rs` are what an application would have. The rest starts the nodes, feeds
//! them, breaks them, and counts what arrives.

mod app;
mod collector;
mod feeder;
mod hub;
mod input;
mod ledger;
mod node;
mod services;
mod soak;
mod trial;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use callboard::BoxError;
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use crate::trial::Trial;

/// The run is given up when the collector has taken nothing for this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Ships lines through three nodes, one of which is killed, and checks that none is lost.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Options {
    #[command(subcommand)]
    mode: Option<Mode>,

    /// A text file whose lines to ship [default: generated events]
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,

    /// A collector to deliver to [default: a built-in one that sometimes fails]
    #[arg(long, value_name = "URL")]
    to: Option<String>,

    /// Keep the space in this database [default: in a file that this process serves]
    #[arg(long, value_name = "URL")]
    postgres: Option<String>,

    /// Go on, with new lines and new faults, until Ctrl-C
    #[arg(long)]
    watch: bool,

    /// End with the ledger as one line of JSON
    #[arg(long)]
    json: bool,

    /// Be one of the nodes
    #[arg(long, hide = true, value_names = ["NAME", "RUN", "STORE", "COLLECTOR"])]
    node: Vec<String>,

    /// Be the hub of a soak
    #[arg(long, hide = true, value_names = ["PORT", "FOLDER"])]
    hub: Vec<String>,

    /// Be part of a soak, which reads warnings and panics
    #[arg(long, hide = true)]
    soaked: bool,
}

#[derive(clap::Subcommand)]
enum Mode {
    Soak(soak::Options),
}

#[tokio::main]
async fn main() -> ExitCode {
    if let Err(error) = run(Options::parse()).await {
        eprintln!("cluster: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

async fn run(options: Options) -> Result<(), BoxError> {
    if let Some(Mode::Soak(options)) = options.mode {
        return soak::run(options).await;
    }
    if options.soaked {
        let warnings = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN);
        warnings.with_ansi(false).with_writer(std::io::stderr).init();
    }
    if let Ok([port, folder]) = <[_; 2]>::try_from(options.hub) {
        return hub::Hub::run(folder.as_ref(), port.parse()?).await;
    }
    if let Ok([name, run, store, collector]) = <[_; 4]>::try_from(options.node) {
        if !options.soaked {
            // The feeder tells the story of the panic, so the usual message would only be noise.
            std::panic::set_hook(Box::new(|_| {}));
        }
        let (engine, run, store) = (std::env::var(node::ENGINE)?, run.parse()?, store.into());
        // A soak would take a window that is still filling for a leak.
        let remembered_ids = if options.soaked { 10_000 } else { 100_000 };
        let settings = app::Settings { name, engine, run, store, collector, remembered_ids };
        return node::run(settings).await;
    }
    let given = options.input.as_deref().map(input::read).transpose()?;
    // Caught, so that the stores are removed.
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut trial = Trial::new(options.to.as_deref(), options.postgres.as_deref()).await?;

    let is_watching = std::cell::Cell::new(options.watch);
    let signals = async {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if !is_watching.replace(false) {
                return "interrupted".into();
            }
            println!("Finishing this round; Ctrl-C again stops at once");
        }
    };
    let stall = trial.collector.watch(PATIENCE);
    let rounds = async {
        trial.start().await?;
        loop {
            let count = if options.watch { 15_000 } else { 100_000 };
            trial
                .round(given.clone().unwrap_or_else(|| input::generate(count)), &is_watching)
                .await?;
            if !is_watching.get() {
                return Ok(());
            }
        }
    };
    let outcome: Result<(), BoxError> = tokio::select! {
        done = rounds => done,
        stalled = stall => Err(stalled),
        interrupted = signals => Err(interrupted),
    };

    let (accepted, kills) = trial.end().await;
    let totals = trial.collector.totals().await?;
    totals.print(accepted, kills, options.json);
    outcome.and(totals.check())
}
