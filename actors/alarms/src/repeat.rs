//! When a recurring alarm runs next.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::time::{self, Nanos};
use crate::{Moment, ScheduleError};

const SHORTEST_PERIOD: Duration = Duration::from_millis(1);
const LONGEST_TEXT: usize = 1024;

/// How an alarm recurs.
///
/// One alarm's runs never overlap: the next is set when the listener is done with the last. Runs
/// whose time has passed by then are skipped, unless you ask to [`catch_up`](Self::catch_up).
#[derive(Clone)]
pub struct Repeat(Arc<Parsed>);

#[derive(Clone)]
struct Parsed {
    spec: Spec,
    rule: Rule,
}

#[derive(Clone)]
enum Rule {
    Every(Nanos),
    Cron(Box<Cron>, TimeZone),
}

/// What the user wrote, which is what a store keeps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spec {
    text: Text,
    catch_up: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Text {
    Every(Duration),
    Cron(String, String),
}

impl Repeat {
    /// Every `period` of elapsed time, which must be at least 1 ms. It is counted from the due time
    /// of the last run, so lateness does not add up.
    pub fn every(period: Duration) -> Result<Self, ScheduleError> {
        Self::parse(Spec { text: Text::Every(period), catch_up: false })
    }

    /// Whenever the clocks in `zone`, an IANA name such as `Europe/Paris`, match `pattern`.
    ///
    /// A pattern has five fields, six with seconds first, or seven with years last. When the clocks
    /// change, a fixed time of day runs once: at the end of a gap that swallows it, and in the first
    /// pass of a repeated hour. A pattern with `*` or `/` in its time runs whenever the clocks match.
    pub fn cron(pattern: &str, zone: &str) -> Result<Self, ScheduleError> {
        Self::parse(Spec { text: Text::Cron(pattern.into(), zone.into()), catch_up: false })
    }

    /// Makes up every missed run, one after another. After a long stop that can be very many.
    #[must_use]
    pub fn catch_up(mut self) -> Self {
        Arc::make_mut(&mut self.0).spec.catch_up = true;
        self
    }

    /// The first run later than `time`, if there is one.
    pub fn next_after(&self, time: impl Moment) -> Option<SystemTime> {
        let time = time.system_time();
        self.next_run(time, time)
    }

    /// The run that is next once the one that was due at `due` is done at `now`, if there is one.
    pub fn next_run(&self, due: impl Moment, now: impl Moment) -> Option<SystemTime> {
        let [due, now] = [due.system_time(), now.system_time()].map(time::since_epoch);
        self.following(due, now).and_then(time::checked_time)
    }

    /// The run that follows the one that was due at `due` and is done at `now`.
    pub(crate) fn following(&self, due: Nanos, now: Nanos) -> Option<Nanos> {
        // Never before `due`, so that a clock which has stepped back repeats no run.
        let after = if self.0.spec.catch_up { due } else { due.max(now) };
        let next = match &self.0.rule {
            Rule::Every(period) => due + ((after - due) / period + 1) * period,
            Rule::Cron(cron, zone) => {
                let second = i64::try_from(after.div_euclid(1_000_000_000)).ok()?;
                let after = Timestamp::from_second(second).ok()?.to_zoned_datetime(zone.clone());
                cron.find_next_occurrence(&after, false).ok()?.timestamp().as_nanosecond()
            }
        };
        time::checked_time(next).map(|_| next)
    }

    pub(crate) fn spec(&self) -> &Spec {
        &self.0.spec
    }

    pub(crate) fn parse(spec: Spec) -> Result<Self, ScheduleError> {
        let rule = match &spec.text {
            Text::Every(period) if *period < SHORTEST_PERIOD => Err(format!(
                "an alarm's period must be at least {SHORTEST_PERIOD:?}, got {period:?}"
            )),
            Text::Every(period) => Ok(Rule::Every(time::nanos(*period))),
            Text::Cron(pattern, zone) => parse_cron(pattern, zone),
        };
        Ok(Self(Arc::new(Parsed { rule: rule.map_err(ScheduleError)?, spec })))
    }
}

fn parse_cron(pattern: &str, zone: &str) -> Result<Rule, String> {
    if pattern.len() > LONGEST_TEXT {
        let length = pattern.len();
        return Err(format!("a cron pattern may have at most {LONGEST_TEXT} bytes, got {length}"));
    }
    // So that `0 1,13 * * *` is two fixed times of day, as it is for the system's cron.
    let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
    let cron = parser
        .parse(pattern)
        .map_err(|error| format!("the cron pattern {pattern:?} is not valid: {error}"))?;
    let known = TimeZone::get(zone).ok().filter(|zone| !zone.is_unknown());
    let zone = known.ok_or_else(|| {
        format!("a time zone must be an IANA name that this system knows, got {zone:?}")
    })?;
    Ok(Rule::Cron(Box::new(cron), zone))
}

impl fmt::Debug for Repeat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.spec.text {
            Text::Every(period) => write!(f, "every {period:?}"),
            Text::Cron(pattern, zone) => write!(f, "{pattern:?} in {zone}"),
        }
    }
}
