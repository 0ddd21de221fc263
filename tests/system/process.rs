//! Running a test, or an example, in a process of its own.

use std::path::PathBuf;
use std::process::Command;

/// Runs the calling test's `body` in a process of its own, for what is global to a process.
pub fn in_own_process(body: impl FnOnce()) {
    under(&["env"], body);
}

/// The same, in a process that the command `wrapper` starts.
pub fn under(wrapper: &[&str], body: impl FnOnce()) {
    const MARK: &str = "CALLBOARD_TEST_ALONE";
    if std::env::var_os(MARK).is_some() {
        return body();
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(wrapper[0]);
    command.args(&wrapper[1..]).arg(std::env::current_exe().unwrap());
    let output =
        command.args(["--exact", &test, "--include-ignored"]).env(MARK, "1").output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains(" 1 passed"), "{printed}{output:?}");
}

/// The program of an example, which plain `cargo test` builds.
pub fn example(name: &str) -> PathBuf {
    let tests = std::env::current_exe().unwrap();
    let mut places = tests.ancestors().map(|folder| folder.join("examples").join(name));
    places.find(|program| program.is_file()).expect("plain `cargo test` builds the example")
}
