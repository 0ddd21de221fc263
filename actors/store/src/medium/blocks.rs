//! Counting, taking and giving back a file's blocks, where the system can.

use std::fs::File;
use std::io;
use std::ops::Range;

pub(super) fn used(file: &File) -> io::Result<Option<u64>> {
    let _metadata = file.metadata()?;
    #[cfg(unix)]
    return Ok(Some(std::os::unix::fs::MetadataExt::blocks(&_metadata) * 512));
    #[cfg(not(unix))]
    Ok(None)
}

/// Takes blocks for `range` without writing them. `false` means that the system cannot.
pub(super) fn allocate(file: &File, range: Range<u64>) -> io::Result<bool> {
    fallocate(file, range, false)
}

/// Gives back the blocks of `range`. `false` means that the system cannot.
pub(super) fn punch(file: &File, range: Range<u64>) -> io::Result<bool> {
    fallocate(file, range, true)
}

#[cfg(target_os = "linux")]
fn fallocate(file: &File, range: Range<u64>, punch: bool) -> io::Result<bool> {
    use rustix::fs::FallocateFlags as Flags;
    use rustix::io::{Errno, retry_on_intr};

    let flags = if punch { Flags::PUNCH_HOLE | Flags::KEEP_SIZE } else { Flags::empty() };
    let length = range.end - range.start;
    match retry_on_intr(|| rustix::fs::fallocate(file, flags, range.start, length)) {
        Ok(()) => Ok(true),
        Err(Errno::OPNOTSUPP | Errno::NOSYS) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

#[cfg(not(target_os = "linux"))]
fn fallocate(_: &File, _: Range<u64>, _: bool) -> io::Result<bool> {
    Ok(false)
}
