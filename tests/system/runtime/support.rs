//! An actor that does as it is told and writes down what happens to it.

use std::collections::HashMap;
use std::future::pending;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

pub use callboard::prelude::*;
pub use callboard::testkit::run;
use callboard::{BoxError, CallError, Report, Snapshot, SystemOptions, UnhandledCause};
use tokio::sync::oneshot;
pub use tokio::time::sleep;

pub use crate::process::in_own_process;
pub use crate::time::{ms, secs};

/// Up to `times` restarts a minute, each after exactly `wait`.
pub fn restarts_after(times: u32, wait: Duration) -> Restarts {
    Restarts::up_to(times, secs(60)).backoff(Backoff::new(wait, wait).jitter(0.0))
}

pub fn snapshot(system: &System, path: &str) -> Snapshot {
    system.inspect().snapshot_of(path).unwrap_or_else(|| panic!("{path} is not in the tree"))
}

/// What goes wrong when a worker reaches a point in its life.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Panic,
    /// An error from the factory or `started`, and `Context::fail` elsewhere.
    Fail,
    Hang,
    Slow(Duration),
}

/// Lines of the form `"worker point"`, and the faults that are waiting at such points.
#[derive(Clone, Default)]
pub struct Journal {
    lines: Arc<Mutex<Vec<String>>>,
    faults: Arc<Mutex<HashMap<String, Vec<Fault>>>>,
}

impl Journal {
    pub fn write(&self, line: impl Into<String>) {
        self.lines.lock().unwrap().push(line.into());
    }

    /// Makes `fault` happen the next time that `line` is written.
    pub fn arm(&self, line: &str, fault: Fault) {
        self.faults.lock().unwrap().entry(line.into()).or_default().push(fault);
    }

    /// Empties the journal, and gives the lines about these points.
    pub fn take(&self, points: &[&str]) -> Vec<String> {
        let mut lines = std::mem::take(&mut *self.lines.lock().unwrap());
        lines.retain(|line| line.split(' ').nth(1).is_some_and(|point| points.contains(&point)));
        lines
    }

    pub fn lives(&self) -> Vec<String> {
        self.take(&["started", "stopped"])
    }

    pub fn notes(&self) -> Vec<u32> {
        let number = |line: &String| line.rsplit(' ').next().unwrap().parse().unwrap();
        self.take(&["note"]).iter().map(number).collect()
    }

    pub fn worker(&self, name: &str) -> Child<WorkerHandle> {
        Child::new(self.factory(name))
    }

    pub fn factory(&self, name: &str) -> impl FnMut() -> Building + Send + use<> {
        let (journal, name) = (self.clone(), name.to_owned());
        move || {
            let (journal, name) = (journal.clone(), name.clone());
            Box::pin(async move {
                journal.reach(format!("{name} factory")).await?;
                Ok(Worker { name, journal, total: 0, kept: Vec::new() })
            })
        }
    }

    /// Options that write each unhandled message down as `"path cause note"`.
    pub fn options(&self) -> SystemOptions {
        let journal = self.clone();
        SystemOptions::default().on_unhandled(move |unhandled| {
            let cause = match unhandled.cause {
                UnhandledCause::Interrupted => "interrupted",
                UnhandledCause::Discarded => "discarded",
                other => panic!("a worker's message cannot be {other:?}"),
            };
            let note = match unhandled.message.map(|message| *message.downcast().unwrap()) {
                Some(WorkerMessage::Note { n, .. }) => format!(" {n}"),
                _ => String::new(),
            };
            journal.write(format!("{} {cause}{note}", unhandled.path));
        })
    }

    fn fault_at(&self, line: &str) -> Option<Fault> {
        self.write(line);
        let fault = self.faults.lock().unwrap().get_mut(line)?.pop()?;
        assert!(!matches!(fault, Fault::Panic), "{line} broke");
        Some(fault)
    }

    async fn reach(&self, line: String) -> Result<(), BoxError> {
        match self.fault_at(&line) {
            Some(Fault::Fail) => return Err(format!("{line} failed").into()),
            Some(Fault::Hang) => pending().await,
            Some(Fault::Slow(time)) => sleep(time).await,
            Some(Fault::Panic) | None => {}
        }
        Ok(())
    }
}

type Building = futures_util::future::LocalBoxFuture<'static, Result<Worker, BoxError>>;
type Script = Box<dyn FnOnce(&mut Worker, &mut Context<Worker>) + Send>;

pub struct Worker {
    name: String,
    journal: Journal,
    pub total: u32,
    pub kept: Vec<Reply<u32>>,
}

#[service]
impl Worker {
    pub fn add(&mut self, n: u32) -> u32 {
        self.total += n;
        self.total
    }

    pub async fn note(&mut self, n: u32, cx: &mut Context<Self>) {
        self.reach(&format!("note {n}"), cx).await;
    }

    pub fn crash(&mut self) {
        panic!("crash");
    }

    pub async fn crash_after(&mut self, time: Duration) {
        sleep(time).await;
        panic!("late crash");
    }

    pub fn fail(&mut self, cx: &mut Context<Self>) {
        cx.fail("failed on purpose");
    }

    pub fn quit(&mut self, cx: &mut Context<Self>) {
        cx.stop();
    }

    pub async fn nap(&mut self, time: Duration) {
        sleep(time).await;
    }

    pub async fn hang(&mut self) {
        pending().await
    }

    pub fn later(&mut self, reply: Reply<u32>) {
        self.kept.push(reply);
    }

    pub async fn relay(&mut self, to: WorkerHandle, n: u32) -> Result<(), CallError> {
        to.note(n).await
    }

    pub fn script(&mut self, script: Script, cx: &mut Context<Self>) {
        script(self, cx);
    }

    #[hook]
    async fn started(&mut self) -> Result<(), BoxError> {
        self.journal.reach(format!("{} started", self.name)).await
    }

    #[hook]
    async fn batch_started(&mut self, cx: &mut Context<Self>) {
        self.reach("batch_started", cx).await;
    }

    #[hook]
    async fn batch_limit(&mut self, cx: &mut Context<Self>) {
        self.reach("batch_limit", cx).await;
    }

    #[hook]
    async fn emptied(&mut self, cx: &mut Context<Self>) {
        self.reach("emptied", cx).await;
    }

    #[hook]
    async fn idle(&mut self, cx: &mut Context<Self>) {
        self.reach("idle", cx).await;
    }

    #[hook]
    async fn stopping(&mut self, cx: &mut Context<Self>) {
        self.reach("stopping", cx).await;
    }

    #[hook]
    async fn stopped(&mut self, cx: &mut Context<Self>) {
        self.reach("stopped", cx).await;
    }

    #[hook]
    fn report(&self) -> Report {
        self.write("report");
        Report::default().field("total", self.total).action("reset")
    }

    #[hook]
    async fn act(&mut self, action: &str) -> Result<(), BoxError> {
        self.journal.reach(format!("{} {action}", self.name)).await?;
        self.total = 0;
        Ok(())
    }
}

impl Worker {
    pub fn write(&self, point: &str) {
        self.journal.fault_at(&format!("{} {point}", self.name));
    }

    async fn reach(&self, point: &str, cx: &mut Context<Self>) {
        if let Err(error) = self.journal.reach(format!("{} {point}", self.name)).await {
            cx.fail(error);
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.write("dropped");
    }
}

impl WorkerHandle {
    /// Runs `code` in a handler, and gives its result.
    pub async fn with<T: Send + 'static>(
        &self,
        code: impl FnOnce(&mut Worker, &mut Context<Worker>) -> T + Send + 'static,
    ) -> T {
        let (sender, result) = oneshot::channel();
        self.script(Box::new(|worker, cx| drop(sender.send(code(worker, cx))))).await.unwrap();
        result.await.unwrap()
    }

    /// Blocks the worker's thread until the result is dropped.
    pub async fn block_thread(&self) -> mpsc::Sender<()> {
        let (release, released) = mpsc::channel();
        let (blocked, is_blocked) = oneshot::channel();
        let block = move |_: &mut Worker, _: &mut Context<Worker>| {
            blocked.send(()).unwrap();
            let _ = released.recv();
        };
        self.tell().script(Box::new(block)).await.unwrap();
        is_blocked.await.unwrap();
        release
    }
}

/// A system with one worker, `app/w`.
pub async fn solo(
    settings: impl FnOnce(Child<WorkerHandle>) -> Child<WorkerHandle>,
) -> (System, WorkerHandle, Journal) {
    let journal = Journal::default();
    let mut app = Supervisor::new("app");
    let worker = app.child("w", settings(journal.worker("w")));
    (app.start_with(journal.options()).await.unwrap(), worker, journal)
}

/// Waits for a state that no event announces, such as a thread's end.
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let begun = std::time::Instant::now();
    while !holds() {
        assert!(begun.elapsed() < secs(60), "still waiting until {what}");
        std::thread::sleep(ms(2));
    }
}
