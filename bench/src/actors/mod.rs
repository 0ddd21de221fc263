//! The rows that compare actor runtimes.

mod contenders;
pub mod crowd;
mod graph;
pub mod setups;
pub mod tree;
mod work;

use self::contenders::{Actix, AsyncSum, Kameo, Ractor, Sum};
use self::setups::Setup;
use self::work::Work;
use crate::measure::Row;

pub fn rows() -> Vec<Row> {
    let many = |count| Work::Callers { callers: 256, count };
    let mut rows = vec![
        row("tell-local", Some(3.0), Setup::OneThread, Work::Tells(1_000_000)),
        row("tell-cross", Some(3.0), Setup::TwoThreads, Work::Tells(1_000_000)),
        row("tell-bulk", Some(12.0), Setup::OneThread, Work::BulkTells(1 << 20)),
        row("call-local", Some(0.8), Setup::OneThread, Work::Calls(500_000)),
        row("call-cross", Some(5.0), Setup::TwoThreads, Work::Calls(10_000)),
        row("call-tokio", Some(0.6), Setup::Tokio, Work::Calls(100_000)),
        row("call-one-core", Some(0.9), Setup::OneCore, Work::Calls(20_000)),
        row("call-cpu", Some(0.8), Setup::TwoThreads, Work::PacedCalls(500)),
        row("call-many", Some(2.0), Setup::Tokio, many(256 * 1500)),
    ];
    rows.extend(crowd::rows());
    rows.extend(graph::rows());
    rows.push(tree::row());
    rows.extend([
        async_row("tell-async", Setup::OneThread, Work::Tells(1_000_000)),
        async_row("tell-bulk-async", Setup::OneThread, Work::BulkTells(1 << 20)),
        async_row("call-async", Setup::OneThread, Work::Calls(500_000)),
        row("call-blocking", None, Setup::PlainThread, Work::Calls(10_000)),
        row("tell-many", None, Setup::Tokio, Work::Tellers { tellers: 256, count: 256 * 4000 }),
        row("call-few", None, Setup::Tokio, Work::Callers { callers: 4, count: 40_000 }),
    ]);
    rows
}

fn row(name: &'static str, target: Option<f64>, setup: Setup, work: Work) -> Row {
    with_peers(Row::new(name, target, move || setup.run_ours::<Sum>(work)), setup, work)
}

/// The same with an `async` handler in Callboard. The peers' handlers stay as they are.
fn async_row(name: &'static str, setup: Setup, work: Work) -> Row {
    with_peers(Row::new(name, None, move || setup.run_ours::<AsyncSum>(work)), setup, work)
}

fn with_peers(row: Row, setup: Setup, work: Work) -> Row {
    row.peer("actix", move || setup.run_peer::<Actix>(work))
        .peer("ractor", move || setup.run_peer::<Ractor>(work))
        .peer("kameo", move || setup.run_peer::<Kameo>(work))
}
