//! The soak: a steady load on the three nodes, hundreds of seeded faults, and then a reckoning.

mod collector;
mod database;
mod disk;
mod faults;
mod footprint;
mod load;
mod log;
mod plan;
mod port;
mod process;
mod rig;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use callboard::BoxError;
use futures_util::future::try_join_all;
use tokio::signal::unix::{SignalKind, signal};

use self::footprint::History;
use self::plan::{Kind, Plan};
use self::rig::{Engine, Rig};

/// How long the cluster may take over any one step, such as to recover from a fault.
const PATIENCE: Duration = Duration::from_secs(120);

/// Keeps the nodes under load through random faults, and checks that nothing is lost or leaks.
#[derive(clap::Args)]
pub struct Options {
    /// Decides the faults, their order and their lengths [default: a random one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// Go on until this many faults have hit
    #[arg(long, value_name = "N", default_value_t = 200)]
    faults: u32,

    /// Keep the space in PostgreSQL: in a server of the soak's own, or at this URL, which is not harmed
    #[arg(long, value_name = "URL")]
    postgres: Option<Option<String>>,

    /// Show what every process logs
    #[arg(long)]
    logs: bool,
}

/// What has happened so far.
#[derive(Default)]
struct Tally {
    hits: BTreeMap<Kind, u32>,
    /// Faults that nothing ran into.
    misses: u32,
    /// By the name of the process.
    footprints: BTreeMap<String, History>,
}

pub async fn run(options: Options) -> Result<(), BoxError> {
    let no_disks = disk::enter_namespace().err();
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let engine = match options.postgres {
        None => Engine::Embedded,
        Some(None) => Engine::OwnPostgres,
        Some(Some(url)) => Engine::GivenPostgres(url),
    };
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    println!("Soak with seed {seed}, on {engine}");
    match &no_disks {
        None => println!("A full disk is ENOSPC on a tmpfs, in a mount namespace of this run"),
        Some(why) => println!("Full disks are left out: {why}"),
    }
    let rig = Rig::new(engine, no_disks.is_none(), options.logs).await?;
    let kinds = Vec::from_iter(Kind::ALL.into_iter().filter(|kind| rig.allows(*kind)));
    let mut tally =
        Tally { hits: kinds.iter().map(|kind| (*kind, 0)).collect(), ..Tally::default() };

    let plan = Plan::new(seed, kinds, options.faults);
    let outcome = tokio::select! {
        done = soak(&rig, plan, options.faults, &mut tally) => done,
        failed = rig.tend_database() => failed,
        _ = interrupt.recv() => Err("interrupted".into()),
        _ = terminate.recv() => Err("interrupted".into()),
    };
    if outcome.is_err() {
        rig.processes().for_each(process::Process::show_last_words);
    }
    rig.end().await;

    tally.print(seed);
    let totals = rig.collector.totals();
    totals.print(rig.load.accepted(), tally.kills(), false);
    let flat = footprint::judge(&tally.footprints);
    outcome.and(totals.check()).and(flat)
}

async fn soak(rig: &Rig, plan: Plan, wanted: u32, tally: &mut Tally) -> Result<(), BoxError> {
    rig.start().await?;
    let faults = async {
        inflict(rig, plan, wanted, tally).await?;
        rig.load.stop();
        Ok(())
    };
    tokio::try_join!(faults, rig.load.feed(&rig.collector))?;
    patiently("the backlog was not delivered", rig.drained()).await?;
    rig.check_processes()
}

async fn inflict(rig: &Rig, plan: Plan, wanted: u32, tally: &mut Tally) -> Result<(), BoxError> {
    let began = Instant::now();
    for mut round in plan {
        patiently("work did not flow through every node", rig.flowing()).await?;
        for process in rig.measured() {
            let history = tally.footprints.entry(process.name.clone()).or_default();
            history.sample(process.id()?, tally.hits.values().sum())?;
        }
        round.truncate((wanted - tally.total()) as usize);
        if round.is_empty() {
            break;
        }
        let hits = try_join_all(round.iter().map(|fault| faults::inflict(rig, *fault))).await?;
        for (fault, has_hit) in round.iter().zip(hits) {
            let number = if has_hit {
                *tally.hits.entry(fault.kind).or_default() += 1;
                tally.total().to_string()
            } else {
                tally.misses += 1;
                "miss".into()
            };
            println!("{:>5} s {number:>5}  {fault}", began.elapsed().as_secs());
        }
    }
    Ok(())
}

/// Fails with `complaint` if `step` takes too long.
async fn patiently<T>(
    complaint: &str,
    step: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    let done = tokio::time::timeout(PATIENCE, step).await;
    done.map_err(|_| format!("{complaint} within {PATIENCE:?}"))?
}

impl Tally {
    fn total(&self) -> u32 {
        self.hits.values().sum()
    }

    fn kills(&self) -> u64 {
        let kills = self.hits.iter().filter(|(kind, _)| kind.kills());
        kills.map(|(_, count)| u64::from(*count)).sum()
    }

    fn print(&self, seed: u64) {
        println!("\nFaults that hit, with seed {seed}");
        self.hits.iter().for_each(|(kind, count)| println!("  {:<32}{count:>5}", kind.name()));
        println!("  {:<32}{:>5}", "in all", self.total());
        println!("  {:<32}{:>5}", "missed, and not counted", self.misses);
    }
}
