//! A node in a process of its own, which completes tasks.

use std::io::Read;
use std::process::Stdio;

use callboard::space::Terms;
use tokio::process::{Child, Command};

use super::*;

const ROLE: &str = "CALLBOARD_TEST_WORKER";
pub const LEASE: Duration = secs(2);

/// A task whose first attempt never ends.
#[derive(Entry, Serialize, Deserialize)]
pub struct Snag {
    #[entry(id)]
    pub id: u32,
}

/// Says who has the snag.
#[derive(Entry, Serialize, Deserialize)]
pub struct Snagged {
    #[entry(id)]
    pub by: String,
}

pub struct Worker {
    pub name: String,
    pub relay: Relay,
    process: Child,
}

impl Worker {
    pub async fn start(hub: &Hub, name: &str) -> Self {
        let relay = Relay::to(&hub.url(), hub.port()).await;
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "cluster::worker::works_until_its_input_closes", "--nocapture"]);
        command.env(ROLE, format!("{name} {}", relay.url)).kill_on_drop(true);
        let process = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        Self { name: name.into(), relay, process }
    }

    pub async fn signal(&self, name: &str) {
        let id = self.process.id().unwrap().to_string();
        assert!(Command::new("kill").args(["-s", name, &id]).status().await.unwrap().success());
    }

    pub async fn stop(mut self) {
        assert!(self.process.wait().await.unwrap().success());
    }
}

fn work(url: &str, name: &'static str, until: impl FnOnce(&SpaceHandle)) {
    let mut app = Supervisor::new("worker");
    // Only a node's end can bring its entries back in time.
    let terms = Terms { lease: secs(3600), attempts: 100, ..Terms::default() };
    let space = app.child("space", Engine::at(url));
    let node = Node::new(&space.terms(terms), name).lease(LEASE);
    let (owned, whole) = (node.owned(), space.clone());
    app.child("node", node);
    let tasks = Container::new(&owned, Task::any().highest_first("priority").limit(5));
    let tasks = tasks.consumers(2, 2).deliver_to(async move |tasks: Job<Vec<Task>>| {
        tokio::time::sleep(ms(5)).await;
        tasks.iter().for_each(|task| tasks.write(&done(task.id, name)));
        Outcome::Done
    });
    app.child("tasks", tasks);
    let snags = Container::new(&owned, Snag::any()).deliver_to(async move |snag: Job<Snag>| {
        if whole.write(&Snagged { by: name.into() }).await.is_ok() && snag.run().attempt() == 1 {
            std::future::pending::<()>().await;
        }
        snag.write(&done(snag.id, name));
        Outcome::Done
    });
    app.child("snags", snags);
    let system = app.start().blocking().unwrap();
    until(&space);
    system.shutdown().blocking().unwrap();
}

/// The other tests run this one as their workers. By itself, it does one task.
#[test]
fn works_until_its_input_closes() {
    match std::env::var(ROLE).map(String::leak).ok().and_then(|role| role.split_once(' ')) {
        Some((name, url)) => work(url, name, |_| drop(std::io::stdin().read(&mut [0]))),
        None => work("memory:", "alone", |space| {
            space.write(&task(1)).blocking().unwrap();
            let done = space.read_within(Done::any(), LONG).blocking().unwrap().unwrap();
            assert_eq!((done.task, &*done.by), (1, "alone"));
        }),
    }
}
