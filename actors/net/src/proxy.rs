//! Reaching an HTTPS server through a proxy.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use httparse::Status::Complete;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::failure::{Cause, known};
use crate::{SetupError, Target};

const LONGEST_ANSWER: usize = 16 << 10;

/// Which proxy, if any, HTTPS goes through. Plain HTTP and loopback never use one.
#[derive(Clone, Default)]
pub enum Proxy {
    /// The one in `HTTPS_PROXY` or `ALL_PROXY`, except for the hosts in `NO_PROXY`.
    #[default]
    FromEnvironment,
    /// The one at this `http` URL, which may hold a user name and password.
    At(Arc<str>),
    /// None.
    Direct,
}

impl Proxy {
    /// The proxy for `target`.
    pub(crate) fn choose(&self, target: &Target) -> Result<Option<Intercept>, SetupError> {
        let is_local = target.host().eq_ignore_ascii_case("localhost")
            || target.host().parse().is_ok_and(|address: IpAddr| address.is_loopback());
        // The URL is not shown, since it may hold a password.
        let bad =
            || SetupError("a proxy, such as that in HTTPS_PROXY, must be an http:// URL".into());
        let matcher = match self {
            _ if is_local || !target.is_secure() => return Ok(None),
            Self::Direct => return Ok(None),
            Self::FromEnvironment => Matcher::from_env(),
            Self::At(url) => Matcher::builder().all(&**url).build_strict().map_err(|_| bad())?,
        };
        let origin = target.to_string().parse().map_err(|_| bad())?;
        match matcher.intercept(&origin) {
            Some(proxy) if proxy.uri().scheme_str() != Some("http") => Err(bad()),
            None if matches!(self, Self::At(_)) => Err(bad()),
            proxy => Ok(proxy),
        }
    }
}

/// Asks the proxy at the other end of `stream` for a tunnel to `authority`.
pub(crate) async fn tunnel(
    stream: &mut TcpStream,
    proxy: &Intercept,
    authority: &str,
) -> io::Result<()> {
    let mut request = format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n").into_bytes();
    if let Some(credentials) = proxy.basic_auth() {
        request.extend([b"Proxy-Authorization: ", credentials.as_bytes(), b"\r\n"].concat());
    }
    request.extend(b"\r\n");
    stream.write_all(&request).await?;

    // The server says nothing until the client's TLS hello, so this cannot read too far.
    let mut answer = Vec::with_capacity(LONGEST_ANSWER);
    let mut start = 0;
    loop {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut head = httparse::Response::new(&mut headers);
        match (head.parse(&answer[start..]).map_err(io::Error::other)?, head.code) {
            (Complete(length), Some(100..200)) => start += length,
            (Complete(_), Some(200..300)) => return Ok(()),
            (Complete(_), Some(status)) => {
                let cause = if status >= 500 { Cause::Passing } else { Cause::Barred };
                return Err(known(cause, format!("the proxy answered {status}")));
            }
            _ => {
                if answer.len() >= LONGEST_ANSWER || stream.read_buf(&mut answer).await? == 0 {
                    return Err(io::Error::other("the proxy gave no answer that can be read"));
                }
            }
        }
    }
}
