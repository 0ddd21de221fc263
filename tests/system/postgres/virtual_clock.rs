//! A real server under the test kit's virtual clock.
//!
//! A relay on the kit's thread blocks while the server works, so no virtual time passes then. Before
//! each request, it tells the server what time it is.

use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Once;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::task::{spawn_local, yield_now};
use tokio::time::Instant;

use super::SHARED;

const CLOCK: &str = "CREATE SCHEMA virtual;
    CREATE FUNCTION virtual.statement_timestamp() RETURNS timestamptz LANGUAGE sql STABLE
    RETURN '2030-01-01Z'::timestamptz + current_setting('virtual.elapsed')::interval";

/// The URL of a new space whose time starts with the kit's. Call it in the kit, at its start.
pub fn under_virtual_clock(folder: &Path) -> String {
    static HAS_CLOCK: Once = Once::new();
    HAS_CLOCK.call_once(|| drop(SHARED.sql(CLOCK)));
    let listener = tokio::net::UnixListener::bind(folder.join(".s.PGSQL.5432")).unwrap();
    let start = Instant::now();
    spawn_local(async move {
        while let Ok((client, _)) = listener.accept().await {
            spawn_local(relay(client, start));
        }
    });
    let (host, schema) = (folder.display(), super::new_schema());
    format!("postgres:///postgres?host={host}&user=postgres&schema={schema}")
}

async fn relay(client: tokio::net::UnixStream, start: Instant) -> io::Result<()> {
    let server = UnixStream::connect(SHARED.folder.join(format!(".s.PGSQL.{}", SHARED.port)))?;
    let (mut client, mut server) = (tokio::io::BufReader::new(client), BufReader::new(server));
    let (mut request, mut told) = (Vec::new(), None);
    read_body(&mut client, &mut request).await?;
    loop {
        let answer = exchange(&mut server, &request)?;
        // The engine sets a search path of its own when it connects, which hides the clock.
        told.take_if(|_| memchr::memmem::find(&request, b"SET search_path").is_some());
        busily(client.write_all(&answer)).await?;
        // The runtime would let time pass before the driver's task had read that.
        yield_now().await;
        yield_now().await;
        client.fill_buf().await?;
        request = busily(read_request(&mut client)).await?;
        let elapsed = start.elapsed().as_micros();
        if told.replace(elapsed) != Some(elapsed) {
            // PostgreSQL 14 takes no more than 32 bits in one field of an interval.
            let (seconds, micros) = (elapsed / 1_000_000, elapsed % 1_000_000);
            let set = format!(
                "SET search_path = virtual, pg_catalog; SET virtual.elapsed = '{seconds} s {micros} us'\0"
            );
            let length = (set.len() as u32 + 4).to_be_bytes();
            exchange(&mut server, &[b"Q", &length[..], set.as_bytes()].concat())?;
        }
    }
}

/// Keeps time from passing while `work` waits for the other end.
async fn busily<T>(work: impl Future<Output = T>) -> T {
    tokio::select! {
        biased;
        done = work => done,
        never = async { loop { yield_now().await } } => never,
    }
}

/// Messages up to one that the server answers: a query or a sync.
async fn read_request(client: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut request = Vec::new();
    loop {
        let tag = client.read_u8().await?;
        request.push(tag);
        read_body(client, &mut request).await?;
        if matches!(tag, b'Q' | b'S') {
            return Ok(request);
        }
    }
}

async fn read_body(client: &mut (impl AsyncRead + Unpin), into: &mut Vec<u8>) -> io::Result<()> {
    let length = client.read_u32().await?;
    into.extend(length.to_be_bytes());
    client.take(u64::from(length) - 4).read_to_end(into).await.map(drop)
}

/// Gives the server's messages up to the one that says it is ready for more.
fn exchange(server: &mut BufReader<UnixStream>, request: &[u8]) -> io::Result<Vec<u8>> {
    server.get_mut().write_all(request)?;
    let (mut answer, mut head) = (Vec::new(), [0; 5]);
    while head[0] != b'Z' {
        server.read_exact(&mut head)?;
        answer.extend(head);
        let [_, length @ ..] = head;
        server.take(u64::from(u32::from_be_bytes(length)) - 4).read_to_end(&mut answer)?;
    }
    Ok(answer)
}
