//! Hearing that another node has changed something.

use callboard_runtime::Clock;
use futures_util::StreamExt;
use tokio::sync::Notify;
use tokio_postgres::{AsyncMessage, Error};

use super::address::{Address, explain};
use super::connection::{self, CONNECT_WITHIN};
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
        if let Err(error) = listen_once(address, node, heard).await {
            tracing::debug!(why = explain(&error), "the database's notifications have stopped");
        }
        failures += 1;
        Clock::default().sleep(RECONNECT.wait(failures)).await;
    }
}

async fn listen_once(address: &Address, node: &str, mut heard: impl FnMut()) -> Result<(), Error> {
    let Ok(opened) = tokio::time::timeout(CONNECT_WITHIN, connection::open(address)).await else {
        return Ok(());
    };
    let (client, mut messages) = opened?;
    let hearing = async {
        while let Some(message) = messages.next().await {
            if matches!(message?, AsyncMessage::Notification(hint) if hint.payload() != node) {
                heard();
            }
        }
        Ok(())
    };
    let listen = format!("{NO_TIMEOUTS}; LISTEN {}", address.schema);
    tokio::try_join!(hearing, client.batch_execute(&listen)).map(drop)
}
