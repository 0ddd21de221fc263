//! Starting one node, giving it its share of the lines, and breaking it half-way.

use std::process::Stdio;
use std::time::Duration;

use callboard::BoxError;
use callboard::prelude::*;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::sleep;

use crate::services::{IntakeHandle, Line, MeterHandle, Source};

/// The most lines in one call, and about the most bytes.
const CHUNK: (usize, usize) = (250, 1 << 20);
/// Lines that a node could not store are offered this often, a second apart.
const ATTEMPTS: u32 = 60;

#[derive(Clone, Copy)]
pub enum Fault {
    None,
    /// One of its services panics.
    Panic,
    /// Its process gets SIGKILL.
    Kill,
}

pub struct Feeder {
    name: String,
    command: Command,
    process: Option<Child>,
    link: Option<Link>,
    /// Lines that the node has acknowledged as stored.
    pub accepted: u64,
    pub kills: u64,
}

/// Handles to the services of a node, which lead through its endpoint.
struct Link {
    intake: IntakeHandle,
    meter: MeterHandle,
    _system: System,
}

impl Feeder {
    /// `command` starts the node.
    pub fn new(name: String, mut command: Command) -> Self {
        // In a group of its own, so that Ctrl-C reaches only this process.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        Self { name, command, process: None, link: None, accepted: 0, kills: 0 }
    }

    pub async fn start(&mut self) -> Result<(), BoxError> {
        let process = self.process.insert(self.command.spawn()?);
        let (id, output) = (process.id(), process.stdout.take().ok_or("it has no output")?);
        let addresses = BufReader::new(output).lines().next_line().await?.unwrap_or_default();
        let (endpoint, console) = addresses.split_once(' ').ok_or("a node did not start")?;
        self.say(format!("is up as process {}, with its console at {console}", id.unwrap_or(0)));

        let mut app = Supervisor::new("feeder");
        let intake = app.child("intake", Remote::at(endpoint).service("intake"));
        let meter = app.child("meter", Remote::at(endpoint).service("meter"));
        self.link = Some(Link { intake, meter, _system: app.start().await? });
        Ok(())
    }

    /// Feeds it `lines`, with `rest` between two calls.
    pub async fn feed(
        &mut self,
        lines: &[Line],
        fault: Fault,
        rest: impl AsyncFn(),
    ) -> Result<(), BoxError> {
        let (early, late) = lines.split_at(lines.len() / 2);
        for chunk in chunks(early) {
            self.store(chunk).await?;
            rest().await;
        }
        match fault {
            Fault::None => {}
            Fault::Panic => self.sabotage().await?,
            Fault::Kill => self.kill(chunks(late).next().unwrap_or_default()).await?,
        }
        for chunk in chunks(late) {
            self.store(chunk).await?;
            rest().await;
        }
        self.say(format!("has acknowledged all of its {} lines", lines.len()));
        Ok(())
    }

    /// Waits until the node has delivered what is on its disk.
    pub async fn emptied(&self) -> Result<(), BoxError> {
        while self.link()?.intake.backlog().await?? > 0 {
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    /// Stops the node, and waits until its process is gone.
    pub async fn end(&mut self) {
        if let Some(mut process) = self.process.take() {
            // Waiting closes its standard input, which is its cue to stop.
            let _ = process.wait().await;
        }
    }

    async fn store(&mut self, lines: &[Line]) -> Result<(), BoxError> {
        for attempt in 1.. {
            match self.link()?.intake.accept(lines.to_vec()).no_timeout().await? {
                Ok(()) => break,
                Err(why) if attempt == ATTEMPTS => return Err(why.into()),
                Err(why) => self.say(format!("could not store lines, and gets them again: {why}")),
            }
            sleep(Duration::from_secs(1)).await;
        }
        self.accepted += lines.len() as u64;
        Ok(())
    }

    async fn sabotage(&self) -> Result<(), BoxError> {
        let meter = &self.link()?.meter;
        meter.sabotage().await.err().ok_or("the staged panic did not happen")?;
        self.say("PANIC in a service");
        meter.measure(Source::Web, 0).await?;
        self.say("has restarted it, with the same handle and the same queued messages");
        Ok(())
    }

    /// The kill lands in the middle of a call with `next`, which therefore has to be repeated.
    async fn kill(&mut self, next: &[Line]) -> Result<(), BoxError> {
        let unanswered = self.link()?.intake.accept(next.to_vec()).send().await?;
        self.process.take().ok_or("it is not running")?.kill().await?;
        drop(unanswered);
        self.kills += 1;
        self.say(format!("KILLED with SIGKILL after acknowledging {} lines", self.accepted));
        self.start().await?;
        let backlog = self.link()?.intake.backlog().await??;
        self.say(format!("has {backlog} undelivered lines on its disk"));
        Ok(())
    }

    fn link(&self) -> Result<&Link, &'static str> {
        self.link.as_ref().ok_or("a node has not been started")
    }

    fn say(&self, news: impl AsRef<str>) {
        println!("{:<10} {}", self.name, news.as_ref());
    }
}

fn chunks(mut lines: &[Line]) -> impl Iterator<Item = &[Line]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fit = lines.iter().take(CHUNK.0).take_while(|line| {
            bytes += line.text.len();
            bytes <= CHUNK.1
        });
        lines.split_off(..fit.count().max(1))
    })
}
