//! An awc client without awc's surprises.

use std::net::{Ipv6Addr, SocketAddr};
use std::time::Duration;

use actix_service::{Service, fn_service};
use actix_tls::connect::{ConnectError as TcpError, ConnectInfo, Connector};
use awc::error::{ConnectError, SendRequestError};
use awc::http::{Uri, header};

use crate::{SetupError, Target, Trust};

const CONNECT_WITHIN: Duration = Duration::from_secs(10);
/// Under the 5 s after which common servers close an idle connection, so that reuse never races.
const KEEP_IDLE: Duration = Duration::from_secs(4);

/// A client for `target`, to be used on the actor thread that makes it.
///
/// It follows no redirect, since that would turn a POST into a GET and report that one's success.
/// It has no timeout but for connecting, so give each request its own.
pub fn client(target: &Target, trust: &Trust) -> Result<awc::Client, SetupError> {
    let tcp = Connector::default().service();
    let connect = fn_service(move |mut info: ConnectInfo<Uri>| {
        // The resolver does not know that a URL puts an IPv6 address in brackets.
        if let Ok(address) = info.hostname().trim_matches(['[', ']']).parse::<Ipv6Addr>() {
            let address = SocketAddr::from((address, info.port()));
            info = info.set_addr(address);
        }
        let connecting = tcp.call(info);
        async {
            let connection = connecting.await?;
            connection.io_ref().set_nodelay(true).map_err(TcpError::Io)?;
            Ok(connection)
        }
    });
    let mut connector = awc::Connector::new()
        .connector(connect)
        .timeout(CONNECT_WITHIN)
        .handshake_timeout(CONNECT_WITHIN)
        .conn_keep_alive(KEEP_IDLE);
    if target.is_secure() {
        connector = connector.rustls_0_23(trust.client_config()?);
    }
    let agent = (header::USER_AGENT, concat!("callboard/", env!("CARGO_PKG_VERSION")));
    let builder = awc::Client::builder().connector(connector).add_default_header(agent);
    Ok(builder.disable_redirects().disable_timeout().finish())
}

/// Says why a request got no answer, in words for an operator.
pub fn explain(error: &SendRequestError) -> String {
    match error {
        SendRequestError::Timeout => "no answer came in time".into(),
        SendRequestError::Connect(ConnectError::Io(error)) => format!("cannot connect: {error}"),
        SendRequestError::Connect(ConnectError::Timeout) => "cannot connect: timed out".into(),
        SendRequestError::Connect(ConnectError::Resolver(error)) => {
            format!("cannot look up the host: {error}")
        }
        SendRequestError::Connect(ConnectError::Disconnected) => {
            "the connection was closed before an answer".into()
        }
        other => other.to_string(),
    }
}
