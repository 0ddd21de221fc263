//! Lists, and actions with arguments, as their actor sees them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use crate::{BoxError, Reply, Report};

const USUAL_ROWS: usize = 50;
const MOST_ROWS: usize = 1000;

/// Named pieces of text for a list or an action.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Arguments(BTreeMap<String, String>);

impl Arguments {
    /// Sets the argument `name`.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.0.insert(name.into(), value.to_string());
        self
    }

    /// The argument `name`, if it was given. It is an error if it is not a `T`.
    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, BoxError> {
        let parsed = self.0.get(name).map(|text| {
            text.parse().map_err(|error| format!("`{name}` cannot be {text:?}: {error}").into())
        });
        parsed.transpose()
    }

    /// The most rows that a page may have: `limit`, which is 1 to 1,000, or else 50.
    pub fn limit(&self) -> Result<usize, BoxError> {
        match self.get("limit")?.unwrap_or(USUAL_ROWS) {
            rows @ 1..=MOST_ROWS => Ok(rows),
            rows => Err(format!("`limit` must be 1 to {MOST_ROWS}, got {rows}").into()),
        }
    }

    /// Refuses any argument that is not `known`, so that a misspelt one cannot widen a purge.
    pub fn allow(&self, known: &[&str]) -> Result<(), BoxError> {
        match self.0.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(format!("there is no argument {name:?}; it takes {known:?}").into()),
            None => Ok(()),
        }
    }

    /// Each name and its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

impl<N: Into<String>, V: ToString> FromIterator<(N, V)> for Arguments {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        pairs.into_iter().fold(Self::default(), |all, (name, value)| all.with(name, value))
    }
}

/// A request for a [list](Report::list) or an [action with arguments](Report::action_with) that
/// the actor offers. It can be kept, and answered later.
#[derive(Debug)]
pub struct Inquiry {
    /// The name of the list or the action.
    pub name: String,
    /// Only those that were offered with it, and for a list, `from` and `limit`.
    pub arguments: Arguments,
    pub(crate) reply: Reply<Result<Report, BoxError>>,
}

impl Inquiry {
    /// Answers with a [page](Report::page) of the list, or with what the action did.
    pub fn answer(self, outcome: Result<Report, BoxError>) {
        self.reply.send(outcome);
    }
}

/// What an [`Inquiry`] asks for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    List,
    Action,
}

/// The hook that serves an inquiry.
pub(crate) enum Hook {
    Act,
    Inquired,
}

impl Report {
    /// Refuses an inquiry for anything that this report does not offer.
    pub(crate) fn hook_for(&self, purpose: Purpose, inquiry: &Inquiry) -> Result<Hook, BoxError> {
        let Inquiry { name, arguments, .. } = inquiry;
        let (offered, noun, paging) = match purpose {
            Purpose::List => (&self.lists, "list", &["from", "limit"][..]),
            Purpose::Action => (&self.actions, "action", &[][..]),
        };
        if !offered.contains(&name.as_str()) {
            return Err(format!("there is no {noun} {name:?}").into());
        }
        let parameters = self.parameters(name);
        arguments.allow(&[parameters.unwrap_or_default(), paging].concat())?;
        Ok(if parameters.is_some() { Hook::Inquired } else { Hook::Act })
    }
}
