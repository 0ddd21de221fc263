//! Delivery to real servers on loopback.

use std::net::TcpListener;

use super::*;
use crate::collector::{Answer, Collector, PATIENCE};

struct Shipper {
    outbox: OutboxHandle,
    _system: System,
    _folder: TempDir,
}

impl Shipper {
    /// An outbox that has been given `items`, each to be a batch.
    async fn with(http: Http, items: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let backoff = Backoff::new(Duration::from_millis(1), Duration::from_millis(5));
        let outbox =
            Outbox::at(folder.path().join("store")).batch(Batching::up_to(1)).backoff(backoff);
        let (_system, outbox) = start(outbox, http).await.unwrap();
        outbox.push_all(items).await.unwrap();
        Self { outbox, _system, _folder: folder }
    }

    async fn delivered(&self) {
        tokio::time::timeout(PATIENCE, self.outbox.flush()).await.unwrap().unwrap();
    }

    async fn first_error(&self) -> String {
        let error = async {
            loop {
                let status = self.outbox.status().await.unwrap();
                assert_eq!(status.delivered, 0);
                if let Some(error) = status.last_error {
                    return error;
                }
            }
        };
        tokio::time::timeout(PATIENCE, error).await.unwrap()
    }
}

#[tokio::test]
async fn a_batch_is_posted_with_its_key_its_type_and_the_given_headers() {
    let collector = Collector::accepting();
    let http = Http::post(format!("{}?q=1", collector.url)).unwrap();
    let http = http.header("X-Tag", "a").unwrap().header("X-Tag", "b").unwrap();
    Shipper::with(http, &["one", "two"]).await.delivered().await;
    let (one, two) = (collector.next(), collector.next());
    assert_eq!(
        (&*one.line, one.text(), two.text()),
        ("POST /events?q=1 HTTP/1.1", r#"["one"]"#, r#"["two"]"#)
    );
    assert_eq!(
        (one.headers("content-type"), one.headers("x-tag")),
        (vec!["application/json"], vec!["a", "b"])
    );
    assert!(!one.key().is_empty() && one.key() != two.key());
}

#[tokio::test]
async fn any_answer_but_2xx_keeps_the_batch() {
    let statuses = [300, 304, 400, 401, 403, 404, 408, 413, 422, 429, 500, 503].map(Answer::Status);
    let others = [
        Answer::Raw("HTTP/1.1 302 Found\r\nLocation: /login\r\nContent-Length: 0\r\n\r\n"),
        Answer::Raw("HTTP/1.1 307 Moved\r\nLocation: /other\r\nContent-Length: 0\r\n\r\n"),
        Answer::Raw("this is not HTTP\r\n\r\n"),
        Answer::Close,
    ];
    let failures = statuses.len() + others.len();
    let collector =
        Collector::answering(statuses.into_iter().chain(others).chain([Answer::Status(204)]));
    Shipper::with(Http::post(&collector.url).unwrap(), &["kept"]).await.delivered().await;
    let requests = collector.rest();
    assert_eq!(requests.len(), failures + 1);
    assert!(requests.iter().all(|request| (&request.line, request.key(), &request.body)
        == (&requests[0].line, requests[0].key(), &requests[0].body)));
}

#[tokio::test]
async fn an_answer_behind_an_interim_one_is_never_taken_for_the_next_batch_s() {
    let hinted =
        Answer::Raw("HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
    let collector = Collector::answering([hinted, Answer::Status(200), Answer::Status(500)]);
    Shipper::with(Http::post(&collector.url).unwrap(), &["a", "b"]).await.delivered().await;
    let texts: Vec<_> = collector.rest().iter().map(|request| request.text().to_owned()).collect();
    assert_eq!(texts, [r#"["a"]"#, r#"["a"]"#, r#"["b"]"#, r#"["b"]"#]);
}

#[tokio::test]
async fn silence_times_out_and_an_endless_body_is_not_read() {
    let collector = Collector::answering([Answer::Silence, Answer::Endless]);
    let http = Http::post(&collector.url).unwrap().timeout(Duration::from_millis(300));
    Shipper::with(http, &["a", "b"]).await.delivered().await;
    let requests = collector.rest();
    assert_eq!((requests[1].text(), requests.last().unwrap().text()), (r#"["a"]"#, r#"["b"]"#));
}

#[tokio::test]
async fn a_refused_connection_is_reported_without_the_token_and_delivery_resumes_unaided() {
    // Bound and not listening, so that nothing else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let shipper =
        Shipper::with(Http::post(format!("http://{address}/secret?token=secret")).unwrap(), &["a"])
            .await;
    let error = shipper.first_error().await;
    assert!(
        error.starts_with(&format!("http://{address}: cannot connect"))
            && !error.contains("secret"),
        "{error}"
    );

    let listener = socket.listen(8).unwrap().into_std().unwrap();
    listener.set_nonblocking(false).unwrap();
    let collector = Collector::accepting_on(listener);
    shipper.delivered().await;
    assert_eq!(collector.next().text(), r#"["a"]"#);
}

#[tokio::test]
async fn an_ipv6_address_is_reached() {
    let Ok(listener) = TcpListener::bind("[::1]:0") else {
        return eprintln!("this machine has no IPv6 loopback");
    };
    let collector = Collector::accepting_on(listener);
    Shipper::with(Http::post(&collector.url).unwrap(), &["a"]).await.delivered().await;
    assert_eq!(collector.next().text(), r#"["a"]"#);
}

#[tokio::test]
async fn https_delivers_only_to_a_trusted_certificate_for_the_right_name() {
    let (right, misnamed) = (Collector::secure("127.0.0.1"), Collector::secure("elsewhere.test"));
    let post = |to: &Collector, trusted: &Collector| {
        Http::post(&to.url).unwrap().trust_pem(&trusted.certificate).unwrap()
    };
    for http in [post(&right, &misnamed), post(&misnamed, &misnamed)] {
        let error = Shipper::with(http, &["private"]).await.first_error().await;
        assert!(error.contains("certificate"), "{error}");
    }
    assert!(right.rest().is_empty() && misnamed.rest().is_empty());
    Shipper::with(post(&right, &right), &["private"]).await.delivered().await;
    assert_eq!(right.next().text(), r#"["private"]"#);
}

#[test]
fn bad_urls_headers_and_certificates_are_refused_without_showing_secrets() {
    let header = |name, value| Http::post("http://localhost").unwrap().header(name, value);
    for (result, expected) in [
        (Http::post(""), "must start with http:// or https://"),
        (Http::post("localhost:8080/secret"), "must start with http:// or https://"),
        (Http::post("ftp://localhost"), "must start with http:// or https://"),
        (Http::post("http://"), "is not valid"),
        (Http::post("http://:80"), "must name a host"),
        (Http::post("http://local host/?secret"), "is not valid"),
        (Http::post("http://localhost:99999"), "must have a port from 1 to 65535"),
        (Http::post("http://localhost:http"), "must have a port from 1 to 65535"),
        (Http::post("http://me:secret@localhost"), "use an Authorization header"),
        (Http::post("localhost/in?user=a@b.c&token=secret"), "must start with"),
        (Http::post("localhost/secret?next=http://localhost"), "must start with"),
        (Http::post("http://me:secret/x@localhost"), "must have a port"),
        (header("X-Key=secret", "x"), "must be one word"),
        (header("Bearer secret", "x"), "must be one word"),
        (header("X-Key", "secret\r\nHost: other"), "must not hold a line break"),
        (header("content-LENGTH", "1"), "cannot be set"),
        (Http::post("https://localhost").unwrap().trust_pem("secret"), "no PEM certificate"),
    ] {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("secret"), "{error}");
    }
    assert!(!format!("{:?}", header("X-Key", "secret").unwrap()).contains("secret"));
}
