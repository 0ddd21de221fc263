//! The endpoint and remote handles, over loopback.

mod example;
mod http;
mod jsonrpc;
mod limits;
mod outside;
mod remote;
mod restarts;
mod sockets;

use callboard::endpoint::EndpointHandle;
use callboard::prelude::*;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::bundle::{Desk, DeskHandle};

struct Served {
    system: System,
    endpoint: EndpointHandle,
    /// The service, without the network.
    desk: DeskHandle,
}

async fn serve(adjust: impl FnOnce(Endpoint) -> Endpoint) -> Served {
    let endpoint = Endpoint::new().expose("desk", Desk::default).port(0).workers(1);
    let (system, endpoint) = adjust(endpoint).start().await.unwrap();
    Served { desk: endpoint.bundle().find("desk").unwrap(), system, endpoint }
}

impl Served {
    /// `head` is a verb and a path, and perhaps header lines after them.
    async fn http(&self, head: &str, body: &str) -> (u16, Value, String) {
        send(self.endpoint.address().unwrap(), head, body).await
    }

    /// Waits until the endpoint's counter `name` is `as_wanted`.
    async fn until_stat(&self, name: &str, as_wanted: impl Fn(u64) -> bool) {
        let stats = async || self.http("GET /stats", "").await.1;
        while !as_wanted(stats().await["endpoint"][name].as_u64().unwrap()) {
            tokio::time::sleep(crate::time::ms(5)).await;
        }
    }

    async fn until_held(&self, count: usize) {
        while self.desk.held().await.unwrap() < count {
            tokio::task::yield_now().await;
        }
    }
}

/// Gives the status, the body and the head of the response.
pub async fn send(to: std::net::SocketAddr, head: &str, body: &str) -> (u16, Value, String) {
    let mut lines: Vec<_> = head.lines().map(str::to_owned).collect();
    lines[0] += " HTTP/1.1\r\nconnection: close";
    lines.extend((!head.contains("\nhost:")).then(|| format!("host: {to}")));
    lines.extend((!head.contains("length:")).then(|| format!("content-length: {}", body.len())));
    let (mut socket, mut response) = (TcpStream::connect(to).await.unwrap(), Vec::new());
    socket.write_all(format!("{}\r\n\r\n{body}", lines.join("\r\n")).as_bytes()).await.unwrap();
    // A refusal may be followed by a reset.
    let _ = socket.read_to_end(&mut response).await;
    let (head, body) = str::from_utf8(&response).unwrap().split_once("\r\n\r\n").unwrap();
    (head[9..12].parse().unwrap(), serde_json::from_str(body).unwrap_or_default(), head.into())
}
