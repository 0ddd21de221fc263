//! An outbox on real threads and real time, for tests with real servers.

use super::*;
use crate::collector::PATIENCE;

pub struct Shipper {
    pub outbox: OutboxHandle,
    pub system: System,
    pub folder: TempDir,
}

/// A lane that waits only a moment after any failure.
pub fn eager(http: Http) -> Lane {
    Lane::to(http).backoff(steady(ms(1))).slow_backoff(steady(ms(2)))
}

impl Shipper {
    /// An outbox with a batch for each item, as `set_up` finishes it.
    pub async fn start(set_up: impl FnOnce(Outbox) -> Outbox) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let outbox = Outbox::at(folder.path().join("store")).batch(Batching::up_to(1));
        let (system, outbox) = start(set_up(outbox)).await.unwrap();
        Self { outbox, system, folder }
    }

    /// An outbox that has been given `items`.
    pub async fn with(http: Http, items: &[&str]) -> Self {
        let shipper = Self::start(|outbox| outbox.deliver_to(eager(http))).await;
        shipper.outbox.push_all(items).await.unwrap();
        shipper
    }

    /// Waits until nothing is pending, and gives the ledger.
    pub async fn delivered(&self) -> [u64; 5] {
        tokio::time::timeout(PATIENCE, self.outbox.flush()).await.unwrap().unwrap();
        ledger(&self.outbox).await
    }

    pub async fn first_error(&self) -> String {
        self.error_with("").await
    }

    /// Waits for an error that holds `text`, with nothing delivered.
    pub async fn error_with(&self, text: &str) -> String {
        let error = async {
            loop {
                let status = self.outbox.status().await.unwrap();
                assert_eq!(status.pending, status.accepted);
                if let Some(error) = status.last_error.filter(|error| error.contains(text)) {
                    return error;
                }
            }
        };
        tokio::time::timeout(PATIENCE, error).await.unwrap()
    }
}
