//! The cluster under test: its processes, their disks, the load and the collector.

use std::fmt;
use std::time::Duration;

use callboard::BoxError;
use futures_util::future::{join_all, try_join_all};
use tokio::process::Command;
use tokio::time::sleep;

use super::collector::Collector;
use super::database;
use super::disk::Disk;
use super::load::Load;
use super::plan::{Kind, Role, Victim};
use super::port::Port;
use super::process::Process;
use crate::hub::{self, Hub};
use crate::node::ENGINE;
use crate::trial::NODES;

const NODE_DISK_MIB: u32 = 64;
const HUB_DISK_MIB: u32 = 256;
const GLANCE: Duration = Duration::from_millis(20);

#[derive(PartialEq, Eq)]
pub enum Engine {
    Embedded,
    OwnPostgres,
    GivenPostgres(String),
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Embedded => "the embedded engine, with a process of its own as the hub",
            Self::OwnPostgres => "PostgreSQL, with a server of this run's own as the hub",
            Self::GivenPostgres(_) => "the given PostgreSQL, which is spared every fault",
        })
    }
}

pub struct Rig {
    pub collector: Collector,
    pub load: Load,
    engine: Engine,
    /// What a node gives to `Engine::at`.
    url: String,
    /// None for a database that is not ours.
    hub: Option<Machine>,
    nodes: Vec<Machine>,
    can_fill_disks: bool,
    _hub_port: Port,
}

struct Machine {
    process: Process,
    disk: Disk,
}

impl Rig {
    pub async fn new(engine: Engine, can_fill_disks: bool, logs: bool) -> Result<Self, BoxError> {
        let (collector, load, port) = (Collector::start()?, Load::new(), Port::reserve()?);
        let (program, secret, address) = (std::env::current_exe()?, hub::secret()?, port.address);

        let disk = Disk::new(can_fill_disks.then_some(HUB_DISK_MIB)).await?;
        let (url, command) = match &engine {
            Engine::Embedded => {
                let mut command = Command::new(&program);
                command.args(["--soaked", "--hub", &address.port().to_string()]);
                command.arg(disk.path()).env(hub::TOKEN, &secret);
                (format!("http://{secret}@{address}"), Some(command))
            }
            Engine::OwnPostgres => {
                let command = database::create(disk.path(), address.port(), &secret).await?;
                (format!("postgres://soak:{secret}@{address}/postgres"), Some(command))
            }
            Engine::GivenPostgres(url) => (Hub::postgres(url).await?.url, None),
        };
        let hub = command.map(|command| Process::new("hub".into(), command, logs));
        let hub = hub.map(|process| Machine { process, disk });

        let mut nodes = Vec::new();
        for index in 0..NODES {
            let disk = Disk::new(can_fill_disks.then_some(NODE_DISK_MIB)).await?;
            let (name, mut command) = (format!("node {}", index + 1), Command::new(&program));
            command.args(["--soaked", "--node", &name, &load.run.to_string()]).env(ENGINE, &url);
            command.arg(disk.path().join("node.redb")).arg(collector.url(index));
            nodes.push(Machine { process: Process::new(name, command, logs), disk });
        }
        Ok(Self { collector, load, engine, url, hub, nodes, can_fill_disks, _hub_port: port })
    }

    pub fn allows(&self, kind: Kind) -> bool {
        (self.can_fill_disks || !kind.fills_a_disk())
            && (self.hub.is_some() || kind.role() != Some(Role::Hub))
    }

    pub async fn start(&self) -> Result<(), BoxError> {
        if self.hub.is_some() {
            self.revive(Victim::Hub).await?;
        }
        try_join_all((0..NODES).map(|index| self.revive(Victim::Node(index)))).await.map(drop)
    }

    pub async fn revive(&self, victim: Victim) -> Result<(), BoxError> {
        let ready = self.process(victim).start().await?;
        if let Victim::Node(index) = victim {
            let (endpoint, _console) = ready.split_once(' ').ok_or("a node gave no address")?;
            self.load.connect(index, endpoint).await?;
        }
        Ok(())
    }

    /// Does an operator's job, and returns only if that fails. PostgreSQL gives up when it has no
    /// room for its log, and then none to recover in, so it has to be started again.
    pub async fn tend_database(&self) -> Result<(), BoxError> {
        loop {
            if self.engine == Engine::OwnPostgres && self.process(Victim::Hub).has_given_up() {
                self.revive(Victim::Hub).await?;
            }
            sleep(GLANCE).await;
        }
    }

    /// Returns once every node has acknowledged new lines, and has delivered some that are as new.
    pub async fn flowing(&self) -> Result<(), BoxError> {
        let (number, before) = (self.load.next_number(), self.load.accepted_by_node());
        let all_accepted = || self.load.accepted_by_node().iter().zip(before).all(|(a, b)| *a > b);
        while !(all_accepted() && self.collector.has_from_every_node(number)) {
            self.check_processes()?;
            sleep(GLANCE).await;
        }
        Ok(())
    }

    /// Returns once nothing is left in the space or on any node's disk.
    pub async fn drained(&self) -> Result<(), BoxError> {
        Hub::at(self.url.clone()).await?.emptied(self.load.run).await;
        for index in 0..NODES {
            while self.load.intake(index).backlog().await?? > 0 {
                sleep(GLANCE).await;
            }
        }
        Ok(())
    }

    /// Fails if a process of Callboard's has panicked, or has ended without being killed.
    pub fn check_processes(&self) -> Result<(), BoxError> {
        for process in self.embedded_hub().into_iter().chain(self.node_processes()) {
            if let Some(panic) = &process.log().first_panic {
                return Err(format!("in {}, {panic}", process.name).into());
            }
            if !process.is_running() {
                return Err(format!("{} has ended by itself", process.name).into());
            }
        }
        Ok(())
    }

    /// The processes of Callboard's that the plan lets live long.
    pub fn measured(&self) -> impl Iterator<Item = &Process> {
        self.node_processes().take(1).chain(self.embedded_hub())
    }

    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        self.hub.iter().chain(&self.nodes).map(|machine| &machine.process)
    }

    pub fn process(&self, victim: Victim) -> &Process {
        &self.machine(victim).process
    }

    pub fn disk(&self, victim: Victim) -> &Disk {
        &self.machine(victim).disk
    }

    pub async fn end(&self) {
        join_all(self.processes().map(Process::end)).await;
    }

    fn node_processes(&self) -> impl Iterator<Item = &Process> {
        self.nodes.iter().map(|node| &node.process)
    }

    fn embedded_hub(&self) -> Option<&Process> {
        (self.engine == Engine::Embedded).then(|| self.process(Victim::Hub))
    }

    fn machine(&self, victim: Victim) -> &Machine {
        match (victim, &self.hub) {
            (Victim::Node(index), _) => &self.nodes[index],
            (Victim::Hub, Some(hub)) => hub,
            _ => unreachable!("the plan has only the faults that the rig allows"),
        }
    }
}
