//! Delivery by HTTP POST.

mod poster;
mod request;
mod response;
mod spare;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use callboard_net::{Access, Proxy, SetupError, Target};
use callboard_runtime::BoxError;
use futures_util::future::LocalBoxFuture;

use self::poster::Poster;
use self::request::Headers;
pub use self::request::Request;
pub use self::response::Response;
use crate::{Destination, Origin, Verdict};

type Hook = dyn Fn(&mut Request) -> LocalBoxFuture<'_, Result<(), BoxError>> + Send + Sync;
type Judge = dyn Fn(&Response) -> Option<Verdict> + Send + Sync;

/// A destination that posts each batch to a URL, with its key in an `Idempotency-Key` header.
///
/// [`Response::verdict`] says what each status leads to. Redirects are not followed.
#[derive(Clone)]
#[must_use]
pub struct Http {
    target: Target,
    access: Access,
    /// `None` leaves it to where the lane came from.
    public_only: Option<bool>,
    headers: Headers,
    timeout: Duration,
    gzip: bool,
    hook: Option<Arc<Hook>>,
    judge: Option<Arc<Judge>>,
}

impl Http {
    /// Posts to `url`, which is `http` or `https`.
    pub fn post(url: impl AsRef<str>) -> Result<Self, SetupError> {
        Ok(Self {
            target: Target::parse(url.as_ref())?,
            access: Access::default(),
            public_only: None,
            headers: Headers::default(),
            timeout: Duration::from_secs(30),
            gzip: false,
            hook: None,
            judge: None,
        })
    }

    /// Adds a header to every request. A `Content-Type` replaces the codec's.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, SetupError> {
        self.headers.append(name, value)?;
        Ok(self)
    }

    /// Calls `hook` before each attempt, to set headers such as a token or a signature. It counts
    /// towards the attempt's deadline. If it fails, nothing is sent, and the batch is tried again.
    pub fn before_each(
        mut self,
        hook: impl AsyncFn(&mut Request) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        let hook = Arc::new(hook);
        self.hook = Some(Arc::new(move |request| {
            let hook = hook.clone();
            Box::pin(async move { hook(request).await })
        }));
        self
    }

    /// Lets `judge` overrule the [usual verdict](Response::verdict) on a response.
    pub fn judge(
        mut self,
        judge: impl Fn(&Response) -> Option<Verdict> + Send + Sync + 'static,
    ) -> Self {
        self.judge = Some(Arc::new(judge));
        self
    }

    /// Compresses bodies, with `Content-Encoding: gzip`.
    pub fn gzip(mut self) -> Self {
        self.gzip = true;
        self
    }

    /// How long an attempt may take, plus a second for each KiB of its body, so that a slow link
    /// still delivers. The default is 30 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Trusts the certificates in `pem`, besides the system's certificate authorities.
    pub fn trust_pem(mut self, pem: impl AsRef<[u8]>) -> Result<Self, SetupError> {
        self.access.trust.add_pem(pem.as_ref())?;
        Ok(self)
    }

    /// Shows the server a client certificate. Both are PEM, and may be the same text.
    pub fn identity_pem(
        mut self,
        chain: impl AsRef<[u8]>,
        key: impl AsRef<[u8]>,
    ) -> Result<Self, SetupError> {
        self.access.trust.set_identity(chain.as_ref(), key.as_ref())?;
        Ok(self)
    }

    /// Sends HTTPS through the proxy at `url`, or through none, in place of `HTTPS_PROXY`.
    pub fn proxy(mut self, url: Option<&str>) -> Self {
        self.access.proxy = url.map_or(Proxy::Direct, |url| Proxy::At(url.into()));
        self
    }

    /// Whether it may reach loopback, private and link-local addresses. By default a declared lane
    /// may, and one that is resolved or set while running may not: **a stranger who chooses such a
    /// URL could otherwise have your server post to your own network.**
    pub fn allow_private(mut self, allow: bool) -> Self {
        self.public_only = Some(!allow);
        self
    }

    /// Looks host names up with `look_up`, in place of the system's DNS.
    pub fn look_up_with(
        mut self,
        look_up: impl AsyncFn(String) -> io::Result<Vec<IpAddr>> + Send + Sync + 'static,
    ) -> Self {
        let look_up = Arc::new(look_up);
        self.access.lookup = Some(Arc::new(move |host| {
            let look_up = look_up.clone();
            Box::pin(async move { look_up(host).await })
        }));
        self
    }
}

impl Destination for Http {
    type Transport = Poster;

    fn open(&self, origin: Origin) -> Result<Poster, BoxError> {
        let mut http = self.clone();
        http.access.public_only = self.public_only.unwrap_or(origin == Origin::Dynamic);
        Ok(Poster::new(http)?)
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http").field("target", &self.target).finish_non_exhaustive()
    }
}
