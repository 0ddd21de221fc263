//! What a protocol adds to a WebSocket's task.

use std::time::Duration;

use actix_http::ws::CloseCode;
use callboard_bundle::wire::{Answer, Encode};
use callboard_bundle::{Directory, Problem};

use super::connection::Connection;
use crate::Limits;
use crate::frames::Framer;

/// A protocol that is spoken over a WebSocket.
pub(super) trait Dialect: Sized {
    /// Says whom an answer is for.
    type Tag: Unpin;

    /// The close code of an orderly stop.
    const STOPPED: CloseCode;

    /// How long a call waits for room in a mailbox.
    fn patience(limits: &Limits) -> Duration;

    /// Acts on one message.
    async fn read(socket: &Connection<'_, Self>, directory: &Directory, message: &[u8]);

    fn write_outcome(
        socket: &Connection<'_, Self>,
        tag: Self::Tag,
        outcome: Result<Answer, Problem>,
    );

    fn write_item(framer: &mut Framer, stream: u64, item: &dyn Encode) -> Result<(), Problem>;

    fn write_end(socket: &Connection<'_, Self>, stream: u64, verdict: Result<(), Problem>);
}
