//! Making a client's connection, again and again.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use awc::error::WsClientError;
use awc::http::header::SEC_WEBSOCKET_PROTOCOL;
use callboard_net::Cause;
use callboard_runtime::{Clock, Fault, Refusal};

use super::Settings;
use super::link::{Link, Phase};
use super::pump::Pump;
use crate::frames::{Framer, Side, Unframer};
use crate::protocol::{LARGEST_HEADER, VERSION, WINDOW_HEADER};

const HANDSHAKE_WITHIN: Duration = Duration::from_secs(30);
/// A connection that breaks sooner than this counts as a failed attempt.
const STEADY_AFTER: Duration = Duration::from_secs(1);
/// Whatever the server offers, no more calls than this are in hand.
const WIDEST_WINDOW: usize = 1 << 16;

/// Why an attempt failed, and the refusal for calls if waiting would not help them.
struct Failed(Fault, Option<Refusal>);

/// Runs until the link has finished.
pub(super) async fn keep_connected(
    client: awc::Client,
    settings: Arc<Settings>,
    link: Rc<RefCell<Link>>,
) {
    let mut failures = 0;
    loop {
        let finished = poll_fn(|task| {
            let mut link = link.borrow_mut();
            link.pump = Some(task.waker().clone());
            if link.is_finished() { Poll::Ready(()) } else { Poll::Pending }
        });
        let (pump, window, largest) = tokio::select! {
            biased;
            () = finished => return,
            connected = reconnect(&client, &settings, &link, &mut failures) => connected,
        };
        link.borrow_mut().framer = Framer::new(Side::Client, largest);
        link.borrow_mut().enter(Phase::Up { window });
        let since = Instant::now();
        let broken = pump.run(&link).await;
        failures = if since.elapsed() < STEADY_AFTER { failures + 1 } else { 0 };
        link.borrow_mut().break_off(&broken.why, broken.never_ran);
    }
}

/// Tries until it is connected, and has calls fail once the outage has outlasted their patience.
async fn reconnect(
    client: &awc::Client,
    settings: &Settings,
    link: &RefCell<Link>,
    failures: &mut u32,
) -> (Pump, usize, usize) {
    let clock = Clock::default();
    let mut patience = pin!(clock.sleep(settings.patience));
    let mut patient = true;
    let mut last = Fault::new(503, format!("{} has not answered", settings.target));
    loop {
        let wait = if *failures == 0 { Duration::ZERO } else { settings.backoff.wait(*failures) };
        let mut attempt = pin!(async {
            clock.sleep(wait).await;
            connect(client, settings).await
        });
        let Failed(fault, refusal) = loop {
            tokio::select! {
                biased;
                outcome = &mut attempt => match outcome {
                    Ok(connected) => return connected,
                    Err(failed) => break failed,
                },
                () = &mut patience, if patient => {
                    patient = false;
                    link.borrow_mut().enter(Phase::Down(Refusal::Unreachable, last.clone()));
                }
            }
        };
        *failures = failures.saturating_add(1);
        patient &= refusal.is_none();
        last = fault.clone();
        link.borrow_mut().enter(match patient {
            true => Phase::Connecting(fault.message),
            false => Phase::Down(refusal.unwrap_or(Refusal::Unreachable), fault),
        });
    }
}

/// Gives the connection, the server's window and its largest message.
async fn connect(
    client: &awc::Client,
    settings: &Settings,
) -> Result<(Pump, usize, usize), Failed> {
    let failed = |status, why: &str, refusal| {
        Failed(Fault::new(status, format!("{}: {why}", settings.target)), refusal)
    };
    let request = client.ws(settings.target.uri()).protocols([VERSION]);
    let request = request.header(LARGEST_HEADER, settings.largest_answer);
    let request = settings
        .headers
        .iter()
        .cloned()
        .fold(request, |all, (name, value)| all.header(name, value));
    let outcome = tokio::time::timeout(HANDSHAKE_WITHIN, request.connect()).await;
    let (response, socket) =
        match outcome.map_err(|_| failed(504, "the handshake timed out", None))? {
            Ok(connected) => connected,
            Err(WsClientError::SendRequest(error)) => {
                let (cause, why) = callboard_net::explain(&error);
                return Err(failed(
                    503,
                    &why,
                    (cause == Cause::Barred).then_some(Refusal::Unreachable),
                ));
            }
            Err(WsClientError::InvalidResponseStatus(status)) => {
                let refusal = match status.as_u16() {
                    401 | 403 => Some(Refusal::Vetoed),
                    408 | 429 | 500.. => None,
                    _ => Some(Refusal::Unreachable),
                };
                return Err(failed(
                    status.as_u16(),
                    &format!("the handshake was answered {status}"),
                    refusal,
                ));
            }
            Err(error) => return Err(failed(502, &format!("the handshake failed: {error}"), None)),
        };
    let headers = response.headers();
    let number = |name| headers.get(name)?.to_str().ok()?.parse().ok().filter(|number| *number > 0);
    let agreed = headers.get(SEC_WEBSOCKET_PROTOCOL).is_some_and(|version| version == VERSION);
    let (true, Some(window), Some(largest)) =
        (agreed, number(WINDOW_HEADER), number(LARGEST_HEADER))
    else {
        return Err(failed(
            502,
            &format!("it does not speak {VERSION}"),
            Some(Refusal::Unreachable),
        ));
    };
    let socket = socket.into_parts();
    let frames = Unframer::new(Side::Client, settings.largest_answer, socket.read_buf);
    Ok((Pump::new(socket.io, frames, settings.ping_after), WIDEST_WINDOW.min(window), largest))
}
