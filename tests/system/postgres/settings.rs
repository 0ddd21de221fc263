//! A server, database or role whose settings are not the usual ones.

use callboard::prelude::*;

use super::{SHARED, Server, new_schema};
use crate::cluster::{open, task, until};
use crate::time::ms;

/// The name and the URL of a space whose role has these settings.
fn with_settings(settings: &[&str]) -> (String, String) {
    let name = new_schema();
    SHARED.sql(&format!("CREATE USER {name} PASSWORD 'p'; CREATE SCHEMA AUTHORIZATION {name}"));
    for setting in settings {
        SHARED.sql(&format!("ALTER ROLE {name} SET {setting}"));
    }
    let url = format!("postgres://{name}:p@127.0.0.1:{}/postgres?schema={name}", SHARED.port);
    (name, url)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_role_s_timeouts_end_no_statement_and_no_connection() {
    let mut settings = vec!["statement_timeout = 300", "idle_session_timeout = 300"];
    if SHARED.sql("SELECT count(*) FROM pg_settings WHERE name = 'transaction_timeout'") == "1" {
        settings.push("transaction_timeout = 300");
    }
    let (name, url) = with_settings(&settings);
    let (_system, space) = open(&url).await;
    let listener = format!(
        "SELECT pid FROM pg_stat_activity WHERE usename = '{name}' AND query LIKE '%LISTEN%'"
    );
    let first = until(async || Some(SHARED.sql(&listener)).filter(|pid| !pid.is_empty())).await;
    SHARED.sql(&format!(
        "CREATE FUNCTION {name}.slow() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(0.7); RETURN NULL; END';
        CREATE TRIGGER slow AFTER INSERT ON {name}.entries EXECUTE FUNCTION {name}.slow()"
    ));
    assert_eq!((space.write(&task(1)).await, SHARED.sql(&listener)), (Ok(()), first));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_role_s_settings_change_no_result() {
    #[derive(Debug, PartialEq, Entry, serde::Serialize, serde::Deserialize)]
    struct Note {
        #[entry(id)]
        id: u32,
        #[entry(index)]
        owner: Option<String>,
    }

    let (name, url) = with_settings(&[
        "array_nulls = off",
        "default_transaction_isolation = serializable",
        "standard_conforming_strings = off",
        r#"search_path = "$user", pg_catalog"#,
        "bytea_output = escape",
    ]);
    SHARED.sql(&format!(
        "CREATE FUNCTION {name}.statement_timestamp() RETURNS timestamptz RETURN NULL::timestamptz"
    ));
    let (_system, space) = open(&url).await;
    let note = Note { id: 1, owner: None };
    space.write(&note).await.unwrap();
    assert_eq!(space.read(Note::any().missing("owner")).await, Ok(Some(note)));
}

/// Has the server wait for a standby that never comes, whenever a commit asks it to.
async fn lose_the_standby(server: &Server) {
    server.sql("ALTER SYSTEM SET synchronous_standby_names = 'absent'");
    server.sql("SELECT pg_reload_conf()");
    // Nothing shows when the checkpointer, which passes this on, has read it.
    tokio::time::sleep(ms(1000)).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_write_waits_for_the_standby_whatever_synchronous_commit_was() {
    let server = Server::start();
    server.sql("ALTER ROLE postgres SET synchronous_commit = local");
    let (_system, space) = open(&server.url()).await;
    lose_the_standby(&server).await;
    let write = tokio::spawn(async move { space.write(&task(1)).await });
    let waiting =
        "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query LIKE '%put(%'";
    until(async || (write.is_finished() || !server.sql(waiting).is_empty()).then_some(())).await;
    assert!(!write.is_finished());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_write_whose_wait_for_the_standby_is_cancelled_is_not_acknowledged() {
    let server = Server::start();
    server.sql("ALTER ROLE postgres SET client_min_messages = error");
    let (_system, space) = open(&server.url()).await;
    lose_the_standby(&server).await;
    let write = tokio::spawn(async move { space.write(&task(1)).await });
    let cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    until(async || {
        server.sql(cancel);
        write.is_finished().then_some(())
    })
    .await;
    let error = write.await.unwrap().unwrap_err().to_string();
    assert!(error.contains("the outcome is unknown"), "{error}");
}
