//! A call's arguments, matched to its method's and not yet decoded.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use super::pack::{Malformed, Reader};
use super::text::Absent;
use super::{Method, Raw};
use crate::{Problem, ProblemKind};

/// The arguments given so far for one call. One that is unknown or given twice is refused, so a
/// misspelt name never passes unnoticed.
pub struct Arguments<'a> {
    name: &'a str,
    method: &'a Method,
    values: SmallVec<Option<Raw<'a>>, 4>,
}

impl<'a> Arguments<'a> {
    /// No arguments yet, for `method` as called by `name`.
    #[inline]
    pub fn new(name: &'a str, method: &'a Method) -> Self {
        let mut values = SmallVec::new();
        method.arguments.iter().for_each(|_| values.push(None));
        Self { name, method, values }
    }

    /// The name that the method was called by.
    pub fn method(&self) -> &'a str {
        self.name
    }

    /// Gives the argument at `position`.
    #[inline]
    pub fn set(&mut self, position: usize, value: Raw<'a>) -> Result<(), Problem> {
        let count = self.values.len();
        match self.values.get_mut(position) {
            Some(free @ None) => {
                *free = Some(value);
                Ok(())
            }
            Some(_) => Err(self.bad(position, "it is given twice")),
            None => {
                Err(Problem::invalid(format!("{} takes {count} arguments, got more", self.name)))
            }
        }
    }

    /// The position of the argument called `name`.
    #[inline]
    pub fn position(&self, name: &str) -> Result<usize, Problem> {
        let names = self.method.arguments.iter().map(|argument| argument.name);
        names.clone().position(|known| known == name).ok_or_else(|| {
            let known = names.collect::<Vec<_>>().join(", ");
            Problem::invalid(format!("{}({known}) has no argument {name:?}", self.name))
        })
    }

    /// Takes arguments from a JSON object by name, or from an array in order.
    pub fn fill_json(&mut self, text: &'a str) -> Result<(), Problem> {
        if self.method.name == Method::ANY {
            return self.set(0, Raw::Json(text));
        }
        let (mut reader, mut problem) = (serde_json::Deserializer::from_str(text), None);
        let read = reader.deserialize_any(Filler { arguments: self, problem: &mut problem });
        read.and_then(|()| reader.end()).map_err(|error| {
            problem.unwrap_or_else(|| {
                Problem::invalid(format!("the arguments cannot be read: {error}"))
            })
        })
    }

    /// Takes arguments from a MessagePack map by name, or from an array in order.
    pub fn fill_pack(&mut self, bytes: &'a [u8]) -> Result<(), Problem> {
        let bad = |why: Malformed| Problem::invalid(format!("the arguments cannot be read: {why}"));
        let mut reader = Reader(bytes);
        if self.method.name == Method::ANY {
            return self.set(0, Raw::Pack(reader.value().map_err(bad)?));
        }
        if let Ok(count) = reader.map() {
            return (0..count).try_for_each(|_| {
                let position = self.position(reader.text().map_err(bad)?)?;
                self.set(position, Raw::Pack(reader.value().map_err(bad)?))
            });
        }
        reader = Reader(bytes);
        let count = reader.array().map_err(bad)? as usize;
        (0..count)
            .try_for_each(|position| self.set(position, Raw::Pack(reader.value().map_err(bad)?)))
    }

    /// Decodes the argument at `position`.
    #[inline]
    pub fn take<T: DeserializeOwned>(&self, position: usize) -> Result<T, Problem> {
        let decoded = match &self.values[position] {
            Some(raw) => raw.decode(),
            None => T::deserialize(Absent).map_err(|error| error.to_string()),
        };
        decoded.map_err(|why| self.bad(position, &why))
    }

    /// The problem of a name that is not one of the service's methods.
    pub fn no_such_method(&self) -> Problem {
        Problem::new(ProblemKind::NotFound, format!("there is no method {:?}", self.name))
    }

    #[cold]
    fn bad(&self, position: usize, why: &str) -> Problem {
        let argument = self.method.arguments[position].name;
        Problem::invalid(format!("the argument {argument:?} of {}: {why}", self.name))
    }
}

struct Filler<'f, 'a> {
    arguments: &'f mut Arguments<'a>,
    /// serde's errors carry only text, so the problem itself is left here.
    problem: &'f mut Option<Problem>,
}

impl Filler<'_, '_> {
    fn stop<E: serde::de::Error>(&mut self, problem: Problem) -> E {
        *self.problem = Some(problem);
        E::custom("refused")
    }
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Visitor<'a> for Filler<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut values: A) -> Result<(), A::Error> {
        let mut position = 0;
        while let Some(value) = values.next_element::<&RawValue>()? {
            let set = self.arguments.set(position, Raw::Json(value.get()));
            set.map_err(|problem| self.stop(problem))?;
            position += 1;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut pairs: A) -> Result<(), A::Error> {
        while let Some((Name(name), value)) = pairs.next_entry::<Name, &RawValue>()? {
            let position = self.arguments.position(&name);
            let set = position.and_then(|at| self.arguments.set(at, Raw::Json(value.get())));
            set.map_err(|problem| self.stop(problem))?;
        }
        Ok(())
    }
}
