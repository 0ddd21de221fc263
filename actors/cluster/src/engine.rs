//! Choosing a space's engine by URL.

use std::net::SocketAddr;

use callboard_runtime::{Child, IntoChild, Restarts, Supervisor};
use callboard_space::{Space, SpaceHandle};
use percent_encoding::percent_decode_str;

use crate::served;

/// A space on whichever engine a URL names. Add it to a supervisor to get a [`SpaceHandle`].
///
/// | URL | Engine |
/// |---|---|
/// | `memory:` | [`Space::in_memory`] |
/// | `file:PATH` | [`Space::at`] |
/// | `file:PATH?serve=http://TOKEN@IP:PORT` | The same, and [served](crate::serve) at that URL. So can `memory:` be. |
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

    fn embedded(&self, space: Space, served_at: Option<&str>) -> Child<SpaceHandle> {
        let space = self.partitions.into_iter().fold(space, Space::partitions);
        let space = Child::new(self.capacity.into_iter().fold(space, Space::capacity));
        let Some((url, token)) = served_at.map(without_token) else { return space };
        let address = url.strip_prefix("http://").map(|rest| rest.trim_end_matches('/'));
        let Some(Ok(address)) = address.map(str::parse::<SocketAddr>) else {
            return refused("`serve=` needs a URL such as http://TOKEN@127.0.0.1:7401");
        };
        let mut tree = Supervisor::subtree().restarts(Restarts::forever());
        let space = tree.child("space", space);
        let endpoint = served::serve(&space).bind(address);
        tree.child(
            "served",
            token.into_iter().fold(endpoint, |it, token| it.bearer("nodes", token)),
        );
        Child::new(tree).map_handle(|_| space)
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

/// Takes the token out of `SCHEME://TOKEN@PLACE`.
fn without_token(url: &str) -> (String, Option<String>) {
    let parts =
        url.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?)));
    let Some((scheme, (token, place))) = parts else { return (url.into(), None) };
    (format!("{scheme}://{place}"), Some(percent_decode_str(token).decode_utf8_lossy().into()))
}

impl IntoChild<Self> for Engine {
    type Handle = SpaceHandle;

    fn into_child(self) -> Child<SpaceHandle> {
        let (url, served_at) =
            self.url.split_once("?serve=").map_or((&*self.url, None), |(url, at)| (url, Some(at)));
        match url.split_once(':').unwrap_or_default() {
            ("memory", "") => self.embedded(Space::in_memory(), served_at),
            // Or a misspelt option would start an empty space, in a file of that name.
            ("file", path) if path.contains('?') => {
                refused("the only option of a file: URL is `?serve=`")
            }
            ("file", path) if !path.is_empty() => {
                self.embedded(Space::at(path.strip_prefix("//").unwrap_or(path)), served_at)
            }
            _ if served_at.is_some() => refused("only memory: and file: can have `?serve=`"),
            ("postgres" | "postgresql", _) => self.postgres(),
            ("http" | "https", _) => {
                let (url, token) = without_token(url);
                served::client(&url, token.as_deref())
            }
            // It is not quoted, as it may hold a password.
            _ => refused(
                "an engine's URL must be memory:, or start with file:, http://, https:// or postgres://",
            ),
        }
    }
}
