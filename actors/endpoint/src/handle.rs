//! What adding an endpoint gives back.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use actix_web::{Scope, web};
use callboard_bundle::BundleHandle;

use crate::site::Site;

/// Says where an endpoint is, and mounts it in an actix-web application.
#[derive(Clone)]
pub struct EndpointHandle {
    pub(crate) site: Arc<Site>,
    pub(crate) secure: bool,
}

impl EndpointHandle {
    /// Where it listens, once it has started. It stays the same across restarts.
    pub fn address(&self) -> Option<SocketAddr> {
        self.site.address.get().copied()
    }

    /// Its URL, such as `http://127.0.0.1:8080`.
    ///
    /// # Panics
    ///
    /// If it has no [`address`](Self::address).
    pub fn url(&self) -> String {
        let address = self.address().expect("the endpoint has not started, or has no listener");
        format!("{}://{address}", if self.secure { "https" } else { "http" })
    }

    /// The bundle that it serves.
    pub fn bundle(&self) -> &BundleHandle {
        &self.site.bundle
    }

    /// All of the endpoint under `path`, for `App::service`. Its checks and limits apply there too.
    pub fn scope(&self, path: &str) -> Scope {
        web::scope(path.trim_end_matches('/'))
            .default_service(crate::http::service(self.site.clone()))
    }
}

impl fmt::Debug for EndpointHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EndpointHandle").field(&self.address()).finish()
    }
}
