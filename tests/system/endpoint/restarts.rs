//! Failures of the endpoint's own actors.

use callboard::CallErrorKind;
use callboard::prelude::*;

use super::remote::connect;
use super::serve;
use crate::bundle::panic_actor;
use crate::time::secs;

#[tokio::test]
async fn server_that_panics_leaves_no_caller_waiting_and_comes_back_at_its_address() {
    let served = serve(|endpoint| endpoint).await;
    let (_client, desk) = connect(Remote::at(served.endpoint.url()).patience(secs(30))).await;
    let held = desk.hold().no_timeout().send().await.unwrap();
    served.until_held(1).await;
    panic_actor(&served.system, "app/endpoint/server").await;
    assert_eq!(held.await.unwrap_err().kind, CallErrorKind::Disconnected);
    assert_eq!(desk.held().await, Ok(1));
    served.until_stat("outstanding", |calls| calls == 0).await;
    served.system.shutdown().await.unwrap();
}

#[tokio::test]
async fn remote_handle_that_panics_leaves_no_caller_waiting_and_sends_nothing_twice() {
    let served = serve(|endpoint| endpoint).await;
    let (client, desk) = connect(Remote::at(served.endpoint.url()).patience(secs(30))).await;
    let held = desk.hold().no_timeout().send().await.unwrap();
    served.until_held(1).await;
    panic_actor(&client, "client/desk").await;
    assert!(!held.await.unwrap_err().never_ran());
    assert_eq!(desk.held().await, Ok(1));
}
