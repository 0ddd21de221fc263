//! Ending a WebSocket so that its peer can learn why.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use actix_http::ws::{CloseCode, CloseReason};
use actix_web::dev::Payload;
use futures_util::StreamExt;
use tokio::time::timeout;

use super::outlet::Outlet;
use crate::frames::{Incoming, Unframer};
use crate::site::Site;

/// How long a peer has to answer a close, so that it can read the reason before a reset.
const LINGER: Duration = Duration::from_secs(1);

pub(super) enum Ending {
    PeerLeft,
    /// Every call that was begun has been answered.
    Stopped,
    CutOff(CloseReason),
}

/// `stopped` is the close code for an orderly stop.
pub(super) async fn close(
    site: &Site,
    ending: Ending,
    stopped: CloseCode,
    outlet: Outlet,
    input: Payload,
    frames: Unframer,
) {
    let (reason, peer_is_done) = match ending {
        Ending::PeerLeft => (CloseCode::Normal.into(), true),
        Ending::Stopped => ((stopped, "the endpoint is stopping").into(), false),
        Ending::CutOff(reason) => {
            site.note_cut_off(reason.description.as_deref().unwrap_or_default());
            (reason, false)
        }
    };
    outlet.0.framer.borrow_mut().close(Some(reason));
    outlet.0.closing.set(true);
    let written = poll_fn(|task| {
        outlet.flush(task.waker());
        let done = outlet.0.hung_up.get() || outlet.0.framer.borrow().buffered() == 0;
        if done { Poll::Ready(()) } else { Poll::Pending }
    });
    let _ = timeout(site.settings.limits.slow_after, written).await;
    if !peer_is_done {
        let _ = timeout(LINGER, await_close(input, frames)).await;
    }
}

async fn await_close(mut input: Payload, mut frames: Unframer) {
    let mut readable = true;
    while let Some(Ok(bytes)) = input.next().await {
        frames.bytes.extend_from_slice(&bytes);
        while readable {
            match frames.next() {
                Ok(Some(Incoming::Close(_))) => return,
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(_) => readable = false,
            }
        }
        if !readable {
            frames.bytes.clear();
        }
    }
}
