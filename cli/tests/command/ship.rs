//! `callboard ship`, as a real process against real collectors.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::collector::{Answer, Collector};
use crate::{Site, assert_refused, numbered};

const MIB: usize = 1 << 20;

#[test]
fn a_file_arrives_in_batches_with_the_headers_and_is_not_sent_again() {
    let (site, collector) = (Site::new(), Collector::answering([Answer::Status(503)]));
    let headers = ["--header", "Authorization: Bearer a:b", "--header", "@headers"];
    fs::write(site.0.path().join("headers"), "\u{feff}content-type:application/x-ndjson\r\n\r\n")
        .unwrap();
    let output = site.ship(
        numbered(0..25),
        &collector.url,
        &[&headers[..], &["--batch", "10", "--linger", "1h", "--ack"]].concat(),
    );
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(0), &b"25\n"[..]));
    let requests = collector.rest();
    let bodies: Vec<_> = requests.iter().map(|request| request.text()).collect();
    assert_eq!(bodies, [0..10, 0..10, 10..20, 20..25].map(numbered));
    assert_eq!(requests[3].headers("authorization"), ["Bearer a:b"]);
    assert_eq!(requests[3].headers("content-type"), ["application/x-ndjson"]);
    assert!(site.backlog().is_empty());
}

#[test]
fn standard_input_is_shipped_as_it_comes() {
    let (site, collector) = (Site::new(), Collector::accepting());
    let mut ship = site.follow(&collector.url, &["--linger", "5ms"]);
    for (count, (written, line)) in
        (1..).zip([("a\n", "a\n"), ("b\nha", "b\n"), ("lf\n", "half\n")])
    {
        ship.write(written);
        ship.await_ack(count);
        assert_eq!(collector.next().text(), line);
    }
    assert!(ship.process.wait().unwrap().success());
}

#[test]
fn a_file_as_people_save_it_ships_the_same_lines() {
    let clean = "first\n  caf\u{e9} \u{1f600}\t\nlast\n";
    let windows = clean.replace('\n', "\r\n");
    let utf16 = |order: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{windows}").encode_utf16().flat_map(order).collect()
    };
    let saved: [Vec<u8>; 6] = [
        windows.clone().into(),
        format!("\u{feff}{clean}").into(),
        clean.trim_end().into(),
        format!("\n \r\n{}", clean.replace('\n', "\n\n")).into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    let (site, collector) = (Site::new(), Collector::accepting());
    for contents in saved {
        assert!(site.ship(&contents, &collector.url, &[]).status.success());
        assert_eq!(collector.bodies(), clean.as_bytes(), "{contents:?}");
    }
    site.ship(b"caf\xe9 \0\n", &collector.url, &[]);
    assert_eq!(collector.bodies(), b"caf\xe9 \0\n");
}

#[test]
fn what_was_acknowledged_survives_kill_9_at_any_moment() {
    let (site, mut random) = (Site::new(), fastrand::Rng::with_seed(1));
    let collector =
        Collector::answering((0..).map(|n| Answer::Status(if n % 9 == 8 { 500 } else { 200 })));
    let mut acknowledged = Vec::new();
    for run in 0..10 {
        let mut ship = site.follow(&collector.url, &["--batch", "400", "--linger", "2ms"]);
        let first = run * 10_000;
        let (sure, unsure) = (first + random.usize(1..1500), first + random.usize(1500..3000));
        ship.write(&numbered(first..sure));
        ship.await_ack(sure - first);
        ship.write(&numbered(sure..unsure));
        ship.process.kill().unwrap();
        let last = ship
            .acks
            .by_ref()
            .last()
            .map_or(sure, |ack| first + ack.unwrap().parse::<usize>().unwrap());
        acknowledged.push(numbered(first..last));
    }
    assert!(site.command(&collector.url, &[]).output().unwrap().status.success());

    let (mut seen, mut arrived) = (HashMap::new(), String::new());
    for request in collector.rest() {
        match seen.insert(request.key(), request.body.clone()) {
            Some(body) => assert_eq!(body, request.body),
            None => arrived += request.text(),
        }
    }
    assert!(acknowledged.iter().all(|lines| arrived.contains(lines)));
}

#[cfg(unix)]
#[test]
fn a_signal_stops_it_with_the_backlog_kept() {
    for (signal, code, answer) in
        [("-TERM", 143, Answer::Silence), ("-INT", 130, Answer::Status(500))]
    {
        let (site, collector) = (Site::new(), Collector::always(answer));
        let mut ship = site.follow(&collector.url, &["--batch", "10", "--linger", "1h"]);
        ship.write(&numbered(0..25));
        ship.await_ack(25);
        collector.next();
        let _still_open = ship.process.stdin.take();
        assert!(
            Command::new("kill")
                .args([signal, &ship.process.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(ship.process.wait().unwrap().code(), Some(code));
        let said = std::io::read_to_string(ship.process.stderr.take().unwrap()).unwrap();
        assert!(said.contains("25 items are on disk"), "{said}");
        assert_eq!(site.backlog(), numbered(0..25).as_bytes());
    }
}

#[cfg(unix)]
#[test]
fn a_signal_stops_it_even_if_nobody_reads_its_output() {
    let (site, collector) = (Site::new(), Collector::accepting());
    let (_unread, mut output) = std::os::unix::net::UnixStream::pair().unwrap();
    output.set_nonblocking(true).unwrap();
    while output.write(b"x").is_ok() {}
    output.set_nonblocking(false).unwrap();
    let mut command = site.command(&collector.url, &["--ack", "--batch", "1"]);
    let mut ship =
        command.stdin(Stdio::piped()).stdout(std::os::fd::OwnedFd::from(output)).spawn().unwrap();
    let mut input = ship.stdin.take().unwrap();
    input.write_all(b"a\n").unwrap();
    collector.next();
    Command::new("kill").arg(ship.id().to_string()).status().unwrap();
    assert_eq!(ship.wait().unwrap().code(), Some(143));
}

#[test]
fn a_failing_collector_is_named_on_standard_error() {
    let (site, collector) = (Site::new(), Collector::always(Answer::Status(401)));
    let mut ship = site.follow(&collector.url, &["--batch", "1"]);
    ship.write("a\n");
    let said = BufReader::new(ship.process.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(said.contains("401 Unauthorized") && said.contains("kept"), "{said}");
}

#[test]
fn https_trusts_the_certificates_that_the_environment_names() {
    let (site, collector) = (Site::new(), Collector::secure("127.0.0.1"));
    fs::write(site.0.path().join("ca.pem"), &collector.certificate).unwrap();
    fs::write(site.0.path().join("input"), "private\n").unwrap();
    let ship = |file| {
        site.command(&collector.url, &["input"])
            .env("SSL_CERT_FILE", file)
            .env_remove("SSL_CERT_DIR")
            .output()
            .unwrap()
    };
    assert_refused(&ship("missing.pem"), "TLS needs certificate authorities");
    assert!(ship("ca.pem").status.success());
    assert_eq!(collector.bodies(), b"private\n");
}

#[test]
fn bad_input_gets_one_sentence_and_loses_nothing() {
    let (site, down) = (Site::new(), Collector::always(Answer::Silence));
    let mut first = site.follow(&down.url, &[]);
    first.write("kept\n");
    first.await_ack(1);
    assert_refused(&site.ship("x\n", &down.url, &[]), "the store store is in use");
    drop(first);
    fs::write(site.0.path().join("notes"), "some notes").unwrap();
    for (url, arguments, expected) in [
        ("localhost:1/secret", &[][..], "must start with http://"),
        (
            &down.url,
            &["--store", "missing/store"],
            "cannot open the store missing/store: No such file",
        ),
        (&down.url, &["--store", "input"], "must not be the same"),
        (&down.url, &["--store", "notes"], "notes is not a Callboard store"),
        (&down.url, &["--header", "@missing"], "cannot read missing"),
        (&down.url, &["--header", "secret"], "needs a colon"),
        (&down.url, &["--batch", "0"], "batch size must be at least 1, got 0"),
        (&down.url, &["--linger", "0s"], "must be longer than 0s"),
    ] {
        assert_refused(&site.ship("x\n", url, arguments), expected);
    }
    assert_refused(&site.command(&down.url, &["missing"]).output().unwrap(), "cannot read missing");
    assert_refused(&site.command(&down.url, &["."]).output().unwrap(), "it is a folder");
    assert_eq!(site.backlog(), b"kept\n");
}

#[test]
fn a_line_over_the_limit_is_named_and_the_lines_before_it_are_kept() {
    let longest = "x".repeat(MIB);
    for rest in [format!("{longest}y\nafter\n"), longest.repeat(8)] {
        let (site, down) = (Site::new(), Collector::always(Answer::Status(503)));
        let output = site.ship(format!("a\n\n{longest}\r\n{rest}"), &down.url, &["--linger", "1h"]);
        assert_refused(&output, "line 4 of input is over the limit of 1 MiB");
        assert!(site.backlog() == format!("a\n{longest}\n").as_bytes());
    }
}

/// A limit on file size stands in for a full disk.
#[cfg(unix)]
#[test]
fn a_write_that_fails_is_reported_and_what_was_acknowledged_is_kept() {
    let (site, down) = (Site::new(), Collector::always(Answer::Silence));
    let mut random = fastrand::Rng::with_seed(2);
    let lines: Vec<_> = (0..200_000)
        .map(|_| format!("{:032x}{:032x}\n", random.u128(..), random.u128(..)))
        .collect();
    fs::write(site.0.path().join("input"), lines.concat()).unwrap();
    let ship = site.command(&down.url, &["input", "--ack"]);
    let mut limited = Command::new("sh");
    limited
        .args(["-c", "trap '' XFSZ; ulimit -f 12000; exec \"$@\"", "sh"])
        .arg(ship.get_program())
        .args(ship.get_args());
    let output = limited.current_dir(&site.0).output().unwrap();
    assert_refused(&output, "cannot write to the store");
    let acknowledged: usize =
        str::from_utf8(&output.stdout).unwrap().lines().last().unwrap().parse().unwrap();
    assert!(site.backlog().starts_with(lines[..acknowledged].concat().as_bytes()));
}

#[test]
fn gzip_compresses_each_body() {
    let collector = Collector::accepting();
    assert!(Site::new().ship("a\nb\n", &collector.url, &["--gzip"]).status.success());
    let request = collector.next();
    let text = std::io::read_to_string(flate2::read::GzDecoder::new(&request.body[..])).unwrap();
    assert_eq!((&*text, request.headers("content-encoding")), ("a\nb\n", vec!["gzip"]));
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_larger_than_the_quota_is_shipped_within_it() {
    use std::os::unix::fs::MetadataExt;
    let (site, mut random) = (Site::new(), fastrand::Rng::with_seed(3));
    let line = |_| format!("{:032x}{:032x}\n", random.u128(..), random.u128(..));
    let (lines, store) = ((0..200_000).map(line).collect::<String>(), site.0.path().join("store"));
    // It takes one batch at a time, and each only once it has seen how large the store is.
    let collector = Collector::scripted(move |_| {
        let fits = fs::metadata(&store).unwrap().blocks() * 512 <= 7 << 20;
        Answer::Status(if fits { 200 } else { 400 })
    });
    assert_refused(&site.ship("", &collector.url, &["--quota", "1MB"]), "at least 8388608 bytes");
    assert!(site.ship(&lines, &collector.url, &["--quota", "8MiB"]).status.success());
    assert!(collector.bodies() == lines.as_bytes());
    assert!(fs::metadata(site.0.path().join("store")).unwrap().blocks() * 512 < 2 << 20);
}

#[test]
fn it_stops_when_dead_letters_have_filled_the_store() {
    let (site, collector) = (Site::new(), Collector::always(Answer::Status(400)));
    let mut random = fastrand::Rng::with_seed(3);
    let line = |_| format!("{:032x}{:032x}\n", random.u128(..), random.u128(..));
    let lines: String = (0..200_000).map(line).collect();
    let output = site.ship(lines, &collector.url, &["--quota", "8MiB"]);
    let error = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{error}");
    assert!(error.contains("dead letters leave no room") && error.contains("purge"), "{error}");
}
