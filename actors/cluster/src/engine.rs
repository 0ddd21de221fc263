//! Choosing a space's engine by URL.

use callboard_runtime::{Child, IntoChild};
use callboard_space::{Space, SpaceHandle};
use percent_encoding::percent_decode_str;

use crate::served;

/// A space on whichever engine a URL names. Add it to a supervisor to get a [`SpaceHandle`].
///
/// | URL | Engine |
/// |---|---|
/// | `memory:` | [`Space::in_memory`] |
/// | `file:PATH` | [`Space::at`] |
/// | `http://TOKEN@HOST:PORT`, or `https` | What another process [serves](crate::serve). The token is optional. |
/// | `postgres://...` | `Postgres::at`, with the `postgres` feature |
#[must_use = "a space does nothing until it is added to a supervisor"]
pub struct Engine {
    url: String,
    partitions: Option<u16>,
    capacity: Option<u64>,
}

impl Engine {
    /// The engine at `url`. A bad one is refused at start.
    pub fn at(url: impl AsRef<str>) -> Self {
        Self { url: url.as_ref().trim().into(), partitions: None, capacity: None }
    }

    /// How many partitions the space has. One that another process serves has that one's setting.
    pub fn partitions(self, count: u16) -> Self {
        Self { partitions: Some(count), ..self }
    }

    /// Makes writers wait once the entries take about `bytes`. One that another process serves has
    /// that one's setting.
    pub fn capacity(self, bytes: u64) -> Self {
        Self { capacity: Some(bytes), ..self }
    }

    fn embedded(&self, space: Space) -> Child<SpaceHandle> {
        let space = self.partitions.into_iter().fold(space, Space::partitions);
        Child::new(self.capacity.into_iter().fold(space, Space::capacity))
    }

    #[cfg(feature = "postgres")]
    fn postgres(&self) -> Child<SpaceHandle> {
        use crate::Postgres;
        let space = self.partitions.into_iter().fold(Postgres::at(&self.url), Postgres::partitions);
        Child::new(self.capacity.into_iter().fold(space, Postgres::capacity))
    }

    #[cfg(not(feature = "postgres"))]
    fn postgres(&self) -> Child<SpaceHandle> {
        refused("a PostgreSQL URL needs Callboard's `postgres` feature")
    }
}

fn refused(problem: &str) -> Child<SpaceHandle> {
    Child::new(Space::in_memory()).refuse(problem)
}

impl IntoChild<Self> for Engine {
    type Handle = SpaceHandle;

    fn into_child(self) -> Child<SpaceHandle> {
        match self.url.split_once(':').unwrap_or_default() {
            ("memory", "") => self.embedded(Space::in_memory()),
            ("file", path) if !path.is_empty() => {
                self.embedded(Space::at(path.strip_prefix("//").unwrap_or(path)))
            }
            ("postgres" | "postgresql", _) => self.postgres(),
            (scheme @ ("http" | "https"), rest) => match rest.rsplit_once('@') {
                Some((token, place)) => {
                    let token = percent_decode_str(token.strip_prefix("//").unwrap_or(token));
                    served::client(&format!("{scheme}://{place}"), Some(&token.decode_utf8_lossy()))
                }
                None => served::client(&self.url, None),
            },
            // It is not quoted, as it may hold a password.
            _ => refused(
                "an engine's URL must be memory:, or start with file:, http://, https:// or postgres://",
            ),
        }
    }
}
