//! Inflicting one fault, and undoing it.

use std::time::Duration;

use callboard::BoxError;
use tokio::time::{sleep, timeout};

use super::plan::{Fault, Kind, Trouble};
use super::rig::Rig;

/// A fault that nothing has run into after this long is a miss.
const WAIT_FOR_A_HIT: Duration = Duration::from_secs(15);
const GLANCE: Duration = Duration::from_millis(20);

/// Returns when the fault is over, and says whether it hit.
///
/// Work is flowing through every process when this is called, so a signal always hits.
pub async fn inflict(rig: &Rig, fault: Fault) -> Result<bool, BoxError> {
    match fault.kind {
        Kind::Kill(_) => {
            rig.process(fault.victim).kill().await?;
            sleep(fault.length).await;
            rig.revive(fault.victim).await?;
            Ok(true)
        }
        Kind::ShortPause(_) | Kind::LongPause(_) => {
            rig.process(fault.victim).pause(fault.length).await?;
            Ok(true)
        }
        Kind::FullDisk(_) | Kind::NodeKillOnFullDisk => fill_disk(rig, fault).await,
        Kind::Collector(trouble) => trouble_collector(rig, trouble, fault.length).await,
    }
}

/// It has hit when the victim logs that a write found no room.
async fn fill_disk(rig: &Rig, fault: Fault) -> Result<bool, BoxError> {
    let (process, disk) = (rig.process(fault.victim), rig.disk(fault.victim));
    let before = process.log().full_disks;
    let has_hit = comes_true(async || {
        disk.fill().await?;
        Ok(process.log().full_disks > before)
    })
    .await?;
    sleep(fault.length / 2).await;
    // A store has given up its reserve by now, and that room is taken too.
    disk.fill().await?;
    if has_hit && fault.kind.kills() {
        process.kill().await?;
        rig.revive(fault.victim).await?;
    }
    sleep(fault.length / 2).await;
    disk.free()?;
    Ok(has_hit)
}

/// It has hit when a request has met it.
async fn trouble_collector(
    rig: &Rig,
    trouble: Trouble,
    length: Duration,
) -> Result<bool, BoxError> {
    let met = || match trouble {
        Trouble::Down => rig.processes().map(|process| process.log().refused_posts).sum(),
        _ => rig.collector.troubled_requests(),
    };
    let before = met();
    rig.collector.set_trouble(Some(trouble));
    let has_hit = comes_true(async || Ok(met() > before)).await?;
    sleep(length).await;
    rig.collector.set_trouble(None);
    Ok(has_hit)
}

async fn comes_true(check: impl AsyncFn() -> Result<bool, BoxError>) -> Result<bool, BoxError> {
    let checking = async {
        while !check().await? {
            sleep(GLANCE).await;
        }
        Ok(true)
    };
    timeout(WAIT_FOR_A_HIT, checking).await.unwrap_or(Ok(false))
}
