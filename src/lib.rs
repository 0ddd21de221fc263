//! Callboard is an actor system that a Rust application embeds. It supervises the application's
//! services, and gives them durable batching and delivery.
//!
//! **What it has acknowledged as stored survives any crash or power cut, and nothing is dropped
//! silently.**
//!
//! # A service
//!
//! ```
//! use std::collections::HashMap;
//!
//! use callboard::prelude::*;
//!
//! #[derive(Default)]
//! struct Stock {
//!     on_hand: HashMap<String, u32>,
//! }
//!
//! #[service]
//! impl Stock {
//!     pub async fn restock(&mut self, sku: String, n: u32) -> u32 {
//!         let count = self.on_hand.entry(sku).or_default();
//!         *count += n;
//!         *count
//!     }
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Error> {
//!     let mut app = Supervisor::new("shop");
//!     let stock = app.child("stock", Stock::default); // a StockHandle, for any thread
//!     let system = app.start().await?;
//!
//!     stock.tell().restock("tea".into(), 1).await?; // waits only for mailbox room
//!     assert_eq!(stock.restock("tea".into(), 3).await?, 4); // waits for the answer
//!     system.shutdown().await?;
//!     Ok(())
//! }
//! ```
//!
//! # An outbox
//!
//! ```
//! use std::time::Duration;
//!
//! use callboard::prelude::*;
//!
//! #[derive(serde::Serialize)]
//! struct Click {
//!     page: &'static str,
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Error> {
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("clicks.redb");
//! # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! # let url = format!("http://{}/", listener.local_addr()?);
//! # let (seen, mut collector) = tokio::sync::mpsc::channel(1);
//! # let collect = axum::routing::post(async move |body: String| seen.send(body).await.unwrap());
//! # tokio::spawn(axum::serve(listener, axum::Router::new().route("/", collect)).into_future());
//! let mut app = Supervisor::new("shop");
//! let clicks = Outbox::at(path)
//!     .batch(Batching::up_to(500).within(Duration::from_millis(200)))
//!     .deliver_to(Http::post(url)?);
//! let clicks = app.child("clicks", clicks);
//! let system = app.start().await?;
//!
//! clicks.push(&Click { page: "home" }).await?; // on disk now
//! assert_eq!(collector.recv().await.unwrap(), r#"[{"page":"home"}]"#);
//! system.shutdown().await?;
//! # Ok(())
//! # }
//! ```
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `store` | on | The module `store`: keyspaces and queues in one file. |
//! | `delivery` | on | The module `delivery`: the outbox and HTTP delivery. It needs `store` and `priority`. |
//! | `priority` | on | The module `priority`: the scheduler that weighs producers. |
//! | `alarms` | on | The module `alarms`: time ranges and alarms. It needs `store`. |
//! | `space` | on | The module `space`: entries, templates, leases and containers. It needs `store`. |
//! | `bundle` | on | The module `bundle`: named services, pools, interceptors and events. |
//! | `endpoint` | on | The module `endpoint`: REST, JSON-RPC and remote handles. It needs `bundle`. |
//! | `cluster` | off | The module `cluster`: nodes, discovery, and engines by URL. It needs `alarms`, `endpoint` and `space`. |
//! | `postgres` | off | The space's PostgreSQL engine, in `cluster`. |
//! | `console` | off | The module `console`: the live page, metrics and probes. It needs `endpoint`. |
//! | `testkit` | off | The module `testkit`: a tree on one thread under a virtual clock. |

mod error;
#[cfg(doctest)]
mod manual;
#[cfg(feature = "space")]
pub mod space;

#[cfg(feature = "alarms")]
pub use callboard_alarms as alarms;
#[cfg(feature = "bundle")]
pub use callboard_bundle as bundle;
#[cfg(feature = "cluster")]
pub use callboard_cluster as cluster;
#[cfg(feature = "console")]
pub use callboard_console as console;
#[cfg(feature = "delivery")]
pub use callboard_delivery as delivery;
#[cfg(feature = "endpoint")]
pub use callboard_endpoint as endpoint;
#[cfg(feature = "priority")]
pub use callboard_priority as priority;
pub use callboard_runtime::*;
#[cfg(feature = "store")]
pub use callboard_store as store;
pub use error::Error;

/// What most programs need: `use callboard::prelude::*;`.
pub mod prelude {
    #[cfg(feature = "alarms")]
    pub use crate::alarms::{Alarm, Alarms, AlarmsHandle, Fired, Repeat};
    #[cfg(feature = "bundle")]
    pub use crate::bundle::{Bundle, BundleHandle, Service, Streaming};
    #[cfg(feature = "cluster")]
    pub use crate::cluster::{Engine, Node, NodeHandle, Schedule};
    #[cfg(feature = "console")]
    pub use crate::console::Console;
    #[cfg(feature = "delivery")]
    pub use crate::delivery::{Batch, Batching, Http, Lane, Outbox, OutboxHandle, Trim};
    #[cfg(feature = "endpoint")]
    pub use crate::endpoint::{Endpoint, Remote};
    #[cfg(feature = "priority")]
    pub use crate::priority::{Priority, Producer, Scheduler};
    #[cfg(feature = "space")]
    pub use crate::space::{Container, Entry, Field, Job, Space, SpaceHandle, Terms};
    #[cfg(feature = "store")]
    pub use crate::store::{Store, StoreHandle};
    pub use crate::{
        Actor, ActorHandle, Backoff, Blocking, BoxError, CallError, Child, Context, Error, Fault,
        Handle, Metadata, Outcome, Placement, Reply, Restart, Restarts, ServiceHandle, Strategy,
        Supervisor, System, call_all, service,
    };
}
