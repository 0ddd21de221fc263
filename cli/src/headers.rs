//! The option `--header`.

use std::fs;
use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytes;

const MOST_BYTES: u64 = 64 << 10;

/// The names and values in these options, each of which is `Name: value` or `@FILE`.
pub fn read(options: &[String]) -> Result<Vec<(String, String)>, String> {
    let mut lines = Vec::new();
    for option in options {
        match option.strip_prefix('@') {
            None => lines.push(option.clone()),
            Some(path) => {
                let text = read_file(path)?;
                lines.extend(text.lines().filter(|line| !line.trim().is_empty()).map(Into::into));
            }
        }
    }
    let split = |line: &String| {
        // The text is not repeated, as it may be a credential.
        let (name, value) =
            line.split_once(':').ok_or("a --header needs a colon, as in 'Name: value'")?;
        Ok((name.trim().into(), value.trim().into()))
    };
    lines.iter().map(split).collect()
}

fn read_file(path: &str) -> Result<String, String> {
    let text = fs::File::open(path).map(|file| DecodeReaderBytes::new(file).take(MOST_BYTES + 1));
    match text.and_then(io::read_to_string) {
        Ok(text) if text.len() as u64 > MOST_BYTES => {
            Err(format!("the headers in {path} are over the limit of 64 KiB"))
        }
        read => read.map_err(|error| format!("cannot read {path}: {error}")),
    }
}
