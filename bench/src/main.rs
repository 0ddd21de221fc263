//! Times Callboard beside its peers. `docs/performance.md` has the method and the figures.

mod actors;
mod alarms;
mod arrivals;
mod console;
mod events;
mod idle;
mod lanes;
mod measure;
mod priority;
mod queue;
mod services;
mod ship;
mod space;

use std::process::ExitCode;

use callboard::BoxError;
use clap::Parser;

use crate::measure::Row;

/// Times Callboard beside its peers. A ratio above 1 means that it beats the best of them.
#[derive(Parser)]
struct Options {
    /// The rows to run [default: all that have a target]
    rows: Vec<String>,

    /// Print one line of JSON per row
    #[arg(long)]
    json: bool,

    /// Also run the rows that have no target
    #[arg(long)]
    all: bool,
}

fn main() -> ExitCode {
    // Some contenders need a process of their own, which is this program again.
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let outcome = match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--as", "callboard", ..] => return callboard_cli::run(&arguments[1..]),
        ["--as", "crowd", contender, count] => actors::crowd::run_here(contender, count),
        ["--as", "traced", row, contender] => actors::traced::run_here(row, contender),
        ["--as", "tree", contender] => actors::tree::run_here(contender),
        ["--as", "backlog", contender, count] => alarms::backlog::run_here(contender, count),
        _ => run(Options::parse()),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("callboard-bench: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(options: Options) -> Result<(), BoxError> {
    let known: Vec<Row> = [
        actors::rows(),
        queue::rows(),
        ship::rows(),
        lanes::rows(),
        console::rows(),
        idle::rows(),
        alarms::rows(),
        priority::rows(),
        space::rows(),
        services::rows(),
    ]
    .into_iter()
    .flatten()
    .collect();
    let mut chosen = Vec::new();
    for name in &options.rows {
        chosen.push(known.iter().find(|row| row.name == name).ok_or_else(|| {
            let names: Vec<_> = known.iter().map(|row| row.name).collect();
            format!("there is no row {name:?}; the rows are {}", names.join(", "))
        })?);
    }
    if chosen.is_empty() {
        chosen.extend(known.iter().filter(|row| options.all || row.target.is_some()));
    }
    if !options.json {
        println!("{:<20}{:>16}{:>8}{:>8}  others", "row", "Callboard", "ratio", "target");
    }
    for row in chosen {
        let result = row.measure()?;
        println!("{}", if options.json { result.to_json() } else { result.to_string() });
    }
    Ok(())
}
