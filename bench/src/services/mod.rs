//! The rows for the bundle and the endpoint.

mod local;
mod rest;
mod rpc;

use std::time::Instant;

use callboard::BoxError;
use callboard::prelude::*;

use crate::actors::setups::two_workers;
use crate::measure::{Cost, Row, check, nanos_each};

struct Calculator;

#[service(remote)]
impl Calculator {
    pub fn add(&self, a: u64, b: u64) -> u64 {
        a + b
    }

    pub fn echo(&self, text: String) -> String {
        text
    }

    pub fn count(&self, to: u64) -> Streaming<u64> {
        Streaming::iter(0..to)
    }
}

pub fn rows() -> Vec<Row> {
    [rpc::rows(), rest::rows(), local::rows()].into_iter().flatten().collect()
}

/// Half a megabyte that does not compress.
fn large_text() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(512 << 10).collect()
}

/// Runs `work` against an endpoint with default settings.
fn served(work: impl FnOnce(&str) -> Cost) -> Cost {
    let endpoint = Endpoint::new().expose("calculator", || Calculator).port(0);
    let (system, endpoint) = endpoint.start().blocking()?;
    let cost = work(&endpoint.url());
    system.shutdown().blocking()?;
    cost
}

/// Times `callers` tasks that each make `each` calls, one at a time. Call `n` must give `n + 1`.
async fn crowd<F>(callers: u64, each: u64, call: impl Fn(u64) -> F + Clone + Send + 'static) -> Cost
where
    F: Future<Output = Result<u64, BoxError>> + Send,
{
    // The first call waits for the connection.
    check(call(0).await?, 1)?;
    let start = Instant::now();
    let tasks = (0..callers).map(|_| {
        let call = call.clone();
        tokio::spawn(async move {
            for n in 0..each {
                let called = call(n);
                check(called.await?, n + 1)?;
            }
            Ok::<_, BoxError>(())
        })
    });
    for task in tasks.collect::<Vec<_>>() {
        task.await??;
    }
    Ok(nanos_each(start.elapsed(), callers * each))
}
