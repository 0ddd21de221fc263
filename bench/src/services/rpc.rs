//! Calls over one WebSocket, beside jsonrpsee.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use awc::ws::{Frame, Message};
use callboard::BoxError;
use callboard::prelude::*;
use futures_util::{FutureExt, SinkExt, StreamExt};
use jsonrpsee::core::client::{ClientT, SubscriptionClientT};
use jsonrpsee::server::{RpcModule, Server};
use jsonrpsee::ws_client::{WsClient, WsClientBuilder};
use jsonrpsee::{core::SubscriptionResult, rpc_params};

use super::{CalculatorHandle, crowd, large_text, served, two_workers};
use crate::measure::{Cost, Row, check, nanos_each};

const ITEMS: u64 = 100_000;

#[derive(Clone, Copy)]
enum Work {
    Adds {
        callers: u64,
        each: u64,
    },
    /// 256 calls kept in flight by a plain WebSocket client.
    Pipelined,
    Echoes,
    Stream,
}

pub fn rows() -> Vec<Row> {
    let many = |each| Work::Adds { callers: 256, each };
    let row = |name, target, ours, theirs| {
        Row::new(name, target, move || native(ours)).peer("jsonrpsee", move || peer(theirs))
    };
    let one = Work::Adds { callers: 1, each: 3000 };
    vec![
        row("rpc-many", Some(8.0), many(1500), many(200)),
        // One client calls both servers. jsonrpsee's own costs more than either, which hides them.
        Row::new("rpc-json", Some(2.0), move || served(|url| json(url, Work::Pipelined)))
            .peer("jsonrpsee", move || peer(Work::Pipelined)),
        Row::new("rpc-json-client", None, move || served(|url| json(url, many(200))))
            .peer("jsonrpsee", move || peer(many(200))),
        row("rpc-one", None, one, one),
        row("rpc-large", None, Work::Echoes, Work::Echoes),
        row("rpc-stream", None, Work::Stream, Work::Stream),
    ]
}

fn native(work: Work) -> Cost {
    served(|url| {
        let mut app = Supervisor::new("client");
        let calculator: CalculatorHandle =
            app.child("calculator", Remote::at(url).service("calculator"));
        let _client = app.start().blocking()?;
        let calculator = Arc::new(calculator);
        two_workers()?.block_on(async {
            match work {
                Work::Adds { callers, each } => {
                    let add = move |n| {
                        let calculator = calculator.clone();
                        async move { Ok(calculator.add(n, 1).await?) }
                    };
                    crowd(callers, each, add).await
                }
                Work::Pipelined => Err("a remote handle does not speak JSON".into()),
                Work::Echoes => echoes(async |text| Ok(calculator.echo(text).await?)).await,
                Work::Stream => {
                    let mut items = calculator.count(ITEMS).await?;
                    stream(async || Ok(items.next_item().await?)).await
                }
            }
        })
    })
}

fn json(url: &str, work: Work) -> Cost {
    two_workers()?.block_on(drive(&format!("{}/rpc", url.replacen("http", "ws", 1)), work))
}

fn peer(work: Work) -> Cost {
    jsonrpsee(async |address| drive(&format!("ws://{address}"), work).await)
}

/// Runs `work` against jsonrpsee's calculator, outside the runtime's workers.
pub fn jsonrpsee(work: impl AsyncFnOnce(SocketAddr) -> Cost) -> Cost {
    let mut module = RpcModule::new(());
    module.register_method("calculator.add", |given, _, _| {
        given.parse().map(|(a, b): (u64, u64)| a + b)
    })?;
    module.register_method("calculator.echo", |given, _, _| given.one::<String>())?;
    module.register_subscription(
        "count",
        "item",
        "cancel",
        async |_, asked, _, _| -> SubscriptionResult {
            let sink = asked.accept().await?;
            for n in 0..ITEMS {
                sink.send(serde_json::value::to_raw_value(&n)?).await?;
            }
            Ok(())
        },
    )?;
    two_workers()?.block_on(async {
        let server = Server::builder().build("127.0.0.1:0").await?;
        let address = server.local_addr()?;
        let _running = server.start(module);
        work(address).await
    })
}

async fn drive(url: &str, work: Work) -> Cost {
    if matches!(work, Work::Pipelined) {
        let url = url.to_owned();
        let client = move || actix::System::new().block_on(pipeline(&url));
        return tokio::task::spawn_blocking(client).await?;
    }
    // It drops a subscription that falls behind its buffer.
    let client = WsClientBuilder::new().max_buffer_capacity_per_subscription(ITEMS as usize);
    let client: Arc<WsClient> = Arc::new(client.build(url).await?);
    match work {
        Work::Adds { callers, each } => {
            let add = move |n| {
                let client = client.clone();
                async move { Ok(client.request("calculator.add", rpc_params![n, 1]).await?) }
            };
            crowd(callers, each, add).await
        }
        Work::Pipelined => unreachable!("it has a client of its own"),
        Work::Echoes => {
            echoes(async |text| Ok(client.request("calculator.echo", rpc_params![text]).await?))
                .await
        }
        Work::Stream => {
            let mut items = client.subscribe("count", rpc_params![], "cancel").await?;
            stream(async || Ok(items.next().await.transpose()?)).await
        }
    }
}

async fn pipeline(url: &str) -> Cost {
    const CALLS: u64 = 100_000;
    #[derive(serde::Deserialize)]
    struct Response {
        id: u64,
        result: u64,
    }
    let connected = awc::Client::new().ws(url).connect().await;
    let (_, mut socket) = connected.map_err(|error| error.to_string())?;
    let (start, mut sent, mut answered) = (Instant::now(), 0, 0);
    while answered < CALLS {
        while sent < CALLS.min(answered + 256) {
            let call = format!(
                r#"{{"jsonrpc":"2.0","id":{sent},"method":"calculator.add","params":[{sent},1]}}"#
            );
            socket.feed(Message::Text(call.into())).await?;
            sent += 1;
        }
        socket.flush().await?;
        let mut next = Some(socket.next().await);
        while let Some(frame) = next {
            if let Frame::Text(text) = frame.ok_or("the server hung up")?? {
                let Response { id, result } = serde_json::from_slice(&text)?;
                check(result, id + 1)?;
                answered += 1;
            }
            next = socket.next().now_or_never();
        }
    }
    Ok(nanos_each(start.elapsed(), CALLS))
}

async fn echoes(echo: impl AsyncFn(String) -> Result<String, BoxError>) -> Cost {
    const CALLS: u64 = 100;
    let text = large_text();
    let start = Instant::now();
    for _ in 0..CALLS {
        check(u64::from(echo(text.clone()).await? == text), 1)?;
    }
    Ok(nanos_each(start.elapsed(), CALLS))
}

async fn stream(mut next: impl AsyncFnMut() -> Result<Option<u64>, BoxError>) -> Cost {
    let start = Instant::now();
    for n in 0..ITEMS {
        check(next().await?.ok_or("the stream ended early")?, n)?;
    }
    Ok(nanos_each(start.elapsed(), ITEMS))
}
