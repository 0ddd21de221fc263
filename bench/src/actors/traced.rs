//! Sending from inside a span. A subscriber is for good, so each run has a process of its own.

use callboard::BoxError;

use super::contenders::{Actix, Kameo, Ractor, Sum};
use super::crowd::apart;
use super::setups::Setup;
use super::work::Work;
use crate::measure::Row;

const WORKS: [(&str, Setup, Work); 3] = [
    ("traced-tell", Setup::OneThread, Work::Tells(200_000)),
    ("traced-call", Setup::OneThread, Work::Calls(100_000)),
    ("traced-many", Setup::Tokio, Work::Callers { callers: 256, count: 256 * 500 }),
];

/// actix is only shown, since its handlers do not run in their sender's span.
pub fn rows() -> [Row; 3] {
    WORKS.map(|(name, ..)| {
        let run = |contender| move || apart(&["traced", name, contender], 0);
        Row::new(name, None, run("callboard"))
            .peer("ractor", run("ractor"))
            .peer("kameo", run("kameo"))
            .reference("actix", run("actix"))
    })
}

pub fn run_here(row: &str, contender: &str) -> Result<(), BoxError> {
    tracing::subscriber::set_global_default(tracing_subscriber::registry())?;
    let (_, setup, work) = WORKS.into_iter().find(|work| work.0 == row).ok_or("no such row")?;
    let cost = match contender {
        "actix" => setup.run_peer::<Actix>(work),
        "ractor" => setup.run_peer::<Ractor>(work),
        "kameo" => setup.run_peer::<Kameo>(work),
        _ => setup.run_ours::<Sum>(work),
    };
    println!("{}", cost?);
    Ok(())
}
