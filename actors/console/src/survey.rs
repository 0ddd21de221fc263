//! The whole tree at one moment, compared with the moment before.

use std::collections::HashMap;
use std::iter;
use std::sync::Arc;
use std::time::{Duration, Instant};

use callboard_runtime::{Health, Snapshot, Status};

use crate::trouble::Trouble;

pub(crate) struct Survey {
    pub at: Instant,
    /// Parents first, so a subtree is a slice and the root is row 0.
    pub rows: Vec<Row>,
}

/// One actor or supervisor.
pub(crate) struct Row {
    /// Without its children.
    pub actor: Snapshot,
    /// How many rows its subtree has, itself included.
    pub span: usize,
    /// If it is dynamic or under something that is, the row of the declared supervisor above that.
    pub spawned_under: Option<usize>,
    pub gained: Gained,
    /// Messages a second.
    pub rate: f64,
    /// Whether messages were waiting at the last survey too.
    pub stays_queued: bool,
    /// Since when it has had a message or a question waiting, and taken none.
    pub still_since: Option<Instant>,
    pub stalled_at: Option<Instant>,
    /// Whether it has made no progress since it stalled.
    pub is_in_stall: bool,
    pub trouble: Option<Trouble>,
    pub total: Totals,
}

/// By how much an actor's counts have risen since the last survey.
#[derive(Clone, Copy)]
pub(crate) struct Gained {
    pub handled: u64,
    pub unhandled: u64,
    pub restarts: u64,
    pub stalls: u64,
}

/// The figures of a whole subtree.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub actors: usize,
    pub depth: u64,
    pub rate: f64,
    pub restarts: u64,
    pub in_trouble: usize,
    pub worst: Option<Trouble>,
}

impl Totals {
    fn add(&mut self, other: Self) {
        self.actors += other.actors;
        self.depth += other.depth;
        self.rate += other.rate;
        self.restarts += other.restarts;
        self.in_trouble += other.in_trouble;
        self.worst = self.worst.max(other.worst);
    }
}

/// Tells one actor from any other, even a later one with its name: each has a path of its own in
/// memory. It holds only while that path is kept.
pub(crate) fn identity(path: &Arc<str>) -> usize {
    Arc::as_ptr(path).addr()
}

struct Surveyor<'a> {
    survey: Survey,
    before: &'a Survey,
    /// The rows of `before`. It is made only if the tree has changed shape.
    moved: Option<HashMap<usize, &'a Row>>,
    unanswered: &'a HashMap<usize, Instant>,
    stuck_after: Duration,
}

impl Survey {
    /// The survey after this one. `unanswered` says, by [`identity`], since when actors have had a question waiting.
    pub fn next(
        &self,
        root: Snapshot,
        at: Instant,
        unanswered: &HashMap<usize, Instant>,
        stuck_after: Duration,
    ) -> Self {
        let (survey, before) = (Self { at, rows: Vec::with_capacity(self.rows.len()) }, self);
        let mut surveyor = Surveyor { survey, before, moved: None, unanswered, stuck_after };
        surveyor.add(root, None);
        surveyor.survey
    }

    pub fn find(&self, path: &str) -> Option<usize> {
        self.rows.iter().position(|row| *row.actor.path == *path)
    }

    pub fn children(&self, parent: usize) -> impl Iterator<Item = usize> {
        let end = parent + self.rows[parent].span;
        let within = move |child: usize| (child < end).then_some(child);
        iter::successors(within(parent + 1), move |child| within(child + self.rows[*child].span))
    }

    /// Those that keep the system from being ready. Dynamic children come and go, and one that
    /// fails is no reason to turn everyone's requests away, unless it is blocking the others.
    pub fn unready(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|Row { actor, spawned_under, trouble, .. }| {
            let is_down = !matches!(actor.status, Status::Running | Status::Stopped);
            *trouble == Some(Trouble::Blocking)
                || (spawned_under.is_none()
                    && (is_down || matches!(actor.health, Health::Failing(_))))
        })
    }
}

impl<'a> Surveyor<'a> {
    fn add(&mut self, mut actor: Snapshot, spawned_under: Option<usize>) -> Totals {
        let (place, children) = (self.survey.rows.len(), std::mem::take(&mut actor.children));
        let row = self.compare(actor, spawned_under);
        let mut total = row.total;
        self.survey.rows.push(row);
        for child in children {
            let under = spawned_under.or(child.is_dynamic.then_some(place));
            total.add(self.add(child, under));
        }
        let span = self.survey.rows.len() - place;
        (self.survey.rows[place].span, self.survey.rows[place].total) = (span, total);
        total
    }

    fn earlier(&mut self, actor: &Snapshot) -> Option<&'a Row> {
        let (rows, id) = (&self.before.rows, identity(&actor.path));
        let in_place = rows.get(self.survey.rows.len());
        in_place.filter(|row| identity(&row.actor.path) == id).or_else(|| {
            let index = || rows.iter().map(|row| (identity(&row.actor.path), row)).collect();
            self.moved.get_or_insert_with(index).get(&id).copied()
        })
    }

    fn compare(&mut self, actor: Snapshot, spawned_under: Option<usize>) -> Row {
        let (now, earlier) = (self.survey.at, self.earlier(&actor));
        let gain = |count: fn(&Snapshot) -> u64| {
            count(&actor).saturating_sub(earlier.map_or(0, |row| count(&row.actor)))
        };
        let gained = Gained {
            handled: gain(|actor| actor.handled),
            unhandled: gain(|actor| actor.unhandled),
            restarts: gain(|actor| actor.restarts),
            stalls: gain(|actor| actor.stalls),
        };
        let rate = match self.before.rows.is_empty() {
            true => 0.0,
            false => gained.handled as f64 / (now - self.before.at).as_secs_f64(),
        };
        // Time spent starting is not time spent stuck.
        let unmoved = earlier.filter(|row| gained.handled == 0 && row.actor.status == actor.status);
        let queued_since =
            (actor.depth > 0).then(|| unmoved.and_then(|row| row.still_since).unwrap_or(now));
        let asked_at = self.unanswered.get(&identity(&actor.path)).copied();
        let still_since = queued_since.into_iter().chain(asked_at).min();
        let mut row = Row {
            span: 1,
            spawned_under,
            gained,
            rate,
            stays_queued: actor.depth > 0 && earlier.is_some_and(|row| row.actor.depth > 0),
            still_since,
            stalled_at: (gained.stalls > 0).then_some(now).or(earlier.and_then(|r| r.stalled_at)),
            is_in_stall: gained.stalls > 0
                || unmoved.is_some_and(|row| row.is_in_stall && still_since.is_some()),
            trouble: None,
            total: Totals::default(),
            actor,
        };
        row.trouble = Trouble::of(&row, now, self.stuck_after);
        row.total = Totals {
            actors: row.actor.actor_type.is_some().into(),
            depth: row.actor.depth,
            rate,
            restarts: row.actor.restarts,
            in_trouble: row.trouble.is_some().into(),
            worst: row.trouble,
        };
        row
    }
}
