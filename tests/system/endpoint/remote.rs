//! Remote handles.

use callboard::prelude::*;
use callboard::{CallErrorKind, Refusal, call_all};
use futures_util::StreamExt;
use serde_json::json;

use super::serve;
use crate::bundle::{DeskHandle, DeskMessage, Note};
use crate::time::{ms, secs};

pub async fn connect(remote: Remote) -> (System, DeskHandle) {
    let mut app = Supervisor::new("client");
    let desk = app.child("desk", remote.service("desk"));
    (app.start().await.unwrap(), desk)
}

#[tokio::test]
async fn remote_handle_does_what_a_local_one_does() {
    let served = serve(|endpoint| endpoint).await;
    let (client, desk) = connect(Remote::at(served.endpoint.url())).await;
    assert!(call_all((0..5000).map(|n| desk.add(n, 1))).await.into_iter().eq((1..=5000).map(Ok)));
    desk.tell_all((0..3000).map(|_| DeskMessage::hold())).await.unwrap();
    assert_eq!(desk.held().await, Ok(3000));
    let taken = desk.file("taken".into(), None, Note { text: String::new() }).await;
    assert_eq!(taken, Ok(Err(Fault::new(409, "that key is taken"))));
    assert!(
        desk.count(2000).await.unwrap().collect::<Vec<_>>().await.into_iter().eq((0..2000).map(Ok))
    );
    assert_eq!(desk.count(u64::MAX).await.unwrap().next_item().await, Ok(Some(0)));
    let large = json!("x".repeat(900_000));
    assert_eq!(desk.echo(large.clone()).await, Ok(large));
    assert!(desk.echo(json!("x".repeat(2 << 20))).await.unwrap_err().never_ran());
    assert!(!desk.crash("k".into()).await.unwrap_err().never_ran());
    let late = desk.hold().timeout(ms(50)).await.unwrap_err().kind;
    assert!(matches!(late, CallErrorKind::TimedOut | CallErrorKind::Refused(Refusal::Expired)));
    client.shutdown().await.unwrap();
}

#[tokio::test]
async fn errors_tell_never_ran_from_unknown_and_the_handle_reconnects() {
    let served = serve(|endpoint| endpoint).await;
    // A relay that the test can cut.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let relay = async || {
        let mut server =
            tokio::net::TcpStream::connect(served.endpoint.address().unwrap()).await.unwrap();
        let _ = tokio::io::copy_bidirectional(&mut listener.accept().await.unwrap().0, &mut server)
            .await;
    };
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (_client, desk) = connect(Remote::at(&url).patience(secs(30))).await;
    let held = desk.hold().send().await.unwrap();
    tokio::select! { () = relay() => panic!("the relay ended"), () = served.until_held(1) => {} }
    assert_eq!(held.await.unwrap_err().kind, CallErrorKind::Disconnected);
    tokio::select! { () = relay() => panic!("the relay ended"), held = desk.held() => assert_eq!(held, Ok(1)) }

    let (client, desk) = connect(Remote::at(&url).patience(ms(20))).await;
    assert_eq!(
        desk.add(1, 1).await.unwrap_err().kind,
        CallErrorKind::Refused(Refusal::Unreachable)
    );
    desk.tell().add(1, 1).await.unwrap();
    while client.inspect().snapshot_of("client/desk").unwrap().unhandled == 0 {
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
async fn tls_and_a_token_carry_metadata_whose_caller_cannot_be_forged() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
    let served = serve(|endpoint| endpoint.tls(&certificate, key).bearer("ann", "s3cret")).await;
    let remote = Remote::at(served.endpoint.url());
    let (_client, desk) = connect(remote.clone().trust(&certificate).bearer("s3cret")).await;
    let claimed =
        Metadata::default().with_caller("root").with_header("x-tenant", "t").with_trace("p");
    assert_eq!(json!(desk.whoami().with(claimed).await.unwrap()), json!(["ann", "t", "p", null]));
    for (remote, refusal) in
        [(remote.clone().trust(&certificate), Refusal::Vetoed), (remote, Refusal::Unreachable)]
    {
        let (_client, desk) = connect(remote).await;
        assert_eq!(desk.add(1, 1).await.unwrap_err().kind, CallErrorKind::Refused(refusal));
    }
}

#[service(remote)]
trait Shelf<T> {
    fn keep(&self, item: T) -> Result<T, u8>;
}

struct Plain;

#[service]
impl Shelf<String> for Plain {
    fn keep(&self, item: String) -> Result<String, u8> {
        if item.is_empty() { Err(1) } else { Ok(item) }
    }
}

#[tokio::test]
async fn endpoint_that_is_restarted_keeps_its_address_and_serves_a_generic_trait() {
    let mut app = Supervisor::new("app").strategy(Strategy::OneForAll);
    let neighbour = app.child("neighbour", crate::bundle::Desk::default);
    let endpoint =
        app.child("endpoint", Endpoint::new().expose("shelf", || Plain).port(0).workers(1));
    let system = app.start().await.unwrap();
    let remote = Remote::at(endpoint.url()).patience(secs(30)).service("shelf");
    let mut app = Supervisor::new("client");
    let shelf: ShelfHandle<String> = app.child("shelf", remote);
    let _client = app.start().await.unwrap();
    assert_eq!(shelf.keep(String::new()).await, Ok(Err(1)));
    let mut exits = system.inspect().monitor("app/endpoint/server").unwrap();
    neighbour.crash("k".into()).await.unwrap_err();
    exits.next_exit().await.unwrap();
    while let Err(error) = shelf.keep("x".into()).await {
        assert!(error.never_ran(), "{error}");
    }
}
