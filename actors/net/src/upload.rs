//! Sending a body, and knowing whether all of it went.
//!
//! awc gives a response as soon as it comes, and then drops what it has not sent of the request. It
//! does not tell of that, so the body and the socket note how far it got.

use std::cell::Cell;
use std::convert::Infallible;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use awc::body::{BodySize, MessageBody};
use bytes::Bytes;

use crate::client::watched_client;
use crate::{Access, SetupError, Target};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    Unsent,
    Sending,
    /// awc has taken the last byte, and may still hold some.
    Flushing,
    #[default]
    Sent,
    Broken,
}

/// What a client's request, its body and its socket share.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    pub stage: Cell<Stage>,
    /// Whether the socket shows no response until the body has gone.
    pub finishes_first: Cell<bool>,
    /// How many sockets there have been. All but the last are closed, or closing.
    pub sockets: Cell<u64>,
}

/// A [`client`](crate::client) for one request at a time, which knows whether its body was sent.
pub struct Uploader {
    client: awc::Client,
    progress: Rc<Progress>,
}

impl Uploader {
    /// One for `target` alone, to be used on the actor thread that makes it.
    pub fn new(target: &Target, access: &Access) -> Result<Self, SetupError> {
        let progress = Rc::<Progress>::default();
        Ok(Self { client: watched_client(target, access, progress.clone())?, progress })
    }

    /// Begins a request, which is to be sent with a [`body`](Self::body).
    pub fn post(&self, target: &Target) -> awc::ClientRequest {
        self.client.post(target.uri())
    }

    /// The body of the next request. If it `finishes_first`, no response is read until it has all
    /// been sent or the connection has failed, so an early refusal cannot stop it either.
    pub fn body(&self, bytes: Vec<u8>, finishes_first: bool) -> impl MessageBody + use<> {
        self.progress.stage.set(if bytes.is_empty() { Stage::Sent } else { Stage::Unsent });
        self.progress.finishes_first.set(finishes_first);
        Body { length: bytes.len() as u64, rest: bytes.into(), progress: self.progress.clone() }
    }

    /// Whether the system has been given all of the last body.
    pub fn has_sent_all(&self) -> bool {
        self.progress.stage.get() == Stage::Sent
    }
}

struct Body {
    length: u64,
    rest: Bytes,
    progress: Rc<Progress>,
}

impl MessageBody for Body {
    type Error = Infallible;

    fn size(&self) -> BodySize {
        BodySize::Sized(self.length)
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Infallible>>> {
        let left = self.rest.len();
        self.progress.stage.set(if left == 0 { Stage::Flushing } else { Stage::Sending });
        // The last byte goes alone. After a large piece awc looks for a response before it asks for
        // more, and if one is there it takes the body for unfinished and closes the connection.
        Poll::Ready((left > 0).then(|| Ok(self.rest.split_to((left - 1).max(1)))))
    }
}
