//! Prometheus's text format.

use crate::meters::{Meters, Metric};

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(crate) fn render(meters: &Meters) -> String {
    let (mut text, mut described) = (String::new(), None);
    for (metric, series) in meters.series().filter(|(_, series)| series.is_live) {
        let Metric { name, help } = metric;
        if described.replace(name) != Some(name) {
            let kind = if metric.is_counter() { "counter" } else { "gauge" };
            text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        }
        let labels = series.key.labels().map(|label| {
            let value = label.value().replace('\\', r"\\").replace('"', r#"\""#);
            format!("{}=\"{}\"", label.key(), value.replace('\n', r"\n"))
        });
        text += &match Vec::from_iter(labels).join(",") {
            none if none.is_empty() => format!("{name} {}\n", series.value),
            labels => format!("{name}{{{labels}}} {}\n", series.value),
        };
    }
    text
}
