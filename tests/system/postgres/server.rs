//! A throwaway PostgreSQL server on loopback.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

pub const PASSWORD: &str = "open-sesame";
const MISSING: &str =
    "PostgreSQL is needed: `apt-get install postgresql`, or put pg_ctl on the PATH";

pub struct Server {
    /// It holds the server's socket, its log, and its files under `data`.
    pub folder: PathBuf,
    pub port: u16,
    /// Removes the server when its input closes, which happens however this process ends.
    sweeper: Child,
}

impl Server {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap().keep();
        std::fs::write(folder.join("password"), PASSWORD).unwrap();
        let mut sweeper = as_owner(&folder, "sh");
        let script = r#"read _; "$0" stop -D data -m immediate >/dev/null 2>&1; rm -rf "$PWD""#;
        let sweeper = sweeper.args(["-c", script]).arg(program("pg_ctl")).stdin(Stdio::piped());
        // In a group of its own, so that Ctrl-C does not end it first.
        sweeper.process_group(0);
        let sweeper = sweeper.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut server = Self { folder, port: 0, sweeper };
        let init = "-D data -U postgres -E UTF8 --no-locale --no-sync --pwfile password \
            --auth-local trust --auth-host scram-sha-256";
        server.run("initdb", init).unwrap();
        server.configure(&format!(
            "listen_addresses = '127.0.0.1'\nmax_connections = 200\nunix_socket_directories = '{}'",
            server.folder.display()
        ));
        let mut attempts = (0..5).map(|_| {
            // Below the ports that the system hands out, so that it is still free after a stop.
            server.port = fastrand::u16(10_000..32_000);
            server.configure(&format!("port = {}", server.port));
            server.control("start")
        });
        attempts.find(Result::is_ok).expect("the server did not start").unwrap();
        server
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres:{PASSWORD}@127.0.0.1:{}/postgres", self.port)
    }

    /// Adds `lines` to its settings. They count from its next start.
    pub fn configure(&self, lines: &str) {
        let path = self.folder.join("data/postgresql.conf");
        writeln!(std::fs::File::options().append(true).open(path).unwrap(), "{lines}").unwrap();
    }

    /// Runs `pg_ctl` with these words, such as `stop -m immediate`.
    pub fn control(&self, words: &str) -> Result<String, String> {
        self.run("pg_ctl", &format!("{words} -D data -l log"))
    }

    /// What `sql` gives, as text.
    pub fn sql(&self, sql: &str) -> String {
        let mut psql = Command::new(program("psql"));
        psql.args(["-XAtq", "-U", "postgres", "-p", &self.port.to_string(), "-c", sql]);
        finish(psql.arg("-h").arg(&self.folder)).unwrap()
    }

    fn run(&self, name: &str, words: &str) -> Result<String, String> {
        finish(as_owner(&self.folder, program(name)).args(words.split_whitespace()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.sweeper.wait();
    }
}

fn finish(command: &mut Command) -> Result<String, String> {
    let output = command.output().expect(MISSING);
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim().into()),
        false => Err(format!("{output:?}. {MISSING}")),
    }
}

/// From the server that is on the PATH, or else Debian's newest, which is kept off it.
fn program(name: &str) -> PathBuf {
    // Beside the real file, as the PATH may have links to only some of the programs.
    let beside_initdb =
        |folder: PathBuf| Some(folder.join("initdb").canonicalize().ok()?.with_file_name(name));
    let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap()).find_map(beside_initdb);
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let debian = versions.filter_map(|version| beside_initdb(version.path().join("bin"))).max();
    on_path.or(debian).filter(|program| program.exists()).unwrap_or(name.into())
}

/// A command in `folder`, for a user whom the server accepts. It refuses root.
fn as_owner(folder: &Path, program: impl AsRef<Path>) -> Command {
    let is_root = tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0;
    let mut command = Command::new(if is_root { "runuser" } else { "env" });
    if is_root {
        finish(Command::new("chown").args(["-R", "postgres"]).arg(folder)).unwrap();
        command.args(["-u", "postgres", "--"]);
    }
    command.arg(program.as_ref()).current_dir(folder);
    command
}
