//! A node's regular look at the space: what has come due, what has changed, and whom that concerns.

use std::collections::HashMap;
use std::time::Duration;

use callboard_space::engine::{Query, ROSTER};
use callboard_space::{SpaceError, SpaceStatus};
use futures_util::future::try_join_all;

use super::database::{ANSWER_WITHIN, Line, query};
use super::space::Space;
use super::sql::{BEHIND, Binds, DEAD, HIDDEN, READY};

pub(super) struct Survey {
    pub figures: Figures,
    /// When something next comes due.
    pub due_in: Option<Duration>,
    pub expired: u64,
}

#[derive(Default)]
pub(super) struct Figures {
    pub status: SpaceStatus,
    pub kinds: HashMap<String, KindFigures>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct KindFigures {
    /// It rises with each change to the type.
    pub changes: u64,
    pub entries: u64,
}

impl Space {
    /// With `announces`, the nodes other than `node` are told to look too.
    pub async fn survey(&self, node: &str, announces: bool) -> Result<Survey, SpaceError> {
        let sql = format!("SELECT * FROM {}.survey($1, $2)", self.schema());
        let done = self.database.query(&sql, &[&node, &announces]).await?.swap_remove(0);
        let due_in = done.get::<_, Option<i64>>(0).map(|micros| micros.max(0).cast_unsigned());
        Ok(Survey {
            figures: self.figures().await?,
            due_in: due_in.map(Duration::from_micros),
            expired: done.get::<_, i64>(1).cast_unsigned(),
        })
    }

    pub async fn figures(&self) -> Result<Figures, SpaceError> {
        let s = self.schema();
        let sql = format!(
            "SELECT (SELECT name FROM {s}.kinds WHERE id = kind), state, sum(changes)::bigint,
                sum(entries)::bigint, sum(bytes)::bigint
            FROM {s}.tallies GROUP BY kind, state"
        );
        let mut figures = Figures::default();
        let status = &mut figures.status;
        status.partitions = self.identity.partitions;
        for row in self.database.query(&sql, &[]).await? {
            let [changes, entries, bytes] = [2, 3, 4].map(|n| row.get::<_, i64>(n).cast_unsigned());
            let name = row.get::<_, Option<&str>>(0).unwrap_or(ROSTER);
            let kind = figures.kinds.entry(name.into()).or_default();
            (kind.changes, kind.entries) = (kind.changes + changes, kind.entries + entries);
            status.bytes += bytes;
            *match row.get::<_, i16>(1) as u8 {
                READY | BEHIND => &mut status.available,
                HIDDEN => &mut status.hidden,
                DEAD => &mut status.dead,
                _ => &mut status.leased,
            } += entries;
        }
        Ok(figures)
    }

    /// Whether each of `queries` has a visible entry. They go to the server together.
    pub async fn probe(&self, queries: &[Query]) -> Result<Vec<bool>, SpaceError> {
        let mut probes = Vec::new();
        for query in queries {
            let mut binds = Binds::default();
            probes.push((self.first_key(query, &mut binds).await?, binds));
        }
        let probing = async |client: &deadpool_postgres::ClientWrapper| {
            // One by one, or those with the same text would each prepare it.
            for (sql, _) in &probes {
                client.prepare_cached(sql).await?;
            }
            let each = probes.iter().map(async |(sql, binds)| {
                query(client, sql, &binds.all()).await.map(|rows| !rows.is_empty())
            });
            try_join_all(each).await
        };
        Ok(self.database.run(Line::Requests, ANSWER_WITHIN, probing).await?)
    }
}
