//! The space. All but `durable` is a conformance suite: each test runs on every engine, and knows one
//! only through its `SpaceHandle`.

mod containers;
mod durable;
mod entries;
mod feeds;
mod leases;
mod model;
mod moving;
mod nodes;
mod schedules;
mod templates;
mod triggers;

use std::cell::RefCell;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use callboard::prelude::*;
use callboard::space::{ContainerHandle, SpaceError, Template, Terms, Write};
use callboard::testkit::{self, Kit};
use serde::{Deserialize, Serialize};

use crate::time::{ms, secs};

#[derive(Clone, Debug, Default, PartialEq, Entry, Serialize, Deserialize)]
struct Task {
    #[entry(id)]
    id: u32,
    #[entry(route)]
    route: Option<String>,
    #[entry(group)]
    group: Option<char>,
    #[entry(index)]
    priority: i32,
    #[entry(index)]
    stage: Stage,
    note: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Field, Serialize, Deserialize)]
enum Stage {
    #[default]
    New,
    Done,
}

#[derive(Clone, Debug, PartialEq, Entry, Serialize, Deserialize)]
struct Part {
    #[entry(id)]
    id: u32,
    #[entry(index)]
    task: u32,
}

fn task(id: u32) -> Task {
    Task { id, ..Task::default() }
}

fn ids(tasks: Option<Vec<Task>>) -> Vec<u32> {
    tasks.into_iter().flatten().map(|task| task.id).collect()
}

/// Leases of 10 s, and three attempts with no wait between them.
const BRISK: Terms = Terms { lease: secs(10), attempts: 3, first_wait: ms(0), longest_wait: ms(0) };

/// Adds a space with two partitions and this capacity, which may keep files in the folder.
type Declare = fn(&mut Supervisor, &Path, u64) -> SpaceHandle;

const EMBEDDED: &[(&str, Declare)] = &[
    ("in memory", |app, _, capacity| {
        app.child("space", Space::in_memory().partitions(2).capacity(capacity))
    }),
    ("on a store", |app, folder, capacity| {
        app.child("space", Space::at(folder.join("space")).partitions(2).capacity(capacity))
    }),
];

const POSTGRES: &[(&str, Declare)] = &[("PostgreSQL", |app, folder, capacity| {
    let url = crate::postgres::under_virtual_clock(folder);
    app.child("space", Engine::at(url).partitions(2).capacity(capacity))
})];

/// Set in the process that runs the suite on PostgreSQL.
const ON_POSTGRES: &str = "CALLBOARD_TEST_ON_POSTGRES";

#[test]
#[ignore = "needs PostgreSQL"]
fn the_whole_suite_passes_on_postgresql() {
    let mut suite = std::process::Command::new(std::env::current_exe().unwrap());
    suite.args(["space::", "--skip", "space::durable", "--show-output"]).env(ON_POSTGRES, "1");
    let output = suite.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains("engine: PostgreSQL"), "{printed}");
}

struct Site {
    kit: Kit,
    space: SpaceHandle,
    system: System,
    /// Kept, so that the containers are.
    containers: RefCell<Vec<ContainerHandle>>,
}

fn on_each_engine(test: impl AsyncFn(&Site)) {
    with_capacity(64 << 20, test);
}

fn with_capacity(capacity: u64, test: impl AsyncFn(&Site)) {
    for (name, engine) in if std::env::var_os(ON_POSTGRES).is_some() { POSTGRES } else { EMBEDDED }
    {
        println!("engine: {name}");
        testkit::run(async |kit| {
            let (folder, mut app) = (tempfile::tempdir().unwrap(), Supervisor::new("app"));
            let space = engine(&mut app, folder.path(), capacity).terms(BRISK);
            let site = Site {
                kit,
                space,
                system: app.start().await.unwrap(),
                containers: RefCell::default(),
            };
            tokio::time::timeout(secs(86_400), test(&site)).await.expect("the test hung");
        });
    }
}

impl Site {
    async fn run(&self, container: Child<ContainerHandle>) -> ContainerHandle {
        let name = format!("container {}", self.containers.borrow().len());
        let container = self.system.spawner().start(&name, container).await.unwrap();
        self.containers.borrow_mut().push(container.clone());
        self.kit.settle().await;
        container
    }

    async fn matching(&self, template: Template<Task>) -> Vec<u32> {
        ids(self.space.read(template.limit(10_000)).await.unwrap())
    }
}

/// Collects what listeners and hooks see.
struct Seen<T>(Arc<Mutex<Vec<T>>>);

impl<T> Seen<T> {
    fn new() -> (Self, Self) {
        let seen = Self(Arc::default());
        (seen.clone(), seen)
    }

    fn add(&self, value: T) -> Outcome {
        self.0.lock().unwrap().push(value);
        Outcome::Done
    }

    fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl<T> Clone for Seen<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
