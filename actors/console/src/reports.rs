//! Which actors are asked for their reports, and what they last said.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use callboard_runtime::{Report, Status};

use crate::chart::Charts;
use crate::component::{Kind, number};
use crate::survey::{Survey, identity};

const MOST_ASKED: usize = 512;
/// Of one type: components, other declared actors, and other dynamic ones. One of those is enough
/// to learn whether its type is a component.
const MOST_COMPONENTS: usize = 256;
const MOST_DECLARED: usize = 64;
const MOST_DYNAMIC: usize = 1;

#[derive(Default)]
pub(crate) struct Reports {
    pub by_path: BTreeMap<Arc<str>, Asked>,
}

pub(crate) struct Asked {
    /// Its row in the latest survey.
    pub row: usize,
    actor_type: &'static str,
    /// When the question that is waiting was put.
    asked_at: Option<Instant>,
    pub latest: Option<(Instant, Report)>,
    pub kind: Option<&'static Kind>,
    pub charts: Charts,
}

impl Reports {
    /// Chooses whom to ask from now on. Asking every actor of a large tree would wake them all.
    pub fn choose(&mut self, survey: &Survey) {
        let known = self.by_path.values().filter(|asked| asked.kind.is_some());
        let component_types: HashSet<_> = known.map(|asked| asked.actor_type).collect();
        let (mut counts, mut chosen) = (HashMap::new(), Vec::new());
        for (place, row) in survey.rows.iter().enumerate() {
            let Some(name) = row.actor.actor_type.filter(|_| row.actor.status != Status::Stopped)
            else {
                continue;
            };
            let is_declared = row.spawned_under.is_none();
            // By its address, since hashing the name for each of many actors is slow.
            let (count, is_component) = counts
                .entry((name.as_ptr(), is_declared))
                .or_insert_with(|| (0, component_types.contains(name)));
            let (most, rank) = match (*is_component, is_declared) {
                (true, _) => (MOST_COMPONENTS, *count / 4),
                (false, true) => (MOST_DECLARED, *count),
                (false, false) => (MOST_DYNAMIC, *count),
            };
            // Its question stays open while it blocks, which is how it is told from those it holds up.
            if row.is_in_stall {
                chosen.push((0, place, name));
            } else if *count < most {
                chosen.push((rank, place, name));
                *count += 1;
            }
        }
        // Every type has its turn before any has many.
        chosen.sort_unstable();
        let mut before = std::mem::take(&mut self.by_path);
        for (_, row, actor_type) in chosen.into_iter().take(MOST_ASKED) {
            let path = &survey.rows[row].actor.path;
            let same = before.remove_entry(path).filter(|(old, _)| Arc::ptr_eq(old, path));
            let asked = same.map(|(_, asked)| Asked { row, ..asked }).unwrap_or_else(|| {
                let (asked_at, latest, kind, charts) = Default::default();
                Asked { row, actor_type, asked_at, latest, kind, charts }
            });
            self.by_path.insert(path.clone(), asked);
        }
    }

    /// Gives those to ask now: all that have no question waiting.
    pub fn ask(&mut self, now: Instant) -> impl Iterator<Item = Arc<str>> {
        let free = self.by_path.iter_mut().filter(|(_, asked)| asked.asked_at.is_none());
        free.map(move |(path, asked)| {
            asked.asked_at = Some(now);
            path.clone()
        })
    }

    /// Takes the answer to a question, which is `None` if the actor was not running.
    pub fn answered(&mut self, path: &str, report: Option<Report>, now: Instant) {
        let Some(asked) = self.by_path.get_mut(path) else { return };
        asked.asked_at = None;
        let Some(report) = report else { return };
        asked.kind = Kind::of(&report);
        asked.chart(&report, now);
        asked.latest = Some((now, report));
    }

    /// Since when each question has been waiting, by [`identity`].
    pub fn unanswered(&self) -> HashMap<usize, Instant> {
        let waiting = |(path, asked): (_, &Asked)| Some((identity(path), asked.asked_at?));
        self.by_path.iter().filter_map(waiting).collect()
    }
}

impl Asked {
    fn chart(&mut self, report: &Report, now: Instant) {
        let Some(kind) = self.kind else { return };
        for field in kind.charts {
            let read = |report: &Report| report.get(field).and_then(number);
            let point = read(report).and_then(|value| match kind.metric(field) {
                Some(metric) if metric.is_counter() => {
                    let (then, before) = self.latest.as_ref().filter(|(then, _)| *then < now)?;
                    Some((value - read(before)?).max(0.0) / (now - *then).as_secs_f64())
                }
                _ => Some(value),
            });
            if let Some(point) = point {
                self.charts.add(field, now, point);
            }
        }
    }
}
