//! A port of loopback that stays ours while its server is down.

use std::io;
use std::net::SocketAddr;

use tokio::net::{TcpListener, TcpSocket};

pub struct Port {
    pub address: SocketAddr,
    /// It never listens, so connections are refused, and the system gives the port to nobody else.
    _holder: TcpSocket,
}

impl Port {
    pub fn reserve() -> io::Result<Self> {
        let holder = bind(([127, 0, 0, 1], 0).into())?;
        Ok(Self { address: holder.local_addr()?, _holder: holder })
    }

    pub fn listen(&self) -> io::Result<TcpListener> {
        bind(self.address)?.listen(128)
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}
