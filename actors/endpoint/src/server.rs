//! The endpoint's actor, which owns the listener and the HTTP server.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use actix_web::dev::ServerHandle;
use actix_web::{App, HttpServer};
use callboard_net::ServerConfig;
use callboard_runtime::{Actor, BoxError, Context, Handle, Report};
use parking_lot::Mutex;
use socket2::SockRef;

use crate::pulse::PERIODS;
use crate::site::Site;

const BACKLOG: i32 = 2048;
/// The most that the kernel holds unsent for one connection.
#[cfg(any(target_os = "linux", target_os = "android"))]
const UNSENT: u32 = 256 << 10;
/// actix-web times a request's head from a clock that may be this far behind.
const CLOCK_LAG: Duration = Duration::from_millis(500);
const DRAIN_CHECK: Duration = Duration::from_millis(5);

/// What outlives the actor's restarts.
pub(crate) struct Listening {
    pub address: SocketAddr,
    pub tls: Option<ServerConfig>,
    pub workers: usize,
    /// Kept through a failure, so that connections wait for the restart instead of being refused.
    pub socket: Mutex<Option<TcpListener>>,
}

pub(crate) struct Server {
    site: Arc<Site>,
    listening: Option<Arc<Listening>>,
    stop_within: Duration,
    running: Option<ServerHandle>,
}

impl Server {
    pub fn new(site: Arc<Site>, listening: Option<Arc<Listening>>, stop_within: Duration) -> Self {
        Self { site, listening, stop_within, running: None }
    }

    fn listen(&self, listening: &Listening) -> io::Result<actix_web::dev::Server> {
        let (site, limits) = (self.site.clone(), &self.site.settings.limits);
        let mut kept = listening.socket.lock();
        let socket = match &mut *kept {
            Some(socket) => socket,
            none => {
                none.insert(TcpListener::bind(site.address.get().unwrap_or(&listening.address))?)
            }
        };
        SockRef::from(&*socket).listen(BACKLOG)?;
        limit_unread(socket, limits.slow_after * (PERIODS + 2))?;
        let address = socket.local_addr()?;
        site.address.get_or_init(|| address);
        let server =
            HttpServer::new(move || App::new().default_service(crate::http::service(site.clone())))
                .disable_signals()
                .workers(listening.workers)
                .max_connections((2 * limits.sockets).div_ceil(listening.workers))
                .client_request_timeout(limits.slow_after + CLOCK_LAG)
                .tls_handshake_timeout(limits.slow_after)
                .shutdown_timeout(self.stop_within.as_secs().max(1));
        Ok(match &listening.tls {
            Some(tls) => server.listen_rustls_0_23(socket.try_clone()?, tls.clone())?.run(),
            None => server.listen(socket.try_clone()?)?.run(),
        })
    }
}

/// Has the kernel drop a connection whose peer takes nothing. Accepted sockets inherit this.
#[cfg(any(target_os = "linux", target_os = "android"))]
fn limit_unread(socket: &TcpListener, limit: Duration) -> io::Result<()> {
    // Behind megabytes in the kernel, a slow reader would look like one that takes nothing.
    SockRef::from(socket).set_tcp_notsent_lowat(UNSENT)?;
    SockRef::from(socket).set_tcp_user_timeout(Some(limit.min(Duration::from_secs(86_400))))
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn limit_unread(_: &TcpListener, _: Duration) -> io::Result<()> {
    Ok(())
}

impl Actor for Server {
    type Message = !;
    type Handle = Handle<!>;

    async fn handle(&mut self, never: !, _: &mut Context<Self>) {
        match never {}
    }

    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        if let Some(listening) = &self.listening {
            let server = self.listen(listening);
            let server = server
                .map_err(|error| format!("cannot listen on {}: {error}", listening.address))?;
            self.running = Some(server.handle());
            cx.spawn(server, async |this, ended, cx| match ended {
                Err(error) => cx.fail(error),
                Ok(()) if this.running.is_some() => cx.fail("the HTTP server ended by itself"),
                Ok(()) => {}
            });
        }
        self.site.open.send_replace(true);
        Ok(())
    }

    async fn stopping(&mut self, cx: &mut Context<Self>) {
        self.site.open.send_replace(false);
        self.listening.as_ref().map(|listening| listening.socket.lock().take());
        if let Some(server) = self.running.take() {
            server.stop(true).await;
        }
        // A mounted endpoint has no server of its own to wait for.
        while self.site.budget.used().0 > 0 || self.site.open_sockets() > 0 {
            cx.clock().sleep(DRAIN_CHECK).await;
        }
    }

    fn report(&self) -> Report {
        let address = self.site.address.get().map(ToString::to_string);
        address
            .into_iter()
            .fold(self.site.report(), |report, address| report.field("address", address))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.site.open.send_replace(false);
    }
}
