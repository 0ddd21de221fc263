//! A collector that fails on demand. It speaks HTTP by hand, to be able to break connections.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use callboard::BoxError;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::load;
use super::plan::Trouble;
use super::port::Port;
use crate::ledger::{Ledger, Totals};
use crate::trial::NODES;

#[derive(Clone)]
pub struct Collector {
    port: Arc<Port>,
    trouble: watch::Sender<Option<Trouble>>,
    books: Arc<Mutex<Books>>,
}

#[derive(Default)]
struct Books {
    ledger: Ledger,
    /// The highest number of any line that each node has delivered.
    newest: [Option<u64>; NODES],
    troubled_requests: u64,
}

struct Request {
    node: usize,
    key: String,
    body: Vec<u8>,
}

impl Collector {
    pub fn start() -> io::Result<Self> {
        let (port, trouble) = (Arc::new(Port::reserve()?), watch::Sender::new(None));
        let collector = Self { port, trouble, books: Arc::default() };
        tokio::spawn(collector.clone().serve());
        Ok(collector)
    }

    /// Where the node with this index delivers.
    pub fn url(&self, node: usize) -> String {
        format!("http://{}/{node}", self.port.address)
    }

    pub fn set_trouble(&self, trouble: Option<Trouble>) {
        self.trouble.send_replace(trouble);
    }

    pub fn expect(&self, lines: Vec<Bytes>) {
        self.books().ledger.expect_also(lines);
    }

    pub fn totals(&self) -> Totals {
        self.books().ledger.totals
    }

    pub fn troubled_requests(&self) -> u64 {
        self.books().troubled_requests
    }

    /// Whether every node has delivered a line with this number or a later one.
    pub fn has_from_every_node(&self, number: u64) -> bool {
        self.books().newest.iter().all(|newest| *newest >= Some(number))
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().expect("nothing panics with the books in hand")
    }

    async fn serve(self) {
        let mut trouble = self.trouble.subscribe();
        loop {
            let _ = trouble.wait_for(|trouble| *trouble != Some(Trouble::Down)).await;
            tokio::select! {
                _ = trouble.wait_for(|trouble| *trouble == Some(Trouble::Down)) => {}
                Err(error) = self.accept() => return eprintln!("the collector failed: {error}"),
            }
        }
    }

    /// Dropping this closes the port and every connection.
    async fn accept(&self) -> io::Result<()> {
        let (listener, mut connections) = (self.port.listen()?, JoinSet::new());
        loop {
            connections.spawn(self.clone().converse(listener.accept().await?.0));
            while connections.try_join_next().is_some() {}
        }
    }

    /// Only what is answered 2xx is counted, so a node that forgets any other batch is found out.
    async fn converse(self, stream: TcpStream) -> Result<(), BoxError> {
        let mut stream = BufReader::new(stream);
        loop {
            let request = read_request(&mut stream).await?;
            let trouble = *self.trouble.borrow();
            self.books().troubled_requests += u64::from(trouble.is_some());
            let status = match trouble {
                None => {
                    self.record(request);
                    "200 OK"
                }
                Some(Trouble::ServerError) => {
                    ["500 Error", "502 Bad Gateway", "503 Unavailable"][fastrand::usize(..3)]
                }
                Some(Trouble::TooManyRequests) => "429 Too Many Requests\r\nretry-after: 1",
                Some(Trouble::Reset | Trouble::Down) => {
                    return Ok(stream.get_ref().set_zero_linger()?);
                }
                Some(Trouble::Hang) => {
                    self.trouble.subscribe().wait_for(Option::is_none).await?;
                    return Ok(());
                }
            };
            let answer = format!("HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n");
            stream.write_all(answer.as_bytes()).await?;
        }
    }

    fn record(&self, Request { node, key, body }: Request) {
        let newest = body.split(|byte| *byte == b'\n').filter_map(load::number_of).max();
        let mut books = self.books();
        books.ledger.record(key, &body);
        books.newest[node] = books.newest[node].max(newest);
    }
}

async fn read_request(stream: &mut BufReader<TcpStream>) -> Result<Request, BoxError> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if stream.read_line(&mut head).await? == 0 {
            return Err("the connection is closed".into());
        }
    }
    let header = |name: &str| {
        let mut fields = head.lines().filter_map(|line| line.split_once(": "));
        let field = fields.find(|field| field.0.eq_ignore_ascii_case(name));
        field.map(|field| field.1).ok_or("a header is missing")
    };
    let node = (0..NODES).find(|node| head.starts_with(&format!("POST /{node} ")));
    let (node, key) = (node.ok_or("no node posts there")?, header("idempotency-key")?.into());
    let mut body = vec![0; header("content-length")?.parse()?];
    stream.read_exact(&mut body).await?;
    Ok(Request { node, key, body })
}
