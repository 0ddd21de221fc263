//! The rows that push, read and finish events through the disk.

mod ours;
mod paced;
mod peers;
mod recovery;

use callboard::BoxError;

use self::peers::{PlainFile, QueueFile, Sqlite, SqliteSegments};
use crate::events::{self, Events, Input, lazy};
use crate::measure::{Cost, Row, tenfold};

const TASKS: usize = 256;
const LIMIT: &str = "write and sync";

pub fn rows() -> Vec<Row> {
    let bulk = lazy(|| events::json(200_000));
    let segments = bulk.clone();
    let mut rows = vec![
        in_commits("queue-bulk", Some(2.0), bulk, 1000)
            .reference("sqlite with segments", move || {
                peers::in_commits::<SqliteSegments>(&segments, 1000)
            }),
        in_commits("queue-single", Some(0.9), lazy(|| events::json(2000)), 1),
        many_tasks("queue-many", Some(1.2), |events| ours::many_tasks(events, 0)),
        many_tasks("queue-lanes", None, ours::many_lanes).slow(),
        many_tasks("queue-ids", None, ours::with_ids),
        in_commits("queue-noise", None, lazy(|| events::noise(200_000, 200)), 1000),
        in_commits("queue-tiny", None, lazy(|| events::noise(400_000, 1)), 1000),
        in_commits("queue-huge", None, lazy(|| events::noise(100, 1_000_000)), 1),
        tenfold("queue-10x", 200_000, |count| ours::backlog(&events::json(count))),
        tenfold("lanes-10x", 5000, |idle| ours::many_tasks(&for_tasks(), idle)),
        recovery::row(),
    ];
    rows.extend(paced::rows());
    rows
}

fn in_commits(name: &'static str, target: Option<f64>, events: Input, each: usize) -> Row {
    let [a, b, c, d] = [(); 4].map(|()| events.clone());
    Row::new(name, target, move || ours::in_commits(&a, each))
        .peer("queue-file", move || peers::in_commits::<QueueFile>(&b, each))
        .peer("sqlite", move || peers::in_commits::<Sqlite>(&c, each))
        .reference(LIMIT, move || peers::in_commits::<PlainFile>(&d, each))
}

fn for_tasks() -> Events {
    events::json(TASKS * 400)
}

fn many_tasks(name: &'static str, target: Option<f64>, ours: fn(&Events) -> Cost) -> Row {
    let events = lazy(for_tasks);
    let [a, b, c, d] = [(); 4].map(|()| events.clone());
    Row::new(name, target, move || ours(&a))
        .peer("queue-file", move || peers::many_tasks::<QueueFile>(&b))
        .peer("sqlite", move || peers::many_tasks::<Sqlite>(&c))
        .reference(LIMIT, move || peers::many_tasks::<PlainFile>(&d))
}

/// Where tasks push.
trait Sink: Clone + Send + Sync + 'static {
    /// Returns once `event` is on disk.
    fn store(&self, event: &[u8]) -> impl Future<Output = Result<(), BoxError>> + Send;
}

/// Has [`TASKS`] tasks share out `events`, each awaiting one push at a time.
async fn push_from_tasks(events: &Events, sink: impl Sink) -> Result<(), BoxError> {
    let tasks = (0..TASKS).map(|first| {
        let (events, sink) = (events.clone(), sink.clone());
        tokio::spawn(async move {
            for n in (first..events.len()).step_by(TASKS) {
                sink.store(&events[n]).await?;
            }
            Ok(())
        })
    });
    futures_util::future::try_join_all(tasks).await?.into_iter().collect()
}
