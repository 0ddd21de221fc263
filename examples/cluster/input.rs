//! The lines to ship.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use bytes::Bytes;
use callboard::BoxError;
use callboard::space::MAX_ENTRY_BYTES;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The ledger keeps every line in memory.
const MAX_INPUT_BYTES: u64 = 1 << 30;
/// It leaves room for the rest of the line's entry.
const MAX_LINE_BYTES: usize = MAX_ENTRY_BYTES - 1024;

pub fn generate(count: u32) -> Vec<Bytes> {
    let event = |n: u32| {
        let (page, millis) =
            (["home", "search", "basket", "pay"][fastrand::usize(..4)], fastrand::u32(1..900));
        format!(
            r#"{{"event":{n},"page":"{page}","millis":{millis},"user":"{:08x}"}}"#,
            fastrand::u32(..)
        )
    };
    (1..=count).map(|n| event(n).into()).collect()
}

/// The file's lines, without their endings.
pub fn read(path: &Path) -> Result<Vec<Bytes>, BoxError> {
    let name = path.display();
    let mut text = Vec::new();
    let decoded = File::open(path).map(|file| {
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file)
    });
    let read = decoded.and_then(|file| file.take(MAX_INPUT_BYTES + 1).read_to_end(&mut text));
    if read.map_err(|error| format!("cannot read {name}: {error}"))? as u64 > MAX_INPUT_BYTES {
        return Err(format!("{name} is over this sample's limit of 1 GiB").into());
    }
    let text = Bytes::from(text);
    let lines = text.split_inclusive(|byte| *byte == b'\n').zip(1..).map(|(line, number)| {
        let line = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
        if line.len() > MAX_LINE_BYTES {
            return Err(format!("line {number} of {name} is over the limit of 4,095 KiB").into());
        }
        Ok(text.slice_ref(line))
    });
    lines.collect()
}
