//! A process that the soak starts, signals and starts again.

use std::cell::RefCell;
use std::process::Stdio;
use std::time::Duration;

use callboard::BoxError;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::time::sleep;

use super::log::Log;
use super::patiently;

const GLANCE: Duration = Duration::from_millis(20);
const REST_AFTER_FAILED_START: Duration = Duration::from_millis(200);

pub struct Process {
    pub name: String,
    command: RefCell<Command>,
    child: RefCell<Option<Child>>,
    log: watch::Sender<Log>,
    is_shown: bool,
}

impl Process {
    /// If `is_shown`, what it prints is passed on to standard error.
    pub fn new(name: String, mut command: Command, is_shown: bool) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // In a group of its own, so that Ctrl-C reaches only this process.
        command.process_group(0);
        let (command, child) = (RefCell::new(command), RefCell::default());
        Self { name, command, child, log: watch::Sender::default(), is_shown }
    }

    /// Gives the line in which it says that it is ready.
    ///
    /// A start that fails is repeated, since a node cannot start while the hub is away.
    pub async fn start(&self) -> Result<String, BoxError> {
        let starting = async {
            self.spawn()?;
            loop {
                if let Some(line) = self.log().ready.clone() {
                    return Ok(line);
                }
                if !self.is_running() {
                    sleep(REST_AFTER_FAILED_START).await;
                    self.spawn()?;
                }
                sleep(GLANCE).await;
            }
        };
        patiently(&format!("{} did not start", self.name), starting).await
    }

    pub fn id(&self) -> Result<u32, BoxError> {
        let id = self.child.borrow().as_ref().and_then(Child::id);
        id.ok_or_else(|| format!("{} has ended by itself", self.name).into())
    }

    pub fn is_running(&self) -> bool {
        self.child.borrow_mut().as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None)))
    }

    /// Whether it had started, and has ended without being killed.
    pub fn has_given_up(&self) -> bool {
        self.log().ready.is_some() && !self.is_running()
    }

    pub fn log(&self) -> watch::Ref<'_, Log> {
        self.log.borrow()
    }

    pub fn show_last_words(&self) {
        self.log().last_lines.iter().for_each(|line| eprintln!("{}: {line}", self.name));
    }

    pub async fn kill(&self) -> Result<(), BoxError> {
        self.log.send_modify(|log| log.ready = None);
        signal("KILL", &self.freeze().await?).await?;
        self.wait().await;
        Ok(())
    }

    pub async fn pause(&self, length: Duration) -> Result<(), BoxError> {
        let family = self.freeze().await?;
        sleep(length).await;
        signal("CONT", &family).await
    }

    /// Ends it in whatever state it is, with a signal that lets a database free its shared memory.
    pub async fn end(&self) {
        if let Ok(family) = self.freeze().await {
            let _ = signal("INT", &family[..1]).await;
            let _ = signal("CONT", &family).await;
        }
        self.wait().await;
    }

    fn spawn(&self) -> Result<(), BoxError> {
        self.log.send_modify(|log| log.ready = None);
        let spawned = self.command.borrow_mut().spawn();
        let mut child = spawned.map_err(|error| format!("cannot run {}: {error}", self.name))?;
        self.follow(child.stdout.take().ok_or("it has no output")?);
        self.follow(child.stderr.take().ok_or("it has no output")?);
        self.child.replace(Some(child));
        Ok(())
    }

    fn follow(&self, output: impl AsyncRead + Unpin + Send + 'static) {
        let (log, shown_as) = (self.log.clone(), self.is_shown.then(|| self.name.clone()));
        tokio::spawn(async move {
            let mut lines = BufReader::new(output).split(b'\n');
            while let Ok(Some(line)) = lines.next_segment().await {
                let line = String::from_utf8_lossy(&line).into_owned();
                if let Some(name) = &shown_as {
                    eprintln!("{name}: {line}");
                }
                log.send_modify(|log| log.note(line));
            }
        });
    }

    /// Stops it and its children, and gives their ids, its own first.
    async fn freeze(&self) -> Result<Vec<u32>, BoxError> {
        let id = self.id()?;
        // Once it is stopped it neither starts nor reaps a child, so their ids stay theirs.
        signal("STOP", &[id]).await?;
        let family = [vec![id], children(id)?].concat();
        signal("STOP", &family).await?;
        Ok(family)
    }

    async fn wait(&self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.wait().await;
        }
    }
}

async fn signal(name: &str, ids: &[u32]) -> Result<(), BoxError> {
    let mut kill = Command::new("kill");
    kill.args(["-s", name]).args(ids.iter().map(u32::to_string));
    finish(&mut kill).await.map(drop)
}

/// Runs `command` to its end, and gives what it printed.
pub async fn finish(command: &mut Command) -> Result<String, BoxError> {
    let name = command.as_std().get_program().display().to_string();
    let output = command.output().await.map_err(|error| format!("cannot run {name}: {error}"))?;
    if !output.status.success() {
        let why = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{name} failed: {}", why.trim()).into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// PostgreSQL's children each make a group of their own, so no one signal reaches them all.
fn children(parent: u32) -> std::io::Result<Vec<u32>> {
    let parent_of = |id: u32| {
        let stat = std::fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()
    };
    let names = std::fs::read_dir("/proc")?.flatten().map(|entry| entry.file_name());
    let ids = names.filter_map(|name| name.to_str()?.parse().ok());
    Ok(ids.filter(|id| parent_of(*id) == Some(parent)).collect())
}
