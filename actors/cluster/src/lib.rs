//! A cluster: nodes that share one space, divide its partitions, and call each other's services.
//!
//! There is no consensus here. The space's [`Engine`] holds the roster, and its clock decides who is
//! alive. Applications use this as `callboard::cluster`.
//!
//! ```
//! use callboard_cluster::{Engine, Node};
//! use callboard_runtime::{Blocking, Supervisor};
//!
//! let mut app = Supervisor::new("shop");
//! let space = app.child("space", Engine::at("memory:")); // or "postgres://..."
//! let node = app.child("node", Node::new(&space, "first").owns_partitions(true));
//! let system = app.start().blocking()?;
//!
//! let roster = node.roster_where(|roster| roster.owner_of("any key").is_some()).blocking();
//! assert_eq!(roster.ok_or("it has stopped")?.members[0].partitions.len(), 16);
//! system.shutdown().blocking()?;
//! # Ok::<(), callboard_runtime::BoxError>(())
//! ```

mod engine;
mod node;
#[cfg(feature = "postgres")]
mod postgres;
mod schedule;
mod served;

pub use engine::Engine;
pub use node::{Event, Events, Member, Node, NodeHandle, Phase, Roster, Tenure};
#[cfg(feature = "postgres")]
pub use postgres::{Postgres, Statement};
pub use schedule::{Schedule, Tick};
pub use served::serve;
