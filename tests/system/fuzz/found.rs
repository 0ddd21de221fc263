//! Inputs that once showed a fault.

use serde_json::{Value, json};

use super::targets::{SEPARATOR, named, pack};

/// Says whether the target takes its first sample with `more` parts after it.
fn takes_sample_with(target: &str, more: &[&[u8]]) -> bool {
    let target = named(target).unwrap();
    (target.check)(&[&[&(target.samples)()[0][..]], more].concat().join(SEPARATOR))
}

/// The head of the store's own row, as of a late commit.
const STATE: &[u8] = b"\x09\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

#[test]
fn a_row_that_nests_without_end_does_not_overflow_the_stack() {
    let deep = [&b"\x81\xa7unknown"[..], &[0x91; 5000]].concat();
    assert!(takes_sample_with("rows", &[STATE, &deep]));
    assert!(takes_sample_with("queue", &[b"q\0\0\0\0\0\0\0\0", &deep]));
}

#[test]
fn an_outbox_passes_over_keys_that_are_not_its_own() {
    for key in ["apple", "door", "invoice number 7", "name"] {
        assert!(takes_sample_with("queue", &[key.as_bytes(), b"a value"]), "{key}");
    }
    assert!(takes_sample_with("queue", &[b"ik_lead\0", b""]));
}

#[test]
fn a_store_with_no_commit_numbers_left_is_refused() {
    let last = u64::MAX.to_le_bytes();
    assert!(!takes_sample_with("log", &[&[&last[..], &[0; 8], b"\x90"].concat()]));
    assert!(!takes_sample_with("rows", &[STATE, &state(json!({"checkpoint": u64::MAX}))]));
}

/// The store's own row, with these `fields` changed.
fn state(fields: Value) -> Vec<u8> {
    let mut state =
        json!({"checkpoint": 9, "rows": 5, "charged": 0, "damaged": 0, "acknowledged": 0});
    state.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    pack(&state)
}

#[test]
fn a_row_with_impossible_counts_is_taken_for_damaged() {
    for counts in [json!({"damaged": u64::MAX}), json!({"acknowledged": 1})] {
        assert!(takes_sample_with("rows", &[STATE, &state(counts)]));
    }
    let letter = json!([u64::MAX, 1, 1, 1, 1, "key", "reason", null, ""]);
    assert!(takes_sample_with("queue", &[b"d\0\0\0\0\0\0\0\x07", &pack(&letter)]));
}

#[test]
fn a_query_beyond_the_limits_of_a_template_is_refused() {
    let finds_any = |conditions: Vec<Value>| {
        let query = json!(["Item", [], conditions, [[{"Field": "name"}, false]]]);
        let find = json!([[[query, 1, 20]], "Read", null, null, null]);
        (named("template").unwrap().check)(&pack(&find))
    };
    let below = |text| json!({"Is": [{"Field": "name"}, {"Below": [{"t": text}, false]}]});
    assert!(finds_any(vec![below("b"); 256]));
    assert!(!finds_any(vec![below("b"); 300]));
    assert!(!finds_any(vec![below("a\0\0")]));
}

#[test]
fn a_row_that_disagrees_with_its_key_harms_no_other_item() {
    let target = named("queue").unwrap();
    let sample = (target.samples)().remove(0);
    let changed = |old: &[u8], new: &[u8]| {
        let at = memchr::memmem::rfind(&sample, old).unwrap();
        [&sample[..at], new, &sample[at + old.len()..]].concat()
    };
    // The bounds of items 4 and 5 claim billions.
    assert!((target.check)(&changed(b"\x94\x04\x02", b"\x94\x04\xce\xff\xff\xff\xff")));
    // The last segment claims to start far on. Its item is lost, and the check is that a new one is not.
    let mut far = sample.clone();
    far[memchr::memmem::rfind(&sample, b"CBSEGMT1").unwrap() + 27] = 0xff;
    assert!(!(target.check)(&far));
}
