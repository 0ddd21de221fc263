//! An HTTP or HTTPS server on loopback, whose answers a test writes byte for byte.

// The command's tests use this file too, and each user needs only part of it.
#![allow(dead_code)]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

/// How long a test waits for something that should happen, before it fails instead of hanging.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Request {
    /// Such as `POST /events HTTP/1.1`.
    pub line: String,
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn headers(&self, name: &str) -> Vec<&str> {
        self.headers.iter().filter(|(known, _)| known == name).map(|(_, value)| &**value).collect()
    }

    pub fn key(&self) -> String {
        self.headers("idempotency-key").concat()
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }
}

#[derive(Clone)]
pub enum Answer {
    Status(u16),
    Raw(&'static str),
    /// A status, further header lines, and a body.
    Full(u16, String, String),
    /// A 200 whose body never ends.
    Endless,
    Close,
    Silence,
}

type Script = Arc<Mutex<dyn FnMut(&Request) -> Answer + Send>>;

pub struct Collector {
    pub url: String,
    /// The PEM certificate of an HTTPS collector.
    pub certificate: String,
    pub address: SocketAddr,
    requests: mpsc::Receiver<Request>,
    closed: Arc<AtomicBool>,
}

impl Collector {
    pub fn accepting() -> Self {
        Self::answering([])
    }

    /// Gives these answers first, and 200 from then on.
    pub fn answering(answers: impl IntoIterator<Item = Answer, IntoIter: Send + 'static>) -> Self {
        let mut answers = answers.into_iter();
        Self::scripted(move |_| answers.next().unwrap_or(Answer::Status(200)))
    }

    pub fn always(answer: Answer) -> Self {
        Self::answering(std::iter::repeat(answer))
    }

    pub fn scripted(script: impl FnMut(&Request) -> Answer + Send + 'static) -> Self {
        Self::start(TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(script)), None)
    }

    pub fn accepting_on(listener: TcpListener) -> Self {
        Self::start(listener, Arc::new(Mutex::new(|_: &Request| Answer::Status(200))), None)
    }

    /// An accepting collector with a self-signed certificate for `name`.
    pub fn secure(name: &str) -> Self {
        Self::secure_for(name, None)
    }

    /// The same, which serves only a `client` that shows this certificate.
    pub fn secure_for(name: &str, client: Option<CertificateDer<'static>>) -> Self {
        let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
        let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let clients = client.map_or_else(WebPkiClientVerifier::no_client_auth, |client| {
            let mut roots = RootCertStore::empty();
            roots.add(client).unwrap();
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                .build()
                .unwrap()
        });
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients)
            .with_single_cert(vec![made.cert.der().clone()], key);
        let script = Arc::new(Mutex::new(|_: &Request| Answer::Status(200)));
        let mut collector = Self::start(
            TcpListener::bind("127.0.0.1:0").unwrap(),
            script,
            Some(Arc::new(config.unwrap())),
        );
        collector.certificate = made.cert.pem();
        collector
    }

    fn start(listener: TcpListener, script: Script, tls: Option<Arc<ServerConfig>>) -> Self {
        let address = listener.local_addr().unwrap();
        let url = format!("{}://{address}/events", if tls.is_some() { "https" } else { "http" });
        let (seen, requests) = mpsc::channel();
        let closed = Arc::new(AtomicBool::new(false));
        let is_closed = closed.clone();
        thread::spawn(move || {
            for socket in
                listener.incoming().flatten().take_while(|_| !is_closed.load(Ordering::SeqCst))
            {
                let (script, seen, tls) = (script.clone(), seen.clone(), tls.clone());
                thread::spawn(move || match tls.map(|tls| ServerConnection::new(tls).unwrap()) {
                    Some(tls) => serve(StreamOwned::new(tls, socket), &script, &seen),
                    None => serve(socket, &script, &seen),
                });
            }
        });
        Self { url, certificate: String::new(), address, requests, closed }
    }

    /// Waits for the next request.
    #[track_caller]
    pub fn next(&self) -> Request {
        self.requests.recv_timeout(PATIENCE).expect("no request came")
    }

    /// The requests that have come and not been taken.
    pub fn rest(&self) -> Vec<Request> {
        self.requests.try_iter().collect()
    }

    /// The bodies of [`Self::rest`], joined.
    pub fn bodies(&self) -> Vec<u8> {
        self.rest().into_iter().flat_map(|request| request.body).collect()
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
        drop(TcpStream::connect(self.address));
    }
}

fn serve(
    socket: impl Read + Write,
    script: &Script,
    seen: &mpsc::Sender<Request>,
) -> io::Result<()> {
    let mut socket = BufReader::new(socket);
    loop {
        let head = socket
            .by_ref()
            .lines()
            .take_while(|line| line.as_ref().is_ok_and(|line| !line.is_empty()));
        let head = head.collect::<io::Result<Vec<_>>>()?;
        let Some((line, headers)) = head.split_first() else { return Ok(()) };
        let headers = headers.iter().filter_map(|header| header.split_once(": "));
        let headers = headers.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
        let mut request = Request { line: line.clone(), headers, body: Vec::new() };
        let Ok(length) = request.headers("content-length").concat().parse() else { return Ok(()) };
        request.body.resize(length, 0);
        socket.read_exact(&mut request.body)?;
        let answer = script.lock().unwrap()(&request);
        let _ = seen.send(request);
        let out = socket.get_mut();
        match answer {
            Answer::Status(status) => out.write_all(
                format!("HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n").as_bytes(),
            )?,
            Answer::Raw(text) => out.write_all(text.as_bytes())?,
            Answer::Full(status, headers, body) => out.write_all(
                format!(
                    "HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\n\r\n{body}",
                    body.len()
                )
                .as_bytes(),
            )?,
            Answer::Endless => {
                out.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 999999999999\r\n\r\n")?;
                io::copy(&mut io::repeat(b'x').take(1 << 30), out)?;
            }
            Answer::Close => return Ok(()),
            Answer::Silence => {}
        }
        out.flush()?;
    }
}
