//! Reading lines as they come.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{mem, thread};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use tokio::sync::mpsc;

/// The longest line, without its ending.
pub const MAX_LINE_BYTES: usize = 1 << 20;
const READ_BYTES: usize = 256 << 10;
/// How many reads may wait while a write is on its way to the disk.
const READ_AHEAD: usize = 4;
/// Once the input is closed, a reader that stays quiet this long is waiting for more, and holds none.
const LAST_READ: Duration = Duration::from_millis(100);

/// A file or standard input, not yet being read.
pub struct Source {
    name: String,
    reader: Box<dyn Read + Send>,
}

impl Source {
    pub fn open(path: Option<&Path>) -> Result<Self, String> {
        let Some(path) = path.filter(|path| *path != Path::new("-")) else {
            return Ok(Self { name: "standard input".into(), reader: Box::new(io::stdin()) });
        };
        let name = path.display().to_string();
        match File::open(path) {
            Ok(_) if path.is_dir() => Err(format!("cannot read {name}: it is a folder")),
            Ok(file) => Ok(Self { name, reader: Box::new(file) }),
            Err(error) => Err(format!("cannot read {name}: {error}")),
        }
    }

    /// Starts reading on a thread of its own, since a read cannot be interrupted.
    pub fn start(self) -> Input {
        let (sender, chunks) = mpsc::channel(READ_AHEAD);
        let closed = Arc::new(AtomicBool::new(false));
        let is_closed = closed.clone();
        thread::spawn(move || {
            if let Err(error) = read_chunks(self.reader, &sender, &is_closed) {
                let _ = sender.blocking_send(Err(error));
            }
        });
        Input { name: self.name, chunks, closed, taken: Vec::new(), lines_read: 0 }
    }
}

/// Sends runs of whole lines. Only the last can lack its newline.
fn read_chunks(
    reader: impl Read + 'static,
    chunks: &mpsc::Sender<io::Result<Vec<u8>>>,
    closed: &AtomicBool,
) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(READ_BYTES, reader);
    // The decoder would wait for three bytes to look for a mark, holding up a shorter first line.
    let mut text: Box<dyn BufRead> = if Encoding::for_bom(reader.fill_buf()?).is_some() {
        let decoder =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);
        Box::new(BufReader::with_capacity(READ_BYTES, decoder))
    } else {
        Box::new(reader)
    };
    let mut chunk = Vec::new();
    // A line that is already too long is not read to its end.
    while chunk.len() <= MAX_LINE_BYTES + "\r".len() {
        if closed.load(Ordering::Relaxed) {
            return Ok(());
        }
        let bytes = match text.fill_buf() {
            Ok([]) => break,
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        };
        let whole = memchr::memrchr(b'\n', bytes).map(|last| last + 1);
        let used = whole.unwrap_or(bytes.len());
        chunk.extend_from_slice(&bytes[..used]);
        text.consume(used);
        if whole.is_some() && chunks.blocking_send(Ok(mem::take(&mut chunk))).is_err() {
            return Ok(());
        }
    }
    let _ = chunks.blocking_send(Ok(chunk));
    Ok(())
}

/// A source that is being read.
pub struct Input {
    name: String,
    chunks: mpsc::Receiver<io::Result<Vec<u8>>>,
    closed: Arc<AtomicBool>,
    taken: Vec<io::Result<Vec<u8>>>,
    lines_read: u64,
}

/// The lines that have come, and what is wrong with the input after them.
pub struct Taken<'a> {
    pub lines: Vec<&'a [u8]>,
    pub problem: Option<String>,
}

impl Input {
    /// Waits for lines, and says whether any came before the input ended. It can be cancelled.
    pub async fn wait(&mut self) -> bool {
        self.taken.clear();
        let limit = if self.closed.load(Ordering::Relaxed) { LAST_READ } else { Duration::MAX };
        let came = tokio::time::timeout(limit, self.chunks.recv_many(&mut self.taken, READ_AHEAD));
        came.await.is_ok_and(|count| count > 0)
    }

    /// Ends the input after what has already been read.
    pub fn close(&mut self) {
        self.closed.store(true, Ordering::Relaxed);
    }

    /// What [`wait`](Self::wait) brought, without line endings or blank lines.
    pub fn lines(&mut self) -> Taken<'_> {
        let Self { name, taken, lines_read, .. } = self;
        let mut lines = Vec::new();
        let split = taken.iter().try_for_each(|chunk| {
            let chunk = chunk.as_ref().map_err(|error| format!("cannot read {name}: {error}"))?;
            let unended = (!chunk.ends_with(b"\n")).then_some(chunk.len());
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', chunk).chain(unended) {
                let line = &chunk[mem::replace(&mut start, end + 1)..end];
                let line = line.strip_suffix(b"\r").unwrap_or(line);
                *lines_read += 1;
                if line.len() > MAX_LINE_BYTES {
                    return Err(format!(
                        "line {lines_read} of {name} is over the limit of 1 MiB, so only the lines before it were stored"
                    ));
                }
                if !line.trim_ascii_start().is_empty() {
                    lines.push(line);
                }
            }
            Ok(())
        });
        Taken { lines, problem: split.err() }
    }
}
