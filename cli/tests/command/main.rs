//! The command, as a real process.

#[path = "../../../tests/system/collector.rs"]
mod collector;
mod outbox;
#[path = "../../../tests/system/postgres/server.rs"]
#[allow(dead_code)]
mod server;
mod ship;
mod space;

use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use tempfile::TempDir;

use crate::collector::Collector;

/// A folder to run the command in, with its store called `store`.
struct Site(TempDir);

impl Site {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn command(&self, url: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_callboard"));
        command.current_dir(&self.0).args(["ship", "--to", url]).args(arguments);
        if !arguments.contains(&"--store") {
            command.args(["--store", "store"]);
        }
        command
    }

    /// Ships a file with these contents.
    fn ship(&self, contents: impl AsRef<[u8]>, url: &str, arguments: &[&str]) -> Output {
        fs::write(self.0.path().join("input"), contents).unwrap();
        self.command(url, arguments).arg("input").output().unwrap()
    }

    /// Ships empty standard input, and gives what arrives.
    fn backlog(&self) -> Vec<u8> {
        let collector = Collector::accepting();
        let output = self.command(&collector.url, &[]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        collector.bodies()
    }

    fn follow(&self, url: &str, arguments: &[&str]) -> Following {
        let mut command = self.command(url, arguments);
        let mut process = command
            .arg("--ack")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Following { acks: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }
}

/// The command, reading from a pipe.
struct Following {
    process: Child,
    acks: Lines<BufReader<ChildStdout>>,
}

impl Following {
    fn write(&mut self, text: &str) {
        self.process.stdin.as_ref().unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn await_ack(&mut self, count: usize) {
        assert!(
            self.acks.any(|ack| ack.unwrap().parse::<usize>().unwrap() == count),
            "no ack of {count}"
        );
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

fn numbered(range: std::ops::Range<usize>) -> String {
    range.map(|n| format!("line {n}\n")).collect()
}

#[track_caller]
fn assert_refused(output: &Output, expected: &str) {
    let error = String::from_utf8_lossy(&output.stderr);
    assert_eq!((output.status.code(), error.lines().count()), (Some(1), 1), "{error}");
    assert!(
        error.starts_with("callboard: ") && error.contains(expected) && !error.contains("secret"),
        "{error}"
    );
}
