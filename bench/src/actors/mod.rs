//! The rows that compare actor runtimes.

mod contenders;
pub mod crowd;
mod graph;
pub mod setups;
pub mod traced;
pub mod tree;
mod work;

use callboard::Actor;

use self::contenders::{Actix, AsyncSum, Counter, DirectSum, Kameo, Locked, Ractor, Sum};
use self::setups::Setup;
use self::work::Work;
use crate::measure::Row;

pub fn rows() -> Vec<Row> {
    let many = |count| Work::Callers { callers: 256, count };
    let few = Work::Callers { callers: 4, count: 40_000 };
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
    rows.extend(traced::rows());
    rows.extend([
        row_of::<AsyncSum>("tell-async", None, Setup::OneThread, Work::Tells(1_000_000)),
        row_of::<AsyncSum>("tell-bulk-async", None, Setup::OneThread, Work::BulkTells(1 << 20)),
        row_of::<AsyncSum>("call-async", None, Setup::OneThread, Work::Calls(500_000)),
        row_of::<DirectSum>("direct-local", None, Setup::OneThread, Work::Calls(500_000)),
        row_of::<DirectSum>("direct-tokio", None, Setup::Tokio, Work::Calls(100_000)),
        row_of::<DirectSum>("direct-few", None, Setup::Tokio, few),
        row_of::<DirectSum>("direct-many", None, Setup::Tokio, many(256 * 1500)),
        latency::<Sum>("latency-call", 50),
        latency::<Sum>("latency-call-99", 99),
        latency::<DirectSum>("latency-direct", 50),
        latency::<DirectSum>("latency-direct-99", 99),
        row("call-blocking", None, Setup::PlainThread, Work::Calls(10_000)),
        row("tell-many", None, Setup::Tokio, Work::Tellers { tellers: 256, count: 256 * 4000 }),
        row("call-few", None, Setup::Tokio, few),
    ]);
    rows
}

fn row(name: &'static str, target: Option<f64>, setup: Setup, work: Work) -> Row {
    row_of::<Sum>(name, target, setup, work)
}

fn latency<A: Actor<Handle: Counter> + Default>(name: &'static str, percentile: usize) -> Row {
    row_of::<A>(name, None, Setup::Tokio, Work::ArrivingCalls(percentile)).unit("µs").slow()
}

/// With `A` as Callboard's actor. The peers' stay as they are.
fn row_of<A>(name: &'static str, target: Option<f64>, setup: Setup, work: Work) -> Row
where
    A: Actor<Handle: Counter> + Default,
{
    Row::new(name, target, move || setup.run_ours::<A>(work))
        .peer("actix", move || setup.run_peer::<Actix>(work))
        .peer("ractor", move || setup.run_peer::<Ractor>(work))
        .peer("kameo", move || setup.run_peer::<Kameo>(work))
        .reference("a mutex", move || setup.run_peer::<Locked>(work))
}
