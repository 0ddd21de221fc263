//! A file of each format version, which every later release must read.
//!
//! To add one, raise the store's version and run the tests with `CALLBOARD_WRITE_FORMAT=1`. That
//! writes each file for today's version that is missing. Never replace one.

use std::fs;
use std::path::Path;

use lz4_flex::block::{compress_prepend_size, decompress_size_prepended};

/// The kept files of `component`. There must be one of the version that `today` has.
pub fn kept(component: &str, today: &[u8]) -> Vec<Vec<u8>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/system").join(component);
    let newest = folder.join(format!("formats/version-{}.lz4", today[16]));
    if std::env::var_os("CALLBOARD_WRITE_FORMAT").is_some() && !newest.exists() {
        fs::write(&newest, compress_prepend_size(today)).unwrap();
    }
    assert!(newest.exists(), "{} is missing", newest.display());
    let files = fs::read_dir(folder.join("formats")).unwrap();
    let unpack = |packed: Vec<u8>| decompress_size_prepended(&packed).unwrap();
    files.map(|file| unpack(fs::read(file.unwrap().path()).unwrap())).collect()
}
