//! What a template asks of an entry. Every condition has a plain counterpart in SQL.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Value;
use crate::engine::Query;

/// What a condition or an order looks at.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Subject {
    /// An indexed field.
    Field(Cow<'static, str>),
    /// The entry's partition, as a whole number.
    Partition,
    /// When it was last written, by the engine's clock.
    Written,
}

/// A test of one value. A missing value, or one of another kind, passes none but `Missing`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Test {
    /// It equals one of these.
    In(Vec<Value>),
    /// It differs from this.
    Not(Value),
    /// It is greater, or also equal if the flag is set.
    Above(Value, bool),
    /// It is less, or also equal if the flag is set.
    Below(Value, bool),
    /// It is text that starts with this.
    Prefix(String),
    /// It is text that fits this pattern, where `%` is any text, `_` any one character, and `\`
    /// makes the next character plain.
    Like(String),
    /// It is a time at least this long ago.
    OlderThan(Duration),
    /// It is missing.
    Missing,
}

/// A condition on an entry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Condition {
    /// Its id is this.
    Id(String),
    /// One of its values passes a test.
    Is(Subject, Test),
    /// All the conditions of at least one of these lists hold.
    Either(Vec<Vec<Condition>>),
}

impl Test {
    /// `now` is in Unix microseconds.
    pub(crate) fn passes(&self, value: &Value, now: i64) -> bool {
        let compared = |other| value.compare(other);
        match (self, value) {
            (Self::In(options), _) => {
                options.iter().any(|option| compared(option).is_some_and(|order| order.is_eq()))
            }
            (Self::Not(other), _) => compared(other).is_some_and(|order| order.is_ne()),
            (Self::Above(other, or_equal), _) => {
                compared(other).is_some_and(|order| order.is_gt() || (*or_equal && order.is_eq()))
            }
            (Self::Below(other, or_equal), _) => {
                compared(other).is_some_and(|order| order.is_lt() || (*or_equal && order.is_eq()))
            }
            (Self::Prefix(prefix), Value::Text(text)) => text.starts_with(prefix),
            (Self::Like(pattern), Value::Text(text)) => is_like(text, pattern),
            (Self::OlderThan(age), Value::Time(time)) => *time <= before(now, *age),
            (Self::Missing, Value::Missing) => true,
            _ => false,
        }
    }

    /// Whether the values that pass it are one stretch of their order.
    pub(crate) fn is_range(&self) -> bool {
        matches!(self, Self::Above(..) | Self::Below(..) | Self::Prefix(_) | Self::OlderThan(_))
    }
}

pub(crate) fn before(now: i64, age: Duration) -> i64 {
    now.saturating_sub(age.as_micros().try_into().unwrap_or(i64::MAX))
}

fn is_like(text: &str, pattern: &str) -> bool {
    let (mut text, mut pattern) = (text.chars(), pattern.chars());
    // Only the last `%` ever needs to take more, so the time is at most the product of the lengths.
    let mut last_wildcard = None;
    loop {
        let fits = match pattern.next() {
            Some('%') => {
                last_wildcard = Some((text.clone(), pattern.clone()));
                true
            }
            Some('_') => text.next().is_some(),
            Some('\\') => text.next().is_some_and(|found| Some(found) == pattern.next()),
            Some(plain) => text.next() == Some(plain),
            None if text.as_str().is_empty() => return true,
            None => false,
        };
        if !fits {
            let Some((rest, after)) = &mut last_wildcard else { return false };
            if rest.next().is_none() {
                return false;
            }
            // The `%` takes at least the text up to where the pattern's next character is.
            match after.clone().next() {
                Some('%' | '_' | '\\') => {}
                Some(plain) => match rest.as_str().find(plain) {
                    Some(at) => *rest = rest.as_str()[at..].chars(),
                    None => return false,
                },
                None => return true,
            }
            (text, pattern) = (rest.clone(), after.clone());
        }
    }
}

impl Condition {
    /// That an entry is in one of `partitions`.
    pub fn within(partitions: &[u16]) -> Self {
        let numbers = partitions.iter().map(|partition| Value::Int((*partition).into()));
        Self::Is(Subject::Partition, Test::In(numbers.collect()))
    }

    /// That all of `first` hold, or all of `second`. A chain of these stays flat, so that it is not too
    /// deep to send.
    pub(crate) fn either(first: Vec<Self>, second: Vec<Self>) -> Self {
        let lists = [first, second].into_iter().flat_map(|mut list| match &mut list[..] {
            [Self::Either(lists)] => std::mem::take(lists),
            _ => vec![list],
        });
        Self::Either(lists.collect())
    }

    /// Calls `visit` with each test in it, however deep.
    pub fn each_test<'a>(&'a self, visit: &mut impl FnMut(&'a Subject, &'a Test)) {
        match self {
            Self::Id(_) => {}
            Self::Is(subject, test) => visit(subject, test),
            Self::Either(lists) => lists.iter().flatten().for_each(|inner| inner.each_test(visit)),
        }
    }
}

impl Query {
    /// For each of its tests of age, the entries that are still too young, oldest first, and the
    /// latest time that passes. `now` gives Unix microseconds by a subject's clock.
    pub fn too_young(&self, now: impl Fn(&Subject) -> i64) -> Vec<(Self, i64)> {
        let mut younger = Vec::new();
        let equal = self
            .conditions
            .iter()
            .filter(|condition| matches!(condition, Condition::Is(_, Test::In(_) | Test::Missing)));
        for condition in &self.conditions {
            condition.each_test(&mut |subject, test| {
                let Test::OlderThan(age) = test else { return };
                let cutoff = before(now(subject), *age);
                let later = Condition::Is(subject.clone(), Test::Above(Value::Time(cutoff), false));
                let conditions = equal.clone().cloned().chain([later]).collect();
                let order = vec![(subject.clone(), false)];
                younger.push((Self { conditions, order, ..self.clone() }, cutoff));
            });
        }
        younger
    }
}
