//! What a message says about the request that it belongs to.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

/// Bytes set aside for headers at the first one.
const USUAL_HEADERS: usize = 112;

tokio::task_local! {
    pub(crate) static CURRENT: Metadata;
}

/// Who asked for a call, and on what terms. Cloning it is cheap.
///
/// Attach it with [`Call::with`](crate::Call::with), and read it in the handler with
/// [`current`](Self::current). It is not passed on to further calls unless it is attached to them.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Metadata(Option<Arc<Fields>>);

#[derive(Clone, Default, PartialEq, Eq)]
struct Fields {
    caller: Option<Arc<str>>,
    trace: Option<Arc<str>>,
    deadline: Option<Instant>,
    /// Every header's name and value, end to end, so that a request needs few allocations.
    text: String,
    /// Where each header's name starts, its value starts, and its value ends.
    headers: Vec<[usize; 3]>,
}

impl Metadata {
    /// The metadata of the message in hand. Outside a handler, it is empty.
    pub fn current() -> Self {
        CURRENT.try_with(Self::clone).unwrap_or_default()
    }

    /// Whether nothing has been set.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Who is calling. At an endpoint, only authentication sets this.
    pub fn caller(&self) -> Option<&str> {
        self.0.as_ref()?.caller.as_deref()
    }

    /// The trace that the call belongs to, such as a W3C `traceparent`.
    pub fn trace(&self) -> Option<&str> {
        self.0.as_ref()?.trace.as_deref()
    }

    /// When the caller stops waiting. A bundle does not start a call after this.
    pub fn deadline(&self) -> Option<Instant> {
        self.0.as_ref()?.deadline
    }

    /// The last value of the header `name`, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers().rfind(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Every header's name and value, in the order they were added.
    pub fn headers(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> + ExactSizeIterator {
        let (text, headers) =
            self.0.as_ref().map_or(("", &[][..]), |fields| (&fields.text, &fields.headers));
        headers.iter().map(|&[name, value, end]| (&text[name..value], &text[value..end]))
    }

    /// Names the caller.
    #[must_use]
    pub fn with_caller(self, caller: impl Into<Arc<str>>) -> Self {
        self.edit(|fields| fields.caller = Some(caller.into()))
    }

    /// Names the trace.
    #[must_use]
    pub fn with_trace(self, trace: impl Into<Arc<str>>) -> Self {
        self.edit(|fields| fields.trace = Some(trace.into()))
    }

    /// Sets the deadline.
    #[must_use]
    pub fn with_deadline(self, deadline: Instant) -> Self {
        self.edit(|fields| fields.deadline = Some(deadline))
    }

    /// Adds a header.
    #[must_use]
    pub fn with_header(self, name: &str, value: &str) -> Self {
        self.edit(|Fields { text, headers, .. }| {
            let start = text.len();
            text.reserve(USUAL_HEADERS.saturating_sub(start));
            text.extend([name, value]);
            headers.push([start, start + name.len(), text.len()]);
        })
    }

    fn edit(mut self, change: impl FnOnce(&mut Fields)) -> Self {
        change(Arc::make_mut(self.0.get_or_insert_default()));
        self
    }
}

/// Leaves out the headers' values, which may be secret.
impl fmt::Debug for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metadata")
            .field("caller", &self.caller())
            .field("trace", &self.trace())
            .field("deadline", &self.deadline())
            .field("headers", &self.headers().map(|(name, _)| name).collect::<Vec<_>>())
            .finish()
    }
}
