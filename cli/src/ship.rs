//! `callboard ship`.

use std::cell::Cell;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::pin::pin;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytesize::ByteSize;
use callboard::delivery::{Event, Lines, OutboxStatus};
use callboard::prelude::*;
use callboard::{BoxError, SystemOptions};
use indicatif::ProgressBar;
use tokio::sync::Notify;

use crate::input::{Input, Source};
use crate::progress::Progress;

/// After a signal, how long lines that have been read get to reach the disk, and how long the
/// system then gets to stop. Together they stay under 5 s.
const STORE_WITHIN: Duration = Duration::from_secs(1);
const STOP_WITHIN: Duration = Duration::from_secs(3);
const CLOG_CHECK: Duration = Duration::from_millis(500);

/// Ship lines to an HTTP collector, through a store that survives a crash.
///
/// Each line is written to the store, and stays there until the collector has answered 2xx to the
/// batch that holds it. A batch that it rejects, as with 400, is kept as a dead letter. Anything
/// else is retried for as long as it takes. A line may be up to 1 MiB long; blank lines are skipped.
///
/// Exits 0 once the input has ended and everything is delivered, so empty input ships what earlier
/// runs left, or 3 if this run made dead letters. SIGTERM or Ctrl-C stops it, keeping the backlog, with exit code 143 or 130.
#[derive(clap::Args)]
pub struct Ship {
    /// The file to ship [default: standard input, as it comes]
    file: Option<PathBuf>,

    /// The store's file, which is made if it is missing
    #[arg(long, value_name = "PATH")]
    store: PathBuf,

    /// Where to post batches of lines, by HTTP or HTTPS
    #[arg(long, value_name = "URL")]
    to: String,

    /// The most lines in one request, which also holds at most 4 MiB of them
    #[arg(long, value_name = "N", default_value_t = 1000)]
    batch: usize,

    /// How long a line waits for its batch to fill
    #[arg(long, value_name = "TIME", default_value = "200ms", value_parser = humantime::parse_duration)]
    linger: Duration,

    /// A header for every request, or @FILE for a file of them; may be repeated
    #[arg(long, value_name = "'K: V'")]
    header: Vec<String>,

    /// The most disk space for the store, such as 200MB; when it is full, reading pauses
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    quota: ByteSize,

    /// Compress each request with gzip
    #[arg(long)]
    gzip: bool,

    /// Print the running count of this run's lines that are on disk
    #[arg(long)]
    ack: bool,

    /// Serve the console on this port of 127.0.0.1, for a browser or `callboard outbox --console`
    #[arg(long, value_name = "PORT")]
    console: Option<u16>,
}

impl Ship {
    pub async fn run(self) -> Result<ExitCode, BoxError> {
        self.check()?;
        let mut app = Supervisor::new("ship");
        let console = self.console.map(|port| app.child("console", Console::new().port(port)));
        let rejected = Arc::new(AtomicU64::new(0));
        let tally = rejected.clone();
        let outbox = Outbox::at(&self.store)
            .on_event(move |event| {
                if let Event::Dead { items, .. } = event {
                    tally.fetch_add(items, Ordering::Relaxed);
                }
            })
            .codec(Lines)
            .quota(self.quota.as_u64())
            .batch(Batching::up_to(self.batch).within(self.linger));
        let outbox = app.child("lines", outbox.deliver_to(self.destination()?));
        let source = Source::open(self.file.as_deref())?;

        let mut signal = pin!(crate::signal::listen()?);
        let system = tokio::select! {
            started = app.start_with(SystemOptions::default().shutdown_within(STOP_WITHIN)) => {
                started.map_err(|error| error.0.reason)?
            }
            code = &mut signal => return Ok(code.into()),
        };
        console.inspect(|console| crate::say(format_args!("the console is at {}", console.url())));
        let before = outbox.status().await?;
        let mut progress = Progress::new(outbox.clone(), system.inspect(), before.delivered);

        let (stop, acks) = (Notify::new(), self.ack.then(|| progress.bar()));
        let mut storing = pin!(store_lines(source.start(), &outbox, acks, &stop));
        let input_ended = Cell::new(false);
        let shipping = async {
            (&mut storing).await?;
            input_ended.set(true);
            outbox.flush().await?;
            Ok::<_, BoxError>(outbox.status().await?)
        };
        let outcome = tokio::select! {
            shipped = shipping => shipped.map(Ok),
            code = signal => Ok(Err(code)),
            error = self.await_clog(&outbox, &before), if self.console.is_none() => Err(error),
            never = progress.show(&input_ended) => match never {},
        };
        progress.finish(outcome.as_ref().ok().and_then(|done| done.clone().ok()));

        let code = match outcome? {
            Ok(after) => self.conclude(&before, &after, rejected.load(Ordering::Relaxed)),
            Err(code) if input_ended.get() => code,
            Err(code) => {
                stop.notify_one();
                let stored = tokio::time::timeout(STORE_WITHIN, storing).await;
                if let Err(error) = stored
                    .unwrap_or_else(|_| Err("the last lines read may not have been stored".into()))
                {
                    crate::say(error);
                }
                code
            }
        };
        let report = system.shutdown().await?;
        report.left.iter().filter_map(|left| left.note.as_ref()).for_each(crate::say);
        Ok(code.into())
    }

    /// Ends if dead letters leave no room, since without a console none can be purged during this run.
    async fn await_clog(&self, outbox: &OutboxHandle<Lines>, before: &OutboxStatus) -> BoxError {
        loop {
            tokio::time::sleep(CLOG_CHECK).await;
            if let Ok(status) = outbox.status().await
                && status.clogged
            {
                let (store, stored) = (self.store.display(), status.accepted - before.accepted);
                return format!(
                    "dead letters leave no room in {store}, so only the first {stored} lines are known \
                     to be stored; raise --quota, or replay or purge them with `callboard outbox`"
                )
                .into();
            }
        }
    }

    /// Says what this run did not deliver, and gives the exit code for that.
    fn conclude(&self, before: &OutboxStatus, after: &OutboxStatus, rejected: u64) -> u8 {
        // Some may have been replayed or purged through the console.
        let (dead, damaged) = (rejected.min(after.dead), after.damaged - before.damaged);
        if dead > 0 {
            let store = self.store.display();
            crate::say(format_args!(
                "lines rejected and kept as dead letters: {dead}; see `callboard outbox dead --store {store}`"
            ));
        }
        if damaged > 0 {
            crate::say(format_args!("lines lost to damage in the store: {damaged}"));
        }
        if dead > 0 { 3 } else { u8::from(damaged > 0) }
    }

    fn check(&self) -> Result<(), &'static str> {
        let real = |path| fs::canonicalize(path).ok();
        if self.linger.is_zero() {
            Err("--linger must be longer than 0s")
        } else if self
            .file
            .as_ref()
            .and_then(real)
            .is_some_and(|file| Some(file) == real(&self.store))
        {
            Err("the file to ship and the --store must not be the same")
        } else {
            Ok(())
        }
    }

    fn destination(&self) -> Result<Http, BoxError> {
        let http = Http::post(&self.to)?;
        let http = if self.gzip { http.gzip() } else { http };
        let headers = crate::headers::read(&self.header)?;
        Ok(headers.iter().try_fold(http, |http, (name, value)| http.header(name, value))?)
    }
}

/// Stores lines until the input ends. After `stop`, it ends with those that have been read.
async fn store_lines(
    mut input: Input,
    outbox: &OutboxHandle<Lines>,
    acks: Option<ProgressBar>,
    stop: &Notify,
) -> Result<(), BoxError> {
    let mut stored = 0;
    loop {
        tokio::select! {
            biased;
            () = stop.notified() => {
                input.close();
                continue;
            }
            more = input.wait() => if !more { return Ok(()) },
        }
        let read = input.lines();
        let pushed = outbox.push_all(read.lines).await;
        let count = pushed.as_ref().map_or_else(|failed| failed.stored, |count| *count);
        stored += count;
        if let Some(bar) = acks.as_ref().filter(|_| count > 0) {
            let printed = bar.suspend(|| writeln!(io::stdout(), "{stored}"));
            printed.map_err(|error| format!("cannot write to standard output: {error}"))?;
        }
        pushed.map_err(|failed| {
            format!("{}, so only the first {stored} lines are known to be stored", failed.error)
        })?;
        read.problem.map_or(Ok(()), Err)?;
    }
}
