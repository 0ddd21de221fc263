//! `callboard space`, as a real process.

use std::path::Path;
use std::process::Command;

use callboard::prelude::*;

use crate::server::Server;

#[derive(Debug, PartialEq, Entry, serde::Serialize, serde::Deserialize)]
struct Order {
    #[entry(id)]
    number: u32,
    #[entry(index)]
    priority: u32,
}

const ORDERS: u32 = 25_000;

fn on<T>(url: &str, work: impl FnOnce(&SpaceHandle) -> T) -> T {
    let mut app = Supervisor::new("app");
    let space = app.child("space", Engine::at(url));
    let system = app.start().blocking().unwrap();
    let done = work(&space);
    system.shutdown().blocking().unwrap();
    done
}

fn fill(folder: &Path) {
    let orders = (0..ORDERS).map(|number| Order { number, priority: number % 1000 });
    on(&format!("file:{}/old", folder.display()), |space| {
        space.write_all(orders).blocking().unwrap()
    });
}

/// Gives what it printed on success, or its complaint.
fn move_from(folder: &Path, from: &str, to: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_callboard"));
    let output = command.current_dir(folder).args(["space", "move", "--from", from, "--to", to]);
    let output = output.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn moves_everything(folder: &Path, url: &str) {
    fill(folder);
    // As Notepad saves it.
    std::fs::write(folder.join("url"), format!("\u{feff}{url}\r\n")).unwrap();
    assert_eq!(move_from(folder, "old", "@url").unwrap(), format!("entries moved: {ORDERS}\n"));
    assert_eq!(move_from(folder, "old", url).unwrap(), "entries moved: 0\n");
    on(url, |space| {
        assert_eq!(space.status().blocking().unwrap().available, u64::from(ORDERS));
        let first = space.read(Order::any().highest_first("priority")).blocking();
        assert_eq!(first, Ok(Some(Order { number: 999, priority: 999 })));
    });
}

#[test]
fn a_backlog_moves_to_another_file() {
    let folder = tempfile::tempdir().unwrap();
    moves_everything(folder.path(), &format!("file:{}/new", folder.path().display()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_backlog_moves_to_postgresql() {
    let server = Server::start();
    moves_everything(tempfile::tempdir().unwrap().path(), &server.url());
}

#[test]
fn a_move_that_cannot_be_right_gets_one_sentence_and_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    fill(folder.path());
    for (from, to, expected) in [
        ("missing", "file:new", "cannot open the store missing"),
        ("old", "memory:", "would be lost"),
        ("old", "file:old", "in use"),
        ("old", "postgres://app:secret@localhost:port/shop", "is not valid"),
    ] {
        let error = move_from(folder.path(), from, to).unwrap_err();
        let is_plain = error.lines().count() == 1 && !error.contains("secret");
        assert!(is_plain && error.contains(expected), "{error}");
    }
    let left =
        on(&format!("file:{}/old", folder.path().display()), |space| space.status().blocking());
    assert_eq!(left.unwrap().available, u64::from(ORDERS));
}
