//! Answering finds, and saying when to look again if there was nothing.

use std::time::Duration;

use callboard_space::engine::{Access, Find, Finding, Found, Query, Test};
use callboard_space::{SpaceError, Terms};
use tokio_postgres::Row;

use super::claims::Claim;
use super::database::Trouble;
use super::micros;
use super::space::Space;
use super::sql::{BEHIND, Binds, Ordered, READY};

/// Takes that wait together share a statement, up to this many entries.
const MOST_SHARED: usize = 1000;
/// A lock can end with no change, so a take that passed over locked entries looks again this soon.
const LOCKED_FOR: Duration = Duration::from_millis(50);

/// The answer to callers who asked the same at the same time.
pub(super) enum Answers {
    /// For all of them.
    Same(Finding),
    /// A lease for each of the first. The rest have not been looked for.
    Leases(Vec<Finding>),
}

impl Space {
    pub async fn find(&self, find: &Find, callers: usize) -> Result<Answers, SpaceError> {
        find.check(self.identity.partitions)?;
        let takers = match (&find.parts[..], find.access, find.contender) {
            ([only], Access::Take(_), None) if only.least == 1 => {
                callers.min(MOST_SHARED / only.most.max(1)).max(1)
            }
            _ => 1,
        };
        let rivals = match (find.contender, find.access) {
            (Some(id), Access::Take(terms)) => self.contend(id, find, terms).await?,
            _ => Vec::new(),
        };
        let (claim, mut binds) =
            (Claim { space: self, find, takers, rivals: &rivals }, Binds::default());
        let sql = match find.access {
            Access::Take(terms) => claim.take(terms, &mut binds).await?,
            Access::Read | Access::Dead => claim.read(&mut binds).await?,
        };
        self.chores.note_find();
        let mut rows = self.database.query(&sql, &binds.all()).await?;
        rows.sort_by_cached_key(|row| row.get::<_, Option<i64>>(2));
        let leases = rows.chunk_by(|a, b| a.get::<_, i64>(0) == b.get::<_, i64>(0));
        let mut findings = Vec::from_iter(leases.map(|rows| self.finding(find, rows)));
        Ok(match find.access {
            Access::Take(_) if !findings.is_empty() => Answers::Leases(findings),
            _ => Answers::Same(match findings.pop() {
                Some(finding) => finding,
                None if find.parts.iter().all(|part| part.least == 0) => self.finding(find, &[]),
                None => Finding { again_in: self.again_in(&claim).await?, ..Finding::default() },
            }),
        })
    }

    fn finding(&self, find: &Find, rows: &[Row]) -> Finding {
        let mut entries = vec![Vec::new(); find.parts.len()];
        for row in rows {
            if let Some(part) = row.get::<_, Option<i32>>(1) {
                entries[part as usize].push(Found {
                    id: row.get::<_, &str>(3).into(),
                    revision: row.get::<_, i64>(4).cast_unsigned(),
                    partition: row.get::<_, i16>(5).cast_unsigned(),
                    attempts: row.get::<_, i32>(6).cast_unsigned()
                        + u32::from(matches!(find.access, Access::Take(_))),
                    reason: row.get::<_, Option<&str>>(7).map(Into::into),
                    payload: row.get::<_, Vec<u8>>(8).into(),
                });
            }
        }
        let token = rows.first().map_or(0, |row| row.get::<_, i64>(0).cast_unsigned());
        Finding { entries, token, nonce: self.identity.nonce, ..Finding::default() }
    }

    /// Notes a contender as free, and gives the partitions that only the others which are have.
    async fn contend(&self, id: u64, find: &Find, terms: Terms) -> Result<Vec<u16>, Trouble> {
        let (s, query) = (self.schema(), &find.parts[0].query);
        let own = find
            .partitions
            .as_deref()
            .map_or_else(|| (0..self.identity.partitions).collect(), Vec::from);
        let own = Vec::from_iter(own.into_iter().map(u16::cast_signed));
        // Without the type's fields, which may differ between two releases that run side by side.
        let same = rmp_serde::to_vec(&(&query.kind, &query.conditions, &query.order));
        let same = same.expect("a query always encodes");
        let sql = format!(
            "WITH noted AS (
                INSERT INTO {s}.contenders VALUES ($1, {s}.now() + $2, $3, $4, sha256($5), $6)
                ON CONFLICT (id) DO UPDATE SET (until, session, kind, query, partitions)
                    = (excluded.until, excluded.session, excluded.kind, excluded.query, excluded.partitions)
            )
            SELECT DISTINCT partition FROM {s}.contenders, unnest(partitions) partition
            WHERE id <> $1 AND query = sha256($5) AND until > {s}.now() AND partition <> ALL ($6)"
        );
        let (kind, session) = (self.kind(query).await?.id, find.session.map(u64::cast_signed));
        let (id, lease) = (id.cast_signed(), micros(terms.lease));
        let rivals =
            self.database.query(&sql, &[&id, &lease, &session, &kind, &same, &own]).await?;
        Ok(rivals.iter().map(|row| row.get::<_, i16>(0).cast_unsigned()).collect())
    }

    /// How soon a claim that found nothing could find something with no change to the space.
    async fn again_in(&self, claim: &Claim<'_>) -> Result<Option<Duration>, Trouble> {
        let (queries, mut has_age) = (claim.find.parts.iter().map(|part| &part.query), false);
        for condition in queries.clone().flat_map(|query| &query.conditions) {
            condition.each_test(&mut |_, test| has_age |= matches!(test, Test::OlderThan(_)));
        }
        let terms = if let Access::Take(terms) = claim.find.access { Some(terms) } else { None };
        if terms.is_none() && !has_age {
            return Ok(None);
        }
        let mut binds = Binds::default();
        let checked = self.database.query(&claim.check(&mut binds).await?, &binds.all()).await?;
        let (is_locked, now): (bool, i64) = (checked[0].get(0), checked[0].get(1));
        let mut times = Vec::from_iter(is_locked.then_some(LOCKED_FOR));
        times.extend(claim.find.contender.and(terms).map(|terms| terms.lease / 2));
        for (younger, cutoff) in queries.flat_map(|query| query.too_young(|_| now)) {
            let next = self.first_time(&younger).await?;
            times.extend(next.map(|time| Duration::from_micros(time.abs_diff(cutoff))));
        }
        Ok(times.into_iter().min())
    }

    /// The time by which `query` is ordered, of its first entry.
    async fn first_time(&self, query: &Query) -> Result<Option<i64>, Trouble> {
        let mut binds = Binds::default();
        let rows =
            self.database.query(&self.first_key(query, &mut binds).await?, &binds.all()).await?;
        let time = rows.first().and_then(|row| row.get::<_, &[u8]>(0).last_chunk().copied());
        Ok(time.map(|time| i64::from_be_bytes(time) ^ i64::MIN))
    }

    /// The statement that gives a row if `query` has a visible entry.
    pub async fn first_key(&self, query: &Query, binds: &mut Binds) -> Result<String, Trouble> {
        let kind = self.kind(query).await?;
        let Ordered { entries, merge } = self.search(&kind, query, &[READY, BEHIND]).ordered(binds);
        Ok(format!("SELECT key0 FROM ({entries}) u {} LIMIT 1", merge.unwrap_or_default()))
    }
}
