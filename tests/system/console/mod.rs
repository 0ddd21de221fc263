//! The console, its metrics and its probes, over loopback.

mod actions;
mod browser;
mod chromium;
mod lists;
mod metrics;
mod probes;
mod views;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use callboard::endpoint::EndpointHandle;
use callboard::prelude::*;
use callboard::{Health, Report, Spawner};
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::oneshot;

use crate::endpoint::send;
use crate::time::{ms, secs};

/// An application's own actor.
#[derive(Default)]
struct Worker {
    jobs: u64,
}

#[service]
impl Worker {
    pub fn work(&mut self) {
        self.jobs += 1;
    }

    pub fn crash(&self, why: String) {
        panic!("{why}");
    }

    pub async fn wait(&self, until: oneshot::Receiver<()>) {
        let _ = until.await;
    }

    pub fn block(&self, until: std::sync::mpsc::Receiver<()>) {
        let _ = until.recv();
    }

    pub fn feel(&self, health: Health, cx: &mut Context<Self>) {
        cx.set_health(health);
    }

    #[hook]
    fn report(&self) -> Report {
        Report::default().field("jobs", self.jobs).field("shift", secs(90)).action("reset")
    }

    #[hook]
    fn act(&mut self, _reset: &str) {
        self.jobs = 0;
    }
}

/// Reports as a node of a cluster does.
struct Node;

#[service]
impl Node {
    #[hook]
    fn report(&self) -> Report {
        let add = |all: Report, (name, partitions): (&'static str, &str)| {
            let node = Report::default().field("name", name).field("url", "http://127.0.0.1:1");
            let node = node.field("state", "ready").field("partitions", partitions);
            all.field(name, node.field("singletons", "").field("services", "prices"))
        };
        let nodes = [("east", "0-4, 9"), ("west", "5-8")].into_iter().fold(Report::default(), add);
        let report = Report::default().field("node", "east").field("state", "ready");
        report.field("partitions", "0-4, 9").field("nodes", nodes)
    }
}

#[derive(Entry, serde::Serialize, serde::Deserialize)]
struct Parcel {
    #[entry(id)]
    number: u64,
}

/// A system with one of everything.
struct Shop {
    system: System,
    console: EndpointHandle,
    worker: WorkerHandle,
    carts: Spawner,
    /// The lane "down" fails. The others' batches are rejected, with their tag as the reason, until
    /// `is_mended`.
    hooks: OutboxHandle,
    is_mended: Arc<AtomicBool>,
    alarms: AlarmsHandle<u32>,
    space: SpaceHandle,
    _folder: TempDir,
}

fn endpoint() -> Endpoint {
    Endpoint::new().port(0).workers(1)
}

fn quick(endpoint: Endpoint) -> Console {
    Console::from(endpoint).every(ms(20))
}

async fn shop() -> Shop {
    shop_with(quick(endpoint())).await
}

async fn shop_with(console: Console) -> Shop {
    let (mut app, folder) = (Supervisor::new("shop"), tempfile::tempdir().unwrap());
    let console = app.child("console", console);
    let worker = app.child("worker", Worker::default);
    let carts = app.child("carts", Supervisor::subtree());
    let is_mended = Arc::new(AtomicBool::new(false));
    let mended = is_mended.clone();
    let receive = async move |batch: Batch| match batch.tag() {
        "down" => Outcome::RetryAfter(secs(600), "the server is down".into()),
        _ if mended.load(SeqCst) => Outcome::Done,
        tag => Outcome::Reject(tag.into()),
    };
    let hooks = Outbox::at(folder.path().join("store")).batch(Batching::up_to(1));
    let hooks = app.child("hooks", hooks.catch_all(Lane::to(receive)));
    let alarms =
        app.child("alarms", Alarms::in_memory().deliver_to(async |_: Fired<u32>| Outcome::Done));
    let space = app.child("space", Space::in_memory());
    let first = Container::new(&space, Parcel::any().eq("number", 0));
    app.child("packers", first.deliver_to(async |_: Job<Parcel>| Outcome::Done));
    app.child("node", || Node);
    let system = app.start().await.unwrap();
    Shop { system, console, worker, carts, hooks, is_mended, alarms, space, _folder: folder }
}

/// Waits until `look` finds something.
async fn eventually<T>(mut look: impl AsyncFnMut() -> Result<T, String>) -> T {
    let began = std::time::Instant::now();
    loop {
        match look().await {
            Ok(found) => return found,
            Err(last) => assert!(began.elapsed() < secs(120), "it never came; last seen: {last}"),
        }
        tokio::time::sleep(ms(10)).await;
    }
}

impl Shop {
    async fn http(&self, head: &str, body: &str) -> (u16, Value, String) {
        send(self.console.address().unwrap(), head, body).await
    }

    async fn get(&self, path: &str) -> Value {
        let (status, body, _) = self.http(&format!("GET {path}"), "").await;
        assert_eq!(status, 200, "{body}");
        body
    }

    /// Waits until the JSON at `path` is `as_wanted`, and gives it.
    async fn until(&self, path: &str, as_wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(async || {
            let body = self.http(&format!("GET {path}"), "").await.1;
            if as_wanted(&body) { Ok(body) } else { Err(body.to_string()) }
        })
        .await
    }

    /// Makes a dead letter.
    async fn reject(&self, tag: &str, item: &str) {
        self.hooks.lane(tag).push(item).await.unwrap();
        self.hooks.lane(tag).flush().await.unwrap();
    }
}

/// The field `name` of each of a page's rows.
fn column(page: &Value, name: &str) -> Value {
    page["rows"].as_array().into_iter().flatten().map(|row| row[name].clone()).collect()
}
