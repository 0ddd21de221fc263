//! The figures as JSON. Every view is bounded, however large the tree is.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use callboard_runtime::{Arguments, BoxError, Fault, Health};
use serde_json::{Value, json};

use crate::AsJson;
use crate::chart::{Charts, rounded};
use crate::component::KINDS;
use crate::reports::Reports;
use crate::survey::{Row, Survey};
use crate::trouble::{Trouble, cut};

const MOST_NAMED: usize = 20;
/// The most rows of the tree, and the most of one supervisor's children among them.
const TREE_ROWS: usize = 300;
const DECLARED_CHILDREN: usize = 40;
const DYNAMIC_CHILDREN: usize = 5;
/// How many points the chart in a row of the tree has.
const ROW_POINTS: usize = 30;

#[derive(Clone, Copy)]
pub(crate) enum View {
    Overview,
    Tree,
    Actors,
    Actor,
    Components,
    Readiness,
}

pub(crate) struct Scene<'a> {
    pub survey: &'a Survey,
    pub reports: &'a Reports,
    pub charts: &'a HashMap<Arc<str>, Charts>,
    /// The observer's path.
    pub console: &'a str,
    pub now: Instant,
}

pub(crate) fn invalid(error: impl ToString) -> Fault {
    Fault::new(400, error.to_string())
}

/// The argument `name`, which must be given.
pub(crate) fn required(arguments: &Arguments, name: &str) -> Result<String, Fault> {
    arguments.get(name).map_err(invalid)?.ok_or_else(|| invalid(format!("`{name}` is missing")))
}

/// The first `count` of `rows` in this order. It does not sort the rest.
fn first<T>(mut rows: Vec<T>, count: usize, order: impl Fn(&T, &T) -> Ordering) -> Vec<T> {
    if count < rows.len() {
        rows.select_nth_unstable_by(count, &order);
        rows.truncate(count);
    }
    rows.sort_unstable_by(order);
    rows
}

/// The page that `from` and `limit` ask for.
fn page<T>(
    all: Vec<T>,
    arguments: &Arguments,
    order: impl Fn(&T, &T) -> Ordering,
    show: impl Fn(&T) -> Value,
) -> Result<Value, BoxError> {
    let (total, from) = (all.len(), arguments.get("from")?.unwrap_or(0_usize));
    let end = from.saturating_add(arguments.limit()?);
    let rows: Value = first(all, end, order).iter().skip(from).map(show).collect();
    Ok(json!({ "rows": rows, "total": total, "next": (end < total).then(|| end.to_string()) }))
}

impl Scene<'_> {
    pub fn show(&self, view: View, arguments: &Arguments) -> Result<Value, Fault> {
        let known: &[_] = match view {
            View::Overview | View::Tree | View::Readiness => &[],
            View::Actors => &["find", "order", "from", "limit"],
            View::Actor => &["actor"],
            View::Components => &["kind", "from", "limit"],
        };
        arguments.allow(known).map_err(invalid)?;
        match view {
            View::Overview => Ok(self.overview()),
            View::Tree => Ok(self.tree()),
            View::Actors => self.actors(arguments).map_err(invalid),
            View::Actor => self.actor(&required(arguments, "actor")?),
            View::Components => self.components(arguments).map_err(invalid),
            View::Readiness => Ok(self.readiness()),
        }
    }

    fn overview(&self) -> Value {
        let rows = &self.survey.rows;
        let troubled = (0..rows.len()).filter(|row| rows[*row].trouble.is_some()).collect();
        let attention = first(troubled, MOST_NAMED, |a, b| {
            (Reverse(rows[*a].trouble), a).cmp(&(Reverse(rows[*b].trouble), b))
        });
        let mut components = BTreeMap::from_iter(KINDS.iter().map(|kind| (kind.name, 0)));
        for kind in self.reports.by_path.values().filter_map(|asked| asked.kind) {
            *components.entry(kind.name).or_default() += 1;
        }
        json!({
            "system": self.charted(&rows[0], usize::MAX),
            "ready": self.survey.unready().next().is_none(),
            "age": self.age(self.survey.at),
            "attention": Value::from_iter(attention.iter().map(|row| self.row(&rows[*row]))),
            "components": components,
            "console": self.console.rsplit_once('/').map(|(console, _)| console),
        })
    }

    /// Level by level, so that a crowded branch cannot push out the top of the tree.
    fn tree(&self) -> Value {
        let rows = &self.survey.rows;
        let (mut shown, mut parents) = (vec![0], VecDeque::from([0]));
        while let Some(parent) = parents.pop_front() {
            let (dynamic, declared) =
                self.survey.children(parent).partition(|child| rows[*child].actor.is_dynamic);
            for (children, most) in [(declared, DECLARED_CHILDREN), (dynamic, DYNAMIC_CHILDREN)] {
                let room = most.min(TREE_ROWS - shown.len());
                // Not the busiest, which would change places faster than anyone can click.
                let rank = |row: &usize| (Reverse(rows[*row].total.worst), *row);
                let children = first(children, room, |a, b| rank(a).cmp(&rank(b)));
                shown.extend(&children);
                parents.extend(children);
            }
        }
        shown.sort_unstable();
        let show = |place: usize| {
            let mut row = self.charted(&rows[place], ROW_POINTS);
            row["charts"] = Value::from_iter([("rate", row["charts"]["rate"].take())]);
            row["children"] = self.survey.children(place).count().into();
            row
        };
        json!({ "rows": Value::from_iter(shown.into_iter().map(show)) })
    }

    fn actors(&self, arguments: &Arguments) -> Result<Value, BoxError> {
        let (rows, find) =
            (&self.survey.rows, arguments.get::<String>("find")?.unwrap_or_default());
        let figure: fn(&Row) -> f64 = match arguments.get::<String>("order")?.as_deref() {
            None | Some("worst") => |_| 0.0,
            Some("depth") => |row| row.actor.depth as f64,
            Some("rate") => |row| row.rate,
            Some("restarts") => |row| row.actor.restarts as f64,
            Some(other) => {
                let rule = "`order` is worst, depth, rate or restarts";
                return Err(format!("{rule}, got {other:?}").into());
            }
        };
        let is_found = |row: &Row| row.actor.actor_type.is_some() && row.actor.path.contains(&find);
        let found = (0..rows.len()).filter(|row| is_found(&rows[*row])).collect();
        let order = |a: &usize, b: &usize| {
            figure(&rows[*b]).total_cmp(&figure(&rows[*a])).then_with(|| self.worst_first(*a, *b))
        };
        page(found, arguments, order, |row| self.row(&rows[*row]))
    }

    fn actor(&self, path: &str) -> Result<Value, Fault> {
        let row = self.survey.find(path);
        let row = row.ok_or_else(|| Fault::new(404, format!("{path}: there is no such actor")))?;
        Ok(self.charted(&self.survey.rows[row], usize::MAX))
    }

    fn components(&self, arguments: &Arguments) -> Result<Value, BoxError> {
        let wanted: Option<String> = arguments.get("kind")?;
        if let Some(name) = wanted.as_ref().filter(|name| KINDS.iter().all(|k| k.name != *name)) {
            let names = KINDS.each_ref().map(|kind| kind.name).join(", ");
            return Err(format!("`kind` is one of {names}, got {name:?}").into());
        }
        let all = self.reports.by_path.values().filter_map(|asked| {
            let kind = asked.kind.filter(|kind| wanted.as_ref().is_none_or(|w| w == kind.name))?;
            Some((asked, kind.name, asked.latest.as_ref()?))
        });
        page(
            all.collect(),
            arguments,
            |a, b| a.0.row.cmp(&b.0.row),
            |(asked, kind, (at, report))| {
                let mut row = self.row(&self.survey.rows[asked.row]);
                (row["kind"], row["fields"]) = (json!(kind), json!(AsJson(report)));
                row["age"] = self.age(*at);
                row["charts"] = asked.charts.to_json(self.now, usize::MAX);
                row
            },
        )
    }

    fn readiness(&self) -> Value {
        let unready = self.survey.unready().take(MOST_NAMED).map(|row| self.row(row));
        let unready: Vec<_> = unready.collect();
        json!({ "ready": unready.is_empty(), "waiting_for": unready })
    }

    fn worst_first(&self, a: usize, b: usize) -> Ordering {
        let [one, other] = [a, b].map(|row| &self.survey.rows[row].total);
        let by_trouble = (other.worst, other.depth).cmp(&(one.worst, one.depth));
        by_trouble.then(other.rate.total_cmp(&one.rate)).then(a.cmp(&b))
    }

    fn charted(&self, row: &Row, points: usize) -> Value {
        let (mut json, charts) = (self.row(row), self.charts.get(&row.actor.path));
        json["charts"] = charts.map_or(json!({}), |charts| charts.to_json(self.now, points));
        json
    }

    /// A supervisor's figures are those of its whole subtree.
    fn row(&self, row: &Row) -> Value {
        let Row { actor, total, .. } = row;
        let health = match actor.health {
            Health::Good => "good",
            Health::Degraded(_) => "degraded",
            Health::Failing(_) => "failing",
        };
        json!({
            "path": *actor.path,
            "type": actor.actor_type,
            "dynamic": actor.is_dynamic,
            "status": format!("{:?}", actor.status).to_lowercase(),
            "health": health,
            "trouble": row.trouble.map(Trouble::name),
            "why": row.trouble.map(|trouble| trouble.why(row, self.survey.at)),
            "actors": total.actors,
            "in_trouble": total.in_trouble,
            "worst": total.worst.map(Trouble::name),
            "depth": total.depth,
            "rate": rounded(total.rate),
            "restarts": total.restarts,
            "handled": actor.handled,
            "unhandled": actor.unhandled,
            "stalls": actor.stalls,
            "last_failure": actor.last_failure.as_ref().map(|reason| cut(reason.to_string())),
            "failed_ago": actor.failed_at.map(|at| self.age(at)),
        })
    }

    fn age(&self, since: Instant) -> Value {
        json!({ "seconds": rounded((self.now - since).as_secs_f64()) })
    }
}
