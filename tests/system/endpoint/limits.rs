//! The limits on what clients can make an endpoint hold.

use callboard::endpoint::Limits;
use callboard::prelude::*;
use callboard::{CallErrorKind, Refusal};
use futures_util::SinkExt;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::remote::connect;
use super::sockets::Socket;
use super::{Served, serve};
use crate::time::secs;

const ADD: &str = "POST /services/desk/add";
const HELD: &str = "POST /services/desk/held";

/// An endpoint that buffers 200,000 bytes, and is in no hurry to cut anyone off.
async fn cramped() -> Served {
    let (body, buffered, slow_after) = (200_000, 200_000, secs(600));
    serve(|e| e.limits(Limits { body, buffered, slow_after, ..Limits::default() })).await
}

/// Sends `request` on a connection that takes little without being read.
async fn begin(served: &Served, request: &str) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let mut socket = socket.connect(served.endpoint.address().unwrap()).await.unwrap();
    socket.write_all(request.as_bytes()).await.unwrap();
    socket
}

#[tokio::test]
async fn socket_with_too_many_calls_in_hand_is_refused_more_while_others_are_served() {
    let served = serve(|e| e.limits(Limits { per_socket: 2, ..Limits::default() })).await;
    let (mut socket, mut other) =
        (Socket::open(&served, None).await, Socket::open(&served, None).await);
    for _ in 0..3 {
        socket.call("desk.hold", json!([])).await;
    }
    assert_eq!(socket.next().await["error"]["code"], -32002);
    other.call("desk.held", json!([])).await;
    assert_eq!(other.next().await["result"], 2);
    served.desk.release().await.unwrap();
    for _ in 0..2 {
        assert_eq!(socket.next().await["result"], 7);
    }
    socket.call("desk.add", json!([1, 2])).await;
    assert_eq!(socket.next().await["result"], 3);
}

#[tokio::test]
async fn socket_past_the_limit_is_refused_until_another_closes() {
    let served = serve(|e| e.limits(Limits { sockets: 1, ..Limits::default() })).await;
    let first = Socket::open(&served, None).await;
    let url = format!("ws://{}/rpc", served.endpoint.address().unwrap());
    let refused = tokio_tungstenite::connect_async(url).await.unwrap_err();
    assert!(matches!(&refused, Error::Http(reply) if reply.status() == 429), "{refused}");
    drop(first);
    served.until_stat("sockets", |sockets| sockets == 0).await;
    Socket::open(&served, None).await;
}

#[tokio::test]
async fn body_that_is_half_sent_counts_as_buffered() {
    let served = cramped().await;
    let head = format!("{ADD} HTTP/1.1\r\nhost: localhost\r\ncontent-length: 200000\r\n\r\n");
    let slow = begin(&served, &(head + &" ".repeat(199_990))).await;
    served.until_stat("buffered", |bytes| bytes == 199_990).await;
    assert_eq!(served.http(ADD, "[1, 2]").await.1, 3);
    assert_eq!(served.http(ADD, "[100000, 200000]").await.0, 429);
    drop(slow);
    served.until_stat("buffered", |bytes| bytes == 0).await;
    assert_eq!(served.http(ADD, "[100000, 200000]").await.1, 300_000);
}

#[tokio::test]
async fn answer_that_is_not_read_counts_as_buffered() {
    let served = cramped().await;
    let head = "POST /services/desk/fill HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9";
    let mut deaf = begin(&served, &format!("{head}\r\n\r\n[8000000]")).await;
    deaf.read_u8().await.unwrap();
    assert_eq!(served.http(HELD, "").await.0, 429);
    drop(deaf);
    served.until_stat("buffered", |bytes| bytes == 0).await;
    assert_eq!(served.http(HELD, "").await.0, 200);
}

#[tokio::test]
async fn answer_that_waits_for_the_rest_of_its_batch_counts_as_buffered() {
    let served = cramped().await;
    let mut socket = Socket::open(&served, None).await;
    let batch = json!([
        {"jsonrpc": "2.0", "id": 1, "method": "desk.hold"},
        {"jsonrpc": "2.0", "id": 2, "method": "desk.fill", "params": [300_000]},
    ]);
    socket.0.send(Message::text(batch.to_string())).await.unwrap();
    served.until_stat("buffered", |bytes| bytes > 300_000).await;
    assert_eq!(served.http(HELD, "").await.0, 429);
    served.desk.release().await.unwrap();
    assert_eq!(socket.next().await[1]["result"], 7);
    served.until_stat("buffered", |bytes| bytes == 0).await;
}

#[tokio::test]
async fn headers_that_each_call_holds_count_as_buffered() {
    let served = cramped().await;
    let remote = Remote::at(served.endpoint.url()).patience(secs(30));
    let (_client, desk) = connect(remote.header("x-padding", &"x".repeat(30_000))).await;
    for _ in 0..6 {
        drop(desk.hold().timeout(secs(600)).send().await.unwrap());
    }
    let refused = desk.held().timeout(secs(600)).await.unwrap_err();
    assert_eq!(refused.kind, CallErrorKind::Refused(Refusal::Full));
    served.desk.release().await.unwrap();
}

#[tokio::test]
async fn refused_request_with_an_endless_body_loses_its_connection() {
    let served = serve(|endpoint| endpoint.bearer("ann", "s3cret")).await;
    let head = format!("{ADD} HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked");
    let mut socket = begin(&served, &format!("{head}\r\n\r\n1\r\n[\r\n")).await;
    let mut response = String::new();
    socket.read_to_string(&mut response).await.unwrap();
    assert!(response.starts_with("HTTP/1.1 401"), "{response}");
}
