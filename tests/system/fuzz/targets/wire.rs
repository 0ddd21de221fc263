//! The records of the native protocol, and arguments in each of their forms.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use callboard::bundle::wire::pack::Reader;
use callboard::bundle::wire::{Arguments, Encode, Format, Method, Raw, Remote as _};
use callboard::endpoint::protocol::{self, Record};
use callboard::prelude::*;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::pack;

/// It has no end to its depth, so only the decoder's limit guards the stack.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    Dot,
    Line(i64, Option<String>),
    Group { parts: Vec<Shape>, names: BTreeMap<String, u8> },
}

pub struct Desk;

#[service(remote)]
impl Desk {
    pub fn draw(&self, shape: Shape, times: Option<u8>) -> (Shape, Option<u8>) {
        (shape, times)
    }

    pub fn echo(&self, value: serde_json::Value) -> serde_json::Value {
        value
    }

    pub fn count(&self, to: u8) -> Streaming<u8> {
        Streaming::iter(0..to)
    }
}

pub fn arguments() -> serde_json::Value {
    let parts = json!(["Dot", {"Line": [-3, "é\n"]}]);
    json!({"shape": {"Group": {"parts": parts, "names": {"a": 1}}}, "times": 2})
}

/// What a client sends.
pub fn native_samples() -> Vec<Vec<u8>> {
    let terms = json!({"timeout": 5000, "trace": "00-ab", "headers": {"x-tenant": "t"}});
    let stream = [json!([0, 3, "desk", "count", [9], null]), json!([2, 3, 10]), json!([3, 3])];
    vec![
        pack(&json!([0, 1, "desk", "draw", arguments(), terms])),
        pack(&json!([1, 2, "desk", "echo", [[1.5, true, 70_000, {"k": null}]], null, "extra"])),
        stream.iter().flat_map(pack).collect(),
    ]
}

pub fn samples() -> Vec<Vec<u8>> {
    let answers = [
        json!([4, 1, arguments()["shape"]]),
        json!([5, 1, "service", 409, "taken", {"why": 1}]),
        json!([6, 2]),
        json!([7, 2, "Dot"]),
        json!([8, 2]),
    ];
    let others =
        [answers.iter().flat_map(pack).collect(), arguments().to_string().into(), b"Dot".into()];
    native_samples().into_iter().chain(others).collect()
}

pub fn check(input: &[u8]) -> bool {
    check_extent(input);
    let is_good_text = str::from_utf8(input).is_ok_and(check_text);
    check_records(input) || is_good_text
}

/// The reader, which only skips, must agree with a real decoder on where a value ends.
fn check_extent(input: &[u8]) {
    let Ok(value) = Reader(input).value() else { return };
    let mut rest = input;
    if rmp_serde::from_read::<_, IgnoredAny>(&mut rest).is_ok() {
        assert_eq!(value.len() + rest.len(), input.len());
    }
}

fn check_records(input: &[u8]) -> bool {
    let mut reader = Reader(input);
    while !reader.0.is_empty() {
        match protocol::read(&mut reader) {
            Ok((_, Record::Call { arguments, .. })) => {
                take_arguments(|given| given.fill_pack(arguments).is_ok());
            }
            Ok((_, Record::Answer(value) | Record::Item(value))) => {
                Raw::Pack(value).decode().iter().for_each(round_trip);
            }
            Ok(_) => {}
            Err(_) => return false,
        }
    }
    true
}

fn check_text(text: &str) -> bool {
    let texts = Raw::Texts(text.split(',').map(str::to_owned).collect());
    if let Ok(list) = texts.decode::<Vec<String>>() {
        assert_eq!(list.join(","), text);
    }
    if let Ok(number) = texts.decode::<Option<i64>>() {
        assert_eq!(number, text.parse().ok());
    }
    take_arguments(|given| given.fill_json(text).is_ok())
        | take_arguments(|given| given.set(0, texts).is_ok())
}

fn take_arguments<'a>(fill: impl FnOnce(&mut Arguments<'a>) -> bool) -> bool {
    static METHODS: LazyLock<Vec<Method>> = LazyLock::new(DeskMessage::methods);
    let mut given = Arguments::new("draw", &METHODS[0]);
    fill(&mut given)
        && given.take::<Option<u8>>(1).is_ok()
        && given.take(0).inspect(round_trip).is_ok()
}

fn round_trip(shape: &Shape) {
    let mut bytes = Vec::new();
    shape.encode(Format::Pack, &mut bytes).unwrap();
    assert_eq!(Raw::Pack(&bytes).decode::<Shape>().as_ref(), Ok(shape));
}
