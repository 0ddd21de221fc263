//! The outbox as `Inspect` sees it: its report, its lists and its actions.

use std::cmp::Reverse;
use std::time::SystemTime;

use callboard_runtime::{Arguments, BoxError, Inquiry, Report, Value};

use super::OutboxActor;
use super::letters::{Sweep, Swept};
use crate::{DeadLetter, LaneState, LaneStatus, Letters, OutboxError};

const LANES: &str = "lanes";
const DEAD_LETTERS: &str = "dead letters";
/// How much of a dead letter's items a row shows.
const SHOWN_ITEMS: usize = 3;
const SHOWN_CHARACTERS: usize = 300;

impl OutboxActor {
    pub(super) fn describe(&self) -> Report {
        self.status()
            .report()
            .field("capacity", self.room().capacity)
            .field("lanes", self.lanes.len())
            .field("lanes in trouble", self.troubles.len())
            .field("state", if self.dispatch.paused { "paused" } else { "running" })
            .field("store", &*self.queue.store().actor_path())
            .list(LANES, &["find", "order"])
            .list(DEAD_LETTERS, &["id", "lane", "export"])
            .action_with("pause", &["lane"])
            .action_with("resume", &["lane"])
            .action_with("replay", &["id", "lane"])
            .action_with("purge", &["id", "lane"])
    }

    pub(super) fn take_inquiry(&mut self, inquiry: Inquiry, now: SystemTime) {
        let outcome = match &*inquiry.name {
            LANES => self.list_lanes(&inquiry.arguments),
            "pause" | "resume" => self.switch(&inquiry.arguments, inquiry.name == "pause"),
            _ => match read_sweep(&inquiry) {
                Ok((which, sweep, export)) => {
                    let row = move |letter| {
                        if export { exported_row(letter) } else { letter_row(letter, now) }
                    };
                    let answer = move |swept| inquiry.answer(report_sweep(sweep, swept, row));
                    return self.take_sweep(which, sweep, answer);
                }
                Err(refusal) => Err(refusal),
            },
        };
        inquiry.answer(outcome);
    }

    fn switch(&mut self, arguments: &Arguments, paused: bool) -> Result<Report, BoxError> {
        let tag: Option<String> = arguments.get("lane")?;
        // Pausing would make the lane.
        if let Some(tag) = tag.as_ref().filter(|tag| !self.tags.contains_key(tag.as_str())) {
            return Err(format!("there is no lane {tag:?}").into());
        }
        self.pause(tag.map(Into::into), paused)?;
        Ok(Report::default())
    }

    fn list_lanes(&self, arguments: &Arguments) -> Result<Report, BoxError> {
        let (find, limit) = (arguments.get::<String>("find")?, arguments.limit()?);
        let found = |tag: &str| find.as_ref().is_none_or(|find| tag.contains(find));
        let slots = self.lanes.iter().map(|(_, slot)| slot).filter(|slot| found(&slot.tag));
        let mut lanes: Vec<_> = slots.map(|slot| self.lane_status(slot)).collect();
        let (start, next) = match arguments.get::<String>("order")?.as_deref() {
            None | Some("worst") => {
                lanes.sort_unstable_by(|a, b| (urgency(a), &a.tag).cmp(&(urgency(b), &b.tag)));
                let start = arguments.get("from")?.unwrap_or(0).min(lanes.len());
                (start, lanes.get(start + limit).map(|_| (start + limit).to_string()))
            }
            // Pages start at a tag, so that lanes which come and go shift no others between them.
            Some("tag") => {
                lanes.sort_unstable_by(|a, b| a.tag.cmp(&b.tag));
                let from: String = arguments.get("from")?.unwrap_or_default();
                let start = lanes.partition_point(|lane| *lane.tag < *from);
                (start, lanes.get(start + limit).map(|lane| lane.tag.to_string()))
            }
            Some(other) => return Err(format!("`order` is worst or tag, got {other:?}").into()),
        };
        let total = lanes.len();
        let rows = lanes.into_iter().skip(start).take(limit).map(lane_row);
        Ok(Report::page(rows, next).field("total", total))
    }
}

/// Ages count in tens of seconds, so that healthy lanes keep their places.
fn urgency(lane: &LaneStatus) -> impl Ord + use<> {
    let figures = &lane.figures;
    let age = figures.oldest.map_or(0, |age| age.as_secs() / 10);
    let has_failed = figures.last_error.is_some();
    let is_off = !matches!(lane.state, LaneState::Active | LaneState::Idle);
    let is_stuck = figures.pending > 0 && (has_failed || is_off);
    Reverse((is_stuck, is_stuck && has_failed, age, figures.dead > 0, is_off))
}

fn lane_row(lane: LaneStatus) -> Report {
    let mut row = Report::default()
        .field("lane", &*lane.tag)
        .field("state", format!("{:?}", lane.state).to_lowercase())
        .field("in flight", lane.in_flight)
        .field_if("next attempt", lane.next_attempt)
        .field_if("last failure", lane.last_failure);
    row.fields.extend(lane.figures.report().fields);
    row
}

/// Gives which letters are meant, what is to be done with them, and whether they are wanted whole.
fn read_sweep(
    Inquiry { name, arguments, .. }: &Inquiry,
) -> Result<(Letters, Sweep, bool), BoxError> {
    let which = match (arguments.get("id")?, arguments.get("lane")?) {
        (None, None) => Letters::All,
        (Some(id), None) => Letters::One(id),
        (None, Some(tag)) => Letters::Lane(tag),
        (Some(_), Some(_)) => return Err("give `id` or `lane`, and not both".into()),
    };
    let sweep = match &**name {
        "replay" => Sweep::Replay,
        "purge" => Sweep::Purge,
        _ => Sweep::List { from: arguments.get("from")?.unwrap_or(0), most: arguments.limit()? },
    };
    Ok((which, sweep, arguments.get("export")?.unwrap_or(false)))
}

fn report_sweep(
    sweep: Sweep,
    swept: Result<Swept, OutboxError>,
    row: impl Fn(DeadLetter) -> Report,
) -> Result<Report, BoxError> {
    let Swept { items, listed, next } = swept?;
    Ok(match sweep {
        Sweep::List { .. } => Report::page(listed.into_iter().map(row), next),
        Sweep::Replay => Report::default().field("replayed", items),
        Sweep::Purge => Report::default().field("purged", items),
    })
}

fn exported_row(letter: DeadLetter) -> Report {
    Report::default().field("id", letter.id).field("json", letter.to_json())
}

fn letter_row(letter: DeadLetter, now: SystemTime) -> Report {
    let cut = |item: String| match item.char_indices().nth(SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{}…", &item[..end]),
        None => item,
    };
    let items = letter.items_as_json().take(SHOWN_ITEMS).map(|item| cut(item).into()).collect();
    Report::default()
        .field("id", letter.id)
        .field("lane", &*letter.tag)
        .field("age", now.duration_since(letter.at).unwrap_or_default())
        .field("count", letter.count)
        .field("reason", letter.reason)
        .field_if("status", letter.status.map(u32::from))
        .field("response", letter.response)
        .field("items", Value::List(items))
}
