//! Opening a space: its schema, and what can be wrong with it.

use callboard::cluster::Postgres;
use callboard::prelude::*;
use futures_util::future::join_all;

use super::server::PASSWORD;
use super::{SHARED, new_schema, new_space};
use crate::cluster::{Task, open, refusal, task, until};
use crate::time::ms;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nodes_that_start_together_make_one_schema() {
    let url = new_space();
    let spaces = join_all((0..8).map(|_| open(&url))).await;
    join_all(spaces.iter().zip(0..).map(|((_, space), id)| space.write(&task(id)))).await;
    assert_eq!(spaces[0].1.count(Task::any()).await, Ok(8));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn what_cannot_be_opened_is_refused_with_the_cause_and_no_secret() {
    let [newer, divided, foreign] = [(); 3].map(|()| new_schema());
    let at = |schema: &str| format!("{}?schema={schema}", SHARED.url());
    join_all([&newer, &divided].map(async |schema| open(&at(schema)).await)).await;
    SHARED.sql(&format!("UPDATE {newer}.space SET version = 99"));
    SHARED.sql(&format!("CREATE SCHEMA {foreign}; CREATE TABLE {foreign}.entries (own text)"));
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let nowhere = format!("postgres://app:{PASSWORD}@{}/shop", closed.local_addr().unwrap());
    let url = SHARED.url();
    for (space, expected) in [
        (Postgres::at(url.replace("sesame", "sesame-seed")), "password authentication failed"),
        (Postgres::at(url.replace(&format!(":{PASSWORD}"), "")), "password missing"),
        (Postgres::at(format!("{url}2")), r#"database "postgres2" does not exist"#),
        (Postgres::at(nowhere).patience(ms(50)), "refused"),
        (Postgres::at(format!("{url}?sslmode=require")), "does not support TLS"),
        (
            Postgres::at(at(&newer)),
            "has version 99, and this build of Callboard knows only up to 1",
        ),
        (Postgres::at(at(&divided)).partitions(4), "has 16 partitions for good, got 4"),
        (Postgres::at(at(&foreign)), r#""entries" already exists"#),
    ] {
        let shown = format!("{space:?}") + &refusal(Child::new(space)).await;
        assert!(shown.contains(expected) && !shown.contains("sesame"), "{shown}");
    }
    assert_eq!(SHARED.sql(&format!("SELECT version FROM {newer}.space")), "99");
    assert_eq!(
        SHARED.sql(&format!("SELECT count(*) FROM pg_tables WHERE schemaname = '{foreign}'")),
        "1"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_user_who_owns_only_the_schema_can_do_everything() {
    let name = new_schema();
    SHARED.sql(&format!("CREATE USER {name} PASSWORD 'p@ss?'; CREATE SCHEMA AUTHORIZATION {name}"));
    let url =
        format!("postgres://{name}:p%40ss%3F@127.0.0.1:{}/postgres?schema={name}", SHARED.port);
    let (_system, space) = open(&url).await;
    space.write_all((0..100).map(task)).await.unwrap();
    let highest = Task::any().highest_first("priority");
    assert_eq!(space.take(highest).await.unwrap().unwrap().complete().await, Ok(task(6)));
    let indexes = format!(
        "SELECT count(*) FROM pg_index JOIN pg_class ON oid = indexrelid
        WHERE indrelid = '{name}.entries'::regclass AND indisvalid AND relname LIKE 'template%'"
    );
    until(async || (SHARED.sql(&indexes) == "1").then_some(())).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn text_that_looks_like_sql_stays_text() {
    #[derive(Debug, PartialEq, Entry, serde::Serialize, serde::Deserialize)]
    #[entry(name = "a'; DROP TABLE entries; --")]
    struct Odd {
        #[entry(id)]
        id: String,
        #[entry(group)]
        group: String,
        #[entry(index)]
        text: String,
    }

    let (_system, space) = open(&new_space()).await;
    for text in ["'); DELETE FROM entries; --", r#"{"a",NULL}\"#, "$1 {s} %s", "\u{1f980}\n", ""] {
        let odd = Odd { id: format!("{text}."), group: format!("{text}."), text: text.into() };
        space.write(&odd).await.unwrap();
        let template = Odd::any().eq("text", text).starts_with("group", text);
        space
            .take(template.clone())
            .await
            .unwrap()
            .unwrap()
            .reject(format!("{text}\0"))
            .await
            .unwrap();
        let dead = space.dead_letters(template, 1).await.unwrap().remove(0);
        assert!(dead.entry == Some(odd) && dead.reason.starts_with(text), "{dead:?}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_url_leads_where_libpq_would_take_it() {
    let (user, port, folder) =
        (format!("postgres:{PASSWORD}"), SHARED.port, SHARED.folder.display());
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (closed, mut failures) = (closed.local_addr().unwrap().port(), Vec::new());
    for place in [
        format!("127.0.0.1:{closed}/postgres?port={port}"),
        format!("127.0.0.1:{closed}/postgres?host={folder}&port={port}"),
        format!(":{port}/postgres?host=127.0.0.1"),
        format!("/postgres?host=127.0.0.1,localhost&port={closed},{port}"),
        format!("127.0.0.1:{closed},localhost:{port}/postgres?hostaddr=127.0.0.1,127.0.0.1"),
        format!("/postgres?host={folder}&port={port}&sslmode=require"),
    ] {
        let mut app = Supervisor::new("app");
        let url = format!("postgres://{user}@{place}&schema={}", new_schema());
        app.child("space", Postgres::at(url).patience(ms(1)));
        failures.extend(app.start().await.err().map(|error| format!("{place}: {error}")));
    }
    assert_eq!(failures, [""; 0]);
}
