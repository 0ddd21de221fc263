//! Small disks that can be filled: each is a tmpfs that only this run sees.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use callboard::BoxError;
use tempfile::TempDir;
use tokio::process::Command;

use super::process::finish;

/// Set in the process that has its own mount namespace.
const ENTERED: &str = "CALLBOARD_SOAK_NAMESPACE";

/// Starts this program over in a mount namespace of its own, unless it is in that already.
pub fn enter_namespace() -> Result<(), BoxError> {
    if std::env::var_os(ENTERED).is_some() {
        return Ok(());
    }
    // Any other user may mount only within a user namespace.
    let as_user: &[&str] = if is_root()? { &[] } else { &["--map-current-user", "--keep-caps"] };
    let unshare = || {
        let mut command = std::process::Command::new("unshare");
        command.arg("--mount").args(as_user);
        command
    };
    let trial = unshare().args(["mount", "-t", "tmpfs", "soak"]).arg(std::env::temp_dir()).output();
    let trial = trial.map_err(|error| format!("cannot run unshare: {error}"))?;
    if !trial.status.success() {
        return Err(String::from_utf8_lossy(&trial.stderr).trim().into());
    }
    let mut again = unshare();
    again.arg(std::env::current_exe()?).args(std::env::args_os().skip(1));
    Err(again.env(ENTERED, "1").exec().into())
}

pub fn is_root() -> io::Result<bool> {
    Ok(std::fs::metadata("/proc/self")?.uid() == 0)
}

pub struct Disk {
    folder: TempDir,
    is_mounted: bool,
}

impl Disk {
    /// Without a size it is a plain folder, which must not be filled.
    pub async fn new(mebibytes: Option<u32>) -> Result<Self, BoxError> {
        let folder = tempfile::tempdir()?;
        if let Some(size) = mebibytes {
            let options = format!("size={size}m,mode=700");
            let mut mount = Command::new("mount");
            finish(mount.args(["-t", "tmpfs", "-o", &options, "soak"]).arg(folder.path())).await?;
        }
        Ok(Self { folder, is_mounted: mebibytes.is_some() })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Takes all the room that there is now.
    pub async fn fill(&self) -> io::Result<()> {
        assert!(self.is_mounted, "only a disk of this run's own may be filled");
        let mut ballast = File::options().create(true).append(true).open(self.ballast())?;
        let filling = tokio::task::spawn_blocking(move || {
            let block = vec![0; 1 << 20];
            loop {
                match ballast.write_all(&block) {
                    Ok(()) => {}
                    Err(error) if error.kind() == ErrorKind::StorageFull => return Ok(()),
                    Err(error) => return Err(error),
                }
            }
        });
        filling.await?
    }

    pub fn free(&self) -> io::Result<()> {
        std::fs::remove_file(self.ballast())
    }

    fn ballast(&self) -> PathBuf {
        self.path().join("ballast")
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        if self.is_mounted {
            // So that the folder can be removed.
            let _ = std::process::Command::new("umount").arg("--lazy").arg(self.path()).output();
        }
    }
}
