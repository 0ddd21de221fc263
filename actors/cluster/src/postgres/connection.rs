//! Opening a connection to whichever host takes writes.

use std::time::Duration;

use deadpool_postgres::Connect;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, FuturesUnordered};
use futures_util::{StreamExt, TryStreamExt};
use tokio::task::JoinHandle;
use tokio_postgres::{AsyncMessage, Client, Config, Error, NoTls};

use super::address::{Address, explain};

pub(super) const CONNECT_WITHIN: Duration = Duration::from_secs(10);
/// How long one host has before the next is tried beside it. The driver would wait for ever on one
/// that accepts and then hangs.
const HEAD_START: Duration = Duration::from_secs(1);
/// The code of the notice that the schema's `report_death` raises.
const DEAD_LETTER: &str = "CB100";

/// What the server says unasked. A connection works only while this is polled.
type Messages = BoxStream<'static, Result<AsyncMessage, Error>>;

/// It has no deadline. If all hosts fail, it gives the last error.
pub(super) async fn open(address: &Address) -> Result<(Client, Messages), Error> {
    let (mut untried, mut attempts) = (address.hosts.iter(), FuturesUnordered::new());
    loop {
        if let Some(host) = untried.next() {
            attempts.push(open_one(address, host));
        }
        if let Ok(Some(outcome)) = tokio::time::timeout(HEAD_START, attempts.next()).await
            && (outcome.is_ok() || attempts.len() + untried.len() == 0)
        {
            return outcome;
        }
    }
}

async fn open_one(address: &Address, host: &Config) -> Result<(Client, Messages), Error> {
    Ok(match address.tls.clone() {
        Some(tls) => {
            let (client, mut connection) = host.connect(tls).await?;
            (client, stream::poll_fn(move |task| connection.poll_message(task)).boxed())
        }
        None => {
            let (client, mut connection) = host.connect(NoTls).await?;
            (client, stream::poll_fn(move |task| connection.poll_message(task)).boxed())
        }
    })
}

impl Connect for Address {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), Error>> {
        Box::pin(async {
            let (client, messages) = open(self).await?;
            let running = async {
                if let Err(error) = run(messages).await {
                    tracing::warn!(why = explain(&error), "a connection to the database failed");
                }
            };
            Ok((client, tokio::spawn(running)))
        })
    }
}

async fn run(mut messages: Messages) -> Result<(), Error> {
    while let Some(message) = messages.try_next().await? {
        let AsyncMessage::Notice(notice) = message else { continue };
        // After this warning the server reports success for a commit that the standby may lack.
        // Closing first makes the outcome unknown. Only the file's name is the same in all languages.
        if notice.file() == Some("syncrep.c") {
            tracing::warn!(why = notice.message(), "a commit may not have reached the standby");
            break;
        }
        if notice.code().code() == DEAD_LETTER {
            let (kind, id, reason) = (notice.hint(), notice.detail(), notice.message());
            tracing::warn!(kind, id, reason, "an entry became a dead letter");
        }
    }
    Ok(())
}
