//! Callboard's store: one actor, on its own thread, that owns one file.
//!
//! It offers named keyspaces, atomic write batches and bounded ordered scans. A write is answered
//! once `fsync` has returned, and all writes that arrive during one commit share the next. It keeps
//! within a quota, goes on draining when its disk is full, and reports and contains damage. The
//! [`queue`] module lays durable queues out on a keyspace.
//!
//! ```
//! use callboard_runtime::{Blocking, Supervisor};
//! use callboard_store::{Store, WriteBatch};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("shop.redb");
//! let mut app = Supervisor::new("shop");
//! let store = app.child("store", Store::at(path));
//! let prices = store.keyspace("prices")?;
//! let system = app.start().blocking()?;
//!
//! let mut batch = WriteBatch::new();
//! batch.put(&prices, "tea", "3.20").put(&prices, "milk", "1.10");
//! store.write(batch).blocking()?; // both are on disk now
//! assert_eq!(prices.get("tea").blocking()?.as_deref(), Some(&b"3.20"[..]));
//! system.shutdown().blocking()?;
//! # Ok::<(), callboard_runtime::BoxError>(())
//! ```

mod actor;
mod checksum;
mod disk;
mod engine;
mod error;
mod fault;
mod handle;
mod key;
mod medium;
pub mod queue;
mod quota;
mod settings;
pub mod timeline;
mod unpack;
mod usage;
mod write;

pub use error::StoreError;
pub use handle::{Identity, Keyspace, Row, ScanLimit, StoreHandle};
pub use quota::{MIN_QUOTA, charge};
pub use redb::{BackendError, StorageBackend};
pub use settings::Store;
pub use usage::{Recovery, Usage};
pub use write::{MAX_KEY_BYTES, MAX_WRITE_BYTES, WriteBatch};
