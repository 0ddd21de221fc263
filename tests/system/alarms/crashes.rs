//! A process that is killed, and a disk that fails.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use callboard::store::{BackendError, StorageBackend};
use redb::backends::InMemoryBackend;

use super::*;

const STORE_TO_FILL: &str = "CALLBOARD_TEST_ALARMS";

/// Sets alarms and says so, until it is killed. Every third call of its listener never ends.
fn set_until_killed(path: &Path) {
    let listener = async |alarm: Fired<u32>| {
        if alarm.payload.is_multiple_of(3) {
            std::future::pending::<()>().await;
        }
        println!("fired {}", alarm.id);
        Outcome::Done
    };
    let mut app = Supervisor::new("app");
    let alarms = app.child("alarms", Alarms::at(path).deliver_to(listener));
    let _system = app.start().blocking().unwrap();
    for n in 0..100_000 {
        let id = alarms.set(Alarm::after(MINUTE * (n % 2), n)).blocking().unwrap();
        println!("set {id}");
    }
}

#[test]
fn every_acknowledged_alarm_fires_after_kill_9() {
    if let Some(path) = std::env::var_os(STORE_TO_FILL) {
        return set_until_killed(path.as_ref());
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("alarms");
    let (mut set, mut fired) = (HashSet::new(), HashSet::new());
    for kill_at in [40, 110, 200] {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
            .env(STORE_TO_FILL, &path)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        for line in BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap) {
            match line.rsplit(' ').collect::<Vec<_>>()[..] {
                [id, "set", ..] => set.insert(id.to_owned()),
                [id, "fired", ..] => fired.insert(id.to_owned()),
                _ => continue,
            };
            if set.len() >= kill_at {
                child.kill().unwrap();
            }
        }
        assert!(!child.wait().unwrap().success() && set.len() >= kill_at);
    }
    assert!(!set.is_subset(&fired));

    testkit::run(async |kit| {
        kit.set_wall(SystemTime::now() + DAY);
        let rig = Rig::new(kit, Some(folder));
        let (_system, alarms) = rig.start().await;
        fired.extend(rig.offers_after(SECOND).await.iter().map(|(_, alarm)| alarm.id.to_string()));
        let status = alarms.status().await.unwrap();
        assert_eq!((status.pending, status.damaged), (0, 0));
    });
    assert_eq!(set.difference(&fired).count(), 0);
}

/// Takes writes and fails to sync them, so that a write can fail and be stored all the same.
#[derive(Debug, Default)]
struct Flaky {
    bytes: InMemoryBackend,
    is_failing: AtomicBool,
}

impl StorageBackend for Flaky {
    fn len(&self) -> Result<u64, BackendError> {
        self.bytes.len()
    }

    fn read(&self, at: u64, into: &mut [u8]) -> Result<(), BackendError> {
        self.bytes.read(at, into)
    }

    fn set_len(&self, bytes: u64) -> Result<(), BackendError> {
        self.bytes.set_len(bytes)
    }

    fn write(&self, at: u64, bytes: &[u8]) -> Result<(), BackendError> {
        self.bytes.write(at, bytes)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        match self.is_failing.load(Ordering::Relaxed) {
            true => Err(io::Error::other("the cable is loose").into()),
            false => Ok(()),
        }
    }
}

#[test]
fn alarms_carry_on_without_repeats_once_a_failing_disk_recovers() {
    testkit::run(async |kit| {
        let (rig, disk) = (Rig::new(kit, None), Arc::new(Flaky::default()));
        let mut app = Supervisor::new("app");
        let store = app.child("store", Store::on_backend("flaky", disk.clone()));
        let alarms = app.child("alarms", Alarms::on(&store, "a").deliver_to(rig.recorder.clone()));
        let system = app.start().await.unwrap();
        rig.react(2, [Reaction::Slowly(5 * SECOND, Outcome::Done)]);
        alarms.set_all([rig.at(1, 1), rig.at(1, 2), rig.at(10, 3)]).await.unwrap();

        disk.is_failing.store(true, Ordering::Relaxed);
        assert_eq!(rig.payloads_after(20 * SECOND).await, [1, 2]);
        assert!(matches!(health(&system), Health::Failing(_)));
        let refusal = alarms.set(Alarm::after(DAY, 4)).await.unwrap_err();
        assert!(refusal.to_string().contains("the cable is loose"), "{refusal}");

        disk.is_failing.store(false, Ordering::Relaxed);
        assert_eq!(rig.payloads_after(MINUTE).await, [3]);
        assert_eq!(health(&system), Health::Good);
        assert_eq!(alarms.status().await.unwrap().damaged, 0);
    });
}
