//! Delivery to real servers on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc;

use callboard::delivery::Request;

use super::shipper::Shipper;
use super::*;
use crate::collector::{Answer, Collector};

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
async fn an_answer_behind_an_interim_one_is_never_taken_for_the_next_batch_s() {
    let hinted =
        Answer::Raw("HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
    let collector = Collector::answering([hinted, Answer::Status(500)]);
    Shipper::with(Http::post(&collector.url).unwrap(), &["a", "b"]).await.delivered().await;
    let texts: Vec<_> = collector.rest().iter().map(|request| request.text().to_owned()).collect();
    assert_eq!(texts, [r#"["a"]"#, r#"["b"]"#, r#"["b"]"#]);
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
        (
            Http::post("https://localhost").unwrap().identity_pem("secret", "secret"),
            "no PEM certificate",
        ),
    ] {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("secret"), "{error}");
    }
    assert!(!format!("{:?}", header("X-Key", "secret").unwrap()).contains("secret"));
}

#[tokio::test]
async fn a_rotated_token_is_fetched_again_and_everything_arrives() {
    let mut seen = 0;
    let collector = Collector::scripted(move |request| {
        seen += 1;
        let valid = if seen <= 2 { "Bearer 0" } else { "Bearer 1" };
        Answer::Status(if request.headers("authorization") == [valid] { 200 } else { 401 })
    });
    let token = AtomicU32::new(0);
    let http = Http::post(&collector.url).unwrap().header("Authorization", "replaced").unwrap();
    let http = http.before_each(async move |request: &mut Request| {
        token.fetch_add(request.batch().follows_pause().into(), Ordering::SeqCst);
        Ok(request
            .set_header("authorization", &format!("Bearer {}", token.load(Ordering::SeqCst)))?)
    });
    let shipper = Shipper::with(http, &["a", "b", "c", "d"]).await;
    assert_eq!((shipper.delivered().await, collector.rest().len()), ([4, 0, 0, 0, 0], 5));
}

#[tokio::test]
async fn the_hook_sees_the_lane_the_key_and_the_exact_body_which_may_be_gzipped() {
    let collector = Collector::accepting();
    let http =
        Http::post(&collector.url).unwrap().gzip().before_each(async |request: &mut Request| {
            let batch = request.batch();
            let seen =
                format!("{} {} {:08x}", batch.tag(), batch.key(), crc32fast::hash(request.body()));
            Ok(request.set_header("X-Seen", &seen)?)
        });
    let shipper = Shipper::start(|outbox| outbox.lane("ads", http)).await;
    shipper.outbox.lane("ads").push(&"x".repeat(5000)).await.unwrap();
    let (request, mut text) = (collector.next(), String::new());
    assert_eq!(
        request.headers("x-seen"),
        [format!("ads {} {:08x}", request.key(), crc32fast::hash(&request.body))]
    );
    flate2::read::GzDecoder::new(&request.body[..]).read_to_string(&mut text).unwrap();
    assert_eq!((text.len(), request.headers("content-encoding")), (5004, vec!["gzip"]));
    assert!(request.body.len() < 200);
}

#[tokio::test]
async fn a_hook_that_fails_or_hangs_sends_nothing_and_the_deadline_covers_it() {
    let collector = Collector::accepting();
    let http = Http::post(&collector.url).unwrap().timeout(ms(300));
    let http = http.before_each(async |request: &mut Request| match request.batch().attempt() {
        1 => Err("the vault is closed".into()),
        2 => std::future::pending().await,
        attempt => Ok(request.set_header("X-Attempt", &attempt.to_string())?),
    });
    Shipper::with(http, &["a"]).await.delivered().await;
    assert_eq!(collector.next().headers("x-attempt"), ["3"]);
}

#[tokio::test]
async fn a_large_batch_has_longer_than_the_timeout() {
    let collector = Collector::scripted(|_| {
        std::thread::sleep(ms(50));
        Answer::Status(200)
    });
    let http = Http::post(&collector.url).unwrap().timeout(ms(1));
    let shipper = Shipper::with(http, &[&"x".repeat(100_000)]).await;
    assert_eq!((shipper.delivered().await, collector.rest().len()), ([1, 0, 0, 0, 0], 1));
}

#[tokio::test]
async fn a_client_certificate_is_shown_to_a_server_that_asks() {
    let client = rcgen::generate_simple_self_signed(["gateway".to_owned()]).unwrap();
    let collector = Collector::secure_for("127.0.0.1", Some(client.cert.der().clone()));
    let http = Http::post(&collector.url).unwrap().trust_pem(&collector.certificate).unwrap();
    Shipper::with(http.clone(), &["a"]).await.first_error().await;
    assert!(collector.rest().is_empty());
    let http = http.identity_pem(client.cert.pem(), client.signing_key.serialize_pem()).unwrap();
    assert_eq!(Shipper::with(http, &["a"]).await.delivered().await, [1, 0, 0, 0, 0]);
}

#[tokio::test]
async fn each_form_of_url_gives_a_valid_request_line() {
    let collector = Collector::accepting();
    for (rest, target) in
        [("", "/"), ("?a=1", "/?a=1"), ("/in?a=1#part", "/in?a=1"), ("#part", "/")]
    {
        let http = Http::post(format!("HTTP://{}{rest}", collector.address)).unwrap();
        Shipper::with(http, &["a"]).await.delivered().await;
        assert_eq!(collector.next().line, format!("POST {target} HTTP/1.1"));
    }
}

#[tokio::test]
async fn a_name_with_a_final_dot_matches_its_certificate() {
    let collector = Collector::secure("customer.test");
    let http = Http::post(collector.url.replace("127.0.0.1", "customer.test.")).unwrap();
    let http = http.trust_pem(&collector.certificate).unwrap().proxy(None);
    let http = http.look_up_with(async |_| Ok(vec![[127, 0, 0, 1].into()]));
    assert_eq!(Shipper::with(http, &["a"]).await.delivered().await, [1, 0, 0, 0, 0]);
}

/// A server that has `answer` deal with each request once its head has come. It gives the number of
/// each request's connection, and whether the whole body was read.
fn head_first(
    answer: fn(&TcpStream, &mut dyn Read) -> io::Result<()>,
) -> (Http, mpsc::Receiver<(usize, bool)>) {
    let (listener, (seen, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let http = Http::post(format!("http://{}", listener.local_addr().unwrap())).unwrap();
    std::thread::spawn(move || {
        for (connection, socket) in listener.incoming().flatten().enumerate() {
            let mut reader = BufReader::new(&socket);
            loop {
                let head = reader.by_ref().lines().map_while(Result::ok);
                let lengths = head
                    .take_while(|line| !line.is_empty())
                    .filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let Some(length) = lengths.last() else { break };
                let mut body = reader.by_ref().take(length);
                let is_whole = answer(&socket, &mut body).is_ok() && body.limit() == 0;
                let _ = seen.send((connection, is_whole));
                if !is_whole {
                    break;
                }
            }
        }
    });
    (http, requests)
}

fn answer(mut socket: &TcpStream, status: u16) -> io::Result<()> {
    socket.write_all(format!("HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n").as_bytes())
}

/// An outbox that has been given one batch which is larger than a socket's buffers.
async fn with_a_large_batch(http: Http) -> Shipper {
    let lane = super::shipper::eager(http).batch(Batching::up_to(4).bytes(64 << 20));
    let shipper = Shipper::start(|outbox| outbox.deliver_to(lane)).await;
    shipper.outbox.push_all(vec!["x".repeat(3 << 20); 4]).await.unwrap();
    shipper
}

#[tokio::test]
async fn a_success_that_comes_early_counts_only_once_the_whole_body_is_sent() {
    let (http, requests) = head_first(|socket, body| {
        // By then the client has filled the socket's buffers, and is waiting.
        std::thread::sleep(ms(200));
        answer(socket, 202)?;
        std::thread::sleep(ms(200));
        io::copy(body, &mut io::sink()).map(drop)
    });
    assert_eq!(with_a_large_batch(http).await.delivered().await, [4, 0, 0, 0, 0]);
    let mut requests = std::iter::from_fn(|| requests.recv_timeout(secs(10)).ok());
    assert!(requests.any(|(_, is_whole)| is_whole));
}

#[tokio::test]
async fn a_long_success_is_read_to_its_end_so_that_the_request_is_not_cut_off() {
    let (http, requests) = head_first(|mut socket, body| {
        // By then the system has taken all of the request, and has not sent it all.
        std::thread::sleep(ms(200));
        socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 200001\r\n\r\n")?;
        socket.write_all(&[b' '; 200_000])?;
        std::thread::sleep(ms(200));
        io::copy(body, &mut io::sink())?;
        socket.write_all(b" ")
    });
    let shipper = Shipper::with(http, &[&"x".repeat(500_000)]).await;
    assert_eq!(shipper.delivered().await, [1, 0, 0, 0, 0]);
    let mut requests = std::iter::from_fn(|| requests.recv_timeout(secs(10)).ok());
    assert!(requests.any(|(_, is_whole)| is_whole));
}

#[tokio::test]
async fn a_refusal_that_comes_early_is_heard() {
    let (http, _requests) = head_first(|socket, _| answer(socket, 400));
    assert_eq!(with_a_large_batch(http).await.delivered().await, [0, 0, 4, 0, 0]);
}

#[tokio::test]
async fn large_batches_share_a_connection() {
    let (http, requests) = head_first(|socket, body| {
        io::copy(body, &mut io::sink())?;
        answer(socket, 200)
    });
    Shipper::with(http, &[&*"x".repeat(200_000); 60]).await.delivered().await;
    assert_eq!(Vec::from_iter(requests.iter().take(60)), [(0, true); 60]);
}

#[tokio::test]
async fn a_connection_to_the_wrong_server_is_not_used_again() {
    static ANSWERED: AtomicU32 = AtomicU32::new(0);
    let (http, requests) = head_first(|socket, body| {
        io::copy(body, &mut io::sink())?;
        answer(socket, if ANSWERED.fetch_add(1, Ordering::SeqCst) == 0 { 421 } else { 200 })
    });
    let again = |status| (status == 421).then(|| Verdict::Retry("it is misdirected".into()));
    let http = http.judge(move |response| again(response.status()));
    assert_eq!(Shipper::with(http, &["a"]).await.delivered().await, [1, 0, 0, 0, 0]);
    assert_eq!(Vec::from_iter(requests.iter().take(2)), [(0, true), (1, true)]);
}
