//! The space that the nodes share: in PostgreSQL, or held by this process and served to them.

use std::path::Path;
use std::time::Duration;

use callboard::BoxError;
use callboard::cluster::{Postgres, serve};
use callboard::prelude::*;

use crate::services::Line;

pub struct Hub {
    /// What a node gives to `Engine::at`.
    pub url: String,
    space: SpaceHandle,
    _system: System,
}

impl Hub {
    pub async fn embedded(folder: &Path) -> Result<Self, BoxError> {
        let token = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
        let mut app = Supervisor::new("hub");
        let space = app.child("space", Space::at(folder.join("space.redb")));
        let endpoint = app.child("endpoint", serve(&space).port(0).bearer("nodes", &token));
        let _system = app.start().await?;
        Ok(Self { url: endpoint.url().replace("://", &format!("://{token}@")), space, _system })
    }

    /// It keeps to a schema of its own, unless the URL names one, so that it joins no real cluster.
    pub async fn postgres(url: &str) -> Result<Self, BoxError> {
        let (base, parameters) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        let url = format!("{base}?schema=callboard_sample&{parameters}");
        let mut app = Supervisor::new("hub");
        let space = app.child("space", Postgres::at(&url));
        Ok(Self { url, space, _system: app.start().await.map_err(|error| error.0.reason)? })
    }

    /// Waits until every line of `run` has been completed.
    pub async fn emptied(&self, run: u64) {
        let is_quiet =
            async || self.space.status().await.is_ok_and(|all| all.leased + all.hidden == 0);
        let is_empty = async || self.space.count(Line::any().eq("run", run)).await == Ok(0);
        // A count sees no line that is leased, so that is looked at before and after.
        while !(is_quiet().await && is_empty().await && is_quiet().await) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
