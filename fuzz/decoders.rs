//! Gives libFuzzer the target of the system tests that `CALLBOARD_FUZZ_TARGET` names.

#![no_main]

#[path = "../tests/system/fuzz/targets/mod.rs"]
mod targets;

use std::sync::LazyLock;

use crate::targets::Target;

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("CALLBOARD_FUZZ_TARGET").unwrap_or_default();
    targets::named(&name).expect("CALLBOARD_FUZZ_TARGET must name a target")
});

/// Puts the target's samples in the corpus, which is the first argument that is not an option.
fn sow() {
    let corpus = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let Some(corpus) = corpus.filter(|corpus| std::path::Path::new(corpus).is_dir()) else { return };
    for (number, sample) in (TARGET.samples)().iter().enumerate() {
        std::fs::write(format!("{corpus}/sample-{number}"), sample).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: sow(), |input: &[u8]| {
    (TARGET.check)(input);
});
