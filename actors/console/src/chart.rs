//! The recent past of a figure.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use serde_json::{Value, json};

const MOST_POINTS: usize = 180;

/// The charts of one actor, by name.
#[derive(Default)]
pub(crate) struct Charts(BTreeMap<&'static str, VecDeque<(Instant, f64)>>);

impl Charts {
    pub fn add(&mut self, name: &'static str, at: Instant, value: f64) {
        let points = self.0.entry(name).or_default();
        if points.len() == MOST_POINTS {
            points.pop_front();
        }
        points.push_back((at, value));
    }

    /// The last `most` points of each chart, oldest first, as `[age in seconds, value]`.
    pub fn to_json(&self, now: Instant, most: usize) -> Value {
        let charts = self.0.iter().map(|(name, points)| {
            let recent = points.iter().skip(points.len().saturating_sub(most));
            let point = |(at, value): &(Instant, f64)| {
                json!([rounded((now - *at).as_secs_f64()), rounded(*value)])
            };
            (*name, recent.map(point).collect::<Value>())
        });
        charts.collect()
    }
}

/// To two places, which keeps the JSON short.
pub(crate) fn rounded(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}
