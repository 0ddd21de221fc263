//! Matching the rest of a path to one of a service's methods.

use std::borrow::Cow;

use callboard_bundle::Entry;
use callboard_bundle::wire::{DeclaredRoute, Method};

pub(super) struct Match<'a> {
    pub method: &'a Method,
    /// `None` for the default route.
    pub declared: Option<&'static DeclaredRoute>,
}

impl Match<'_> {
    fn verb(&self) -> &'static str {
        self.declared.map_or("POST", |route| route.verb)
    }

    /// Where two routes fit, the one that is literal sooner wins, and a raw consumer's comes last.
    fn rank(&self) -> impl Iterator<Item = bool> {
        let default = self.declared.is_none().then_some(self.method.name != Method::ANY);
        let declared = self.declared.into_iter().flat_map(parts);
        declared.map(|part| argument_in(part).is_none()).chain(default)
    }
}

pub(super) fn parts(route: &DeclaredRoute) -> impl Iterator<Item = &'static str> + use<> {
    route.path.split('/').filter(|part| !part.is_empty())
}

pub(super) fn argument_in(part: &str) -> Option<&str> {
    part.strip_prefix('{')?.strip_suffix('}')
}

/// The best route for `verb`, or else the verbs that `segments` could be called with.
pub(super) fn find<'a>(
    entry: &'a Entry,
    verb: &str,
    segments: &[Cow<'_, str>],
) -> Result<Match<'a>, Vec<&'static str>> {
    let fits = |route: &&DeclaredRoute| {
        let fits_part = |(part, segment): (&str, &Cow<'_, str>)| match argument_in(part) {
            Some(_) => !segment.is_empty(),
            None => part == segment,
        };
        parts(route).count() == segments.len() && parts(route).zip(segments).all(fits_part)
    };
    let candidates = entry.methods().iter().flat_map(|method| {
        let is_named =
            |name: &str| name == method.name || (method.name == Method::ANY && !name.is_empty());
        let default = matches!(segments, [name] if is_named(name)).then_some(None);
        let declared = method.routes.iter().filter(fits).map(Some);
        default.into_iter().chain(declared).map(move |declared| Match { method, declared })
    });
    let with_verb = candidates.clone().filter(|found| found.verb() == verb);
    with_verb.max_by(|a, b| a.rank().cmp(b.rank())).ok_or_else(|| {
        let mut verbs: Vec<_> = candidates.map(|found| found.verb()).collect();
        verbs.sort_unstable();
        verbs.dedup();
        verbs
    })
}
