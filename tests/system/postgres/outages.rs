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

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_error_that_leaves_the_outcome_open_is_reported_as_such() {
    let schema = new_schema();
    let (_system, space) = crate::cluster::open(&format!("{}?schema={schema}", SHARED.url())).await;
    for (code, is_unknown) in [("53100", false), ("40003", true), ("08007", true)] {
        SHARED.sql(&format!(
            "CREATE OR REPLACE FUNCTION {schema}.fail() RETURNS trigger LANGUAGE plpgsql
                AS $$ BEGIN RAISE SQLSTATE '{code}'; END $$;
            CREATE OR REPLACE TRIGGER fail AFTER INSERT ON {schema}.entries
                EXECUTE FUNCTION {schema}.fail()"
        ));
        let error = space.write(&task(1)).await.unwrap_err().to_string();
        assert_eq!(error.contains("the outcome is unknown"), is_unknown, "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_host_that_accepts_and_then_hangs_does_not_hide_the_next_one() {
    let hung = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = super::new_space().replace('@', &format!("@{},", hung.local_addr().unwrap()));
    let (_system, space) = crate::cluster::open(&url).await;
    assert_eq!(space.write(&task(1)).await, Ok(()));
}
