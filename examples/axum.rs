//! An actor behind an axum server. The program sends itself three requests and stops.
//!
//! Run it with `cargo run --example axum`.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Router, routing::post};
use callboard::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

#[derive(Default)]
struct Votes(HashMap<String, u32>);

#[service]
impl Votes {
    pub fn cast(&mut self, choice: String) -> u32 {
        *self.0.entry(choice).and_modify(|votes| *votes += 1).or_insert(1)
    }
}

async fn vote(
    State(votes): State<VotesHandle>,
    Path(choice): Path<String>,
) -> Result<String, StatusCode> {
    match votes.cast(choice).unless_full().await {
        Ok(count) => Ok(count.to_string()),
        // The vote was not counted, so the client may send it again.
        Err(error) if error.never_ran() => Err(StatusCode::SERVICE_UNAVAILABLE),
        Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
    }
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let mut app = Supervisor::new("poll");
    let votes = app.child("votes", Votes::default);
    let system = app.start().await?;

    let routes = Router::new().route("/votes/{choice}", post(vote)).with_state(votes);
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    // A real server would wait for a signal where this one waits for its client.
    tokio::select! {
        served = axum::serve(listener, routes) => served?,
        failure = system.failure() => return Err(failure.into()),
        voted = client(address) => voted?,
    }
    system.shutdown().await?;
    Ok(())
}

async fn client(server: SocketAddr) -> io::Result<()> {
    for choice in ["tea", "coffee", "tea"] {
        let mut socket = TcpStream::connect(server).await?;
        socket.write_all(format!("POST /votes/{choice} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        let mut response = String::new();
        socket.read_to_string(&mut response).await?;
        println!("POST /votes/{choice} -> {}", response.lines().last().unwrap_or_default());
    }
    Ok(())
}
