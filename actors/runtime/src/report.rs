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
    /// The names that [`Inspect::list`](crate::Inspect::list) accepts for this actor.
    pub lists: Vec<&'static str>,
    parameters: Vec<(&'static str, &'static [&'static str])>,
}

impl Report {
    /// Adds a value.
    #[must_use]
    pub fn field(mut self, name: impl Into<Cow<'static, str>>, value: impl Into<Value>) -> Self {
        self.fields.push((name.into(), value.into()));
        self
    }

    /// Adds a value, if there is one.
    #[must_use]
    pub fn field_if(self, name: &'static str, value: Option<impl Into<Value>>) -> Self {
        value.into_iter().fold(self, |report, value| report.field(name, value))
    }

    /// Offers an action, which [`Actor::act`](crate::Actor::act) carries out.
    #[must_use]
    pub fn action(mut self, name: &'static str) -> Self {
        self.actions.push(name);
        self
    }

    /// Offers an action that takes any of these arguments, and that
    /// [`Actor::inquired`](crate::Actor::inquired) carries out.
    #[must_use]
    pub fn action_with(mut self, name: &'static str, parameters: &'static [&'static str]) -> Self {
        self.parameters.push((name, parameters));
        self.action(name)
    }

    /// Offers a list that is too long or too slow for the report itself.
    /// [`Actor::inquired`](crate::Actor::inquired) gives it a [page](Self::page) at a time. It
    /// takes any of these arguments, and `from` and `limit`. No action may have the same name.
    #[must_use]
    pub fn list(mut self, name: &'static str, parameters: &'static [&'static str]) -> Self {
        self.parameters.push((name, parameters));
        self.lists.push(name);
        self
    }

    /// One page of a list: the field `rows`, and unless it is the last, `next`, which is the
    /// argument `from` for the page after it. A row's first field should say which one it is.
    pub fn page(rows: impl IntoIterator<Item = Self>, next: Option<impl ToString>) -> Self {
        let rows = Value::List(rows.into_iter().map(Value::Group).collect());
        Self::default().field("rows", rows).field_if("next", next.map(|next| next.to_string()))
    }

    /// The arguments that the list or the action called `name` was offered with.
    pub fn parameters(&self, name: &str) -> Option<&'static [&'static str]> {
        self.parameters.iter().find(|(offer, _)| *offer == name).map(|(_, parameters)| *parameters)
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
    /// Values of one kind, in order.
    List(Vec<Value>),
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
