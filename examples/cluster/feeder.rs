//! Starting one node, giving it its share of the lines, and breaking it half-way.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use bytes::Bytes;
use callboard::BoxError;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

const CHUNK: usize = 120;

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
    store: PathBuf,
    collector: String,
    lines: Vec<Bytes>,
    fault: Fault,
    process: Option<Child>,
    /// Lines that the node has acknowledged as stored.
    pub accepted: u64,
    pub kills: u64,
}

impl Feeder {
    pub fn new(
        number: usize,
        stores: &Path,
        collector: &str,
        lines: Vec<Bytes>,
        fault: Fault,
    ) -> Self {
        let (name, store) = (format!("node {number}"), stores.join(format!("node-{number}.redb")));
        Self {
            name,
            store,
            collector: collector.into(),
            lines,
            fault,
            process: None,
            accepted: 0,
            kills: 0,
        }
    }

    pub async fn run(&mut self) -> Result<(), BoxError> {
        let lines = std::mem::take(&mut self.lines);
        let (early, late) = lines.split_at(lines.len().div_ceil(2));
        let (next, late) = late.split_at(late.len().min(CHUNK));
        let mut node = self.start().await?;
        self.feed(&mut node, early).await?;
        match self.fault {
            Fault::None => {}
            Fault::Panic => {
                node.ask("sabotage", &[]).await??;
                let failure =
                    node.store(next).await?.err().ok_or("the staged panic did not happen")?;
                self.say(format!("PANIC in a service ({failure})"));
                self.say("its supervisor restarts it, and the same lines are sent again");
            }
            Fault::Kill => {
                // The kill lands in the middle of a push, which therefore has to be repeated.
                node.send(&format!("lines {}", next.len()), next).await?;
                self.process.take().ok_or("it is not running")?.kill().await?;
                self.kills += 1;
                self.say(format!(
                    "KILLED with SIGKILL after acknowledging {} lines",
                    self.accepted
                ));
                node = self.start().await?;
                self.say(format!(
                    "found {} undelivered lines on disk",
                    node.ask("pending", &[]).await??
                ));
            }
        }
        self.feed(&mut node, next).await?;
        self.feed(&mut node, late).await?;
        self.say(format!("has acknowledged all of its {} lines", self.accepted));
        node.ask("flush", &[]).await??;
        self.say("has delivered them");
        Ok(())
    }

    /// Stops the node, and waits until its process is gone.
    pub async fn end(&mut self) {
        if let Some(mut process) = self.process.take() {
            // Waiting closes its standard input, which is its cue to stop.
            let _ = process.wait().await;
        }
    }

    async fn start(&mut self) -> Result<Node, BoxError> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("--node").arg(&self.store).args(["--to", &self.collector]);
        let process =
            self.process.insert(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        let (id, output) =
            (process.id().unwrap_or_default(), process.stdout.take().ok_or("it has no output")?);
        let address =
            BufReader::new(output).lines().next_line().await?.ok_or("a node did not start")?;
        self.say(format!("is up as process {id}, on {address}"));
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        Ok(Node(BufReader::new(socket)))
    }

    async fn feed(&mut self, node: &mut Node, lines: &[Bytes]) -> Result<(), BoxError> {
        for chunk in lines.chunks(CHUNK) {
            self.accepted += node.store(chunk).await??;
        }
        Ok(())
    }

    fn say(&self, news: impl AsRef<str>) {
        println!("{:<10} {}", self.name, news.as_ref());
    }
}

/// The connection to a node. The outer error is the connection's, and the inner one the node's.
struct Node(BufReader<TcpStream>);

type Answer = Result<Result<u64, String>, BoxError>;

impl Node {
    async fn store(&mut self, lines: &[Bytes]) -> Answer {
        self.ask(&format!("lines {}", lines.len()), lines).await
    }

    async fn ask(&mut self, request: &str, lines: &[Bytes]) -> Answer {
        self.send(request, lines).await?;
        let mut answer = String::new();
        self.0.read_line(&mut answer).await?;
        match answer.trim_end().split_once(' ') {
            Some(("ok", number)) => Ok(Ok(number.parse()?)),
            Some((_, why)) => Ok(Err(why.into())),
            None => Err("a node ended unexpectedly".into()),
        }
    }

    async fn send(&mut self, request: &str, lines: &[Bytes]) -> std::io::Result<()> {
        let parts = std::iter::once(request.as_bytes()).chain(lines.iter().map(|line| &line[..]));
        let message: Vec<&[u8]> = parts.flat_map(|line| [line, b"\n"]).collect();
        self.0.write_all(&message.concat()).await
    }
}
