//! One node's way into a space in the database, which all its statements share.

use std::rc::Rc;
use std::time::Duration;

use callboard_space::SpaceError;
use callboard_space::engine::{Query, Sweep};

use super::chores::Chores;
use super::database::{Database, Line, Trouble, query};
use super::kinds::{Kind, Kinds};
use super::schema::{Identity, Schema};
use super::sql::{BEHIND, Binds, DEAD, HIDDEN, READY, Search};

/// A sweep goes through every entry that matches.
const SWEEP_WITHIN: Duration = Duration::from_secs(60 * 60);

pub(super) struct Space {
    pub database: Database,
    pub identity: Identity,
    pub kinds: Kinds,
    pub chores: Chores,
}

impl Space {
    pub fn schema(&self) -> &Schema {
        &self.database.address.schema
    }

    pub async fn kind(&self, query: &Query) -> Result<Rc<Kind>, Trouble> {
        self.kinds.of(query, &self.database).await
    }

    /// It has the index for that built, if there is none.
    pub fn search<'a>(&'a self, kind: &'a Kind, query: &'a Query, states: &'a [u8]) -> Search<'a> {
        let search = Search::new(self.schema(), kind, query, states);
        search.index().into_iter().for_each(|index| self.chores.want(index));
        search
    }

    pub async fn sweep(
        &self,
        wanted: &Query,
        sweep: Sweep,
        session: Option<u64>,
    ) -> Result<u64, SpaceError> {
        wanted.check(self.identity.partitions)?;
        let (s, kind, mut binds) = (self.schema(), self.kind(wanted).await?, Binds::default());
        let states: &[u8] = match sweep {
            Sweep::Count => &[READY, BEHIND],
            Sweep::Clear => &[READY, BEHIND, HIDDEN],
            Sweep::Replay | Sweep::Purge => &[DEAD],
        };
        let matches = self.search(&kind, wanted, states).conditions(&mut binds);
        let swept = match sweep {
            Sweep::Count => format!("SELECT FROM {s}.entries WHERE {matches}"),
            Sweep::Clear | Sweep::Purge => {
                format!("DELETE FROM {s}.entries WHERE {matches} RETURNING 1")
            }
            Sweep::Replay => format!(
                "UPDATE {s}.entries SET state = {s}.visible(grp), attempts = 0, reason = NULL
                WHERE {matches} RETURNING 1"
            ),
        };
        let session = binds.add(session.map(u64::cast_signed), "bigint");
        let sql = format!(
            "WITH swept AS ({swept}) SELECT count(*), {s}.check_session({session}) FROM swept"
        );
        let sweeping = async |client: &_| query(client, &sql, &binds.all()).await;
        let count: i64 = self.database.run(Line::Requests, SWEEP_WITHIN, sweeping).await?[0].get(0);
        if sweep != Sweep::Count && count > 0 {
            // If this fails, the next survey does it.
            let _ = self.database.query(&format!("SELECT {s}.pass_turns()"), &[]).await;
        }
        Ok(count.cast_unsigned())
    }
}
