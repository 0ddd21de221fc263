//! Getting one client's calls into mailboxes, whatever protocol they came by.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use callboard_bundle::wire::{Arguments, Begun, Method, Raw, Sent, Terms};
use callboard_bundle::{Directory, Entry, Problem};
use callboard_runtime::Metadata;

use crate::budget::Share;
use crate::site::Site;

/// How long a call waits for room where others are queued behind it, perhaps for other services.
pub(crate) const BRIEFLY: Duration = Duration::from_secs(1);

/// One request, or one WebSocket.
pub(crate) struct Caller<'a> {
    pub site: &'a Site,
    pub share: Share<'a>,
    pub metadata: Metadata,
    /// How long a call waits for room in a mailbox.
    patience: Duration,
    /// The services that it has waited for in vain. It waits for them no more until they take a
    /// call, or each of many calls to a stuck service would hold up all behind it.
    jammed: RefCell<Vec<String>>,
}

/// A call by name, as a protocol has read it.
pub(crate) struct Named<'a> {
    pub service: &'a str,
    pub method: &'a str,
    pub arguments: Option<Raw<'a>>,
    /// Whether there is a way to send a stream back.
    pub takes_stream: bool,
    /// What replaces the caller's metadata and the usual timeout.
    pub own: Option<(Metadata, Duration)>,
}

impl Named<'_> {
    pub fn size(&self) -> usize {
        let arguments = match self.arguments {
            Some(Raw::Json(text)) => text.len(),
            Some(Raw::Pack(bytes)) => bytes.len(),
            _ => 0,
        };
        let Some((metadata, _)) = &self.own else { return arguments };
        // However short the call, this holds a copy of the handshake's headers.
        let headers = metadata.headers().map(|(name, value)| name.len() + value.len());
        arguments + headers.sum::<usize>() + metadata.trace().map_or(0, str::len)
    }
}

impl<'a> Caller<'a> {
    pub fn new(site: &'a Site, metadata: Metadata, patience: Duration) -> Self {
        Self { site, share: site.budget.share(), metadata, patience, jammed: RefCell::default() }
    }

    /// Begins `call`. On success it holds a place in the budget, of the call's size.
    #[inline]
    pub fn begin_named(&self, directory: &Directory, call: Named<'_>) -> Result<Begun, Problem> {
        let entry = directory.exposed(call.service)?;
        let method = entry.method(call.method)?;
        if !call.takes_stream {
            refuse_stream(method)?;
        }
        let mut arguments = Arguments::new(call.method, method);
        match call.arguments {
            Some(Raw::Json(text)) => arguments.fill_json(text)?,
            Some(Raw::Pack(bytes)) => arguments.fill_pack(bytes)?,
            _ => {}
        }
        self.begin(entry, &arguments, call.size(), call.own)
    }

    #[inline]
    pub fn begin(
        &self,
        entry: &Arc<Entry>,
        arguments: &Arguments<'_>,
        size: usize,
        own: Option<(Metadata, Duration)>,
    ) -> Result<Begun, Problem> {
        self.share.admit(size)?;
        let (metadata, timeout) =
            own.unwrap_or_else(|| (self.metadata.clone(), self.site.settings.limits.timeout));
        let mut jammed = self.jammed.borrow_mut();
        let jam = jammed.iter().position(|name| name == entry.name());
        let patience = if jam.is_some() { Duration::ZERO } else { self.patience };
        let begun = entry.begin(arguments, Terms { metadata, patience, timeout });
        match (&begun, jam) {
            (Err(_), _) => self.share.release(size),
            (Ok(Begun::Sent(_)), Some(jam)) => drop(jammed.swap_remove(jam)),
            // Marked ahead, and cleared by `wait_for_room` if the wait succeeds.
            (Ok(Begun::Full(_)), _) => {
                jam.map(|jam| jammed.swap_remove(jam));
                jammed.push(entry.name().into());
            }
            (Ok(Begun::Sent(_)), None) => {}
        }
        begun
    }

    /// Waits for room if the call that was just begun needs to.
    #[inline]
    pub async fn wait_for_room(&self, begun: Begun, size: usize) -> Result<Sent, Problem> {
        let waiting = match begun {
            Begun::Sent(sent) => return Ok(sent),
            Begun::Full(waiting) => waiting,
        };
        let sent = waiting.await.inspect_err(|_| self.share.release(size))?;
        self.jammed.borrow_mut().pop();
        Ok(sent)
    }
}

pub(crate) fn refuse_stream(method: &Method) -> Result<(), Problem> {
    if method.streams {
        let rule = "gives a stream, so it must be called alone over a WebSocket";
        return Err(Problem::invalid(format!("{} {rule}", method.name)));
    }
    Ok(())
}
