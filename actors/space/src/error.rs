//! What can go wrong with a space.

use callboard_runtime::CallError;
use serde::{Deserialize, Serialize};

/// Why a space did not do what it was asked. Only after `Failed` or `Unavailable` may it have done
/// it all the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum SpaceError {
    /// An entry, a template or a setting breaks a rule.
    #[error("{0}")]
    Refused(String),
    /// A write met an entry with the same id.
    #[error("there is already an entry {0}")]
    Exists(String),
    /// An update met no entry with its id.
    #[error("there is no entry {0}")]
    Missing(String),
    /// An update met an entry that is leased, or is a dead letter.
    #[error("the entry {0} is leased or dead, so it cannot be replaced")]
    Held(String),
    /// There is no room, and the caller does not wait for any.
    #[error("the space is full")]
    Full,
    /// The lease ran out or was ended, so its entries may be someone else's now.
    #[error("the lease is lost")]
    LeaseLost,
    /// The node that this is done for has lost its place in the cluster, and has not rejoined yet.
    #[error("this node is out of the cluster")]
    NotMember,
    /// The engine's storage failed, or cannot be reached.
    #[error("{0}")]
    Failed(String),
    /// The engine did not answer.
    #[error(transparent)]
    #[serde(skip)]
    Unavailable(#[from] CallError),
}
