//! The peers' queues. As in an outbox, a removal rides along with the next push's sync.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Instant, SystemTime};

use callboard::BoxError;
use callboard::store::queue::{ItemsBuilder, Packer, Segment};
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use tokio::sync::{mpsc, oneshot};

use super::{Sink, TASKS, push_from_tasks};
use crate::actors::setups::two_workers;
use crate::events::{self, Events};
use crate::measure::{Cost, check, nanos_each};

type Done<T = ()> = Result<T, BoxError>;

pub trait Queue: Sized + Send + 'static {
    fn open(path: &Path) -> Done<Self>;

    /// Stores `events` with a sync.
    fn push(&mut self, events: &[Vec<u8>]) -> Done;

    /// Reads and finishes all that is queued, and gives its size.
    fn drain(&mut self) -> Done<u64>;
}

pub fn in_commits<Q: Queue>(events: &Events, each: usize) -> Cost {
    run::<Q>(events, |queue| {
        let (start, mut read) = (Instant::now(), 0);
        for commit in events.chunks(each) {
            queue.push(commit)?;
            read += queue.drain()?;
        }
        Ok((read, nanos_each(start.elapsed(), events.len() as u64)))
    })
}

pub fn many_tasks<Q: Queue>(events: &Events) -> Cost {
    behind_a_thread::<Q, _>(events, async |events, sink| {
        let start = Instant::now();
        push_from_tasks(&events, sink).await?;
        Ok(nanos_each(start.elapsed(), events.len() as u64))
    })
}

/// Has `work` push `events` to a thread that commits together whatever has arrived.
pub fn behind_a_thread<Q: Queue, F>(
    events: &Events,
    work: impl FnOnce(Events, Grouping) -> F,
) -> Cost
where
    F: Future<Output = Cost> + Send + 'static,
{
    let runtime = two_workers()?;
    run::<Q>(events, |queue| {
        let (sink, mut arrivals) = mpsc::channel(TASKS);
        let pushing = runtime.spawn(work(events.clone(), Grouping(sink)));
        let (mut group, mut read) = (Vec::new(), 0);
        while arrivals.blocking_recv_many(&mut group, TASKS) > 0 {
            let (events, waiters): (Vec<_>, Vec<_>) = group.drain(..).unzip();
            queue.push(&events)?;
            waiters
                .into_iter()
                .try_for_each(|waiter| waiter.send(()).map_err(|()| "a task left"))?;
            read += queue.drain()?;
        }
        runtime.block_on(pushing)?.map(|cost| (read, cost))
    })
}

#[derive(Clone)]
pub struct Grouping(mpsc::Sender<(Vec<u8>, oneshot::Sender<()>)>);

impl Sink for Grouping {
    async fn store(&self, event: &[u8]) -> Done {
        let (stored, is_stored) = oneshot::channel();
        self.0.send((event.to_vec(), stored)).await?;
        Ok(is_stored.await?)
    }
}

/// `work` gives the size of what it has read, and its cost.
fn run<Q: Queue>(events: &Events, work: impl FnOnce(&mut Q) -> Done<(u64, f64)>) -> Cost {
    let folder = events::scratch()?;
    let (read, cost) = work(&mut Q::open(&folder.path().join("queue"))?)?;
    check(read, events::total_bytes(events)).map(|()| cost)
}

/// No queue, but the disk's limit: one write to blocks that the file already has, and a sync.
pub struct PlainFile {
    file: File,
    end: u64,
    undrained: u64,
}

impl PlainFile {
    const LENGTH: u64 = 4 << 20;
}

impl Queue for PlainFile {
    fn open(path: &Path) -> Done<Self> {
        let file = File::create(path)?;
        file.write_all_at(&vec![0; Self::LENGTH as usize], 0)?;
        file.sync_all()?;
        Ok(Self { file, end: 0, undrained: 0 })
    }

    fn push(&mut self, events: &[Vec<u8>]) -> Done {
        let bytes = events.concat();
        let size = bytes.len() as u64;
        let at = if self.end + size > Self::LENGTH { 0 } else { self.end };
        self.file.write_all_at(&bytes, at)?;
        (self.end, self.undrained) = (at + size, self.undrained + size);
        Ok(self.file.sync_data()?)
    }

    fn drain(&mut self) -> Done<u64> {
        Ok(std::mem::take(&mut self.undrained))
    }
}

pub struct QueueFile(queue_file::QueueFile);

impl Queue for QueueFile {
    fn open(path: &Path) -> Done<Self> {
        // Room for a commit, so that the file is not grown and shrunk at each one.
        let mut queue = queue_file::QueueFile::with_capacity(path, 4 << 20)?;
        queue.set_overwrite_on_remove(false);
        Ok(Self(queue))
    }

    fn push(&mut self, events: &[Vec<u8>]) -> Done {
        self.0.set_sync_writes(true);
        Ok(self.0.add_n(events)?)
    }

    fn drain(&mut self) -> Done<u64> {
        let (mut events, mut read) = (self.0.iter(), 0);
        while let Some(event) = events.borrowed_next() {
            read += event.len() as u64;
        }
        drop(events);
        self.0.set_sync_writes(false);
        self.0.remove_n(self.0.size())?;
        Ok(read)
    }
}

/// A row for each event, in WAL mode with full syncs.
pub struct Sqlite {
    connection: Connection,
    /// Rows up to this id are finished.
    finished: i64,
    last: i64,
}

impl Sqlite {
    pub fn oldest(&self) -> Done<Vec<u8>> {
        let select = "SELECT event FROM queue ORDER BY id LIMIT 1";
        Ok(self.connection.query_row(select, [], |row| row.get(0))?)
    }

    /// Leaves its files as a SIGKILL would, with a log for the next opening to replay.
    pub fn crash(self) -> Done {
        self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        Ok(())
    }

    fn read(&mut self, mut size: impl FnMut(&[u8]) -> Done<u64>) -> Done<u64> {
        let mut select =
            self.connection.prepare_cached("SELECT event FROM queue WHERE id > ? ORDER BY id")?;
        let (mut rows, mut read) = (select.query([self.finished])?, 0);
        while let Some(row) = rows.next()? {
            read += size(row.get_ref(0)?.as_blob()?)?;
        }
        self.finished = self.last;
        Ok(read)
    }
}

impl Queue for Sqlite {
    fn open(path: &Path) -> Done<Self> {
        let connection = Connection::open(path)?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             CREATE TABLE IF NOT EXISTS queue (id INTEGER PRIMARY KEY, event BLOB NOT NULL)",
        )?;
        let last =
            connection.query_row("SELECT ifnull(max(id), 0) FROM queue", [], |row| row.get(0))?;
        Ok(Self { connection, finished: 0, last })
    }

    fn push(&mut self, events: &[Vec<u8>]) -> Done {
        let transaction = self.connection.transaction()?;
        transaction.prepare_cached("DELETE FROM queue WHERE id <= ?")?.execute([self.finished])?;
        let mut insert = transaction.prepare_cached("INSERT INTO queue VALUES (?, ?)")?;
        for event in events {
            self.last += 1;
            insert.execute((self.last, event))?;
        }
        drop(insert);
        Ok(transaction.commit()?)
    }

    fn drain(&mut self) -> Done<u64> {
        self.read(|event| Ok(event.len() as u64))
    }
}

/// SQLite holding Callboard's segments, which shows how much of the gain is theirs.
pub struct SqliteSegments(Sqlite, Packer);

impl Queue for SqliteSegments {
    fn open(path: &Path) -> Done<Self> {
        Ok(Self(Sqlite::open(path)?, Packer::new(0)))
    }

    fn push(&mut self, events: &[Vec<u8>]) -> Done {
        let mut items = ItemsBuilder::default();
        for event in events {
            items.push(|out| std::io::Write::write_all(out, event))?;
        }
        let (mut items, mut segments) = (items.finish(), Vec::new());
        while items.count() > 0 {
            segments.push(self.1.pack(&mut items, 0, 0, SystemTime::now()).1);
        }
        self.0.push(&segments)
    }

    fn drain(&mut self) -> Done<u64> {
        self.0.read(|packed| {
            Ok(Segment::unpack(packed.to_vec(), 0, 0)?
                .items
                .iter()
                .map(|item| item.len() as u64)
                .sum())
        })
    }
}
