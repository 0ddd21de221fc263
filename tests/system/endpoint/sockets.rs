//! WebSockets, through a client that is not Callboard's.

use callboard::bundle::wire::pack::Reader;
use callboard::endpoint::{Limits, protocol};
use callboard::prelude::*;
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_tungstenite::tungstenite::{Message, client::IntoClientRequest};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async};

use super::{Served, serve};
use crate::time::{ms, secs};

pub struct Socket(pub WebSocketStream<MaybeTlsStream<tokio::net::TcpStream>>);

impl Socket {
    pub async fn open(served: &Served, version: Option<&str>) -> Self {
        let url = format!("ws://{}/rpc", served.endpoint.address().unwrap());
        let mut request = url.into_client_request().unwrap();
        version.map(|v| request.headers_mut().insert("sec-websocket-protocol", v.parse().unwrap()));
        Self(connect_async(request).await.unwrap().0)
    }

    pub async fn call(&mut self, method: &str, params: Value) {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.0.send(Message::text(request.to_string())).await.unwrap();
    }

    pub async fn next(&mut self) -> Value {
        loop {
            match self.0.next().await.unwrap().unwrap() {
                Message::Text(text) => return serde_json::from_str(&text).unwrap(),
                Message::Close(why) => return json!({ "closed": u16::from(why.unwrap().code) }),
                _ => {}
            }
        }
    }
}

#[tokio::test]
async fn bad_frame_gets_one_error_calls_keep_their_order_and_a_huge_frame_closes() {
    let served = serve(|e| e.limits(Limits { body: 4096, ..Limits::default() })).await;
    let mut socket = Socket::open(&served, None).await;
    socket.0.send(Message::text("{not json")).await.unwrap();
    assert_eq!(socket.next().await["error"]["code"], -32700);
    for n in 0..2000 {
        let note = json!({"jsonrpc": "2.0", "method": "desk.hold"});
        let note = if n % 20 == 0 {
            json!({"jsonrpc": "2.0", "method": "desk.note", "params": ["k", n]})
        } else {
            note
        };
        socket.0.feed(Message::text(note.to_string())).await.unwrap();
    }
    socket.call("desk.note", json!(["k", 2000])).await;
    assert_eq!(
        socket.next().await["result"],
        (0..=100).map(|n| json!(["k", n * 20])).collect::<Value>()
    );
    socket.call("desk.echo", json!(["x".repeat(5000)])).await;
    assert_eq!(socket.next().await["closed"], 1009);
}

#[tokio::test]
async fn a_handshake_for_another_version_is_told_the_right_one() {
    let served = serve(|endpoint| endpoint).await;
    let url = format!("ws://{}/rpc", served.endpoint.address().unwrap());
    let mut request = url.into_client_request().unwrap();
    request.headers_mut().insert("sec-websocket-version", 8.into());
    let Err(tokio_tungstenite::tungstenite::Error::Http(refusal)) = connect_async(request).await
    else {
        panic!("it was not refused");
    };
    assert_eq!(refusal.headers()["sec-websocket-version"], "13");
}

#[tokio::test]
async fn stream_ends_or_is_cancelled_and_a_stop_answers_calls_in_hand_before_closing() {
    let served = serve(|endpoint| endpoint).await;
    let mut socket = Socket::open(&served, None).await;
    socket.call("desk.count", json!([1])).await;
    assert_eq!(socket.next().await["result"], json!({"stream": 1}));
    assert_eq!(socket.next().await["params"], json!({"stream": 1, "item": 0}));
    assert_eq!(socket.next().await["method"], "rpc.end");
    socket.call("desk.count", json!([u64::MAX])).await;
    assert_eq!(socket.next().await["result"], json!({"stream": 2}));
    socket.call("rpc.cancel", json!({"stream": 2})).await;
    while socket.next().await["method"] != "rpc.end" {}

    socket.call("desk.hold", json!([])).await;
    served.until_held(1).await;
    let stopping = tokio::spawn(served.system.shutdown());
    loop {
        socket.call("desk.add", json!([1, 1])).await;
        if socket.next().await["error"]["code"] == -32003 {
            break;
        }
    }
    served.desk.release().await.unwrap();
    assert_eq!(
        (socket.next().await["result"].take(), socket.next().await["closed"].take()),
        (json!(7), json!(1001))
    );
    drop(socket);
    stopping.await.unwrap().unwrap();
}

#[tokio::test]
async fn reader_that_never_reads_is_held_back_and_cut_off_while_others_are_served() {
    let served = serve(|e| e.limits(Limits { slow_after: ms(600), ..Limits::default() })).await;
    let mut socket = Socket::open(&served, None).await;
    socket.call("desk.count", json!([u64::MAX])).await;
    loop {
        let stats = served.http("GET /stats", "").await.1["endpoint"].take();
        assert!(stats["buffered"].as_u64().unwrap() < 1 << 20, "{stats}");
        if stats["sockets"] == 0 {
            break assert_eq!(stats["outstanding"], 0);
        }
        tokio::time::sleep(ms(50)).await;
    }
}

#[tokio::test]
async fn reader_that_is_behind_a_stream_is_not_taken_for_silent() {
    let served = serve(|e| e.limits(Limits { slow_after: secs(1), ..Limits::default() })).await;
    let mut socket = Socket::open(&served, None).await;
    socket.call("desk.count", json!([u64::MAX])).await;
    // It reads bytes and not frames, so it answers no ping.
    let reading = async {
        let mut bytes = vec![0; 64 << 10];
        while socket.0.get_mut().read(&mut bytes).await.unwrap() > 0 {
            tokio::time::sleep(ms(20)).await;
        }
    };
    tokio::time::timeout(secs(5), reading).await.unwrap_err();
    assert_eq!(served.http("GET /stats", "").await.1["endpoint"]["sockets_cut_off"], 0);
}

#[tokio::test]
async fn stop_answers_a_batch_whose_last_call_is_waiting_for_room() {
    let (gate, opened) = tokio::sync::watch::channel(false);
    let stuck = Service::consumer(async move |_| _ = opened.clone().wait_for(|open| *open).await);
    let served = serve(|e| e.expose("stuck", stuck.child(|child| child.capacity(1)))).await;
    let mut socket = Socket::open(&served, None).await;
    let wait = json!({"jsonrpc": "2.0", "method": "stuck.wait"});
    let hold = json!({"jsonrpc": "2.0", "method": "desk.hold", "id": 1});
    let batch = json!([hold, wait, wait, wait]);
    socket.0.send(Message::text(batch.to_string())).await.unwrap();
    served.until_held(1).await;
    served.desk.release().await.unwrap();
    let stopping = tokio::spawn(served.system.shutdown());
    assert_eq!(socket.next().await[0]["result"], 7);
    assert_eq!(socket.next().await["closed"], 1001);
    drop(socket);
    gate.send_replace(true);
    stopping.await.unwrap().unwrap();
}

#[tokio::test]
async fn mangled_native_frames_harm_neither_the_decoder_nor_the_connection() {
    let record = |id: u64, value| {
        rmp_serde::to_vec(&json!([0, id, "desk", "echo", {"value": value}, {"trace": "t"}]))
            .unwrap()
    };
    let seed = record(1, json!({"a": [1, -2.5, null, "text", [[{"b": 70_000}]]]})).repeat(2);
    let served = serve(|endpoint| endpoint).await;
    let (mut socket, mut random) =
        (Socket::open(&served, Some(protocol::VERSION)).await, fastrand::Rng::with_seed(6));
    for round in 0..100_000 {
        let mut frame = seed[..random.usize(1..=seed.len())].to_vec();
        for _ in 0..random.u8(..4) {
            let at = random.usize(..frame.len());
            frame[at] = random.u8(..);
        }
        let (mut reader, mut left) = (Reader(&frame), frame.len());
        while protocol::read(&mut reader).is_ok() {
            assert!(std::mem::replace(&mut left, reader.0.len()) > reader.0.len());
        }
        if round % 100 == 0 {
            socket.0.feed(Message::binary(frame)).await.unwrap();
        }
    }
    let deep = [&seed[..13], &[0x91; 100_000][..]].concat();
    assert!(protocol::read(&mut Reader(&deep)).unwrap_err().1.to_string().contains("128 deep"));
    socket.0.feed(Message::binary(deep)).await.unwrap();
    socket.0.send(Message::binary(record(1 << 40, json!(5)))).await.unwrap();
    loop {
        let frame = socket.0.next().await.unwrap().unwrap().into_data();
        let mut reader = Reader(&frame);
        while let Ok((id, record)) = protocol::read(&mut reader) {
            if id == 1 << 40 {
                return assert_eq!(record, protocol::Record::Answer(&[5]));
            }
        }
    }
}

#[tokio::test]
async fn fragments_are_joined_and_frames_that_break_the_protocol_close_with_its_code() {
    let served = serve(|endpoint| endpoint).await;
    // With a mask of zeros. The first byte is 0x80 for a last fragment, plus the opcode.
    let frame = |first: u8, payload: &[u8]| {
        [&[first, 0x80 | payload.len() as u8, 0, 0, 0, 0], payload].concat()
    };
    let start = br#"{"jsonrpc": "2.0", "id": 1, "method": "desk.echo", "params": [""#;
    let split =
        [frame(0x01, start), frame(0x00, b"\xc3"), frame(0x89, b""), frame(0x80, b"\xa9\"]}")];
    for (frames, member, expected) in [
        (split.concat(), "result", json!("\u{e9}")),
        (frame(0x80, b"1"), "closed", json!(1002)),
        ([frame(0x01, b"1"), frame(0x81, b"1")].concat(), "closed", json!(1002)),
        (frame(0x09, b""), "closed", json!(1002)),
        (frame(0xc1, b"1"), "closed", json!(1002)),
        (frame(0x88, &1005_u16.to_be_bytes()), "closed", json!(1002)),
        (frame(0x88, b""), "closed", json!(1000)),
        (frame(0x81, b"\xff"), "closed", json!(1007)),
    ] {
        let mut socket = Socket::open(&served, None).await;
        socket.0.get_mut().write_all(&frames).await.unwrap();
        assert_eq!(socket.next().await[member], expected, "{frames:x?}");
    }
}
