//! The signals that ask the command to stop.

use std::time::Duration;
use std::{io, process, thread};

use tokio::sync::oneshot;

/// The process ends this long after a signal, even if it is blocked writing to a full pipe. That is
/// safe, since what is stored survives a kill.
const AT_THE_LATEST: Duration = Duration::from_millis(4500);

/// Starts listening now. The future gives the exit code that a shell would report for the signal.
pub fn listen() -> io::Result<impl Future<Output = u8>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let signal = {
        let _entered = runtime.enter();
        next_signal()?
    };
    let (signalled, code) = oneshot::channel();
    thread::spawn(move || {
        let code = runtime.block_on(signal);
        let _ = signalled.send(code);
        thread::sleep(AT_THE_LATEST);
        process::exit(code.into());
    });
    Ok(async { code.await.unwrap_or(1) })
}

#[cfg(unix)]
fn next_signal() -> io::Result<impl Future<Output = u8>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => 130,
            _ = terminate.recv() => 143,
        }
    })
}

#[cfg(windows)]
fn next_signal() -> io::Result<impl Future<Output = u8>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
        130
    })
}
