//! An awc client without awc's surprises.

use std::rc::Rc;
use std::time::Duration;

use actix_service::fn_service;
use actix_tls::connect::{ConnectError, ConnectInfo, Connection};
use awc::http::{Uri, header};

use crate::dial::{CONNECT_WITHIN, Dialler};
use crate::socket::Socket;
use crate::upload::Progress;
use crate::{Lookup, Proxy, SetupError, Target, Trust};

const HANDSHAKE_WITHIN: Duration = Duration::from_secs(10);
/// Under the 5 s after which common servers close an idle connection, so that reuse never races.
const KEEP_IDLE: Duration = Duration::from_secs(4);

/// How a server is reached.
#[derive(Clone, Default)]
pub struct Access {
    /// The certificates for HTTPS.
    pub trust: Trust,
    /// The proxy for HTTPS.
    pub proxy: Proxy,
    /// What looks names up, if not the system.
    pub lookup: Option<Lookup>,
    /// Whether to refuse addresses that are not [public](crate::is_public). They are checked after
    /// each lookup, and only an address that passed is connected to.
    pub public_only: bool,
}

/// A client for `target` alone, to be used on the actor thread that makes it.
///
/// It follows no redirect, since that would turn a POST into a GET and report that one's success.
/// It has no timeout but for connecting, so give each request its own.
pub fn client(target: &Target, access: &Access) -> Result<awc::Client, SetupError> {
    watched_client(target, access, Rc::default())
}

/// The same, whose sockets keep `progress` up to date.
pub(crate) fn watched_client(
    target: &Target,
    access: &Access,
    progress: Rc<Progress>,
) -> Result<awc::Client, SetupError> {
    let proxy = access.proxy.choose(target)?;
    let dialler = Rc::new(Dialler { target: target.clone(), access: access.clone(), proxy });
    let connect = fn_service(move |info: ConnectInfo<Uri>| {
        let (dialler, progress) = (dialler.clone(), progress.clone());
        async move {
            let stream = dialler.dial().await.map_err(ConnectError::Io)?;
            Ok(Connection::new(info.request().clone(), Socket::new(stream, progress)))
        }
    });
    let mut connector = awc::Connector::new()
        .connector(connect)
        .timeout(CONNECT_WITHIN)
        .handshake_timeout(HANDSHAKE_WITHIN)
        .conn_keep_alive(KEEP_IDLE);
    if target.is_secure() {
        // awc reuses an HTTP/2 connection without checking that it is alive.
        connector = connector.rustls_0_23(access.trust.client_config(b"http/1.1")?.into());
    }
    let agent = (header::USER_AGENT, concat!("callboard/", env!("CARGO_PKG_VERSION")));
    let builder = awc::Client::builder().connector(connector).add_default_header(agent);
    Ok(builder.disable_redirects().disable_timeout().finish())
}
