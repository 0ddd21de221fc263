//! Saying which entries are meant.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use crate::engine::{Condition, Query, Subject, Test};
use crate::names::Claim;
use crate::{Entry, Field, Kind, Many, SpaceError, SpaceHandle, Value};

pub(crate) const MOST_CONDITIONS: usize = 256;
pub(crate) const MOST_OPTIONS: usize = 1024;
pub(crate) const MOST_ORDERS: usize = 8;

/// Conditions that entries of type `T` must all meet, and the order in which they come.
///
/// With no order given, that is the order of the first field that has a range, and otherwise the order
/// of writing. A mistake, such as an unknown field, is an error when the template is used.
#[must_use]
pub struct Template<T> {
    query: Result<Query, String>,
    conditions: usize,
    entry: PhantomData<fn() -> T>,
}

impl<T: Entry> Template<T> {
    /// Matches every entry of the type.
    pub fn any() -> Self {
        let query = Query {
            kind: T::NAME.into(),
            columns: T::COLUMNS.into(),
            conditions: Vec::new(),
            order: Vec::new(),
        };
        Self { query: Ok(query), conditions: 0, entry: PhantomData }
    }

    /// Matches the entry with the id of `entry`.
    pub fn of(entry: &T) -> Self {
        Self::any().with_id(entry.keys().id)
    }

    /// Matches the entries that equal `example` in these `fields`.
    pub fn by_example<'a>(example: &T, fields: impl IntoIterator<Item = &'a str>) -> Self {
        let values = example.values();
        fields.into_iter().fold(Self::any(), |template, field| {
            let mut named = T::COLUMNS.iter().zip(&values);
            match named.find(|(column, _)| column.name == field).map(|(_, value)| value.clone()) {
                Some(Value::Missing) | None => template.missing(field),
                Some(value) => template.test(field, [value], Test::In),
            }
        })
    }

    /// Its id is `id`, which may also be given as its text.
    pub fn id(self, id: impl Field) -> Self {
        self.with_id(id.value())
    }

    fn with_id(self, id: Value) -> Self {
        // A dead letter and a run give ids as text, which must lead back to their entries.
        let is_own_text =
            matches!(&id, Value::Text(text) if T::ID == Kind::Bool || text.parse::<f64>().is_ok());
        let id = fit(id, if is_own_text { Kind::Text } else { T::ID })
            .map_err(|problem| format!("its id {problem}"));
        self.and(id.map(|id| Condition::Id(id.into_key().unwrap_or_default())))
    }

    /// `field` equals `value`.
    pub fn eq(self, field: &str, value: impl Field) -> Self {
        self.one_of(field, [value])
    }

    /// `field` equals one of `values`, of which there may be 1,024.
    pub fn one_of(self, field: &str, values: impl IntoIterator<Item: Field>) -> Self {
        self.test(
            field,
            values.into_iter().take(MOST_OPTIONS + 1).map(|value| value.value()),
            Test::In,
        )
    }

    /// `field` has a value other than `value`.
    pub fn ne(self, field: &str, value: impl Field) -> Self {
        self.compare(field, value, Test::Not)
    }

    /// `field` is greater than `value`.
    pub fn gt(self, field: &str, value: impl Field) -> Self {
        self.compare(field, value, |value| Test::Above(value, false))
    }

    /// `field` is at least `value`.
    pub fn ge(self, field: &str, value: impl Field) -> Self {
        self.compare(field, value, |value| Test::Above(value, true))
    }

    /// `field` is less than `value`.
    pub fn lt(self, field: &str, value: impl Field) -> Self {
        self.compare(field, value, |value| Test::Below(value, false))
    }

    /// `field` is at most `value`.
    pub fn le(self, field: &str, value: impl Field) -> Self {
        self.compare(field, value, |value| Test::Below(value, true))
    }

    /// `field` starts with `prefix`, every character of which is plain.
    pub fn starts_with(self, field: &str, prefix: &str) -> Self {
        self.compare(field, prefix, |_| Test::Prefix(prefix.into()))
    }

    /// `field` fits `pattern`, where `%` is any text, `_` any one character, and `\` makes the next
    /// character plain. Case matters.
    pub fn like(self, field: &str, pattern: &str) -> Self {
        if pattern.chars().rev().take_while(|last| *last == '\\').count() % 2 == 1 {
            return self
                .and(Err(format!("the pattern {pattern:?} must not end with a lone backslash")));
        }
        self.compare(field, pattern, |_| Test::Like(pattern.into()))
    }

    /// `field` is `None`, or the entry was written before its type had that field.
    pub fn missing(self, field: &str) -> Self {
        self.test(field, [], |_| Test::Missing)
    }

    /// It was written at least `age` ago. A wait for this ends on time, with no further write.
    pub fn older_than(self, age: Duration) -> Self {
        self.and(Ok(Condition::Is(Subject::Written, Test::OlderThan(age))))
    }

    /// The time in `field` is at least `age` ago. A wait for this ends on time too.
    pub fn field_older_than(self, field: &str, age: Duration) -> Self {
        self.test(field, [Value::Time(0)], |_| Test::OlderThan(age))
    }

    /// Either all the conditions so far hold, or all of `other`'s do. `other`'s order is not used.
    pub fn or(mut self, other: Self) -> Self {
        let own = self
            .query
            .as_mut()
            .map(|query| std::mem::take(&mut query.conditions))
            .unwrap_or_default();
        self.conditions += other.conditions;
        self.and(other.query.map(|other| Condition::either(own, other.conditions)))
    }

    /// Orders by `field`, from the least up. Ties go to any further order, and then to the order of
    /// writing. A missing value comes last.
    pub fn lowest_first(self, field: &str) -> Self {
        self.order(field, false)
    }

    /// The same from the greatest down. A missing value still comes last.
    pub fn highest_first(self, field: &str) -> Self {
        self.order(field, true)
    }

    /// Selects from one to `most` entries at once, as a `Vec`.
    pub fn limit(self, most: usize) -> Many<T> {
        Many { template: self, least: 1, most }
    }

    /// Selects `count` entries at once, or none while there are fewer.
    pub fn exactly(self, count: usize) -> Many<T> {
        Many { template: self, least: count, most: count }
    }

    /// The query for the engine of `space`, with its order spelled out.
    pub(crate) fn query(&self, space: &SpaceHandle) -> Result<Query, SpaceError> {
        space.names.check(Claim::of::<T>())?;
        let refused =
            |problem| SpaceError::Refused(format!("a template for {}: {problem}", T::NAME));
        let mut query = self.query.as_ref().map_err(refused)?.clone();
        if query.order.is_empty() {
            query.order.extend(query.conditions.iter().find_map(|condition| match condition {
                Condition::Is(subject, test) if test.is_range() => Some((subject.clone(), false)),
                _ => None,
            }));
        }
        Ok(query)
    }

    fn compare(self, field: &str, value: impl Field, test: impl FnOnce(Value) -> Test) -> Self {
        self.test(field, [value.value()], |mut values| test(values.swap_remove(0)))
    }

    fn test(
        self,
        field: &str,
        values: impl IntoIterator<Item = Value>,
        test: impl FnOnce(Vec<Value>) -> Test,
    ) -> Self {
        self.and(column::<T>(field).and_then(|(subject, kind)| {
            let values = values.into_iter().map(|value| fit(value, kind));
            let values = values
                .collect::<Result<Vec<_>, _>>()
                .map_err(|problem| format!("a value for {field:?} {problem}"))?;
            if values.len() > MOST_OPTIONS {
                return Err(format!(
                    "{field:?} may be compared with at most {MOST_OPTIONS} values"
                ));
            }
            Ok(Condition::Is(subject, test(values)))
        }))
    }

    fn and(self, condition: Result<Condition, String>) -> Self {
        let conditions = self.conditions + 1;
        let query = self.query.and_then(|mut query| {
            query.conditions.push(condition?);
            if conditions > MOST_CONDITIONS {
                Err(format!("it may have at most {MOST_CONDITIONS} conditions"))
            } else {
                Ok(query)
            }
        });
        Self { query, conditions, ..self }
    }

    fn order(self, field: &str, descending: bool) -> Self {
        let query = self.query.and_then(|mut query| {
            query.order.push((column::<T>(field)?.0, descending));
            if query.order.len() > MOST_ORDERS {
                Err(format!("it may be ordered by at most {MOST_ORDERS} fields"))
            } else {
                Ok(query)
            }
        });
        Self { query, ..self }
    }
}

fn column<T: Entry>(field: &str) -> Result<(Subject, Kind), String> {
    let column = T::COLUMNS.iter().find(|column| column.name == field).ok_or_else(|| {
        let known: Vec<_> = T::COLUMNS.iter().map(|column| &*column.name).collect();
        format!("{field:?} is not one of its indexed fields, which are {known:?}")
    })?;
    Ok((Subject::Field(column.name.clone()), column.kind))
}

fn fit(value: Value, kind: Kind) -> Result<Value, String> {
    value.check()?;
    match value {
        Value::Int(whole) if kind == Kind::Float => Ok(Value::Float(whole as f64)),
        Value::Missing => Err("must not be `None`; use `missing` to match that".into()),
        value if value.kind() == Some(kind) => Ok(value),
        value => Err(format!("must be {kind}, got {value:?}")),
    }
}

impl<T> Clone for Template<T> {
    fn clone(&self) -> Self {
        Self { query: self.query.clone(), ..*self }
    }
}

impl<T> fmt::Debug for Template<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Template").field(&self.query).finish()
    }
}
