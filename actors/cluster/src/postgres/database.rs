//! Connections, and what becomes of a statement when they fail.

use std::cell::{Cell, RefCell};
use std::error::Error as _;
use std::io;
use std::time::{Duration, Instant};

use callboard_runtime::{Backoff, Clock};
use callboard_space::SpaceError;
use deadpool_postgres::{
    ClientWrapper, Hook, HookError, Manager, Object, Pool, PoolError, Runtime,
};
use tokio::sync::Notify;
use tokio_postgres::error::{DbError, Severity};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Config, Error, Row};

use super::address::{Address, explain};
use super::connection::CONNECT_WITHIN;
use super::{Settings, session_settings};

/// A connection that has not answered by then is given up.
pub(super) const ANSWER_WITHIN: Duration = Duration::from_secs(30);
pub(super) const RECONNECT: Backoff =
    Backoff::new(Duration::from_millis(20), Duration::from_secs(1));
/// Prepared statements for each connection. Beyond that, it starts afresh.
const MOST_PREPARED: usize = 256;
const DEADLOCK_RETRIES: u32 = 3;

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// Which connections a statement uses.
#[derive(Clone, Copy)]
pub(super) enum Line {
    Requests,
    /// Its own, so that no load holds a heartbeat up.
    Beats,
    /// Its own, as an index can take long to build.
    Chores,
}

pub(super) struct Database {
    pub address: Address,
    /// By `Line`.
    pools: [Pool; 3],
    patience: Duration,
    /// Since when it has not connected, and why.
    outage: RefCell<Option<(Instant, String)>>,
    /// By `Line`: whether a request is trying to connect now that patience is spent.
    is_probing: [Cell<bool>; 3],
    /// Ends all waits for a connection.
    given_up: Notify,
}

/// A statement that failed.
#[derive(Clone)]
pub(super) struct Trouble {
    pub error: SpaceError,
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// The server turned it down, so nothing changed.
    Refused,
    /// It waited too long for another transaction, and nothing changed.
    Locked,
    Away,
}

impl From<Trouble> for SpaceError {
    fn from(trouble: Trouble) -> Self {
        trouble.error
    }
}

impl From<SpaceError> for Trouble {
    fn from(error: SpaceError) -> Self {
        Self { error, cause: Cause::Refused }
    }
}

impl Database {
    /// It connects only when it is used.
    pub fn new(address: Address, settings: Settings) -> Self {
        let pools = [settings.connections, 1, 1].map(|size| {
            let manager = Manager::from_connect(Config::new(), address.clone(), Default::default());
            let set_up = Hook::async_fn(|client: &mut ClientWrapper, _| {
                Box::pin(async {
                    client.batch_execute(&session_settings::all()).await.map_err(HookError::Backend)
                })
            });
            let pool = Pool::builder(manager).max_size(size).post_create(set_up);
            let pool = pool.runtime(Runtime::Tokio1).create_timeout(Some(CONNECT_WITHIN));
            pool.build().expect("it has a runtime for its timeout")
        });
        let (outage, is_probing, given_up) = Default::default();
        Self { address, pools, patience: settings.patience, outage, is_probing, given_up }
    }

    pub async fn query(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>, Trouble> {
        self.run(Line::Requests, ANSWER_WITHIN, async |client| query(client, sql, parameters).await)
            .await
    }

    /// Gives `work` a connection for up to `limit`.
    pub async fn run<T>(
        &self,
        line: Line,
        limit: Duration,
        work: impl AsyncFn(&ClientWrapper) -> Result<T, Error>,
    ) -> Result<T, Trouble> {
        let mut retries = 0;
        loop {
            let client = self.connect(line).await?;
            let why = match tokio::time::timeout(limit, work(&client)).await {
                Ok(Ok(done)) => return Ok(done),
                Ok(Err(error)) => match refusal(&error) {
                    Some(refused)
                        if refused.code().code() == "40P01" && retries < DEADLOCK_RETRIES =>
                    {
                        retries += 1;
                        continue;
                    }
                    Some(refused) if refused.code().code() == "55P03" => {
                        let error = self
                            .failed("another transaction is holding one of its entries or types");
                        return Err(Trouble { error, cause: Cause::Locked });
                    }
                    Some(refused) => return Err(self.refused(refused).into()),
                    None => explain(&error),
                },
                Err(_) => format!("no answer came in {limit:?}"),
            };
            drop(Object::take(client));
            return Err(self.away(&format!("{why}; the outcome is unknown")));
        }
    }

    async fn connect(&self, line: Line) -> Result<Object, Trouble> {
        let (clock, is_probing, mut failures) =
            (Clock::default(), &self.is_probing[line as usize], 0);
        let spent = || {
            let outage = self.outage.borrow();
            let spent = outage.as_ref().filter(|(since, _)| clock.now() - *since >= self.patience);
            spent.map(|(_, why)| self.away(why))
        };
        loop {
            // An attempt can take long to fail, so from then on only one is made at a time.
            let is_probe = match spent() {
                Some(trouble) if is_probing.replace(true) => return Err(trouble),
                spent => spent.is_some(),
            };
            let began = clock.now();
            let got = tokio::select! {
                biased;
                got = self.pools[line as usize].get() => Some(got),
                () = self.given_up.notified(), if !is_probe => None,
            };
            is_probing.update(|was| was && !is_probe);
            let (why, may_pass) = match got {
                None => continue,
                Some(Ok(client)) => {
                    self.outage.take();
                    return Ok(client);
                }
                Some(Err(
                    PoolError::Backend(error)
                    | PoolError::PostCreateHook(HookError::Backend(error)),
                )) => (explain(&error), may_pass(&error)),
                Some(Err(PoolError::Timeout(_))) => {
                    (format!("it did not connect in {CONNECT_WITHIN:?}"), true)
                }
                Some(Err(error)) => (error.to_string(), false),
            };
            let since = self.outage.take().map_or(began, |(since, _)| since);
            self.outage.replace(Some((since, why.clone())));
            if let Some(trouble) = spent() {
                self.given_up.notify_waiters();
                return Err(trouble);
            } else if !may_pass {
                return Err(self.away(&why));
            }
            failures += 1;
            clock.sleep(RECONNECT.wait(failures)).await;
        }
    }

    pub fn failed(&self, why: &str) -> SpaceError {
        SpaceError::Failed(format!("the database at {}: {why}", self.address.shown))
    }

    fn away(&self, why: &str) -> Trouble {
        Trouble { error: self.failed(why), cause: Cause::Away }
    }

    /// The codes are those that the schema's functions raise.
    fn refused(&self, error: &DbError) -> SpaceError {
        let entry = || error.detail().unwrap_or_default().into();
        match error.code().code() {
            "CB001" => SpaceError::Exists(entry()),
            "CB002" => SpaceError::Missing(entry()),
            "CB003" => SpaceError::Held(entry()),
            "CB004" => SpaceError::Full,
            "CB005" => SpaceError::LeaseLost,
            "CB006" => SpaceError::NotMember,
            "CB007" => SpaceError::Refused(error.message().into()),
            _ => self.failed(error.message()),
        }
    }
}

/// The error, if it rolled a statement back and left its connection fit for use. One to a server that
/// has become a standby is not. Class 08 and 40003 leave it open whether the statement took effect.
fn refusal(error: &Error) -> Option<&DbError> {
    let is_plain = |error: &&DbError| error.parsed_severity() == Some(Severity::Error);
    let is_other = |code: &str| code.starts_with("08") || ["25006", "40003"].contains(&code);
    error.as_db_error().filter(is_plain).filter(|error| !is_other(error.code().code()))
}

/// Whether connecting again could help. It would not with a wrong password or certificate.
fn may_pass(error: &Error) -> bool {
    let io = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    match error.code() {
        Some(code) => ["08", "53", "57"].contains(&&code.code()[..2]),
        None => error.is_closed() || io.is_some_and(|io| io.kind() != io::ErrorKind::InvalidData),
    }
}

/// Runs `sql`, which is prepared once for each connection.
pub(super) async fn query(
    client: &ClientWrapper,
    sql: &str,
    parameters: Parameters<'_>,
) -> Result<Vec<Row>, Error> {
    if client.statement_cache.size() > MOST_PREPARED {
        client.statement_cache.clear();
    }
    client.query(&client.prepare_cached(sql).await?, parameters).await
}
