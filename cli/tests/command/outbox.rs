//! `callboard outbox`, on a store and through a console.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Command, Output};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use crate::collector::{Answer, Collector};
use crate::{Site, assert_refused};

impl Site {
    /// Runs `callboard outbox` on the store, and gives what it printed.
    fn outbox(&self, arguments: &str) -> String {
        let output = self.try_outbox(arguments);
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn try_outbox(&self, arguments: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_callboard"));
        command.current_dir(&self.0).arg("outbox").args(arguments.split(' '));
        command.args(["--store", "store"]).output().unwrap()
    }

    /// Delivered, pending, dead, trimmed and damaged, which must add up to what was accepted.
    fn ledger(&self) -> [u64; 5] {
        let status: Value = serde_json::from_str(&self.outbox("status --json")).unwrap();
        let counts = ["delivered", "pending", "dead", "trimmed", "damaged"];
        let counts = counts.map(|name| status[name].as_u64().unwrap());
        assert_eq!(status["accepted"], counts.iter().sum::<u64>());
        counts
    }
}

#[test]
fn rejected_lines_exit_3_and_can_be_listed_replayed_and_purged() {
    let collector = Collector::scripted(|request| match request.text().contains("bad") {
        true => Answer::Full(400, "".into(), "\u{1b}[2Jno\nthanks".into()),
        false => Answer::Status(200),
    });
    let site = Site::new();
    let output = site.ship("good\nbad 1\nbad 2\nfine\n", &collector.url, &["--batch", "1"]);
    assert_eq!((output.status.code(), site.ledger()), (Some(3), [2, 0, 2, 0, 0]));
    assert!(String::from_utf8_lossy(&output.stderr).contains("dead letters: 2"));
    assert!(site.ship("more\n", &collector.url, &[]).status.success());

    let listed = site.outbox("dead");
    assert!(
        listed.lines().count() == 2 && listed.contains("400") && !listed.contains('\u{1b}'),
        "{listed}"
    );
    let letter: Value = serde_json::from_str(&site.outbox("dead --json --id 1")).unwrap();
    assert_eq!((&letter["items"], &letter["status"]), (&json!(["bad 2"]), &json!(400)));
    assert_eq!(site.outbox("purge --id 0"), "items purged: 1\n");
    assert_eq!(site.outbox("replay --json"), "{\"replayed\":1}\n");
    assert_eq!(site.ledger(), [3, 1, 0, 1, 0]);
    assert_eq!((site.backlog(), site.ledger()), (b"bad 2\n".into(), [4, 0, 0, 1, 0]));
}

#[test]
fn status_gives_a_lane_s_oldest_item_and_last_error_and_makes_no_store() {
    let (site, collector) = (Site::new(), Collector::always(Answer::Status(503)));
    assert_refused(&site.try_outbox("status"), "cannot open the store");
    assert_eq!(fs::read_dir(&site.0).unwrap().count(), 0);
    let mut ship = site.follow(&collector.url, &["--batch", "1"]);
    ship.write("a\nb\n");
    ship.await_ack(2);
    let _failed_twice = (collector.next(), collector.next());
    assert_refused(&site.try_outbox("status"), "in use");
    Command::new("kill").arg(ship.process.id().to_string()).status().unwrap();
    ship.process.wait().unwrap();

    assert_eq!(site.ledger(), [0, 2, 0, 0, 0]);
    let status: Value = serde_json::from_str(&site.outbox("status --json")).unwrap();
    assert!(status["lanes"][0]["oldest_age_seconds"].as_f64().unwrap() > 0.0);
    assert!(status["lanes"][0]["last_error"].as_str().unwrap().contains("503"));
    assert!(site.outbox("status").contains("2 pending, 0 dead, oldest"));
}

/// Runs `callboard outbox` on the process whose console is at `url`.
fn through_console(url: &str, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_callboard"));
    command.arg("outbox").args(arguments.split(' ')).args(["--console", url]).output().unwrap()
}

#[test]
fn dead_letters_of_a_running_process_are_listed_replayed_and_purged_through_its_console() {
    let is_mended = Arc::new(AtomicBool::new(false));
    let mended = is_mended.clone();
    let collector =
        Collector::scripted(move |_| Answer::Status(if mended.load(SeqCst) { 200 } else { 400 }));
    let site = Site::new();
    let mut ship = site.follow(&collector.url, &["--batch", "1", "--console", "0"]);
    let mut said = BufReader::new(ship.process.stderr.take().unwrap()).lines();
    let url = said.next().unwrap().unwrap().replace("callboard: the console is at ", "");
    let outbox = |arguments| {
        let output = through_console(&url, arguments);
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let status = || serde_json::from_str::<Value>(&outbox("status --json")).unwrap();
    ship.write("a\nb\n");
    while status()["dead"] != 2 {}
    assert_refused(&site.try_outbox("status"), "in use");
    assert_eq!(status()["lanes"][0]["dead"], 2);
    assert_eq!(outbox("dead").lines().count(), 2);
    let letter: Value = serde_json::from_str(&outbox("dead --json --id 1")).unwrap();
    assert_eq!((&letter["items"], &letter["status"]), (&json!(["b"]), &json!(400)));
    assert_refused(&through_console(&url, "purge --name ship"), "no outbox at the path");
    assert_eq!(outbox("acknowledge"), "");

    is_mended.store(true, SeqCst);
    assert_eq!(outbox("purge --id 0 --name ship/lines"), "items purged: 1\n");
    assert_eq!(outbox("replay --json"), "{\"replayed\":1}\n");
    assert_eq!([(); 3].map(|()| collector.next().body), [b"a\n", b"b\n", b"b\n"]);
    // A browser keeps its connection open, which must not hold the process up.
    let mut browser = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    browser.write_all(b"GET /live HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
    assert!(BufReader::new(&browser).lines().next().unwrap().unwrap().contains("200"));
    drop(ship.process.stdin.take());
    assert_eq!((ship.process.wait().unwrap().code(), site.ledger()), (Some(0), [1, 0, 0, 1, 0]));
    assert_refused(&through_console(&url, "status"), "cannot connect");
}

#[test]
fn a_console_with_a_token_and_several_outboxes_needs_the_header_and_a_name() {
    use callboard::prelude::*;

    let (site, mut app) = (Site::new(), Supervisor::new("shop"));
    let endpoint = Endpoint::new().port(0).workers(1).bearer("operator", "secret");
    let console = app.child("console", Console::from(endpoint));
    let store = app.child("store", Store::at(site.0.path().join("store")));
    let reject = || Lane::to(async |_: Batch| Outcome::Reject("no".into()));
    let [_, mail] =
        ["hooks", "mail"].map(|name| app.child(name, Outbox::on(&store, name).catch_all(reject())));
    let _system = app.start().blocking().unwrap();
    // More than a page of lanes, and of letters.
    let lanes = Vec::from_iter((0..1100).map(|number| mail.lane(format!("a&b={number}"))));
    futures_util::future::try_join_all(lanes.iter().map(|lane| lane.push(&1))).blocking().unwrap();
    mail.flush().blocking().unwrap();

    let outbox = |arguments: &str| through_console(&console.url(), arguments);
    assert_refused(&outbox("status"), "a valid bearer token is needed");
    let token = site.0.path().join("token");
    fs::write(&token, "Authorization: Bearer secret\n").unwrap();
    let outbox = |arguments: &str| outbox(&format!("{arguments} --header @{}", token.display()));
    assert_refused(&outbox("purge"), r#"--name: ["shop/"#);
    let printed = |arguments| outbox(&format!("{arguments} --name shop/mail")).stdout;
    let status: Value = serde_json::from_slice(&printed("status --json")).unwrap();
    assert_eq!(status["lanes"].as_array().unwrap().len(), 1100);
    assert_eq!(printed("dead").lines().count(), 1100);
    assert_eq!(printed("dead --lane a&b=1099").lines().count(), 1);
    assert_eq!(printed("purge --lane a&b=7"), b"items purged: 1\n");
    assert_eq!(mail.status().blocking().unwrap().dead, 1099);
}
