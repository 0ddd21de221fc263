//! Clusters in real time, over real sockets. What a virtual clock can show is in `space::nodes`.

mod components;
mod contention;
mod discovery;
mod faults;
mod relay;
mod sample;
mod served;
mod soak;
mod worker;

use std::time::Duration;

use callboard::prelude::*;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

pub use self::relay::Relay;
use crate::postgres::Server;
use crate::time::{ms, secs};

/// Makes two tests of each `async fn(Hub)`.
macro_rules! on_both_engines {
    ($($test:ident),* $(,)?) => {
        mod embedded {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                crate::cluster::in_time(super::$test(crate::cluster::Hub::embedded().await)).await;
            })*
        }

        mod postgres {
            $(#[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs PostgreSQL"]
            async fn $test() {
                crate::cluster::in_time(super::$test(crate::cluster::Hub::postgres())).await;
            })*
        }
    };
}
use on_both_engines;

const TOKEN: &str = "a-token-for-the-tests";

#[derive(Clone, Debug, PartialEq, Entry, Serialize, Deserialize)]
pub struct Task {
    #[entry(id)]
    pub id: u32,
    #[entry(index)]
    pub priority: u32,
}

pub fn task(id: u32) -> Task {
    Task { id, priority: id % 7 }
}

/// Written when a task is completed. Its id is new each time, so a second would not be refused.
#[derive(Debug, Entry, Serialize, Deserialize)]
struct Done {
    #[entry(id)]
    id: u64,
    #[entry(index)]
    task: u32,
    by: String,
}

fn done(task: u32, by: &str) -> Done {
    Done { id: fastrand::u64(..), task, by: by.into() }
}

/// What holds a cluster's space.
enum Hub {
    Embedded { folder: TempDir, port: u16, system: Option<System> },
    Postgres(Server),
}

impl Hub {
    async fn embedded() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut hub = Self::Embedded { folder, port: 0, system: None };
        hub.start().await;
        hub
    }

    fn postgres() -> Self {
        Self::Postgres(Server::start())
    }

    fn port(&self) -> u16 {
        match self {
            Self::Embedded { port, .. } | Self::Postgres(Server { port, .. }) => *port,
        }
    }

    fn url(&self) -> String {
        match self {
            Self::Embedded { port, .. } => format!("http://{TOKEN}@127.0.0.1:{port}"),
            Self::Postgres(server) => server.url(),
        }
    }

    async fn start(&mut self) {
        let (folder, port, running) = match self {
            Self::Postgres(server) => return drop(server.control("start").unwrap()),
            Self::Embedded { folder, port, system } => (folder, port, system),
        };
        // Below the ports that the system hands out, so that it is still free after a stop.
        let ports = std::iter::repeat_with(|| fastrand::u16(10_000..32_000));
        for tried in (*port > 0).then_some(*port).into_iter().chain(ports).take(5) {
            let mut app = Supervisor::new("hub");
            let (path, url) = (folder.path().join("space"), format!("{TOKEN}@127.0.0.1:{tried}"));
            app.child("space", Engine::at(format!("file:{}?serve=http://{url}", path.display())));
            if let Ok(system) = app.start().await {
                assert!([0, tried].contains(port), "its port was taken");
                return (*port, *running) = (tried, Some(system));
            }
        }
        panic!("the hub did not start");
    }

    /// PostgreSQL crashes, and the embedded engine is shut down.
    async fn stop(&mut self) {
        match self {
            Self::Embedded { system, .. } => drop(system.take().unwrap().shutdown().await),
            Self::Postgres(server) => drop(server.control("stop -m immediate").unwrap()),
        }
    }
}

pub async fn open(url: &str) -> (System, SpaceHandle) {
    let mut app = Supervisor::new("app");
    let space = app.child("space", Engine::at(url));
    (app.start().await.unwrap(), space)
}

/// Why a space does not start.
pub async fn refusal(engine: Child<SpaceHandle>) -> String {
    let mut app = Supervisor::new("app");
    app.child("space", engine);
    let error = app.start().await.unwrap_err();
    format!("{error} {error:?}")
}

pub const LONG: Duration = secs(90);

pub async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(LONG, work).await.expect("the test hung")
}

/// Asks until there is an answer.
pub async fn until<T>(mut look: impl AsyncFnMut() -> Option<T>) -> T {
    in_time(async {
        loop {
            match look().await {
                Some(found) => return found,
                None => tokio::time::sleep(ms(20)).await,
            }
        }
    })
    .await
}
