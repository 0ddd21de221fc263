//! The sample cluster, run as a user runs it.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

use crate::collector::{Answer, Collector};
use crate::process::example;

fn cluster(arguments: &[&str]) -> Output {
    Command::new(example("cluster")).args(arguments).output().unwrap()
}

fn run_on(text: &[u8], arguments: &[&str]) -> (String, Value) {
    let input = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&input, text).unwrap();
    let output =
        cluster(&[&["--json", "--input", input.path().to_str().unwrap()], arguments].concat());
    assert!(output.status.success(), "{output:?}");
    let story = String::from_utf8(output.stdout).unwrap();
    let mut ledger: Value = serde_json::from_str(story.lines().last().unwrap()).unwrap();
    assert!(ledger.as_object_mut().unwrap().remove("duplicates").unwrap().is_u64());
    (story, ledger)
}

#[test]
fn every_line_arrives_through_a_panic_and_a_kill_and_no_process_is_left() {
    survives_its_faults(&[]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_same_holds_on_postgresql() {
    survives_its_faults(&["--postgres", &crate::postgres::new_space()]);
}

fn survives_its_faults(arguments: &[&str]) {
    let text: String = (0..6000).map(|n| format!("line {}\n", n % 5000)).collect();
    let (story, ledger) = run_on(text.as_bytes(), arguments);
    assert_eq!(ledger, json!({"accepted": 6000, "delivered": 6000, "lost": 0, "kills": 1}));
    assert!(
        story.contains("PANIC") && story.contains("SIGKILL") && story.contains("503"),
        "{story}"
    );
    let processes: Vec<_> =
        story.lines().filter_map(|line| line.split("process ").nth(1)?.split(',').next()).collect();
    assert_eq!(processes.len(), 4);
    assert!(processes.iter().all(|id| !Path::new("/proc").join(id).exists()));
}

#[test]
fn another_collector_gets_the_lines_unchanged() {
    let collector = Collector::answering([Answer::Status(500), Answer::Close]);
    let lines: [&[u8]; 6] =
        [b"plain", b"", b"  \"quoted\"\t\\n ", b"caf\xe9 \xff", b"a\rb", b"unended"];
    let (_, ledger) = run_on(&lines.join(&b'\n'), &["--to", &collector.url]);
    assert_eq!(ledger, json!({"accepted": 6, "delivered": 6, "lost": 0, "kills": 1}));
    let bodies = collector.bodies();
    let arrived: std::collections::BTreeSet<_> =
        bodies.strip_suffix(b"\n").unwrap().split(|byte| *byte == b'\n').collect();
    assert_eq!(arrived, lines.into());
}

#[test]
fn an_empty_input_still_goes_through_the_faults() {
    assert_eq!(run_on(b"", &[]).1, json!({"accepted": 0, "delivered": 0, "lost": 0, "kills": 1}));
}

#[test]
fn bad_input_gets_one_sentence_and_a_failure() {
    for (arguments, expected) in [
        (["--to", "nowhere"], "must start with http"),
        (["--input", "missing"], "cannot read missing"),
        (["--postgres", "nowhere"], "must start with postgres://"),
    ] {
        let output = cluster(&arguments);
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && error.contains(expected) && error.lines().count() == 1,
            "{error}"
        );
    }
}

#[test]
fn watching_goes_on_with_a_console_until_it_is_stopped() {
    let input = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&input, "line\n".repeat(300)).unwrap();
    let mut sample = Command::new(example("cluster"));
    sample.args(["--watch", "--json", "--input"]).arg(input.path()).stdout(Stdio::piped());
    let mut sample = sample.spawn().unwrap();
    let mut story = BufReader::new(sample.stdout.take().unwrap()).lines().map(Result::unwrap);
    let up = story.find(|line| line.starts_with("node 1")).unwrap();
    let console = up.split_once("console at ").unwrap().1;
    story.by_ref().filter(|line| line.contains("SIGKILL")).nth(1).unwrap();

    let console = console.trim_start_matches("http://").parse().unwrap();
    let fields = |kind: &str| {
        let head = format!("GET /api/components?kind={kind}");
        let asking = crate::endpoint::send(console, &head, "");
        tokio::runtime::Runtime::new().unwrap().block_on(asking).1["rows"][0]["fields"].take()
    };
    assert!(fields("node")["node"] == "node 1" && fields("space")["available"].is_u64());
    Command::new("kill").args(["-s", "INT", &sample.id().to_string()]).status().unwrap();
    let ledger: Value = serde_json::from_str(&story.last().unwrap()).unwrap();
    assert!(sample.wait().unwrap().success());
    let rounds = ledger["kills"].as_u64().unwrap();
    assert_eq!([&ledger["accepted"], &ledger["delivered"]], [rounds * 300; 2]);
}
