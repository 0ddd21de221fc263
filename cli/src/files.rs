//! Files that options name.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use callboard::store::{MIN_QUOTA, Store};
use encoding_rs_io::DecodeReaderBytes;

const MOST_BYTES: u64 = 64 << 10;

/// The text of a file that is given as `@FILE`.
pub fn text(path: &str) -> Result<String, String> {
    let text = fs::File::open(path).map(|file| DecodeReaderBytes::new(file).take(MOST_BYTES + 1));
    match text.and_then(io::read_to_string) {
        Ok(text) if text.len() as u64 > MOST_BYTES => {
            Err(format!("{path} is over the limit of 64 KiB"))
        }
        read => read.map_err(|error| format!("cannot read {path}: {error}")),
    }
}

/// The store in `file`. Opening alone would make one that is missing.
pub fn existing_store(file: &Path) -> Result<Store, String> {
    let path = file.display();
    match fs::metadata(file).map(|file| file.len()) {
        Err(error) => Err(format!("cannot open the store {path}: {error}")),
        Ok(0) => Err(format!("{path} is empty, and not a Callboard store")),
        // Its own quota is not known. This one takes a reserve in proportion, and refuses no removal.
        Ok(length) => Ok(Store::at(file).quota(length.max(MIN_QUOTA))),
    }
}
