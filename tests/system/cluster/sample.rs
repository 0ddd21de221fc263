//! The sample cluster, run as a user runs it.

use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::collector::{Answer, Collector};

fn cluster(arguments: &[&str]) -> Output {
    let tests = std::env::current_exe().unwrap();
    let program = tests.parent().unwrap().with_file_name("examples").join("cluster");
    Command::new(program).args(arguments).output().expect("plain `cargo test` builds the example")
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
    let text: String = (0..6000).map(|n| format!("line {}\n", n % 5000)).collect();
    let (story, ledger) = run_on(text.as_bytes(), &[]);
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
    ] {
        let output = cluster(&arguments);
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && error.contains(expected) && error.lines().count() == 1,
            "{error}"
        );
    }
}
