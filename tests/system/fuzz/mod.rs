//! Seeded mutations of what decoders read. The package in `fuzz/` gives the same targets to libFuzzer.
//!
//! `CALLBOARD_FUZZ_SCALE=100` makes a hundred times the rounds, and `CALLBOARD_FUZZ_SEED` other ones.

mod found;
mod mutate;
mod targets;

use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use self::targets::Target;
use crate::process::under;

/// An input that takes this long has hung, however busy the machine is.
const HANG: Duration = Duration::from_secs(120);

/// A supervisor would hide the panic of an actor.
static PANICS: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().unwrap())
}

/// In a process of its own, which a length that asks for gigabytes aborts.
fn fuzz(name: &str, rounds: u64) {
    // Written before each round, so that it is there after an abort too.
    let last_input = format!("{}/fuzz-{name}", env!("CARGO_TARGET_TMPDIR"));
    println!("the last input is in {last_input}");
    under(&["prlimit", "--data=1000000000"], || {
        let Target { samples, check, .. } = targets::named(name).unwrap();
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.lock().unwrap().push(panic.to_string());
            usual(panic);
        }));
        let (samples, alive) = (samples(), watchdog());
        for sample in &samples {
            assert!(check(sample), "a sample was refused: {}", sample.escape_ascii());
        }
        let mut random = fastrand::Rng::with_seed(setting("CALLBOARD_FUZZ_SEED", 1));
        let (rounds, mut taken) = (rounds * setting("CALLBOARD_FUZZ_SCALE", 1), 0);
        for _ in 0..rounds {
            let input = mutate::mutant(&samples, &mut random);
            std::fs::write(&last_input, &input).unwrap();
            taken += u64::from(check(&input));
            let panics = PANICS.lock().unwrap().clone();
            assert!(panics.is_empty(), "{panics:?}");
            alive.send(()).unwrap();
        }
        assert!(0 < taken && taken < rounds, "{taken} of {rounds} mutants were taken");
    });
}

/// Ends the process unless it is told now and then that rounds go on.
fn watchdog() -> Sender<()> {
    let (alive, signs) = mpsc::channel();
    std::thread::spawn(move || {
        loop {
            match signs.recv_timeout(HANG) {
                Ok(()) => {}
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => std::process::abort(),
            }
        }
    });
    alive
}

#[test]
fn a_segment_is_refused_or_survives_a_round_trip() {
    fuzz("segment", 2000);
}

#[test]
fn an_outbox_works_whatever_its_rows_say() {
    fuzz("queue", 30);
}

#[test]
fn a_store_keeps_new_writes_whatever_its_log_says() {
    fuzz("log", 30);
}

#[test]
fn a_salvaged_store_keeps_new_writes_whatever_rows_were_found() {
    fuzz("rows", 20);
}

#[test]
fn a_damaged_tree_gives_only_what_was_written() {
    fuzz("tree", 30);
}

#[test]
fn records_and_arguments_are_refused_or_survive_a_round_trip() {
    fuzz("wire", 2000);
}

#[test]
fn an_endpoint_answers_any_frames_with_good_ones() {
    fuzz("frames", 200);
}

#[test]
fn a_connection_outlives_any_native_message() {
    fuzz("native", 200);
}

#[test]
fn a_connection_outlives_any_json_rpc_message() {
    fuzz("jsonrpc", 200);
}

#[test]
fn a_template_from_the_wire_is_refused_or_finds_what_it_means() {
    fuzz("template", 2000);
}
