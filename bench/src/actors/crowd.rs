//! Starting many supervised actors, each time in a fresh process so that memory can be compared.

use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use callboard::{BoxError, Supervisor};
use kameo::actor::Spawn;

use super::contenders::{Counter, Kameo, Ractor, RactorSum, Sum};
use super::setups::two_workers;
use crate::measure::{Cost, Row, check, nanos_each, tenfold};

const ACTORS: &str = "100000";

static STARTED: AtomicU64 = AtomicU64::new(0);

fn started() {
    STARTED.fetch_add(1, Ordering::Relaxed);
}

pub fn rows() -> [Row; 3] {
    let row = |name, figure| {
        let run = |contender| move || apart(&["crowd", contender, ACTORS], figure);
        Row::new(name, Some(3.0), run("callboard"))
            .peer("kameo", run("kameo"))
            .peer("ractor", run("ractor"))
            .slow()
    };
    let ours = |count: usize| apart(&["crowd", "callboard", &count.to_string()], 0);
    [row("spawn", 0), row("idle-memory", 1).unit("bytes"), tenfold("spawn-10x", 100_000, ours)]
}

/// Runs this program again, and gives one of the figures that it prints.
pub fn apart(arguments: &[&str], figure: usize) -> Cost {
    let output = Command::new(std::env::current_exe()?).arg("--as").args(arguments).output()?;
    let figures = String::from_utf8(output.stdout)?;
    let failure = || String::from_utf8_lossy(&output.stderr).into_owned();
    Ok(figures.split_whitespace().nth(figure).ok_or_else(failure)?.parse()?)
}

/// Prints the time and the resident memory that each actor took, and exits.
pub fn run_here(contender: &str, count: &str) -> Result<(), BoxError> {
    let (runtime, contender, count) = (two_workers()?, contender.to_owned(), count.parse()?);
    runtime.block_on(runtime.spawn(async move {
        match &*contender {
            "kameo" => {
                let parent = Sum::spawn(|| ());
                measure(count, |_| async {
                    Ok(Kameo(Sum::supervise(&parent, started as fn()).spawn().await))
                })
                .await
            }
            "ractor" => {
                let (parent, _) = ractor::Actor::spawn(None, RactorSum, || ()).await?;
                let spawn = || {
                    ractor::Actor::spawn_linked(None, RactorSum, started as fn(), parent.get_cell())
                };
                measure(count, |_| async { Ok(Ractor(spawn().await?.0)) }).await
            }
            _ => {
                let system = Supervisor::new("bench").start().await?;
                let factory = || {
                    started();
                    Sum::default()
                };
                let spawner = system.spawner();
                measure(count, |n| async move { Ok(spawner.spawn(&n.to_string(), factory)?) }).await
            }
        }
    }))?
}

async fn measure<C: Counter, F: Future<Output = Result<C, BoxError>>>(
    count: u64,
    spawn: impl Fn(u64) -> F,
) -> Result<(), BoxError> {
    let (start, resident_before) = (Instant::now(), resident_bytes()?);
    let mut actors = Vec::with_capacity(count as usize);
    for n in 0..count {
        actors.push(spawn(n).await?);
    }
    while STARTED.load(Ordering::Relaxed) < count {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    let time = nanos_each(start.elapsed(), count);

    // An idle actor has usually handled something, and keeps what that took.
    for (actor, n) in actors.iter().zip(0..) {
        actor.add(n).await?;
    }
    for (actor, n) in actors.iter().zip(0..).step_by(100) {
        check(actor.add_and_get(0).await?, n)?;
    }
    println!("{time} {}", (resident_bytes()? - resident_before) / count);
    // Stopping them all is not what is measured, and takes the peers seconds.
    std::process::exit(0)
}

fn resident_bytes() -> Result<u64, BoxError> {
    let figures = std::fs::read_to_string("/proc/self/statm")?;
    let pages: u64 =
        figures.split(' ').nth(1).ok_or("the memory figures cannot be read")?.parse()?;
    Ok(pages * rustix::param::page_size() as u64)
}
