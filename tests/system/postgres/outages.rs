//! A server that goes silent.

use callboard::cluster::Postgres;
use callboard::prelude::*;
use futures_util::future::join_all;

use super::{SHARED, new_schema};
use crate::cluster::{Relay, in_time, task, until};
use crate::time::ms;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_node_that_could_not_reach_it_joins_again_once_and_not_for_each_try() {
    let schema = new_schema();
    let relay = Relay::to(&format!("{}?schema={schema}", SHARED.url()), SHARED.port).await;
    let mut app = Supervisor::new("app");
    let space = app.child("space", Postgres::at(&relay.url));
    let node = app.child("node", Node::new(&space, "a").lease(ms(400)));
    let _system = app.start().await.unwrap();
    relay.cut(true);
    in_time(node.roster_where(|roster| roster.own.is_none())).await;
    // Sessions are numbered by this. It tries to join five times a second meanwhile.
    let counter =
        || SHARED.sql(&format!("SELECT last_value FROM {schema}.counter")).parse::<u64>().unwrap();
    let before = counter();
    tokio::time::sleep(ms(4000)).await;
    relay.cut(false);
    let roster = in_time(node.roster_where(|roster| roster.own.is_some())).await.unwrap();
    assert!(roster.own.unwrap() - before < 8, "{before} {roster:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn once_patience_is_spent_requests_do_not_queue_for_a_connection() {
    let relay = Relay::to(&super::new_space(), SHARED.port).await;
    let mut app = Supervisor::new("app");
    let space = app.child("space", Postgres::at(&relay.url).connections(1).patience(ms(100)));
    let _system = app.start().await.unwrap();
    relay.cut(true);
    relay.close_all();
    // At 10 s for each in turn, this would outlast the test.
    for status in in_time(join_all((0..100).map(|_| space.status()))).await {
        assert!(status.unwrap_err().to_string().contains("the database at 127.0.0.1"));
    }
    relay.cut(false);
    until(async || space.write(&task(1)).await.ok()).await;
}
