//! Declaring an endpoint.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use actix_web::{HttpRequest, HttpResponse};
use bytes::Bytes;
use callboard_bundle::wire::Remote;
use callboard_bundle::{Bundle, BundleHandle, IntoService};
use callboard_net::ServerConfig;
use callboard_runtime::{
    ActorHandle, Child, Fault, IntoChild, Metadata, StartError, Supervisor, System,
};

use crate::guard::Guard;
use crate::http::OWN_PATHS;
use crate::server::{Listening, Server};
use crate::site::{Page, Settings, Site};
use crate::{EndpointHandle, ErrorReply, Limits};

/// Serves a bundle's exposed services. [`start`](Self::start) it, or add it to a supervisor.
///
/// Its subtree is `bundle`, if it has its own, and then `server`. A bad setting is refused at start.
#[must_use = "an endpoint does nothing until it is started or added to a supervisor"]
pub struct Endpoint {
    served: Served,
    settings: Settings,
    address: Option<SocketAddr>,
    tls: Option<ServerConfig>,
    workers: usize,
    stop_within: Duration,
    problem: Option<String>,
}

enum Served {
    Own(Box<Bundle>),
    Shared(BundleHandle),
}

impl Default for Endpoint {
    fn default() -> Self {
        Self::new()
    }
}

/// An endpoint that supervises this bundle itself.
impl From<Bundle> for Endpoint {
    fn from(bundle: Bundle) -> Self {
        Self::of(Served::Own(Box::new(bundle)))
    }
}

impl Endpoint {
    /// An endpoint on `127.0.0.1:8080` with a bundle of its own, which is empty so far.
    pub fn new() -> Self {
        Bundle::new().into()
    }

    /// An endpoint for a bundle that is supervised elsewhere. Add it after that bundle.
    pub fn serving(bundle: &BundleHandle) -> Self {
        Self::of(Served::Shared(bundle.clone()))
    }

    fn of(served: Served) -> Self {
        Self {
            served,
            settings: Settings {
                guard: Guard::default(),
                limits: Limits::default(),
                on_error: None,
                pages: Vec::new(),
                title: "Services".into(),
                version: "1".into(),
            },
            address: Some((Ipv4Addr::LOCALHOST, 8080).into()),
            tls: None,
            workers: std::thread::available_parallelism().map_or(1, NonZero::get),
            stop_within: Duration::from_secs(15),
            problem: None,
        }
    }

    /// Adds a service to the endpoint's own bundle, as [`Bundle::expose`] does.
    pub fn expose<K, S>(mut self, name: &str, service: S) -> Self
    where
        S: IntoService<K, Handle: ActorHandle<Message: Remote>>,
    {
        let Served::Own(bundle) = &mut self.served else {
            return self
                .refuse(format!("{name:?} must be exposed on the bundle that is being served"));
        };
        bundle.expose(name, service);
        self
    }

    /// Listens on this port of `127.0.0.1`. With 0, the system chooses one.
    pub fn port(self, port: u16) -> Self {
        self.bind((Ipv4Addr::LOCALHOST, port))
    }

    /// Listens on `address`. Any but loopback needs [`bearer`](Self::bearer),
    /// [`authenticate`](Self::authenticate) or [`allow_anyone`](Self::allow_anyone).
    pub fn bind(self, address: impl Into<SocketAddr>) -> Self {
        Self { address: Some(address.into()), ..self }
    }

    /// Listens nowhere, for an endpoint that is only [mounted](EndpointHandle::scope).
    pub fn without_listener(self) -> Self {
        Self { address: None, ..self }
    }

    /// Speaks HTTPS, with this PEM certificate chain and private key.
    pub fn tls(self, chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        match callboard_net::server_config(chain.as_ref(), key.as_ref()) {
            Ok(tls) => Self { tls: Some(tls), ..self },
            Err(error) => self.refuse(error.to_string()),
        }
    }

    /// Lets in requests with `Authorization: Bearer token`, as `caller`. Add one for each token.
    /// Without TLS, a token crosses the network in the clear.
    pub fn bearer(mut self, caller: &str, token: impl Into<String>) -> Self {
        self.settings.guard.tokens.push((caller.into(), token.into()));
        self
    }

    /// Has `check` judge each request that has no known [`bearer`](Self::bearer) token. It gives
    /// the caller's name, or a refusal. A WebSocket is judged once, when it opens.
    pub fn authenticate<F>(
        mut self,
        check: impl Fn(HttpRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, Fault>> + 'static,
    {
        self.settings.guard.check = Some(Box::new(move |request| Box::pin(check(request))));
        self
    }

    /// Serves addresses beyond loopback, and requests through a proxy, with no authentication.
    /// Anyone who can reach the port can then call every exposed method.
    pub fn allow_anyone(mut self) -> Self {
        self.settings.guard.allows_anyone = true;
        self
    }

    /// Answers to this name in `Host`, besides `localhost` and IP addresses.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.settings.guard.hosts.push(name.into());
        self
    }

    /// Lets web pages from `origin`, such as `https://example.com`, call the endpoint.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.settings.guard.origins.push(origin.into());
        self
    }

    /// Has `shape` see, and change, every error before it goes to a client.
    pub fn on_error(mut self, shape: impl Fn(&mut ErrorReply) + Send + Sync + 'static) -> Self {
        self.settings.on_error = Some(Box::new(shape));
        self
    }

    /// Has `answer` serve `/name` and all under it, behind the endpoint's checks and limits. It is
    /// given the request, its body and its metadata.
    pub fn page<F>(
        self,
        name: &str,
        answer: impl Fn(HttpRequest, Bytes, Metadata) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = HttpResponse> + 'static,
    {
        let answer = move |request, body, metadata| Box::pin(answer(request, body, metadata)) as _;
        self.add_page(name, Page::Guarded(Box::new(answer)))
    }

    /// Like [`page`](Self::page), for `GET`s that need no credentials, such as a probe's. `answer`
    /// is given metadata only if the caller would have been let in.
    pub fn open_page<F>(
        self,
        name: &str,
        answer: impl Fn(HttpRequest, Option<Metadata>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = HttpResponse> + 'static,
    {
        let answer = move |request, metadata| Box::pin(answer(request, metadata)) as _;
        self.add_page(name, Page::Open(Box::new(answer)))
    }

    fn add_page(mut self, name: &str, page: Page) -> Self {
        let taken =
            OWN_PATHS.contains(&name) || self.settings.pages.iter().any(|page| page.0 == name);
        if taken || name.contains('/') {
            return self
                .refuse(format!("a page needs a name of its own, without '/', got {name:?}"));
        }
        self.settings.pages.push((name.into(), page));
        self
    }

    /// Replaces the limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.settings.limits = limits;
        self
    }

    /// The title and the version in the OpenAPI document.
    pub fn describe(mut self, title: impl Into<String>, version: impl Into<String>) -> Self {
        (self.settings.title, self.settings.version) = (title.into(), version.into());
        self
    }

    /// How many threads read and write connections. The default is one per core.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// How long a stop waits for the calls in hand. The default is 15 s.
    pub fn stop_within(self, stop_within: Duration) -> Self {
        Self { stop_within, ..self }
    }

    /// Runs the endpoint as a system of its own, and returns once it is listening.
    pub async fn start(self) -> Result<(System, EndpointHandle), StartError> {
        let mut app = Supervisor::new("app");
        let endpoint = app.child("endpoint", self);
        Ok((app.start().await?, endpoint))
    }

    fn refuse(mut self, problem: String) -> Self {
        self.problem.get_or_insert(problem);
        self
    }

    fn check(&self) -> Result<(), String> {
        self.problem.clone().map_or(Ok(()), Err)?;
        self.settings.limits.check()?;
        self.settings.guard.check_settings()?;
        if !(1..=512).contains(&self.workers) {
            return Err(format!("there must be 1 to 512 workers, got {}", self.workers));
        }
        match self.address {
            Some(address) if !self.settings.guard.allows(address.ip()) => Err(format!(
                "{address} is not loopback, so it needs `bearer`, `authenticate` or `allow_anyone`"
            )),
            None if self.tls.is_some() => Err("TLS needs a listener".into()),
            _ => Ok(()),
        }
    }
}

impl IntoChild<Endpoint> for Endpoint {
    type Handle = EndpointHandle;

    fn into_child(self) -> Child<EndpointHandle> {
        let (checked, secure) = (self.check(), self.tls.is_some());
        let Self { served, settings, address, tls, workers, stop_within, .. } = self;
        let mut tree = Supervisor::subtree();
        let bundle = match served {
            Served::Own(bundle) => tree.child("bundle", *bundle),
            Served::Shared(bundle) => bundle,
        };
        let site = Arc::new(Site::new(bundle, settings));
        let handle = EndpointHandle { site: site.clone(), secure };
        let listening = address
            .map(|address| Arc::new(Listening { address, tls, workers, socket: None.into() }));
        let server = move || Server::new(site.clone(), listening.clone(), stop_within);
        tree.child("server", Child::new(server).stop_within(stop_within));
        checked.err().into_iter().fold(Child::new(tree), Child::refuse).map_handle(|_| handle)
    }
}
