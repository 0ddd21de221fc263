//! What can be written to a space.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::engine::{Mode, Put};
use crate::names::Claim;
use crate::{Kind, SpaceError, Template, Value};

/// The largest entry, as encoded: 4 MiB.
pub const MAX_ENTRY_BYTES: usize = 4 << 20;
/// The most entries, and bytes of them, that are written together.
const MOST_PUTS: usize = 100_000;
const MOST_BYTES: usize = 16 << 20;

/// A type that a space can hold. Derive it, beside serde's two traits.
pub trait Entry: Serialize + DeserializeOwned + Send + 'static {
    /// What its entries are stored under.
    const NAME: &'static str;

    /// Whether [`NAME`](Self::NAME) is only that of the struct, and so may be another's by accident.
    const IS_NAMED_BY_DEFAULT: bool = false;

    /// The fields that templates can use.
    const COLUMNS: &'static [Column];

    /// The kind of its id.
    const ID: Kind;

    /// What identifies it, and where it belongs.
    fn keys(&self) -> Keys;

    /// The value of each of [`COLUMNS`](Self::COLUMNS).
    fn values(&self) -> Vec<Value>;

    /// A template that matches every entry of this type, to add conditions to.
    fn any() -> Template<Self> {
        Template::any()
    }
}

/// An indexed field's name and type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    /// Its name.
    pub name: Cow<'static, str>,
    /// Its type.
    pub kind: Kind,
}

impl Column {
    /// The field `name`.
    pub const fn new(name: &'static str, kind: Kind) -> Self {
        Self { name: Cow::Borrowed(name), kind }
    }
}

/// An entry's keys. Each counts as its text, so `7` and `"7"` are the same.
#[derive(Clone, Debug)]
pub struct Keys {
    /// No other entry of its type has this.
    pub id: Value,
    /// Decides its partition. If this is missing, the id does.
    pub route: Value,
    /// Entries of one type and group are taken one at a time, in the order they were written.
    pub group: Value,
}

/// One entry to write, with its options. An entry that breaks a rule is refused when this is used.
#[derive(Clone, Debug)]
#[must_use = "pass it to `apply`, or to a lease's `complete_with`"]
pub struct Write {
    pub(crate) put: Result<Put, SpaceError>,
    pub(crate) claim: Option<Claim>,
}

impl Write {
    /// Adds `entry`. It is refused if its id is in use.
    pub fn new<T: Entry>(entry: &T) -> Self {
        Self::with_mode(entry, Mode::Insert)
    }

    /// Replaces the entry with the same id, which keeps its place in the order of writing. It is
    /// refused if there is none, or if that is leased or dead.
    pub fn update<T: Entry>(entry: &T) -> Self {
        Self::with_mode(entry, Mode::Update)
    }

    /// Updates the entry with the same id, or adds `entry` if there is none.
    pub fn upsert<T: Entry>(entry: &T) -> Self {
        Self::with_mode(entry, Mode::Upsert)
    }

    /// Hides it from templates until `delay` has passed.
    pub fn delay(self, delay: Duration) -> Self {
        Self { put: self.put.map(|put| Put { delay, ..put }), ..self }
    }

    /// Removes it once `lifetime` has passed since the write, or when a lease on it ends after that.
    pub fn lifetime(self, lifetime: Duration) -> Self {
        Self { put: self.put.map(|put| Put { lifetime: Some(lifetime), ..put }), ..self }
    }

    fn with_mode<T: Entry>(entry: &T, mode: Mode) -> Self {
        let refused = |problem| SpaceError::Refused(format!("{}: {problem}", T::NAME));
        Self { put: put(entry, mode).map_err(refused), claim: Claim::of::<T>() }
    }
}

/// Checks `writes`, and that there are not too many for one step.
pub fn puts(writes: impl IntoIterator<Item = Write>) -> Result<Arc<[Put]>, SpaceError> {
    let mut bytes = 0;
    let checked = writes.into_iter().enumerate().map(|(count, write)| {
        let put = write.put?;
        bytes += put.payload.len();
        if count >= MOST_PUTS || bytes > MOST_BYTES {
            let rule = format!(
                "at most {MOST_PUTS} entries and {MOST_BYTES} bytes can be written together"
            );
            return Err(SpaceError::Refused(rule));
        }
        Ok(put)
    });
    checked.collect::<Result<Vec<_>, _>>().map(Arc::from)
}

fn put<T: Entry>(entry: &T, mode: Mode) -> Result<Put, String> {
    let (Keys { id, route, group }, values) = (entry.keys(), entry.values());
    if values.len() != T::COLUMNS.len() {
        return Err(format!(
            "it has {} columns, and gave {} values",
            T::COLUMNS.len(),
            values.len()
        ));
    }
    let named = T::COLUMNS.iter().map(|column| &*column.name).zip(&values);
    for (name, value) in named.chain([("id", &id), ("route", &route), ("group", &group)]) {
        value.check().map_err(|problem| format!("the field {name:?} {problem}"))?;
    }
    let mut payload = Vec::with_capacity(256);
    rmp_serde::encode::write_named(&mut payload, entry)
        .map_err(|error| format!("it cannot be encoded: {error}"))?;
    if payload.len() > MAX_ENTRY_BYTES {
        return Err(format!(
            "an entry may have at most {MAX_ENTRY_BYTES} bytes, got {}",
            payload.len()
        ));
    }
    Ok(Put {
        kind: T::NAME.into(),
        columns: T::COLUMNS.into(),
        id: id.into_key().ok_or("its id is missing")?.into(),
        route: route.into_key().map(Into::into),
        group: group.into_key().map(Into::into),
        values: values.into(),
        payload: payload.into_boxed_slice().into(),
        delay: Duration::ZERO,
        lifetime: None,
        mode,
        past: None,
    })
}
