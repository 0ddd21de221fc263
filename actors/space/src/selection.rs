//! One entry, several, or several kinds together.

use crate::engine::{Condemned, Found, Part};
use crate::{Entry, SpaceError, SpaceHandle, Template};

/// The most entries that one template selects at once.
const MOST: usize = 10_000;

/// What a read or a take is to get, all of it or none: a [`Template`] for one entry, a [`Many`] for a
/// `Vec`, or a tuple of those.
pub trait Selection: Clone + Send + Sync + 'static {
    /// What is got.
    type Output: Send + 'static;

    #[doc(hidden)]
    fn parts(&self, space: &SpaceHandle, parts: &mut Vec<Part>) -> Result<(), SpaceError>;

    /// Gives `None` if it adds to `unreadable`.
    #[doc(hidden)]
    fn decode(
        found: &mut std::slice::Iter<'_, Vec<Found>>,
        unreadable: &mut Vec<Condemned>,
    ) -> Option<Self::Output>;
}

/// Several entries that match one template, from [`Template::limit`] or [`Template::exactly`].
#[derive(Debug)]
#[must_use]
pub struct Many<T> {
    pub(crate) template: Template<T>,
    pub(crate) least: usize,
    pub(crate) most: usize,
}

impl<T> Clone for Many<T> {
    fn clone(&self) -> Self {
        Self { template: self.template.clone(), ..*self }
    }
}

impl<T: Entry> Selection for Many<T> {
    type Output = Vec<T>;

    fn parts(&self, space: &SpaceHandle, parts: &mut Vec<Part>) -> Result<(), SpaceError> {
        let Self { least, most, .. } = *self;
        if least > most || most > MOST {
            return Err(SpaceError::Refused(format!(
                "a template for {}: its limit must be from 1 to {MOST}, got {most}",
                T::NAME
            )));
        }
        parts.push(Part { query: self.template.query(space)?, least, most });
        Ok(())
    }

    fn decode(
        found: &mut std::slice::Iter<'_, Vec<Found>>,
        unreadable: &mut Vec<Condemned>,
    ) -> Option<Vec<T>> {
        let (found, before) = (found.next()?, unreadable.len());
        let entries = found.iter().filter_map(|Found { id, revision, payload, .. }| {
            let condemn = |error| {
                let reason =
                    format!("it cannot be read as {}: {error}", std::any::type_name::<T>());
                unreadable.push(Condemned {
                    kind: T::NAME.into(),
                    id: id.clone(),
                    revision: *revision,
                    reason,
                });
            };
            rmp_serde::from_slice(payload).map_err(condemn).ok()
        });
        let entries = entries.collect();
        (unreadable.len() == before).then_some(entries)
    }
}

impl<T: Entry> Selection for Template<T> {
    type Output = T;

    fn parts(&self, space: &SpaceHandle, parts: &mut Vec<Part>) -> Result<(), SpaceError> {
        parts.push(Part { query: self.query(space)?, least: 1, most: 1 });
        Ok(())
    }

    fn decode(
        found: &mut std::slice::Iter<'_, Vec<Found>>,
        unreadable: &mut Vec<Condemned>,
    ) -> Option<T> {
        Many::decode(found, unreadable)?.pop()
    }
}

macro_rules! together {
    ($($part:ident $n:tt),*) => {
        impl<$($part: Selection),*> Selection for ($($part,)*) {
            type Output = ($($part::Output,)*);

            fn parts(&self, space: &SpaceHandle, parts: &mut Vec<Part>) -> Result<(), SpaceError> {
                $(self.$n.parts(space, parts)?;)*
                Ok(())
            }

            fn decode(found: &mut std::slice::Iter<'_, Vec<Found>>, unreadable: &mut Vec<Condemned>) -> Option<Self::Output> {
                let decoded = ($($part::decode(found, unreadable),)*);
                Some(($(decoded.$n?,)*))
            }
        }
    };
}

together!(A 0, B 1);
together!(A 0, B 1, C 2);
together!(A 0, B 1, C 2, D 3);

/// One entry, or a `Vec` of them.
pub trait Entries: Send + 'static {
    /// Their type.
    type Entry: Entry;

    /// Each of them.
    fn entries(&self) -> &[Self::Entry];
}

impl<T: Entry> Entries for T {
    type Entry = T;

    fn entries(&self) -> &[T] {
        std::slice::from_ref(self)
    }
}

impl<T: Entry> Entries for Vec<T> {
    type Entry = T;

    fn entries(&self) -> &[T] {
        self
    }
}
