//! The least that an HTTP collector can do.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

pub const ANSWER: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

/// Answers requests until their bodies come to `bytes`, and gives how many were taken. `takes` gets
/// each body, after the number of bytes before it. A connection that brings nothing ends it early.
pub fn collect(
    listener: &TcpListener,
    bytes: usize,
    mut takes: impl FnMut(usize, &[u8]) -> bool,
) -> io::Result<u64> {
    let (mut body, mut received) = (Vec::new(), 0);
    while received < bytes {
        let (mut socket, before) = (BufReader::new(listener.accept()?.0), received);
        socket.get_ref().set_nodelay(true)?;
        while received < bytes && read_request(&mut socket, &mut body)? {
            if !takes(received, &body) {
                return Ok(received as u64);
            }
            received += body.len();
            socket.get_mut().write_all(ANSWER)?;
        }
        if received == before {
            break;
        }
    }
    Ok(received as u64)
}

/// Gives `false` if the connection has closed.
fn read_request(socket: &mut BufReader<TcpStream>, body: &mut Vec<u8>) -> io::Result<bool> {
    let mut length = 0;
    for line in socket.by_ref().lines() {
        match line?.to_ascii_lowercase().split_once(": ") {
            Some(("content-length", value)) => length = value.parse().map_err(io::Error::other)?,
            None if length > 0 => break,
            _ => {}
        }
    }
    body.resize(length, 0);
    socket.read_exact(body).map(|()| length > 0)
}
