//! A template as SQL, and the index that it needs.
//!
//! Every value is a parameter. The text holds only numbers that the database has given out, so it is
//! the same for all templates of one shape.

use callboard_space::engine::key::{self, Key};
use callboard_space::engine::{Condition, Query, Subject, Test};
use callboard_space::{Kind as ValueKind, Value};
use tokio_postgres::types::ToSql;

use super::kinds::Kind;
use super::micros;
use super::schema::Schema;

pub(super) const READY: u8 = 0;
pub(super) const BEHIND: u8 = 1;
pub(super) const HIDDEN: u8 = 2;
pub(super) const DEAD: u8 = 3;
pub(super) const LEASED: u8 = 4;

/// The most stretches of an index that are merged. Further lists of options are tested row by row.
const MOST_STRETCHES: usize = 64;
const MOST_EQUAL: usize = 8;
/// A row of an index has room for two texts of 1 KiB.
const MOST_TEXTS: usize = 2;

/// The parameters of a statement that is being written.
#[derive(Default)]
pub(super) struct Binds(Vec<Box<dyn ToSql + Sync>>);

impl Binds {
    /// Adds `value`, and gives what stands for it.
    pub fn add(&mut self, value: impl ToSql + Sync + 'static, sql_type: &str) -> String {
        self.0.push(Box::new(value));
        format!("${}::{sql_type}", self.0.len())
    }

    pub fn number(&mut self, value: impl TryInto<i64>) -> String {
        self.add(value.try_into().unwrap_or(i64::MAX), "bigint")
    }

    pub fn all(&self) -> Vec<&(dyn ToSql + Sync)> {
        self.0.iter().map(|value| &**value).collect()
    }
}

/// An index on one type's entries.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Index {
    pub kind: i32,
    pub columns: String,
}

/// What a find needs of an entry.
pub(super) const FOUND: &str = "id, revision, partition, attempts, reason, payload";

/// A query's entries in order.
pub(super) struct Ordered {
    /// The query that gives them, with `place`, [`FOUND`], and the first ordered value as `key0`.
    pub entries: String,
    /// The `ORDER BY` that they need, if they come from several stretches.
    pub merge: Option<String>,
}

/// One query, among the entries in some states.
pub(super) struct Search<'a> {
    schema: &'a Schema,
    kind: &'a Kind,
    query: &'a Query,
    states: &'a [u8],
    /// The conditions that pick stretches of the index, by their place in the query.
    equal: Vec<(usize, &'a Subject)>,
    /// Whether the index can hold the order too.
    is_ordered: bool,
}

impl<'a> Search<'a> {
    pub fn new(schema: &'a Schema, kind: &'a Kind, query: &'a Query, states: &'a [u8]) -> Self {
        let is_text = |subject: &Subject| {
            let mut texts = query.columns.iter().filter(|column| column.kind == ValueKind::Text);
            usize::from(
                matches!(subject, Subject::Field(name) if texts.any(|text| text.name == *name)),
            )
        };
        let texts: usize = query.order.iter().map(|(subject, _)| is_text(subject)).sum();
        let is_ordered = texts <= MOST_TEXTS;
        let mut candidates =
            Vec::from_iter(query.conditions.iter().enumerate().filter_map(|(place, condition)| {
                match condition {
                    Condition::Is(subject, Test::In(options)) => {
                        Some((options.len(), subject, place))
                    }
                    Condition::Is(subject, Test::Missing) => Some((1, subject, place)),
                    _ => None,
                }
            }));
        candidates.sort_unstable();
        let (mut equal, mut stretches) = (Vec::new(), 1);
        let mut texts = if is_ordered { texts } else { 0 };
        for (options, subject, place) in candidates {
            if (1..=MOST_STRETCHES).contains(&(stretches * options))
                && texts + is_text(subject) <= MOST_TEXTS
                && equal.len() < MOST_EQUAL
                && equal.iter().all(|(_, other)| *other != subject)
            {
                (stretches, texts) = (stretches * options, texts + is_text(subject));
                equal.push((place, subject));
            }
        }
        equal.sort_by_key(|(_, subject)| *subject);
        Self { schema, kind, query, states, equal, is_ordered }
    }

    fn is_by_id(&self) -> bool {
        self.query.conditions.iter().any(|condition| matches!(condition, Condition::Id(_)))
    }

    /// The index that it needs, unless the table's own will do.
    pub fn index(&self) -> Option<Index> {
        let mut columns =
            Vec::from_iter(self.equal.iter().map(|(_, subject)| self.column(subject)));
        if self.is_ordered {
            let order = self.query.order.iter();
            columns
                .extend(order.map(|(subject, descends)| sorted(&self.column(subject), *descends)));
        }
        (!columns.is_empty() && !self.is_by_id()).then(|| Index {
            kind: self.kind.id,
            columns: format!("state, {}, (number + 0)", columns.join(", ")),
        })
    }

    /// What its entries meet, for a statement that needs no order.
    pub fn conditions(&self, binds: &mut Binds) -> String {
        let states = Vec::from_iter(self.states.iter().map(u8::to_string)).join(", ");
        // With an id, no index may look as good as the primary key.
        let state = if self.is_by_id() { "state + 0" } else { "state" };
        format!("{state} IN ({states}) AND {}", self.common(self.query.conditions.iter(), binds))
    }

    /// Each state and option is a stretch of the index that is in order already, and they are merged
    /// lazily.
    pub fn ordered(&self, binds: &mut Binds) -> Ordered {
        let Self { schema: s, query, .. } = self;
        let mut keys = Vec::from_iter(
            query.order.iter().map(|(subject, descends)| (self.column(subject), *descends)),
        );
        // As in the index, so that the table's own cannot be chosen in its place.
        keys.push((if self.index().is_some() { "(number + 0)" } else { "number" }.into(), false));
        let named = keys.iter().enumerate().map(|(n, (column, _))| format!("{column} AS key{n}"));
        let named = Vec::from_iter(named).join(", ");
        let select = format!("SELECT ctid AS place, {FOUND}, {named} FROM {s}.entries");
        let order =
            keys.iter().enumerate().map(|(n, (_, descends))| sorted(&format!("key{n}"), *descends));
        let order = format!("ORDER BY {}", Vec::from_iter(order).join(", "));
        let stretches = if self.is_by_id() {
            vec![format!("{select} WHERE {}", self.conditions(binds))]
        } else {
            let is_other = |place: &usize| self.equal.iter().all(|(equal, _)| equal != place);
            let others = (0..query.conditions.len()).filter(is_other);
            let common = self.common(others.map(|place| &query.conditions[place]), binds);
            let stretch = |start| format!("({select} WHERE {start} AND {common} {order})");
            self.starts(binds).iter().map(stretch).collect()
        };
        Ordered {
            entries: stretches.join(" UNION ALL "),
            merge: (stretches.len() > 1).then_some(order),
        }
    }

    /// What picks each stretch.
    fn starts(&self, binds: &mut Binds) -> Vec<String> {
        let mut starts = Vec::from_iter(self.states.iter().map(|state| format!("state = {state}")));
        for (place, subject) in &self.equal {
            let options = match &self.query.conditions[*place] {
                Condition::Is(_, Test::In(options)) => {
                    let mut options = Vec::from_iter(options);
                    options.sort_by_cached_key(|option| encode(option));
                    options.dedup_by_key(|option| encode(option));
                    let equal =
                        |option: &Value| self.test(subject, &Test::In(vec![option.clone()]), binds);
                    options.into_iter().map(equal).collect()
                }
                condition => vec![self.condition(condition, binds)],
            };
            let longer = |start| options.iter().map(move |option| format!("{start} AND {option}"));
            starts = starts.iter().flat_map(longer).collect();
        }
        starts
    }

    fn common<'c>(
        &self,
        conditions: impl Iterator<Item = &'c Condition>,
        binds: &mut Binds,
    ) -> String {
        // It may be a moment before an entry whose lifetime has ended is removed.
        let is_alive = match self.states {
            [DEAD] => "true".into(),
            _ => format!("coalesce(expires > {}.now(), true)", self.schema),
        };
        format!("kind = {} AND {is_alive} AND {}", self.kind.id, self.all(conditions, binds))
    }

    fn all<'c>(
        &self,
        conditions: impl Iterator<Item = &'c Condition>,
        binds: &mut Binds,
    ) -> String {
        let each = conditions.map(|condition| self.condition(condition, binds));
        Vec::from_iter(each.chain(["true".into()])).join(" AND ")
    }

    fn condition(&self, condition: &Condition, binds: &mut Binds) -> String {
        match condition {
            Condition::Id(id) => format!("id = {}", binds.add(id.clone(), "text")),
            Condition::Is(subject, test) => self.test(subject, test, binds),
            Condition::Either(lists) => {
                let each = lists.iter().map(|list| self.all(list.iter(), binds));
                format!("({})", Vec::from_iter(each.chain(["false".into()])).join(" OR "))
            }
        }
    }

    fn test(&self, subject: &Subject, test: &Test, binds: &mut Binds) -> String {
        let (s, column) = (self.schema, self.column(subject));
        let mut bytes = |key: &[u8]| binds.add(key.to_vec(), "bytea");
        let of_kind = |kind: ValueKind| format!("get_byte({column}, 0) = {}", kind as u8);
        match test {
            Test::In(options) if *subject == Subject::Partition => {
                let number =
                    |option: &Value| if let Value::Int(n) = option { *n as i16 } else { -1 };
                one_of(&column, options.iter().map(number).collect(), "smallint", binds)
            }
            Test::In(options) => one_of(
                &column,
                options.iter().map(|option| encode(option).to_vec()).collect(),
                "bytea",
                binds,
            ),
            Test::Missing => format!("{column} IS NULL"),
            Test::Not(value) => {
                let value = bytes(&encode(value));
                format!("{column} <> {value} AND get_byte({column}, 0) = get_byte({value}, 0)")
            }
            Test::Above(..) | Test::Below(..) | Test::Prefix(_) => {
                let range = key::stretch(test, false, 0);
                format!("{column} >= {} AND {column} < {}", bytes(&range.start), bytes(&range.end))
            }
            Test::OlderThan(age) => format!(
                "{column} BETWEEN {} AND {s}.time_key({s}.now() - {})",
                bytes(&encode(&Value::Time(i64::MIN))),
                binds.number(micros(*age))
            ),
            Test::Like(pattern) => format!(
                "CASE WHEN {} THEN convert_from(substr({column}, 2, length({column}) - 2), 'UTF8') LIKE {} END",
                of_kind(ValueKind::Text),
                binds.add(pattern.clone(), "text")
            ),
        }
    }

    fn column(&self, subject: &Subject) -> String {
        match subject {
            // Arrays count from 1, and give null for a place that they lack.
            Subject::Field(name) => {
                let place = self.kind.fields.iter().position(|field| field == name);
                format!("(keys[{}])", place.map_or(0, |place| place + 1))
            }
            Subject::Partition => "partition".into(),
            Subject::Written => format!("({}.time_key(written))", self.schema),
        }
    }
}

fn one_of<T: ToSql + Sync + 'static>(
    column: &str,
    mut options: Vec<T>,
    sql_type: &str,
    binds: &mut Binds,
) -> String {
    match options.len() {
        1 => format!("{column} = {}", binds.add(options.remove(0), sql_type)),
        _ => format!("{column} = ANY ({}[])", binds.add(options, sql_type)),
    }
}

/// A missing value comes last either way.
fn sorted(column: &str, descends: bool) -> String {
    format!("{column}{}", if descends { " DESC NULLS LAST" } else { "" })
}

pub(super) fn encode(value: &Value) -> Key {
    let mut key = Key::new();
    key::push(&mut key, value, false);
    key
}
