//! From a host's name to a connected socket.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use hyper_util::client::proxy::matcher::Intercept;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};

use crate::failure::{Cause, cause_of, known};
use crate::{Access, Target, is_public, proxy};

const LOOK_UP_WITHIN: Duration = Duration::from_secs(10);
pub(crate) const CONNECT_WITHIN: Duration = Duration::from_secs(20);
/// How long one address has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
const MOST_ADDRESSES: usize = 8;

/// Stands in for the system's DNS.
pub type Lookup =
    Arc<dyn Fn(String) -> LocalBoxFuture<'static, io::Result<Vec<IpAddr>>> + Send + Sync>;

pub(crate) struct Dialler {
    pub target: Target,
    pub access: Access,
    pub proxy: Option<Intercept>,
}

impl Dialler {
    pub async fn dial(&self) -> io::Result<TcpStream> {
        let (host, port) = (self.target.host(), self.target.port());
        let Some(proxy) = &self.proxy else { return connect(self.addresses().await?, port).await };
        // The proxy is given the address that was checked, or its own lookup could give another.
        let authority = match host.parse::<IpAddr>() {
            Err(_) if !self.access.public_only => format!("{host}:{port}"),
            _ => SocketAddr::new(self.addresses().await?[0], port).to_string(),
        };
        let proxy_host = proxy.uri().host().unwrap_or_default().trim_matches(['[', ']']);
        let proxy_port = proxy.uri().port_u16().unwrap_or(80);
        let mut stream = connect(self.look_up(proxy_host).await?, proxy_port).await?;
        proxy::tunnel(&mut stream, proxy, &authority).await?;
        Ok(stream)
    }

    /// The target's addresses that may be used, of which there is at least one.
    async fn addresses(&self) -> io::Result<Vec<IpAddr>> {
        let mut addresses = self.look_up(self.target.host()).await?;
        addresses.retain(|address| !self.access.public_only || is_public(*address));
        if addresses.is_empty() {
            return Err(known(
                Cause::Barred,
                "its address is private, which needs `allow_private(true)`",
            ));
        }
        Ok(addresses)
    }

    async fn look_up(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        let found = async {
            match (host.parse(), &self.access.lookup) {
                (Ok(address), _) => Ok(vec![address]),
                (_, Some(lookup)) => lookup(host.into()).await,
                (_, None) => Ok(lookup_host((host, 0)).await?.map(|found| found.ip()).collect()),
            }
        };
        let why = match timeout(LOOK_UP_WITHIN, found).await {
            Ok(Ok(addresses)) if !addresses.is_empty() => return Ok(addresses),
            Ok(Ok(_)) => "it has no address".into(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "timed out".into(),
        };
        Err(known(Cause::Offline, format!("cannot look up the host: {why}")))
    }
}

/// Connects to whichever address answers first, so that a dead one cannot use up the time.
async fn connect(addresses: Vec<IpAddr>, port: u16) -> io::Result<TcpStream> {
    let attempt = async |(n, address): (u32, IpAddr)| {
        if n > 0 {
            sleep(HEAD_START * n).await;
        }
        TcpStream::connect((address, port)).await
    };
    let mut attempts: FuturesUnordered<_> =
        (0..).zip(addresses).take(MOST_ADDRESSES).map(attempt).collect();
    let mut failure = None;
    while let Some(attempt) = attempts.next().await {
        match attempt {
            Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
            // One address with no route, such as IPv6 here, does not mean that there is no network.
            Err(error) if failure.is_none() || cause_of(&error) != Cause::Offline => {
                failure = Some(error)
            }
            Err(_) => {}
        }
    }
    Err(failure.unwrap_or_else(|| io::ErrorKind::AddrNotAvailable.into()))
}
