//! Failures of the bundle's own actors.

use callboard::prelude::*;

use super::{Desk, panic_actor, start};

#[tokio::test]
async fn directory_that_panics_keeps_its_services_and_their_state() {
    let mut bundle = Bundle::new();
    bundle.expose("declared", Desk::default);
    bundle.expose("removed", Desk::default);
    let (system, bundle) = start(bundle).await;
    let added = bundle.expose("added", Desk::default).await.unwrap();
    added.tell().hold().await.unwrap();
    bundle.remove("removed").await.unwrap();

    panic_actor(&system, "app/bundle/directory").await;
    assert_eq!(bundle.call("added", "held", ()).await.unwrap(), 1);
    let services = bundle.status().await.unwrap();
    assert!(services.iter().map(|service| &*service.name).eq(["added", "declared"]));
    bundle.remove("added").await.unwrap();
    bundle.expose("removed", Desk::default).await.unwrap();
    system.shutdown().await.unwrap();
}

#[tokio::test]
async fn event_bus_that_panics_keeps_its_channels_and_their_readers() {
    let (system, bundle) = start(Bundle::new()).await;
    let mut reader = bundle.events().channel::<u32>("sales").await.unwrap().subscribe();
    panic_actor(&system, "app/bundle/events").await;
    let sales = bundle.events().channel::<u32>("sales").await.unwrap();
    assert_eq!(sales.publish(12).await.unwrap(), 1);
    assert_eq!(reader.next_event().await, Ok(12));
}
