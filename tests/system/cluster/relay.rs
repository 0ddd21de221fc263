//! A TCP relay on loopback that can go silent, as a broken network does.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::select;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};

pub struct Relay {
    /// The URL that it was made for, through the relay.
    pub url: String,
    is_cut: watch::Sender<bool>,
    closing: Arc<Notify>,
}

impl Relay {
    /// `url` leads to `port`.
    pub async fn to(url: &str, port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let own = listener.local_addr().unwrap().port();
        let (is_cut, cuts) = watch::channel(false);
        let closing = Arc::<Notify>::default();
        let closed = closing.clone();
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let passing = Box::pin(pass(near, port, cuts.clone()));
                tokio::spawn(select(passing, Box::pin(closed.clone().notified_owned())).map(drop));
            }
        });
        Self {
            url: url.replace(&format!("127.0.0.1:{port}"), &format!("127.0.0.1:{own}")),
            is_cut,
            closing,
        }
    }

    pub fn close_all(&self) {
        self.closing.notify_waiters();
    }

    /// What is sent meanwhile arrives late.
    pub fn cut(&self, yes: bool) {
        self.is_cut.send_replace(yes);
    }
}

async fn pass(mut near: TcpStream, port: u16, mut is_cut: watch::Receiver<bool>) {
    let mut copying = std::pin::pin!(async {
        let mut far = TcpStream::connect(("127.0.0.1", port)).await?;
        near.set_nodelay(true).and(far.set_nodelay(true))?;
        tokio::io::copy_bidirectional(&mut near, &mut far).await
    });
    while is_cut.wait_for(|is_cut| !is_cut).await.is_ok() {
        tokio::select! {
            biased;
            _ = is_cut.changed() => {}
            _ = &mut copying => return,
        }
    }
}
