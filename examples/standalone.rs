//! Services and an outbox on plain threads, with no dependency but `callboard`:
//! `cargo run --example standalone`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::time::Duration;
use std::{env, fs, io, process, thread};

use callboard::BoxError;
use callboard::prelude::*;

struct Till {
    sales: OutboxHandle,
}

#[service]
impl Till {
    pub async fn sell(&self, item: String, cents: u32) -> Result<(), Error> {
        assert!(cents > 0, "nothing is free");
        Ok(self.sales.push(&(item, cents)).await?)
    }
}

/// Stands in for the server: it takes one request, and gives its body.
fn collect(listener: &TcpListener) -> io::Result<String> {
    let mut socket = BufReader::new(listener.accept()?.0);
    let mut length = 0;
    for line in socket.by_ref().lines() {
        match line?.to_lowercase().split_once(": ") {
            Some(("content-length", value)) => length = value.parse().map_err(io::Error::other)?,
            None if length > 0 => break,
            _ => {}
        }
    }
    let body = io::read_to_string(socket.by_ref().take(length))?;
    socket.get_mut().write_all(b"HTTP/1.1 204 No Content\r\n\r\n")?;
    Ok(body)
}

fn main() -> Result<(), BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let server = Http::post(format!("http://{}/sales", listener.local_addr()?))?;
    let collector = thread::spawn(move || collect(&listener));
    let folder = env::temp_dir().join(format!("callboard-standalone-{}", process::id()));
    fs::create_dir(&folder)?;

    let mut app = Supervisor::new("shop");
    let outbox = Outbox::at(folder.join("sales.redb"))
        .batch(Batching::up_to(2).within(Duration::from_secs(60)));
    let sales = app.child("sales", outbox.deliver_to(server));
    let till = app.child("till", move || Till { sales: sales.clone() });
    let system = app.start().blocking()?;

    println!("refused: {}", till.sell("air".into(), 0).blocking().unwrap_err());
    till.sell("tea".into(), 320).blocking()??;
    till.sell("milk".into(), 110).blocking()??;
    println!("delivered: {}", collector.join().expect("the collector does not panic")?);
    system.shutdown().blocking()?;
    Ok(fs::remove_dir_all(folder)?)
}
