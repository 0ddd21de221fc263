//! What an actor says about itself.

use std::borrow::Cow;
use std::time::Duration;

/// Whether an actor is doing its job, and if not, why.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Health {
    /// All is well.
    #[default]
    Good,
    /// It works, but something needs attention.
    Degraded(String),
    /// It cannot do its job.
    Failing(String),
}

/// An actor's own figures and the actions it offers, from [`Actor::report`](crate::Actor::report).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// Named values, in the order they were added.
    pub fields: Vec<(Cow<'static, str>, Value)>,
    /// The names that [`Inspect::act`](crate::Inspect::act) accepts for this actor.
    pub actions: Vec<&'static str>,
}

impl Report {
    /// Adds a value.
    #[must_use]
    pub fn field(mut self, name: impl Into<Cow<'static, str>>, value: impl Into<Value>) -> Self {
        self.fields.push((name.into(), value.into()));
        self
    }

    /// Offers an action, which [`Actor::act`](crate::Actor::act) carries out.
    #[must_use]
    pub fn action(mut self, name: &'static str) -> Self {
        self.actions.push(name);
        self
    }

    /// The value of the field called `name`.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.fields.iter().find(|(field, _)| field == name).map(|(_, value)| value)
    }
}

/// One value in a [`Report`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A whole number.
    Count(u64),
    /// A measurement.
    Number(f64),
    /// A length of time.
    Duration(Duration),
    /// Plain text.
    Text(String),
    /// Values that belong together.
    Group(Report),
}

macro_rules! values_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

values_from!(
    u64 => Count, u32 => Count, f64 => Number, Duration => Duration,
    String => Text, &str => Text, Report => Group
);

impl From<usize> for Value {
    fn from(value: usize) -> Self {
        Self::Count(value as u64)
    }
}
