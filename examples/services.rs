//! Serves a calculator and a sharded stock room until it is stopped.
//!
//! ```text
//! cargo run --release --example services -- --port 8080
//! curl localhost:8080/services/calculator/add -d '{"a": 1, "b": 2}'
//! curl localhost:8080/rpc -d '{"jsonrpc": "2.0", "id": 1, "method": "calculator.add", "params": [1, 2]}'
//! curl -X PUT localhost:8080/services/stock/items/tea -d 12
//! curl localhost:8080/openapi.json
//! ```

use std::collections::HashMap;

use callboard::prelude::*;
use clap::Parser;

#[derive(Parser)]
struct Options {
    /// The port of 127.0.0.1 to listen on; 0 takes any that is free
    #[arg(long, default_value_t = 8080)]
    port: u16,
}

struct Calculator;

#[service(remote)]
impl Calculator {
    /// Adds two whole numbers.
    pub fn add(&self, a: i64, b: i64) -> Result<i64, Fault> {
        a.checked_add(b).ok_or_else(|| Fault::new(422, "the sum is too large"))
    }

    /// Divides `a` by `b`, rounding towards zero.
    #[route(GET "/quotient")]
    pub fn divide(&self, a: i64, b: i64) -> Result<i64, Fault> {
        a.checked_div(b).ok_or_else(|| Fault::new(422, format!("{a} cannot be divided by {b}")))
    }

    /// Counts from 1, as a stream for a WebSocket client.
    pub fn count(&self, to: u64) -> Streaming<u64> {
        Streaming::iter(1..=to)
    }
}

#[derive(Default)]
struct Stock(HashMap<String, u32>);

#[service(remote)]
impl Stock {
    /// Sets how many of an item are on hand.
    #[route(PUT "/items/{sku}", body = count, status = 204)]
    pub fn set(&mut self, sku: String, count: u32) -> Result<(), Fault> {
        if sku.len() > 64 || (self.0.len() >= 10_000 && !self.0.contains_key(&sku)) {
            return Err(Fault::new(
                422,
                "a shelf holds 10,000 items, with names of up to 64 bytes",
            ));
        }
        self.0.insert(sku, count);
        Ok(())
    }

    /// Says how many of an item are on hand.
    #[route(GET "/items/{sku}")]
    pub fn count(&self, sku: String) -> Result<u32, Fault> {
        self.0.get(&sku).copied().ok_or_else(|| Fault::new(404, format!("there is no {sku:?}")))
    }
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let by_sku = |message: &StockMessage| match message {
        StockMessage::Set { sku, .. } | StockMessage::Count { sku, .. } => sku.clone(),
    };
    let (system, endpoint) = Endpoint::new()
        .expose("calculator", Service::new(|| Calculator).alias("adder"))
        .expose("stock", Service::sharded(2, Stock::default, by_sku))
        .port(Options::parse().port)
        .start()
        .await?;
    let asked_to_stop = listen_for_stop()?;
    println!("listening on {}", endpoint.url());

    tokio::select! {
        failure = system.failure() => return Err(failure.into()),
        _ = asked_to_stop => {},
    }
    system.shutdown().await?;
    Ok(())
}

/// Catches the signals from now on, and gives the wait for one.
#[cfg(unix)]
fn listen_for_stop() -> std::io::Result<impl Future> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn listen_for_stop() -> std::io::Result<impl Future> {
    Ok(tokio::signal::ctrl_c())
}
