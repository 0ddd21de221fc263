//! A short soak of the sample cluster. It is too short to judge memory by.

use std::process::Command;

use crate::process::example;

#[test]
fn a_soak_of_the_embedded_engine_loses_nothing() {
    loses_nothing(&[]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_soak_of_postgresql_loses_nothing() {
    loses_nothing(&["--postgres"]);
}

/// The seed kills the hub, pauses a node and stops the collector. A full disk takes too long to hit.
fn loses_nothing(arguments: &[&str]) {
    let mut soak = Command::new(example("cluster"));
    let output = soak.args(["soak", "--seed", "4750", "--faults", "3"]).args(arguments).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{output:?}");
    let story = String::from_utf8(output.stdout).unwrap();
    let figure = |name: &str| -> u64 {
        let row = story.lines().find_map(|line| line.strip_prefix("  ")?.strip_prefix(name));
        row.unwrap().trim().parse().unwrap()
    };
    assert_eq!([figure("in all"), figure("lost")], [3, 0], "{story}");
    assert!(figure("accepted") > 0 && figure("delivered") == figure("accepted"), "{story}");
    // Where no disk can be made, the seed deals other faults.
    assert!(figure("hub killed") > 0 || story.contains("left out"), "{story}");
}
