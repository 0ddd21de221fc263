//! The rows that push, read and finish events through the disk.

mod ours;
mod peers;

use std::sync::{Arc, LazyLock};

use callboard::BoxError;

use self::peers::{QueueFile, Sqlite, SqliteSegments};
use crate::events::{self, Events};
use crate::measure::{Cost, Row};

const TASKS: usize = 256;

pub fn rows() -> Vec<Row> {
    let bulk = lazy(|| events::json(200_000));
    let segments = bulk.clone();
    vec![
        in_commits("queue-bulk", Some(2.0), bulk, 1000)
            .reference("sqlite with segments", move || {
                peers::in_commits::<SqliteSegments>(&segments, 1000)
            }),
        in_commits("queue-single", Some(0.9), lazy(|| events::json(2000)), 1),
        many_tasks("queue-many", Some(1.2), ours::many_tasks),
        many_tasks("queue-lanes", None, ours::many_lanes),
        many_tasks("queue-ids", None, ours::with_ids),
        in_commits("queue-noise", None, lazy(|| events::noise(200_000, 200)), 1000),
        in_commits("queue-tiny", None, lazy(|| events::noise(400_000, 1)), 1000),
        in_commits("queue-huge", None, lazy(|| events::noise(100, 1_000_000)), 1),
    ]
}

/// Made only if its row is run.
type Input = Arc<LazyLock<Events, fn() -> Events>>;

fn lazy(make: fn() -> Events) -> Input {
    Arc::new(LazyLock::new(make))
}

fn in_commits(name: &'static str, target: Option<f64>, events: Input, each: usize) -> Row {
    let [a, b, c] = [(); 3].map(|()| events.clone());
    Row::new(name, target, move || ours::in_commits(&a, each))
        .peer("queue-file", move || peers::in_commits::<QueueFile>(&b, each))
        .peer("sqlite", move || peers::in_commits::<Sqlite>(&c, each))
}

fn many_tasks(name: &'static str, target: Option<f64>, ours: fn(&Events) -> Cost) -> Row {
    let events = lazy(|| events::json(TASKS * 400));
    let [a, b, c] = [(); 3].map(|()| events.clone());
    Row::new(name, target, move || ours(&a))
        .peer("queue-file", move || peers::many_tasks::<QueueFile>(&b))
        .peer("sqlite", move || peers::many_tasks::<Sqlite>(&c))
}

/// Where the tasks of `queue-many` push.
trait Sink: Clone + Send + 'static {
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
