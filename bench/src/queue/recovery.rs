//! The row that starts again after a crash, with 1 GB waiting.
//!
//! Each contender fills its file once. The system's cache is warm, as it is after a SIGKILL.

use std::cell::LazyCell;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Stdio};
use std::rc::Rc;
use std::thread;
use std::time::Instant;

use callboard::BoxError;
use tempfile::TempDir;

use super::peers::{Queue, Sqlite};
use crate::events;
use crate::measure::{Cost, Row, check};

const LINE_BYTES: usize = 200;
const PART: usize = 50_000;
const PARTS: usize = 100;

pub fn row() -> Row {
    let (store, table) = (filled(fill), filled(fill_sqlite));
    Row::new("queue-recovery", None, timed(store.clone(), restart))
        .peer("sqlite", timed(table, restart_sqlite))
        .reference("reading the file", timed(store, read_through))
        .unit("ms")
        .slow()
}

type Work = fn(&Path) -> Result<(), BoxError>;
type Filled = Rc<LazyCell<Result<TempDir, String>, Box<dyn FnOnce() -> Result<TempDir, String>>>>;

fn filled(fill: Work) -> Filled {
    let folder = move || {
        let folder = events::scratch()?;
        fill(folder.path()).map(|()| folder)
    };
    Rc::new(LazyCell::new(Box::new(move || folder().map_err(|error| error.to_string()))))
}

fn timed(folder: Filled, work: Work) -> impl Fn() -> Cost {
    move || {
        let (folder, start) = (folder.as_ref().as_ref().map_err(String::clone)?, Instant::now());
        work(folder.path()).map(|()| start.elapsed().as_secs_f64() * 1000.0)
    }
}

/// `callboard ship`, to a collector that never answers. Dropping it sends SIGKILL.
struct Shipper(Child, TcpListener);

impl Shipper {
    /// Starts it, and returns once it has stored `lines`, `times` over.
    fn storing(folder: &Path, lines: &[Vec<u8>], times: usize) -> Result<Self, BoxError> {
        let collector = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}/", collector.local_addr()?);
        let mut command = crate::ship::ours(folder, &url)?;
        command.args(["--quota", "2GiB", "--ack"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut shipper = Self(command.spawn()?, collector);
        let pipes = shipper.0.stdin.take().zip(shipper.0.stdout.as_mut());
        let ((mut input, acks), text) = (pipes.ok_or("no pipes")?, events::as_lines(lines));
        thread::spawn(move || (0..times).try_for_each(|_| input.write_all(&text)));
        let all = (lines.len() * times).to_string();
        let stored = BufReader::new(acks).lines().map_while(Result::ok).any(|count| count == all);
        if stored { Ok(shipper) } else { Err("the lines were not all stored".into()) }
    }
}

impl Drop for Shipper {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn fill(folder: &Path) -> Result<(), BoxError> {
    Shipper::storing(folder, &events::noise(PART, LINE_BYTES), PARTS).map(drop)
}

/// Until a new line has been stored and the oldest has reached the collector.
fn restart(folder: &Path) -> Result<(), BoxError> {
    let oldest = events::noise(1, LINE_BYTES);
    let shipper = Shipper::storing(folder, &oldest, 1)?;
    let mut request = BufReader::new(shipper.1.accept()?.0).split(b'\n').map_while(Result::ok);
    check(request.any(|line| line == oldest[0]).into(), 1)
}

fn read_through(folder: &Path) -> Result<(), BoxError> {
    let file = std::fs::File::open(folder.join("store"))?.take((PARTS * PART * LINE_BYTES) as u64);
    Ok(io::copy(&mut BufReader::with_capacity(64 << 10, file), &mut io::sink()).map(drop)?)
}

fn fill_sqlite(folder: &Path) -> Result<(), BoxError> {
    let (mut queue, part) = (Sqlite::open(&folder.join("queue"))?, events::noise(PART, LINE_BYTES));
    (0..PARTS).try_for_each(|_| part.chunks(5000).try_for_each(|commit| queue.push(commit)))?;
    queue.crash()
}

/// It replays its log, and checks nothing else.
fn restart_sqlite(folder: &Path) -> Result<(), BoxError> {
    let (mut queue, oldest) = (Sqlite::open(&folder.join("queue"))?, events::noise(1, LINE_BYTES));
    queue.push(&oldest)?;
    check((queue.oldest()? == oldest[0]).into(), 1)?;
    queue.crash()
}
