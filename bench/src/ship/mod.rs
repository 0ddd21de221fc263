//! The rows that ship a file to an HTTP collector through the disk.

pub mod collector;

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use callboard::BoxError;

use self::collector::collect;
use crate::events::{self, Events, Input, lazy};
use crate::measure::{Cost, Row, check, nanos_each};

const PATIENCE: Duration = Duration::from_secs(20);

pub fn rows() -> Vec<Row> {
    let row = |name, target, lines: Input| {
        let same = lines.clone();
        Row::new(name, target, move || run(&lines, ours))
            .peer("syslog-ng", move || run(&same, syslog_ng))
            .slow()
    };
    vec![
        row("ship", Some(10.0), lazy(|| events::json(200_000))),
        row("ship-tiny", None, lazy(|| events::noise(200_000, 1))),
        row("ship-huge", None, lazy(|| events::noise(100, 1_000_000))),
    ]
}

/// It ships its standard input.
pub fn ours(folder: &Path, url: &str) -> Result<Command, BoxError> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--as", "callboard", "ship", "--store", "store", "--batch", "1000", "--to", url]);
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
        options {{ stats-freq(0); log-msg-size(1048576); }};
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
fn run(lines: &Events, shipper: fn(&Path, &str) -> Result<Command, BoxError>) -> Cost {
    let folder = events::scratch()?;
    let (path, text) = (folder.path().join("input"), events::as_lines(lines));
    let (mut input, bytes) = (std::fs::File::create(&path)?, text.len());
    input.write_all(&text)?;
    input.sync_all()?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let mut command = shipper(folder.path(), &format!("http://{address}/"))?;
    let (finished, has_finished) = mpsc::channel();
    let collector = thread::spawn(move || {
        let matches = |before: usize, body: &[u8]| text[before..].starts_with(body);
        finished.send(collect(&listener, bytes, matches))
    });

    let start = Instant::now();
    let mut process = command.stdin(std::fs::File::open(path)?).spawn()?;
    let collected = has_finished.recv_timeout(PATIENCE);
    let time = start.elapsed();
    process.kill()?;
    process.wait()?;
    // Frees the collector if the shipper never came.
    drop(TcpStream::connect(address));
    let _ = collector.join();
    check(collected.map_err(|_| "the lines did not all arrive")??, bytes as u64)?;
    Ok(nanos_each(time, lines.len() as u64))
}
