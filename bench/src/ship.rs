//! The row that ships a file to an HTTP collector through the disk.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{LazyLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use callboard::BoxError;

use crate::events;
use crate::measure::{Cost, Row, check, nanos_each};

const LINES: u64 = 200_000;
const PATIENCE: Duration = Duration::from_secs(20);

static INPUT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    events::json(LINES as usize)
        .iter()
        .flat_map(|event| event.iter().chain(b"\n"))
        .copied()
        .collect()
});

pub fn rows() -> Vec<Row> {
    vec![Row::new("ship", Some(10.0), || run(ours)).peer("syslog-ng", || run(syslog_ng)).slow()]
}

fn ours(folder: &Path, url: &str) -> Result<Command, BoxError> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args([
        "--as",
        "callboard",
        "ship",
        "input",
        "--store",
        "store",
        "--batch",
        "1000",
        "--to",
        url,
    ]);
    command.current_dir(folder);
    Ok(command)
}

fn syslog_ng(folder: &Path, url: &str) -> Result<Command, BoxError> {
    let mut programs = ["syslog-ng", "/usr/sbin/syslog-ng"].into_iter();
    let program = programs.find(|program| Command::new(program).arg("--version").output().is_ok());
    let program = program.ok_or(
        "it is not installed; on Debian, `apt-get install syslog-ng-core syslog-ng-mod-http`",
    )?;
    let here = folder.display();
    let settings = format!(
        r#"@version: 3.38
        options {{ stats-freq(0); }};
        log {{
            source {{ file("{here}/input" flags(no-parse) log-fetch-limit(1000) log-iw-size(100000)); }};
            destination {{
                http(url("{url}") method("POST") body("$MSG") delimiter("\n") body-suffix("\n")
                     batch-lines(1000) batch-timeout(200) headers("Expect:")
                     disk-buffer(reliable(yes) dir("{here}") disk-buf-size(1073741824) mem-buf-size(163840000)));
            }};
            flags(flow-control);
        }};"#
    );
    std::fs::write(folder.join("settings"), settings)?;
    let mut command = Command::new(program);
    command.args(["--foreground", "--no-caps"]);
    for (option, file) in [
        ("cfgfile", "settings"),
        ("persist-file", "state"),
        ("pidfile", "pid"),
        ("control", "control"),
    ] {
        command.arg(format!("--{option}={here}/{file}"));
    }
    Ok(command)
}

/// Times a shipper from the start of its process until the collector has every line.
fn run(shipper: fn(&Path, &str) -> Result<Command, BoxError>) -> Cost {
    let folder = events::scratch()?;
    let mut input = std::fs::File::create(folder.path().join("input"))?;
    input.write_all(&INPUT)?;
    input.sync_all()?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let mut command = shipper(folder.path(), &format!("http://{address}/"))?;
    let (finished, has_finished) = mpsc::channel();
    let collector = thread::spawn(move || {
        finished.send(listener.accept().and_then(|(socket, _)| collect(socket)))
    });

    let start = Instant::now();
    let mut process = command.stdin(Stdio::null()).spawn()?;
    let collected = has_finished.recv_timeout(PATIENCE);
    let time = start.elapsed();
    process.kill()?;
    process.wait()?;
    // Frees the collector if the shipper never came.
    drop(TcpStream::connect(address));
    let _ = collector.join();
    check(collected.map_err(|_| "the lines did not all arrive")??, INPUT.len() as u64)?;
    Ok(nanos_each(time, LINES))
}

/// Answers requests until all lines have come, and gives how many bytes matched the input.
fn collect(socket: TcpStream) -> io::Result<u64> {
    socket.set_nodelay(true)?;
    let (mut socket, mut body, mut received) = (BufReader::new(socket), Vec::new(), 0);
    while received < INPUT.len() {
        let mut length = 0;
        for line in socket.by_ref().lines() {
            match line?.to_ascii_lowercase().split_once(": ") {
                Some(("content-length", value)) => {
                    length = value.parse().map_err(io::Error::other)?
                }
                None if length > 0 => break,
                _ => {}
            }
        }
        body.resize(length, 0);
        socket.read_exact(&mut body)?;
        if body.is_empty() || !INPUT[received..].starts_with(&body) {
            break;
        }
        received += length;
        socket.get_mut().write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")?;
    }
    Ok(received as u64)
}
