//! The actor that takes the figures and keeps their recent past.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use callboard_runtime::{Arguments, Clock, Context, Fault, Inspect, service};
use serde_json::Value;

use crate::chart::Charts;
use crate::meters::Meters;
use crate::prometheus;
use crate::reports::Reports;
use crate::survey::Survey;
use crate::views::{Scene, View};

/// A large tree takes a while to survey. The wait for the next survey is this many times as long,
/// which holds the console to 0.25 % of a core by itself and 2 % when it is being read.
const BY_ITSELF: Pace = Pace { times_the_cost: 400, longest: Duration::from_secs(30) };
const WHEN_READ: Pace = Pace { times_the_cost: 50, longest: Duration::from_secs(10) };
/// How many declared actors have charts, and how many others that someone has looked at.
const MOST_CHARTED: usize = 256;
const MOST_FOLLOWED: usize = 32;
/// A question to a stuck actor stays open, since how long it waits says how long that is stuck.
const PATIENCE: Duration = Duration::from_secs(365 * 24 * 3600);

struct Pace {
    times_the_cost: u32,
    longest: Duration,
}

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub every: Duration,
    pub stuck_after: Duration,
}

pub(crate) struct Observer {
    settings: Settings,
    survey: Survey,
    /// How long the last survey took.
    cost: Duration,
    reports: Reports,
    meters: Meters,
    charts: HashMap<Arc<str>, Charts>,
    /// The actors that have charts because they were looked at, the latest last.
    followed: VecDeque<Arc<str>>,
}

#[service(crate = callboard_runtime)]
impl Observer {
    pub(crate) fn new(settings: Settings) -> Self {
        let (cost, reports, meters, charts, followed) = Default::default();
        let survey = Survey { at: Clock::default().now(), rows: Vec::new() };
        Self { settings, survey, cost, reports, meters, charts, followed }
    }

    pub(crate) fn inspect(&self, cx: &mut Context<Self>) -> Inspect {
        cx.inspect()
    }

    pub(crate) fn view(
        &mut self,
        view: View,
        arguments: Arguments,
        cx: &mut Context<Self>,
    ) -> Result<Value, Fault> {
        self.refresh_for_reader(cx);
        let scene = Scene {
            survey: &self.survey,
            reports: &self.reports,
            charts: &self.charts,
            console: &cx.path(),
            now: cx.clock().now(),
        };
        let json = scene.show(view, &arguments)?;
        if let (View::Actor, Some(path)) = (view, json["path"].as_str()) {
            self.follow(path);
        }
        Ok(json)
    }

    pub(crate) fn prometheus(&mut self, cx: &mut Context<Self>) -> String {
        self.refresh_for_reader(cx);
        self.meters.update(&self.survey, &self.reports);
        prometheus::render(&self.meters)
    }

    #[hook]
    fn started(&mut self, cx: &mut Context<Self>) {
        self.take_survey(cx);
        cx.every(self.settings.every, async |this, cx| this.tick(cx));
    }

    fn tick(&mut self, cx: &mut Context<Self>) {
        // Half, since ticks are not exactly a period apart.
        self.refresh(self.settings.every / 2, &BY_ITSELF, cx);
        self.meters.update(&self.survey, &self.reports);
        self.meters.publish();
        for path in self.reports.ask(cx.clock().now()) {
            let inspect = cx.inspect().within(PATIENCE);
            let answer = async move { (inspect.report(&path).await.ok(), path) };
            cx.when(answer, async |this, (report, path), cx| {
                this.reports.answered(&path, report, cx.clock().now());
            });
        }
    }

    /// Longer than a period, so that a small tree is surveyed only at its ticks.
    fn refresh_for_reader(&mut self, cx: &Context<Self>) {
        // A probe must hear of a start or a stop at once, however large the tree.
        if self.survey.rows[0].actor.status != cx.inspect().status() {
            self.take_survey(cx);
        }
        self.refresh(self.settings.every * 3 / 2, &WHEN_READ, cx);
    }

    fn refresh(&mut self, least_age: Duration, pace: &Pace, cx: &Context<Self>) {
        let due_at = (self.cost * pace.times_the_cost).min(pace.longest).max(least_age);
        if cx.clock().now() - self.survey.at >= due_at {
            self.take_survey(cx);
        }
    }

    fn take_survey(&mut self, cx: &Context<Self>) {
        let (now, stuck_after) = (cx.clock().now(), self.settings.stuck_after);
        let (root, unanswered) = (cx.inspect().snapshot(), self.reports.unanswered());
        self.survey = self.survey.next(root, now, &unanswered, stuck_after);
        self.reports.choose(&self.survey);
        self.meters.count(&self.survey);
        self.chart(now);
        self.cost = cx.clock().now() - now;
    }

    fn chart(&mut self, now: Instant) {
        let survey = &self.survey;
        let declared = survey.rows.iter().filter(|row| row.spawned_under.is_none());
        let followed = self.followed.iter().filter_map(|path| survey.find(path));
        let mut before = std::mem::take(&mut self.charts);
        for row in declared.take(MOST_CHARTED).chain(followed.map(|row| &survey.rows[row])) {
            self.charts.entry(row.actor.path.clone()).or_insert_with(|| {
                let mut charts = before.remove(&row.actor.path).unwrap_or_default();
                charts.add("rate", now, row.total.rate);
                charts.add("depth", now, row.total.depth as f64);
                charts.add("restarts", now, row.total.restarts as f64);
                charts.add("actors", now, row.total.actors as f64);
                charts
            });
        }
    }

    fn follow(&mut self, path: &str) {
        if self.charts.contains_key(path) || self.followed.iter().any(|known| **known == *path) {
            return;
        }
        if self.followed.len() == MOST_FOLLOWED {
            self.followed.pop_front();
        }
        self.followed.push_back(path.into());
    }
}
