//! The figures as metrics, in a number of series that is bounded however actors come and go.
//!
//! The facade has no way to remove a series, so the bounds hold for the console's whole life.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use callboard_runtime::Value;
use metrics::{Key, Label, Level, Metadata};

use crate::component::number;
use crate::reports::Reports;
use crate::survey::{Row, Survey};
use crate::trouble::Trouble;

/// The most values of the label `actor` in the tree's metrics, besides [`OTHER`].
const MOST_GROUPS: usize = 256;
const OTHER: &str = "other";
/// The most series that come from reports.
const MOST_REPORTED: usize = 2000;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Metric {
    pub name: &'static str,
    pub help: &'static str,
}

impl Metric {
    pub fn is_counter(&self) -> bool {
        self.name.ends_with("_total")
    }
}

const fn metric(name: &'static str, help: &'static str) -> Metric {
    Metric { name, help }
}

/// What one row adds to a metric of its group.
type Share = fn(&Row) -> u64;

static OF_GROUPS: [(Metric, Share); 8] = [
    (metric("callboard_actors", "Actors."), |row| row.actor.actor_type.is_some().into()),
    (metric("callboard_actors_in_trouble", "Actors that need attention."), |row| {
        row.trouble.is_some().into()
    }),
    (metric("callboard_actors_stuck", "Actors that are making no progress."), |row| {
        (row.trouble >= Some(Trouble::Stuck)).into()
    }),
    (metric("callboard_mailbox_depth", "Messages that are waiting."), |row| row.actor.depth),
    (metric("callboard_handled_total", "Messages given to handlers."), |row| row.gained.handled),
    (metric("callboard_unhandled_total", "Messages accepted and not handled to the end."), |row| {
        row.gained.unhandled
    }),
    (metric("callboard_restarts_total", "Restarts."), |row| row.gained.restarts),
    (metric("callboard_stalls_total", "Times that a shared thread was held too long."), |row| {
        row.gained.stalls
    }),
];
static READY: Metric = metric("callboard_ready", "1 if the system is ready, and 0 if not.");
static LEFT_OUT: Metric =
    metric("callboard_series_left_out", "Figures in reports that are past the limit on series.");
static VALUE: Metric = metric("callboard_report_value", "A number in an actor's report.");
static SECONDS: Metric = metric("callboard_report_seconds", "A time in an actor's report.");

pub(crate) struct Series {
    pub key: Key,
    pub value: f64,
    /// What a counter's source last read, which starts again from 0 if its actor does.
    reading: f64,
    /// Whether its actor still reports it.
    pub is_live: bool,
}

/// A metric, and the values of its labels `actor` and `field` if it has them.
type Name = (&'static Metric, Option<Arc<str>>, Option<String>);

#[derive(Default)]
pub(crate) struct Meters {
    /// In the order of [`OF_GROUPS`].
    groups: HashMap<Arc<str>, [u64; 8]>,
    series: BTreeMap<Name, Series>,
    reported: usize,
}

impl Meters {
    /// Adds what has happened since the last survey. Each must be given once.
    pub fn count(&mut self, survey: &Survey) {
        for figures in self.groups.values_mut() {
            let gauges = figures.iter_mut().zip(&OF_GROUPS).filter(|(_, of)| !of.0.is_counter());
            gauges.for_each(|(figure, _)| *figure = 0);
        }
        let together =
            |a: &Row, b: &Row| a.spawned_under.is_some() && a.spawned_under == b.spawned_under;
        for rows in survey.rows.chunk_by(together) {
            let Row { actor, spawned_under, .. } = &rows[0];
            let mut label = match spawned_under {
                Some(parent) => format!("{}/*", survey.rows[*parent].actor.path).into(),
                None if actor.actor_type.is_none() && actor.restarts == 0 => continue,
                None => actor.path.clone(),
            };
            if self.groups.len() >= MOST_GROUPS && !self.groups.contains_key(&label) {
                label = OTHER.into();
            }
            let figures = self.groups.entry(label).or_default();
            for row in rows {
                figures.iter_mut().zip(&OF_GROUPS).for_each(|(sum, of)| *sum += of.1(row));
            }
        }
    }

    /// Brings every series up to date.
    pub fn update(&mut self, survey: &Survey, reports: &Reports) {
        self.series.values_mut().for_each(|series| series.is_live = false);
        for (label, figures) in &self.groups {
            for ((metric, _), figure) in OF_GROUPS.iter().zip(figures) {
                set(&mut self.series, (metric, Some(label.clone()), None), *figure as f64);
            }
        }
        let mut left_out = 0.0;
        for (name, reading) in reported(survey, reports) {
            let is_new = !self.series.contains_key(&name);
            if is_new && self.reported == MOST_REPORTED {
                left_out += 1.0;
                continue;
            }
            self.reported += usize::from(is_new);
            set(&mut self.series, name, reading);
        }
        set(&mut self.series, (&LEFT_OUT, None, None), left_out);
        set(&mut self.series, (&READY, None, None), survey.unready().next().is_none().into());
    }

    /// Those of one metric come together.
    pub fn series(&self) -> impl Iterator<Item = (&'static Metric, &Series)> {
        self.series.iter().map(|((metric, ..), series)| (*metric, series))
    }

    /// Gives every series to the facade. A gauge that is gone reads 0.
    pub fn publish(&self) {
        static SOURCE: Metadata<'_> = Metadata::new("callboard", Level::INFO, None);
        metrics::with_recorder(|recorder| {
            let mut described = None;
            for (metric, Series { key, value, is_live, .. }) in self.series() {
                // Each time, since the application may install its recorder late.
                if described.replace(metric.name) != Some(metric.name) {
                    match metric.is_counter() {
                        true => metrics::describe_counter!(metric.name, metric.help),
                        false => metrics::describe_gauge!(metric.name, metric.help),
                    }
                }
                if metric.is_counter() {
                    recorder.register_counter(key, &SOURCE).absolute(*value as u64);
                } else {
                    recorder.register_gauge(key, &SOURCE).set(if *is_live { *value } else { 0.0 });
                }
            }
        });
    }
}

fn set(all: &mut BTreeMap<Name, Series>, name: Name, reading: f64) {
    let is_counter = name.0.is_counter();
    let series = all.entry(name).or_insert_with_key(|(metric, actor, field)| {
        let actor = actor.clone().map(|actor| Label::new("actor", actor));
        let field = field.clone().map(|field| Label::new("field", field));
        let key = Key::from_parts(metric.name, Vec::from_iter(actor.into_iter().chain(field)));
        Series { key, value: 0.0, reading: 0.0, is_live: false }
    });
    series.value = match is_counter {
        true if reading >= series.reading => series.value + reading - series.reading,
        true => series.value + reading,
        false => reading,
    };
    (series.reading, series.is_live) = (reading, true);
}

/// The numbers in the reports of components, and then in those of other declared actors. Groups
/// are left out, since their names may be anyone's text.
fn reported(survey: &Survey, reports: &Reports) -> Vec<(Name, f64)> {
    let mut all = Vec::new();
    for (path, asked) in &reports.by_path {
        let is_wanted = asked.kind.is_some() || survey.rows[asked.row].spawned_under.is_none();
        let Some((_, report)) = asked.latest.as_ref().filter(|_| is_wanted) else { continue };
        all.extend(report.fields.iter().filter_map(|(field, value)| {
            let (metric, field) = match (asked.kind.and_then(|kind| kind.metric(field)), value) {
                (Some(metric), _) => (metric, None),
                (None, Value::Duration(_)) => (&SECONDS, Some(field.to_string())),
                (None, Value::Count(_) | Value::Number(_)) => (&VALUE, Some(field.to_string())),
                (None, _) => return None,
            };
            Some(((metric, Some(path.clone()), field), number(value)?))
        }));
    }
    all.sort_by_key(|((_, _, field), _)| field.is_some());
    all
}
