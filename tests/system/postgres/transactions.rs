//! Writing entries inside an application's own transaction.

use callboard::cluster::Statement;
use callboard::prelude::*;
use callboard::space::Write;
use futures_util::future::join_all;
use tokio_postgres::{Client, GenericClient, IsolationLevel, NoTls};

use super::{SHARED, new_schema};
use crate::cluster::{LONG, Task, open, task};

async fn connect() -> Client {
    let (client, connection) = tokio_postgres::connect(&SHARED.url(), NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

/// Gives the SQLSTATE of a failure.
async fn write(on: &impl GenericClient, schema: &str, entry: &impl Entry) -> Result<(), String> {
    let write = Statement::in_schema(schema, [Write::new(entry)]).unwrap();
    let done = on.execute(&write.sql, &[&write.entries, &write.payloads]).await;
    done.map(drop).map_err(|error| error.code().unwrap().code().into())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_entry_is_there_if_and_when_its_transaction_commits() {
    let (schema, mut client) = (new_schema(), connect().await);
    let (_system, space) = open(&format!("{}?schema={schema}", SHARED.url())).await;
    let abandoned = client.transaction().await.unwrap();
    write(&abandoned, &schema, &task(1)).await.unwrap();
    abandoned.rollback().await.unwrap();
    assert_eq!(space.count(Task::any()).await, Ok(0));

    let own = client.build_transaction().isolation_level(IsolationLevel::Serializable);
    let own = own.start().await.unwrap();
    write(&own, &schema, &task(2)).await.unwrap();
    // Others carry on while it is open.
    space.write(&task(3)).await.unwrap();
    let taken = space.take(Task::any().limit(9)).await.unwrap().unwrap();
    assert_eq!(taken.complete().await, Ok(vec![task(3)]));
    let (taken, committed) =
        tokio::join!(space.take_within(Task::any().limit(9), LONG), own.commit());
    committed.unwrap();
    assert_eq!(*taken.unwrap().unwrap(), [task(2)]);
    assert_eq!(write(&client, &schema, &task(2)).await, Err("CB001".into()));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_waiting_take_finds_by_polling_what_no_notification_announced() {
    #[derive(Entry, serde::Serialize, serde::Deserialize)]
    struct Step {
        #[entry(id)]
        id: u32,
        #[entry(group)]
        group: u32,
    }

    let (schema, client, other) = (new_schema(), connect().await, connect().await);
    let (system, space) = open(&format!("{}?schema={schema}", SHARED.url())).await;
    // A writer leaves notifying to whoever holds this lock.
    let lock = format!("SELECT pg_advisory_lock('{schema}.entries'::regclass::oid::integer, 0)");
    other.batch_execute(&lock).await.unwrap();
    let writes = async {
        let waiting = async || system.inspect().report("app/space").await.unwrap();
        let is_waiting =
            async || (waiting().await.get("waiting callers") == Some(&1_u64.into())).then_some(());
        crate::cluster::until(is_waiting).await;
        write(&client, &schema, &Step { id: 1, group: 1 }).await.unwrap();
    };
    let (taken, ()) = tokio::join!(space.take_within(Step::any(), LONG), writes);
    assert_eq!(taken.unwrap().unwrap().id, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_open_transaction_holds_up_only_the_writer_of_its_id() {
    let (schema, mut client) = (new_schema(), connect().await);
    let (_system, space) = open(&format!("{}?schema={schema}", SHARED.url())).await;
    space.count(Task::any()).await.unwrap();
    let role = format!(
        "CREATE ROLE {schema}; GRANT USAGE ON SCHEMA {schema} TO {schema};
        GRANT SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA {schema} TO {schema};
        GRANT USAGE ON ALL SEQUENCES IN SCHEMA {schema} TO {schema}; SET ROLE {schema}"
    );
    client.batch_execute(&role).await.unwrap();
    let own = client.transaction().await.unwrap();
    write(&own, &schema, &task(0)).await.unwrap();
    let others = async {
        let written = join_all((1..4).map(|id| space.write(&task(id)))).await;
        own.rollback().await.unwrap();
        written
    };
    // If the others waited for it, it would have given up by the time of the rollback.
    let (same, others) = tokio::join!(space.write(&task(0)), others);
    assert_eq!((same, others), (Ok(()), vec![Ok(()); 3]));
}
