//! Hearing that another node has changed something.

use std::future::poll_fn;

use callboard_runtime::Clock;
use tokio::sync::Notify;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{AsyncMessage, Error, NoTls, Socket};

use super::address::{Address, explain};
use super::database::RECONNECT;
use super::session_settings::NO_TIMEOUTS;

/// Rings `hints` for each notification that is not from `node`, and reconnects for ever.
pub(super) async fn listen(address: &Address, node: &str, hints: &Notify) -> ! {
    let mut failures = 0;
    loop {
        let heard = || {
            failures = 0;
            hints.notify_one();
        };
        let ended = match address.tls.clone() {
            Some(tls) => listen_once(address, tls, node, heard).await,
            None => listen_once(address, NoTls, node, heard).await,
        };
        if let Err(error) = ended {
            tracing::debug!(why = explain(&error), "the database's notifications have stopped");
        }
        failures += 1;
        Clock::default().sleep(RECONNECT.wait(failures)).await;
    }
}

async fn listen_once(
    address: &Address,
    tls: impl MakeTlsConnect<Socket>,
    node: &str,
    mut heard: impl FnMut(),
) -> Result<(), Error> {
    let (client, mut connection) = address.config.connect(tls).await?;
    let hearing = async {
        while let Some(message) = poll_fn(|task| connection.poll_message(task)).await {
            if matches!(message?, AsyncMessage::Notification(hint) if hint.payload() != node) {
                heard();
            }
        }
        Ok(())
    };
    let listen = format!("{NO_TIMEOUTS}; LISTEN {}", address.schema);
    tokio::try_join!(hearing, client.batch_execute(&listen)).map(drop)
}
