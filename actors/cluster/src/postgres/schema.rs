//! The schema that holds a space, and its versions.

use std::fmt;
use std::sync::Arc;

use callboard_space::SpaceError;
use deadpool_postgres::ClientWrapper;
use tokio_postgres::Error;

use super::database::{ANSWER_WITHIN, Database, Line};
use super::{Settings, USUAL_PARTITIONS};

/// Each takes the schema from one version to the next. One that has been released never changes.
const MIGRATIONS: [&str; 1] = [include_str!("migrations/1.sql")];
const VERSION: i32 = MIGRATIONS.len() as i32;
const USUAL_CAPACITY: i64 = 16 << 30;
const OLDEST_SERVER: i32 = 14;

/// A name that is safe in SQL, where it displays quoted.
#[derive(Clone)]
pub(super) struct Schema(Arc<str>);

impl Schema {
    pub fn named(name: &str) -> Result<Self, String> {
        let is_plain =
            |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
        if (1..=63).contains(&name.len()) && name.bytes().all(is_plain) {
            return Ok(Self(name.into()));
        }
        Err("must have a schema of 1 to 63 small letters, digits or '_'".into())
    }

    pub fn name(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0)
    }
}

/// What a space keeps for good.
#[derive(Clone, Copy)]
pub(super) struct Identity {
    pub nonce: u64,
    pub partitions: u16,
    pub capacity: u64,
}

/// Brings the schema to this version, and checks it against `settings`.
pub(super) async fn open(database: &Database, settings: Settings) -> Result<Identity, SpaceError> {
    let schema = &database.address.schema;
    let opened = database.run(Line::Chores, ANSWER_WITHIN, async |client| {
        // Nodes that start together take turns, and each finds what the last has left.
        client.batch_execute("BEGIN; SET LOCAL lock_timeout = 0").await?;
        client
            .execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", &[&schema.name()])
            .await?;
        let opened = migrate(client, schema, settings).await?;
        client.batch_execute(if opened.is_ok() { "COMMIT" } else { "ROLLBACK" }).await?;
        Ok(opened)
    });
    opened.await?.map_err(|problem| database.failed(&problem))
}

async fn migrate(
    client: &ClientWrapper,
    s: &Schema,
    settings: Settings,
) -> Result<Result<Identity, String>, Error> {
    let found = client
        .query_one(
            "SELECT current_setting('server_version_num')::integer / 10000,
                current_setting('server_encoding'), current_setting('fsync')::boolean,
                EXISTS (SELECT FROM pg_namespace WHERE nspname = $1),
                EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'space')",
            &[&s.name()],
        )
        .await?;
    let (server, encoding): (i32, &str) = (found.get(0), found.get(1));
    if server < OLDEST_SERVER || encoding != "UTF8" {
        return Ok(Err(format!(
            "it must be PostgreSQL {OLDEST_SERVER} or later, in UTF8, got {server} in {encoding}"
        )));
    }
    if !found.get::<_, bool>(2) {
        tracing::warn!("the database has fsync off, so a power cut can lose what it acknowledged");
    }
    if !found.get::<_, bool>(3) {
        client.batch_execute(&format!("CREATE SCHEMA {s}")).await?;
    }
    let version: i32 = match found.get(4) {
        true => {
            client.query_one(&format!("SELECT version FROM {s}.space"), &[]).await?.try_get(0)?
        }
        false => 0,
    };
    let Some(migrations) = usize::try_from(version).ok().and_then(|done| MIGRATIONS.get(done..))
    else {
        return Ok(Err(format!(
            "the schema {s} has version {version}, and this build of Callboard knows only up to {VERSION}"
        )));
    };
    for migration in migrations {
        client
            .batch_execute(&migration.replace("{s}", &s.to_string()).replace("{name}", s.name()))
            .await?;
    }
    if version == 0 {
        let partitions = i32::from(settings.partitions.unwrap_or(USUAL_PARTITIONS));
        let first = format!("INSERT INTO {s}.space VALUES (0, $1, $2, {USUAL_CAPACITY})");
        client.execute(&first, &[&fastrand::i64(..), &partitions]).await?;
    }
    let capacity = settings.capacity.map(|bytes| i64::try_from(bytes).unwrap_or(i64::MAX));
    let update = format!(
        "UPDATE {s}.space SET version = {VERSION}, capacity = coalesce($1, capacity)
        RETURNING nonce, partitions, capacity"
    );
    let space = client.query_one(&update, &[&capacity]).await?;
    let partitions = space.get::<_, i32>(1) as u16;
    let [nonce, capacity] = [0, 2].map(|column| space.get::<_, i64>(column).cast_unsigned());
    Ok(match settings.partitions {
        Some(asked) if asked != partitions => Err(format!(
            "the space in the schema {s} has {partitions} partitions for good, got {asked}"
        )),
        _ => Ok(Identity { nonce, partitions, capacity }),
    })
}
