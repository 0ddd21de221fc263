//! What a WebSocket brings to an endpoint on loopback: frames, native messages and JSON-RPC.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::LazyLock;

use callboard::bundle::wire::pack::Reader;
use callboard::endpoint::Limits;
use callboard::endpoint::protocol::{self, Record};
use callboard::prelude::*;
use serde::de::IgnoredAny;
use serde_json::json;

use super::pack;
use super::wire::{Desk, arguments};

const LARGEST: usize = 60_000;
const LAST: u8 = 0x80;
const CONTINUATION: u8 = 0;
const TEXT: u8 = 1;
const BINARY: u8 = 2;
const CLOSE: u8 = 8;
const PING: u8 = 9;
const PONG: u8 = 10;

static SERVER: LazyLock<(System, SocketAddr)> = LazyLock::new(|| {
    let limits = Limits { body: LARGEST, batch: 8, ..Limits::default() };
    let mut app = Supervisor::new("app");
    let endpoint = Endpoint::new().expose("desk", || Desk).port(0).workers(1).limits(limits);
    let endpoint = app.child("endpoint", endpoint);
    (app.start().blocking().unwrap(), endpoint.address().unwrap())
});

struct Socket(BufReader<TcpStream>);

impl Socket {
    fn open(is_native: bool) -> Self {
        let mut socket = Self(BufReader::new(TcpStream::connect(SERVER.1).unwrap()));
        let dialect = if is_native { "sec-websocket-protocol: callboard.v1\r\n" } else { "" };
        let handshake = format!(
            "GET /rpc HTTP/1.1\r\nhost: {}\r\nconnection: upgrade\r\nupgrade: websocket\r\n{dialect}\
             sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
            SERVER.1
        );
        socket.send(handshake.as_bytes());
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(socket.0.read_line(&mut head).unwrap() > 0, "{head}");
        }
        assert!(head.starts_with("HTTP/1.1 101"), "{head}");
        socket
    }

    /// The server may have closed already, which the next read shows.
    fn send(&mut self, bytes: &[u8]) {
        let _ = self.0.get_mut().write_all(bytes);
    }

    /// The next frame's kind and payload, unless the connection has ended.
    fn receive(&mut self) -> Option<(u8, Vec<u8>)> {
        let mut read = |length| {
            let mut bytes = vec![0; length];
            self.0.read_exact(&mut bytes).ok().map(|()| bytes)
        };
        let number = |bytes: Vec<u8>| bytes.iter().fold(0, |n, byte| n << 8 | usize::from(*byte));
        let head = read(2)?;
        let length = match head[1] {
            126 => number(read(2)?),
            127 => number(read(8)?),
            short => short.into(),
        };
        assert!(head[0] & 0xf0 == LAST && head[1] < 128, "a frame began with {head:?}");
        Some((head[0] & 0x0f, read(length)?))
    }
}

/// Its mask is zero, so that a mutation of the payload means what it seems to.
fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
    let length = match payload.len() {
        short @ ..126 => vec![0x80 | short as u8],
        long => [&[0x80 | 126][..], &(long as u16).to_be_bytes()].concat(),
    };
    [&[first], &length[..], &[0; 4], payload].concat()
}

pub fn frame_samples() -> Vec<Vec<u8>> {
    let call = &json_samples()[0];
    let (start, end) = call.split_at(20);
    let (ping, close) = (frame(LAST | PING, b"hi"), frame(LAST | CLOSE, b"\x03\xe8bye"));
    let pieces = [frame(TEXT, start), ping.clone(), frame(LAST | CONTINUATION, end), close];
    vec![pieces.concat(), [frame(LAST | PONG, b""), frame(LAST | BINARY, call), ping].concat()]
}

/// It counts as good if a ping in it is answered.
pub fn check_frames(input: &[u8]) -> bool {
    let (mut socket, mut has_pong) = (Socket::open(false), false);
    socket.send(&[input, &frame(LAST | CLOSE, b"")].concat());
    // If the input ends within a frame, the close is taken for a part of that.
    let _ = socket.0.get_ref().shutdown(Shutdown::Write);
    while let Some((kind, payload)) = socket.receive() {
        match kind {
            TEXT => assert_is_json(&payload),
            PONG => has_pong = true,
            _ => assert!(matches!(kind, CLOSE | PING), "a frame of kind {kind}"),
        }
    }
    has_pong
}

/// Sends `input` as one message and then `probe`, and gives `is_last` each message that comes back.
fn exchange(kind: u8, input: &[u8], probe: &[u8], mut is_last: impl FnMut(&[u8]) -> bool) {
    let mut socket = Socket::open(kind == BINARY);
    let input = &input[..input.len().min(LARGEST)];
    socket.send(&[frame(LAST | kind, input), frame(LAST | kind, probe)].concat());
    loop {
        let (came, payload) = socket.receive().expect("the connection ended");
        assert!(came == kind || came == PING, "a frame of kind {came}: {payload:?}");
        if came == kind && is_last(&payload) {
            return;
        }
    }
}

/// No fuzzer is likely to use this id.
static PROBE: LazyLock<u64> = LazyLock::new(|| callboard::store::queue::random_id() | 1 << 40);

pub fn check_native(input: &[u8]) -> bool {
    let (probe, mut is_good) = (pack(&json!([0, *PROBE, "desk", "echo", [1], null])), true);
    exchange(BINARY, input, &probe, |message| {
        let (mut reader, mut is_answered) = (Reader(message), false);
        while !reader.0.is_empty() {
            let (id, record) = protocol::read(&mut reader).expect("the server wrote a bad record");
            is_good &= !matches!(record, Record::Error { .. });
            is_answered |= id == *PROBE;
        }
        is_answered
    });
    is_good
}

pub fn json_samples() -> Vec<Vec<u8>> {
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "desk.draw", "params": arguments()});
    let notice = json!({"jsonrpc": "2.0", "method": "desk.echo", "params": [[1.5e3, "\u{1}"]]});
    let stream = json!({"jsonrpc": "2.0", "id": "s", "method": "desk.count", "params": [3]});
    let cancel = json!({"jsonrpc": "2.0", "method": "rpc.cancel", "params": {"stream": 1}});
    let batch = json!([call, notice]);
    [call, batch, stream, cancel].map(|message| message.to_string().into()).into()
}

pub fn check_json(input: &[u8]) -> bool {
    // Any other text would close the connection, which is for the target `frames`.
    let input = String::from_utf8_lossy(&input[..input.len().min(LARGEST / 3)]);
    let input = input.as_bytes();
    let probe = json!({"jsonrpc": "2.0", "id": *PROBE, "method": "desk.echo", "params": [1]});
    let mut answers = String::new();
    exchange(TEXT, input, probe.to_string().as_bytes(), |message| {
        assert_is_json(message);
        answers += str::from_utf8(message).unwrap();
        answers.contains(&PROBE.to_string())
    });
    if serde_json::from_slice::<IgnoredAny>(input).is_err() {
        assert!(answers.contains(r#""code":-32700"#), "{answers}");
    }
    !answers.contains(r#""error":"#)
}

fn assert_is_json(message: &[u8]) {
    let read = serde_json::from_str::<IgnoredAny>(str::from_utf8(message).unwrap());
    assert!(read.is_ok(), "the server wrote {}", message.escape_ascii());
}
