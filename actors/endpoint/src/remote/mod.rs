//! Calling a service in another process through its own handle type.

mod actor;
mod connect;
mod inflow;
mod link;
mod pump;

use std::sync::Arc;
use std::time::Duration;

use awc::http::header::{HeaderName, HeaderValue};
use callboard_bundle::wire::Forward;
use callboard_net::{Access, Proxy, SetupError, Target};
use callboard_runtime::{ActorHandle, Backoff, Child, Handle};

use self::actor::Client;
pub use self::actor::PassDeadline;
use crate::pulse::USUAL_PERIOD;

/// How to reach an endpoint. Each [`service`](Self::service) is an actor with a connection of its
/// own, which it makes in the background and makes again whenever it breaks.
///
/// A call is never sent twice. [`never_ran`](callboard_runtime::CallError::never_ran) says whether
/// its caller may do so.
#[derive(Clone)]
#[must_use = "finish it with `service`"]
pub struct Remote(Result<Settings, SetupError>);

#[derive(Clone)]
struct Settings {
    target: Target,
    access: Access,
    headers: Vec<(HeaderName, HeaderValue)>,
    backoff: Backoff,
    patience: Duration,
    largest_answer: usize,
    ping_after: Duration,
}

impl Remote {
    /// The endpoint at `url`, such as `https://example.com:8080`, with the path where it is mounted
    /// if there is one. A bad setting is refused at start.
    pub fn at(url: impl AsRef<str>) -> Self {
        let url = url.as_ref().trim_end_matches('/');
        let target = match url.contains(['?', '#']) {
            true => Err(SetupError("an endpoint's URL must have no query or fragment".into())),
            false => Target::parse(&format!("{url}/rpc")),
        };
        Self(target.map(|target| Settings {
            target,
            access: Access::default(),
            headers: Vec::new(),
            backoff: Backoff::new(Duration::from_millis(20), Duration::from_secs(2)),
            patience: Duration::from_secs(5),
            largest_answer: 64 << 20,
            ping_after: USUAL_PERIOD,
        }))
    }

    /// Sends this bearer token.
    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    /// Sends this header when it connects. It is then in the metadata of every call.
    pub fn header(self, name: &str, value: &str) -> Self {
        self.try_set(|settings| {
            callboard_net::header(name, value).map(|new| settings.headers.push(new))
        })
    }

    /// Also trusts the certificates in `pem`, besides the system's.
    pub fn trust(self, pem: impl AsRef<[u8]>) -> Self {
        self.try_set(|settings| settings.access.trust.add_pem(pem.as_ref()))
    }

    /// Connects straight to the endpoint, whatever `HTTPS_PROXY` says.
    pub fn without_proxy(self) -> Self {
        self.try_set(|settings| {
            settings.access.proxy = Proxy::Direct;
            Ok(())
        })
    }

    /// The waits between attempts to connect. The default doubles from 20 ms to 2 s.
    pub fn backoff(self, backoff: Backoff) -> Self {
        self.try_set(|settings| {
            settings.backoff = backoff;
            backoff.check_pauses().map_err(SetupError)
        })
    }

    /// How long into an outage calls wait for a connection. After that they fail at once, until
    /// there is one again. The default is 5 s.
    pub fn patience(self, patience: Duration) -> Self {
        Self(self.0.map(|settings| Settings { patience, ..settings }))
    }

    /// The most bytes in one answer or one item of a stream. The default is 64 MiB.
    pub fn largest_answer(self, bytes: usize) -> Self {
        self.try_set(|settings| {
            settings.largest_answer = bytes;
            require(
                bytes >= 4096,
                format!("the largest answer must be at least 4096 bytes, got {bytes}"),
            )
        })
    }

    /// How often to check on a quiet connection. One that stays silent for three or four times as
    /// long is given up. The default is 10 s.
    pub fn ping_after(self, period: Duration) -> Self {
        self.try_set(|settings| {
            settings.ping_after = period;
            let usable = (Duration::from_millis(1)..=Duration::from_secs(86_400)).contains(&period);
            require(usable, format!("the time between pings must be 1ms to a day, got {period:?}"))
        })
    }

    /// The service called `name` there, as a child that gives the service's own handle.
    pub fn service<H: ActorHandle<Message: Forward>>(&self, name: &str) -> Child<H> {
        /// How long a stop waits for answers, beyond any wait for a connection.
        const FINISH_WITHIN: Duration = Duration::from_secs(5);
        let (settings, name) = (self.0.clone().map(Arc::new), Arc::<str>::from(name));
        let patience = settings.as_ref().map_or(Duration::ZERO, |settings| settings.patience);
        let problem = settings.as_ref().err().map(ToString::to_string);
        let client = move || settings.clone().map(|settings| Client::new(settings, name.clone()));
        let child = Child::new(client).stop_within(patience.saturating_add(FINISH_WITHIN));
        let child = problem.into_iter().fold(child, Child::refuse);
        child.map_handle(|handle| H::from_raw(Handle::routed(vec![handle], PassDeadline)))
    }

    fn try_set(self, set: impl FnOnce(&mut Settings) -> Result<(), SetupError>) -> Self {
        Self(self.0.and_then(|mut settings| set(&mut settings).map(|()| settings)))
    }
}

fn require(holds: bool, rule: String) -> Result<(), SetupError> {
    if holds { Ok(()) } else { Err(SetupError(rule)) }
}
