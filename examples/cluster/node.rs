//! A node's process.

use callboard::BoxError;
use callboard::prelude::*;

use crate::app::{self, Settings};

/// Holds the engine's URL, whose secret would show among the arguments.
pub const ENGINE: &str = "CALLBOARD_SAMPLE_ENGINE";

/// Prints the addresses of its endpoint and its console, and runs until its parent lets go of it.
pub async fn run(settings: Settings) -> Result<(), BoxError> {
    let mut app = Supervisor::new("sample");
    let console = app.child("console", Console::new().port(0));
    let endpoint = app::declare(&mut app, settings)?;
    let system = app.start().await?;
    println!("{} {}", endpoint.url(), console.url());
    run_for_parent(system).await
}

/// Runs `system` until it fails, or the process that started this one lets go of it.
pub async fn run_for_parent(system: System) -> Result<(), BoxError> {
    tokio::select! {
        failure = system.failure() => return Err(failure.into()),
        () = parent_gone() => {}
    }
    system.shutdown().await?;
    Ok(())
}

/// Standard input closes however the parent ends, so no node outlives it.
async fn parent_gone() {
    let (closed, has_closed) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        closed.send(std::io::copy(&mut std::io::stdin(), &mut std::io::sink()))
    });
    let _ = has_closed.await;
}
