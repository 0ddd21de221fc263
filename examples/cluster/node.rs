//! One node: two services and an outbox under a supervisor, fed over a loopback socket.
//!
//! Each request is a line, and so is its answer. `lines N` is followed by that many lines, and is
//! answered once they are on disk.

use std::path::Path;
use std::time::Duration;

use callboard::BoxError;
use callboard::delivery::Lines;
use callboard::prelude::*;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

/// Keeps figures about the lines. It is where the staged panic happens.
#[derive(Default)]
struct Meter {
    bytes: usize,
    sabotaged: bool,
}

#[service]
impl Meter {
    pub fn measure(&mut self, bytes: usize) -> usize {
        assert!(!self.sabotaged, "a staged bug in the meter");
        self.bytes += bytes;
        self.bytes
    }

    pub fn sabotage(&mut self) {
        self.sabotaged = true;
    }
}

/// Takes lines in, and answers once they are on disk.
struct Intake {
    meter: MeterHandle,
    outbox: OutboxHandle<Lines>,
}

#[service]
impl Intake {
    pub async fn accept(&mut self, lines: Vec<Vec<u8>>) -> Result<u64, Error> {
        self.meter.measure(lines.iter().map(Vec::len).sum()).await?;
        Ok(self.outbox.push_all(lines).await?)
    }
}

pub async fn run(store: &Path, collector: &str) -> Result<(), BoxError> {
    // The feeder tells the story of the panic, so the usual message would only be noise.
    std::panic::set_hook(Box::new(|_| {}));

    let mut app = Supervisor::new("node");
    let outbox = Outbox::at(store)
        .codec(Lines)
        .batch(Batching::up_to(500).within(Duration::from_millis(200)))
        .deliver_to(Http::post(collector)?);
    let outbox = app.child("outbox", outbox);
    let meter = app.child("meter", Meter::default);
    let intake = app.child("intake", {
        let (meter, outbox) = (meter.clone(), outbox.clone());
        move || Intake { meter: meter.clone(), outbox: outbox.clone() }
    });
    let system = app.start().await?;

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?);
    let serve = async {
        let mut socket = BufReader::new(listener.accept().await?.0);
        while let Some(request) = read_line(&mut socket).await? {
            let answer = match str::from_utf8(&request)?.split_once(' ') {
                Some(("lines", count)) => {
                    let mut lines = Vec::new();
                    for _ in 0..count.parse()? {
                        lines
                            .push(read_line(&mut socket).await?.ok_or("the lines were cut short")?);
                    }
                    intake.accept(lines).no_timeout().await?
                }
                _ if request == b"sabotage" => {
                    meter.sabotage().await.map(|()| 0).map_err(Error::from)
                }
                _ if request == b"flush" => outbox.flush().await.map(|()| 0).map_err(Error::from),
                _ if request == b"pending" => Ok(outbox.status().await?.pending),
                _ => return Err("the request is unknown".into()),
            };
            let answer = answer.map_or_else(
                |error| format!("failed {error}\n"),
                |number| format!("ok {number}\n"),
            );
            socket.write_all(answer.as_bytes()).await?;
        }
        Ok::<_, BoxError>(())
    };
    tokio::select! {
        served = serve => served?,
        () = parent_gone() => {}
    }
    system.shutdown().await?;
    Ok(())
}

async fn read_line(
    socket: &mut (impl AsyncBufReadExt + Unpin),
) -> std::io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    socket.read_until(b'\n', &mut line).await?;
    Ok(line.pop_if(|last| *last == b'\n').map(|_| line))
}

/// Standard input closes however the parent ends, so no node outlives it.
async fn parent_gone() {
    let (closed, has_closed) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        closed.send(std::io::copy(&mut std::io::stdin(), &mut std::io::sink()))
    });
    let _ = has_closed.await;
}
