//! The peak memory of a fresh process whose alarms are all due within one second.
//!
//! For another size, run `callboard-bench --as backlog store 10000000`.

use std::process::Command;
use std::time::{Duration, SystemTime};

use callboard::BoxError;
use callboard::prelude::*;

use super::ours::{Counter, Home};
use super::{BATCH, DAY};
use crate::measure::{Cost, Row, check};

const ALARMS: &str = "100000";

pub fn row() -> Row {
    Row::new("alarms-memory", None, || in_a_process("store"))
        .unit("MB")
        .slow()
        .peer("ours in memory", || in_a_process("memory"))
}

fn in_a_process(home: &str) -> Cost {
    let mut command = Command::new(std::env::current_exe()?);
    let output = command.args(["--as", "backlog", home, ALARMS]).output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(String::from_utf8(output.stdout)?.trim().parse()?)
}

/// Sets `count` alarms, fires them all as overdue, and prints the peak in megabytes.
pub fn run_here(home: &str, count: &str) -> Result<(), BoxError> {
    let (home, count) = (if home == "store" { Home::Store } else { Home::Memory }, count.parse()?);
    let counter = Counter::until(count);
    let heard = counter.clone();
    let listener = async move |alarms: Vec<Fired<u64>>| heard.add(&alarms);
    let running = home.start(|alarms| alarms.deliver_batches_to(BATCH, listener))?;
    let (origin, count) = (SystemTime::now() + DAY, count as u64);
    let alarm = |n| Alarm::at(origin + Duration::from_nanos(n * 1_000_000_000 / count), n);
    // Chosen ids are the harder case, as each needs a row in the index.
    running.alarms.set_all((0..count).map(|n| alarm(n).id(format!("{n:08}")))).blocking()?;
    let fired = counter.fire_all(&running.alarms).blocking()?;
    check(fired.sum, (0..count).sum()).and(check(fired.out_of_order, 0))?;

    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    println!("{:.1}", peak.ok_or("no peak memory")?.trim().parse::<f64>()? * 1024.0 / 1e6);
    Ok(())
}
