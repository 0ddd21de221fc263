//! The sample's application, in this process, so that each of its actors can be made to panic.

#[path = "../../../examples/cluster/app.rs"]
mod app;
#[path = "../../../examples/cluster/services.rs"]
mod services;

use std::collections::BTreeSet;

use self::services::{IntakeHandle, Line, Source};
use super::*;
use crate::bundle::panic_actor;
use crate::collector::Collector;

on_both_engines!(every_component_is_in_the_tree_and_recovers_from_a_panic);

const COMPONENTS: &[&str] = &[
    "endpoint/server",
    "node/member",
    "node/herald",
    "node/peers/server",
    "node/remote/meter",
    "node/bundle/directory",
    "node/bundle/services/intake",
    "node/bundle/services/meter",
    "node/bundle/services/screen/0",
    "containers/web",
    "containers/mobile",
    "containers/import",
    "scheduler",
    "held/holder",
    "outbox/outbox",
    "outbox/batcher",
    "outbox/courier",
    "store",
];

async fn every_component_is_in_the_tree_and_recovers_from_a_panic(hub: Hub) {
    let (collector, folder) = (Collector::accepting(), tempfile::tempdir().unwrap());
    let mut app = Supervisor::new("app");
    let (engine, store) = (hub.url(), folder.path().join("store"));
    let settings = app::Settings {
        name: "a".into(),
        engine,
        run: 1,
        store,
        collector: collector.url.clone(),
        remembered_ids: 1000,
    };
    let endpoint = app::declare(&mut app, settings).unwrap();
    let system = app.start().await.unwrap();
    let remote = Remote::at(endpoint.url()).service("intake");
    let intake: IntakeHandle = system.spawner().start("client", remote).await.unwrap();

    let engine = if matches!(hub, Hub::Postgres(_)) { "space" } else { "space/engine" };
    let mut sent = BTreeSet::new();
    for component in COMPONENTS.iter().chain([&engine]) {
        let (path, tree) = (format!("app/{component}"), system.inspect().snapshot());
        let paths = Vec::from_iter(tree.iter().map(|actor| &*actor.path));
        assert!(paths.contains(&&*path), "{path} is not among {paths:#?}");
        let line = |n: usize| Line {
            id: format!("{component} {n}"),
            run: 1,
            source: [Source::Web, Source::Mobile, Source::Import][n % 3],
            priority: 0,
            text: format!("{component} {n}").into(),
        };
        let lines = Vec::from_iter((0..100).map(line));
        let send = async |lines: &[Line]| {
            until(async || intake.accept(lines.to_vec()).await.ok()?.ok()).await
        };
        send(&lines[..50]).await;
        panic_actor(&system, &path).await;
        send(&lines[50..]).await;
        sent.extend(lines.into_iter().map(|line| line.id));
    }

    let mut arrived = BTreeSet::new();
    until(async || {
        arrived.extend(String::from_utf8(collector.bodies()).unwrap().lines().map(String::from));
        (arrived == sent).then_some(())
    })
    .await;
    until(async || {
        let tree = system.inspect().snapshot();
        let is_well = |actor: &callboard::Snapshot| actor.status == callboard::Status::Running;
        tree.iter().all(is_well).then_some(())
    })
    .await;
    system.shutdown().await.unwrap();
}
