//! Which addresses are reached, and by what way.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc;
use std::thread;

use super::shipper::{Shipper, eager};
use super::*;
use crate::collector::{Answer, Collector, PATIENCE};
use crate::process::{in_own_process, under};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// Posts to the collector under a name that only the stand-in for DNS knows.
fn by_name(collector: &Collector) -> Http {
    let url = collector.url.replace("127.0.0.1", "customer.test");
    Http::post(url).unwrap().look_up_with(async |host| match &*host {
        "customer.test" => Ok(vec![LOOPBACK]),
        _ => Err(io::ErrorKind::NotFound.into()),
    })
}

#[tokio::test]
async fn a_lane_that_was_not_declared_refuses_a_private_address_after_the_lookup() {
    let collector = Collector::accepting();
    let mapped = by_name(&collector)
        .look_up_with(async |_| Ok(vec![Ipv4Addr::LOCALHOST.to_ipv6_mapped().into()]));
    for http in [by_name(&collector), mapped, Http::post(&collector.url).unwrap()] {
        let resolved = http.clone();
        let shipper = Shipper::start(|outbox| {
            outbox.resolve_with(async move |_| Ok(Some(eager(resolved.clone()))))
        })
        .await;
        shipper.outbox.lane("set").set(eager(http)).await.unwrap();
        for tag in ["set", "resolved"] {
            shipper.outbox.lane(tag).push("a").await.unwrap();
        }
        shipper.error_with("`allow_private(true)` (other lanes in trouble: 1)").await;
    }
    assert!(collector.rest().is_empty());

    let allowed = by_name(&collector).allow_private(true);
    let shipper = Shipper::start(|outbox| outbox.deliver_to(by_name(&collector))).await;
    shipper.outbox.lane("set").set(allowed).await.unwrap();
    for tag in ["", "set"] {
        shipper.outbox.lane(tag).push("a").await.unwrap();
    }
    assert_eq!(shipper.delivered().await, [2, 0, 0, 0, 0]);
}

/// This only sorts addresses. Nothing is sent to any of them.
#[test]
fn private_and_reserved_blocks_are_told_from_public_ones() {
    let is_public = |address: &str| callboard_net::is_public(address.parse().unwrap());
    let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.9.9.9 169.254.1.1 172.31.255.255 192.168.0.1 198.19.0.1 \
        224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1:: fd00::1 fe80::1 ff02::1";
    let public =
        "11.0.0.1 100.128.0.1 172.32.0.1 223.255.255.254 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 2600::1";
    private.split_whitespace().for_each(|address| assert!(!is_public(address), "{address}"));
    public.split_whitespace().for_each(|address| assert!(is_public(address), "{address}"));
}

/// A proxy that tunnels to `to`, whatever is asked for. Gives each request's head.
fn proxy(
    to: SocketAddr,
    listener: TcpListener,
    answers: &'static [&str],
) -> mpsc::Receiver<String> {
    let (seen, heads) = mpsc::channel();
    thread::spawn(move || -> io::Result<()> {
        let mut answers = answers.iter();
        while let (Some(answer), (mut client, _)) = (answers.next(), listener.accept()?) {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let _ =
                seen.send(lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("|"));
            write!(client, "HTTP/1.1 {answer}\r\n\r\n")?;
            let server = TcpStream::connect(to)?;
            for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)]
            {
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
        Ok(())
    });
    heads
}

#[test]
fn https_goes_through_the_proxy_that_the_environment_names() {
    // The parent holds the port, on 127.0.0.1, so that no other test can have it on 127.0.0.2.
    let held = TcpListener::bind("127.0.0.1:0").unwrap();
    let setting =
        format!("HTTPS_PROXY=http://me:s%40cret@127.0.0.2:{}", held.local_addr().unwrap().port());
    under(&["env", &setting, "NO_PROXY=direct.test"], || {
        let address = std::env::var("HTTPS_PROXY").unwrap().rsplit('@').next().unwrap().to_owned();
        let (far, near) = (Collector::secure("customer.test"), Collector::secure("direct.test"));
        let heads = proxy(far.address, TcpListener::bind(address).unwrap(), &["407 Who", "200 OK"]);
        let deliver = |http: Http, to: &Collector| {
            let http = http.trust_pem(&to.certificate).unwrap();
            let runtime = tokio::runtime::Runtime::new().unwrap();
            runtime.block_on(async { Shipper::with(http, &["a"]).await.delivered().await })
        };
        assert_eq!(deliver(by_name(&far), &far), [1, 0, 0, 0, 0]);
        let host = format!("customer.test:{}", far.address.port());
        let head =
            format!("CONNECT {host} HTTP/1.1|Host: {host}|Proxy-Authorization: Basic bWU6c0BjcmV0");
        assert_eq!(heads.try_iter().collect::<Vec<_>>(), [&*head, &*head]);

        let direct = Http::post(near.url.replace("127.0.0.1", "direct.test")).unwrap();
        assert_eq!(
            deliver(direct.look_up_with(async |_| Ok(vec![LOOPBACK])), &near),
            [1, 0, 0, 0, 0]
        );
    });
}

#[tokio::test]
async fn a_proxy_that_cannot_be_used_fails_the_start_without_showing_its_password() {
    let folder = tempfile::tempdir().unwrap();
    let http =
        Http::post("https://customer.test").unwrap().proxy(Some("socks5://me:secret@127.0.0.1:1"));
    let error = start(Outbox::at(folder.path().join("store")).deliver_to(http))
        .await
        .unwrap_err()
        .to_string();
    assert!(error.contains("must be an http:// URL") && !error.contains("secret"), "{error}");
}

#[test]
#[ignore = "needs `unshare` and `ip`, and the right to make a network namespace"]
fn delivery_resumes_as_soon_as_the_machine_gets_an_address() {
    under(&["unshare", "--map-root-user", "--net"], || {
        let ip = |words: &str| {
            assert!(Command::new("ip").args(words.split(' ')).status().unwrap().success())
        };
        ip("link set lo up");
        let collector = Collector::accepting_on(TcpListener::bind("0.0.0.0:0").unwrap());
        let http = Http::post(collector.url.replace("0.0.0.0", "10.7.0.1")).unwrap();
        let lane = Lane::to(http).backoff(steady(secs(86_400))).attempts(1);
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let shipper = Shipper::start(|outbox| outbox.deliver_to(lane)).await;
            shipper.outbox.push("a").await.unwrap();
            shipper.error_with("unreachable").await;
            ip("address add 10.7.0.1/32 dev lo");
            assert_eq!(shipper.delivered().await, [1, 0, 0, 0, 0]);
        });
    });
}

#[cfg(target_os = "linux")]
#[test]
fn thousands_of_lanes_deliver_past_hanging_ones_with_no_thread_or_socket_each() {
    in_own_process(|| {
        let count = |what| std::fs::read_dir(format!("/proc/self/{what}")).unwrap().count();
        let collector = Collector::scripted(|request| {
            if request.line.contains("/hang") { Answer::Silence } else { Answer::Status(200) }
        });
        let url = collector.url.clone();
        let resolver = async move |tag: String| {
            let http =
                Http::post(format!("{url}/{tag}"))?.allow_private(true).timeout(secs(86_400));
            Ok(Some(Lane::to(http)))
        };
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let shipper =
                Shipper::start(|outbox| outbox.resolve_with(resolver).in_flight(200 + 50)).await;
            let tags = (0..1200).map(|n| if n < 200 { format!("hang{n}") } else { n.to_string() });
            let lanes: Vec<_> = tags.map(|tag| shipper.outbox.lane(tag)).collect();
            futures_util::future::try_join_all(lanes.iter().map(|lane| lane.push("a")))
                .await
                .unwrap();
            let flushes =
                futures_util::future::try_join_all(lanes[200..].iter().map(|lane| lane.flush()));
            tokio::time::timeout(PATIENCE, flushes).await.unwrap().unwrap();
            assert_eq!(ledger(&shipper.outbox).await, [1000, 200, 0, 0, 0]);
            // The collector has a socket and a thread for each connection.
            let (sockets, threads) = (count("fd"), count("task"));
            assert!(
                sockets < 2 * (200 + 128 + 100) && threads < 200 + 128 + 100,
                "{sockets}, {threads}"
            );
        });
    });
}

#[tokio::test]
async fn a_proxy_s_interim_answer_is_passed_over() {
    let (far, listener) = (Collector::secure("customer.test"), TcpListener::bind("127.0.0.1:0"));
    let listener = listener.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let _heads = proxy(far.address, listener, &["100 Continue\r\n\r\nHTTP/1.1 200 OK"]);
    let http = by_name(&far).trust_pem(&far.certificate).unwrap().proxy(Some(&url));
    let shipper = Shipper::start(|outbox| outbox.deliver_to(eager(http).attempts(1))).await;
    shipper.outbox.push("a").await.unwrap();
    assert_eq!(shipper.delivered().await, [1, 0, 0, 0, 0]);
}
