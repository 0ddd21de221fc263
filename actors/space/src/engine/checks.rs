//! The rules, and the words for breaking them, that all engines share.

use super::{Condition, Find, Put, Query, Subject, Test};
use crate::template::{MOST_CONDITIONS, MOST_OPTIONS, MOST_ORDERS};
use crate::{SpaceError, Value};

/// What an entry takes beside its own bytes: its place in a table, and in a few indexes.
const OVERHEAD: usize = 400;
const LONGEST_REASON: usize = 1 << 10;
const MOST_PARTITIONS: u16 = 1024;

/// The most types in a space.
pub const MOST_KINDS: usize = 1024;
/// The most indexed fields that a type has ever had.
pub const MOST_COLUMNS: usize = 256;
/// The most callers that wait on one engine.
pub const MOST_WATCHERS: usize = 65_536;
/// A part that has its least stops at about this many bytes.
pub const MOST_FOUND_BYTES: usize = 16 << 20;

/// Refuses a capacity or a number of partitions that makes no sense.
pub fn check_limits(capacity: u64, partitions: u16) -> Result<(), String> {
    if capacity == 0 {
        Err("the capacity must be at least 1 byte, got 0".into())
    } else if !(1..=MOST_PARTITIONS).contains(&partitions) {
        Err(format!("the partitions must be from 1 to {MOST_PARTITIONS}, got {partitions}"))
    } else {
        Ok(())
    }
}

/// As much of `why` as an entry keeps.
pub fn short_reason(why: &str) -> &str {
    &why[..why.floor_char_boundary(LONGEST_REASON)]
}

pub(crate) fn size(keys: [Option<&str>; 3], values: &[Value], payload: &[u8]) -> u64 {
    let text = |value: &Value| {
        size_of::<Value>() + if let Value::Text(text) = value { 2 * text.len() } else { 0 }
    };
    let keys: usize = keys.into_iter().flatten().map(str::len).sum();
    (OVERHEAD + keys + payload.len() + values.iter().map(text).sum::<usize>()) as u64
}

/// A limit or a rule that an engine enforces.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each is explained by its message")]
pub enum Breach<'a> {
    TooManyKinds,
    TooManyColumns,
    TooManyWatchers,
    TooManySessions,
    WrittenTwice(&'a Put),
    NeverFits { bytes: u64, capacity: u64 },
}

impl From<Breach<'_>> for SpaceError {
    fn from(breach: Breach<'_>) -> Self {
        Self::Refused(match breach {
            Breach::TooManyKinds => format!("a space may hold at most {MOST_KINDS} types"),
            Breach::TooManyColumns => {
                format!("a type may have at most {MOST_COLUMNS} indexed fields")
            }
            Breach::TooManyWatchers => {
                format!("{MOST_WATCHERS} callers are waiting on the space already")
            }
            Breach::TooManySessions => {
                format!("a cluster may have at most {} nodes", super::MOST_SESSIONS)
            }
            Breach::WrittenTwice(put) => {
                format!("the entry {} is written twice in one step", put.name())
            }
            Breach::NeverFits { bytes, capacity } => {
                format!("a write of {bytes} bytes can never fit in a capacity of {capacity}")
            }
        })
    }
}

impl Put {
    /// Its type and id, for an error.
    pub fn name(&self) -> String {
        format!("{} {:?}", self.kind, self.id)
    }

    /// What it counts for against a capacity.
    pub fn size(&self) -> u64 {
        let keys = [Some(&*self.id), self.route.as_deref(), self.group.as_deref()];
        size(keys, &self.values, &self.payload)
    }
}

impl Find {
    /// Refuses a partition that a space with this many lacks, where nothing could ever be found, and
    /// a query that no template gives.
    pub fn check(&self, partitions: u16) -> Result<(), SpaceError> {
        self.parts.iter().try_for_each(|part| part.query.check(partitions))?;
        let mut named = self.partitions.iter().flat_map(|named| named.iter());
        named.try_for_each(|partition| check_partition((*partition).into(), partitions))
    }
}

impl Query {
    /// Refuses a partition that a space with this many lacks, and a query that no template gives.
    pub fn check(&self, partitions: u16) -> Result<(), SpaceError> {
        if !self.is_within_limits() {
            let rule = format!("a query for {} is beyond the limits of a template", self.kind);
            return Err(SpaceError::Refused(rule));
        }
        self.conditions.iter().try_for_each(|condition| match condition {
            Condition::Is(Subject::Partition, Test::In(options))
                if let Some(Value::Int(greatest)) = options.last() =>
            {
                check_partition(*greatest, partitions)
            }
            _ => Ok(()),
        })
    }

    /// One from another process need not have been through a template. The work of a wait grows with
    /// the square of the tests, and an index cannot order a value that no entry may have.
    fn is_within_limits(&self) -> bool {
        let (mut tests, mut are_fit) = (0, true);
        let is_fit = |value: &Value| value.check().is_ok();
        for condition in &self.conditions {
            condition.each_test(&mut |_, test| {
                tests += 1;
                are_fit &= match test {
                    Test::In(values) => values.len() <= MOST_OPTIONS && values.iter().all(is_fit),
                    Test::Not(value) | Test::Above(value, _) | Test::Below(value, _) => {
                        is_fit(value)
                    }
                    Test::Prefix(text) | Test::Like(text) => is_fit(&Value::Text(text.clone())),
                    Test::OlderThan(_) | Test::Missing => true,
                };
            });
        }
        // A handle adds one for its partitions.
        are_fit && tests <= MOST_CONDITIONS + 1 && self.order.len() <= MOST_ORDERS
    }
}

fn check_partition(partition: i128, partitions: u16) -> Result<(), SpaceError> {
    let last = partitions - 1;
    if partition > last.into() {
        let rule = format!("the space has partitions 0 to {last}, got {partition}");
        return Err(SpaceError::Refused(rule));
    }
    Ok(())
}
