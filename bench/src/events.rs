//! The data that the disk rows move, and where they put it.

use std::io;
use std::sync::{Arc, LazyLock};

use tempfile::TempDir;

pub type Events = Arc<[Vec<u8>]>;

/// Made only if its row is run.
pub type Input = Arc<LazyLock<Events, fn() -> Events>>;

pub fn lazy(make: fn() -> Events) -> Input {
    Arc::new(LazyLock::new(make))
}

/// 200-byte JSON events, each with a random id.
pub fn json(count: usize) -> Events {
    let mut random = fastrand::Rng::with_seed(1);
    let event = |n: usize| {
        let mut event = format!(
            r#"{{"id":"{:032x}","ts":{},"type":"page_view","user":{},"path":"/products/{}","agent":"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0"#,
            random.u128(..),
            1_800_000_000_000 + n,
            random.u32(..100_000),
            random.u32(..1000),
        );
        event.truncate(198);
        format!("{event:<198}\"}}").into_bytes()
    };
    (0..count).map(event).collect()
}

/// Items of `size` bytes that do not compress. None holds a newline.
pub fn noise(count: usize, size: usize) -> Events {
    let mut random = fastrand::Rng::with_seed(2);
    (0..count).map(|_| (0..size).map(|_| random.u8(b'!'..)).collect()).collect()
}

pub fn as_lines(events: &[Vec<u8>]) -> Vec<u8> {
    let mut text = events.join(&b'\n');
    text.push(b'\n');
    text
}

pub fn total_bytes(events: &Events) -> u64 {
    events.iter().map(|event| event.len() as u64).sum()
}

/// A folder beside this program. The system's temporary folder may be memory, where a sync is free.
pub fn scratch() -> io::Result<TempDir> {
    let program = std::env::current_exe()?;
    tempfile::tempdir_in(program.parent().unwrap_or(&program))
}
