//! The space that the nodes share: in PostgreSQL, or held by this process and served to them.

use std::path::Path;
use std::time::Duration;

use callboard::BoxError;
use callboard::cluster::{Postgres, serve};
use callboard::prelude::*;

use crate::services::Line;

/// Holds the token of a hub that has a process of its own.
pub const TOKEN: &str = "CALLBOARD_SAMPLE_TOKEN";

pub struct Hub {
    /// What a node gives to `Engine::at`.
    pub url: String,
    space: SpaceHandle,
    system: System,
}

impl Hub {
    pub async fn embedded(folder: &Path) -> Result<Self, BoxError> {
        Self::serve(folder, 0, &secret()?).await
    }

    /// Is the whole of a process, which the soak can kill.
    pub async fn run(folder: &Path, port: u16) -> Result<(), BoxError> {
        let hub = Self::serve(folder, port, &std::env::var(TOKEN)?).await?;
        println!("http://127.0.0.1:{port}");
        crate::node::run_for_parent(hub.system).await
    }

    async fn serve(folder: &Path, port: u16, token: &str) -> Result<Self, BoxError> {
        let mut app = Supervisor::new("hub");
        let space = app.child("space", Space::at(folder.join("space.redb")));
        let endpoint = app.child("endpoint", serve(&space).port(port).bearer("nodes", token));
        let system = app.start().await?;
        Ok(Self { url: endpoint.url().replace("://", &format!("://{token}@")), space, system })
    }

    /// It keeps to a schema of its own, unless the URL names one, so that it joins no real cluster.
    pub async fn postgres(url: &str) -> Result<Self, BoxError> {
        let (base, parameters) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        let url = format!("{base}?schema=callboard_sample&{parameters}");
        let mut app = Supervisor::new("hub");
        let space = app.child("space", Postgres::at(&url));
        Ok(Self { url, space, system: app.start().await.map_err(|error| error.0.reason)? })
    }

    /// One that is running already.
    pub async fn at(url: String) -> Result<Self, BoxError> {
        let mut app = Supervisor::new("hub");
        let space = app.child("space", Engine::at(&url));
        Ok(Self { url, space, system: app.start().await? })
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

pub fn secret() -> Result<String, BoxError> {
    Ok(format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?))
}
