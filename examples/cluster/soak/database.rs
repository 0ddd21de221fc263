//! A PostgreSQL server of the soak's own, which it may kill, pause and run out of disk.

use std::path::{Path, PathBuf};

use callboard::BoxError;
use tokio::process::Command;

use super::disk::is_root;
use super::process::finish;

const SETTINGS: [&str; 5] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    // A small log is made afresh often, and so meets a full disk as the tables do.
    "wal_recycle=off",
    "min_wal_size=2MB",
    "max_wal_size=32MB",
];

/// Makes a database in `folder` for the user `soak`, and gives the command that serves it.
pub async fn create(folder: &Path, port: u16, password: &str) -> Result<Command, BoxError> {
    std::fs::write(folder.join("password"), password)?;
    if is_root()? {
        finish(Command::new("chown").args(["-R", "postgres"]).arg(folder)).await?;
    }
    let init = "-D data -U soak -E UTF8 --no-locale --no-sync --wal-segsize 1 \
        --pwfile password --auth scram-sha-256";
    finish(command("initdb", folder)?.args(init.split_whitespace())).await?;

    let mut server = command("postgres", folder)?;
    server.args(["-D", "data", "-p", &port.to_string()]);
    server.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
    Ok(server)
}

/// One of the server's programs. It ends if the soak does, and is not run as root, which it refuses.
fn command(name: &str, folder: &Path) -> Result<Command, BoxError> {
    let mut command = Command::new("setpriv");
    if is_root()? {
        command.args(["--reuid=postgres", "--regid=postgres", "--clear-groups"]);
    }
    command.arg("--pdeathsig=QUIT").arg(program(name)).current_dir(folder);
    // Its log is read for English words.
    command.env("LC_ALL", "C");
    Ok(command)
}

/// Debian keeps the server's programs off the PATH.
fn program(name: &str) -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let programs = versions.map(|version| version.path().join("bin").join(name));
    programs.filter(|program| program.exists()).max().unwrap_or(name.into())
}
