//! The one statement that chooses a find's entries, and reads or leases them.
//!
//! Each of its rows has a lease, and then a part, a number there and an entry as it was before, which are
//! null if there is none.

use std::borrow::Cow;

use callboard_space::Terms;
use callboard_space::engine::{Access, Condition, Find, MOST_FOUND_BYTES, Part};

use super::database::Trouble;
use super::micros;
use super::space::Space;
use super::sql::{BEHIND, Binds, DEAD, FOUND, LEASED, Ordered, READY};

pub(super) struct Claim<'a> {
    pub space: &'a Space,
    pub find: &'a Find,
    /// How many callers it is for. Each gets a lease of its own on the next `most` entries.
    pub takers: usize,
    /// The partitions of other contenders that are not also its own.
    pub rivals: &'a [u16],
}

impl Claim<'_> {
    pub async fn read(&self, binds: &mut Binds) -> Result<String, Trouble> {
        let chosen = self.chosen(false, binds).await?;
        Ok(format!("{chosen} SELECT 0::bigint, part, n, {FOUND} FROM chosen"))
    }

    /// Whether a take would find enough if no entry were locked, and the database's time.
    pub async fn check(&self, binds: &mut Binds) -> Result<String, Trouble> {
        let (s, chosen) = (self.space.schema(), self.chosen(false, binds).await?);
        Ok(format!("{chosen} SELECT EXISTS (SELECT FROM chosen), {s}.now()"))
    }

    pub async fn take(&self, terms: Terms, binds: &mut Binds) -> Result<String, Trouble> {
        let (s, chosen) = (self.space.schema(), self.chosen(true, binds).await?);
        let share = match &self.find.parts[..] {
            [only] => binds.number(only.most.max(1)),
            _ => binds.number(i32::MAX),
        };
        let session = binds.add(self.find.session.map(u64::cast_signed), "bigint");
        let [length, first_wait, longest_wait] =
            [terms.lease, terms.first_wait, terms.longest_wait]
                .map(|time| binds.number(micros(time)));
        let attempts = binds.number(terms.attempts.min(i32::MAX as u32));
        let withdrawal = self.find.contender.map_or(String::new(), |id| {
            let id = binds.number(id.cast_signed());
            format!(", withdrawn AS (DELETE FROM {s}.contenders WHERE id = {id} AND EXISTS (SELECT FROM chosen))")
        });
        // A selection of nothing is always found, and has a lease all the same.
        let is_empty = u8::from(self.find.parts.iter().all(|part| part.least == 0));
        let tokens = "(SELECT array_agg(token) FROM leased)";
        let places = "ARRAY (SELECT place FROM chosen)";
        // Neither is a join, which would be a nested loop with a system call for each row.
        let (n, is_taken) = (
            if self.takers > 1 { format!("array_position({places}, ctid)") } else { "1".into() },
            "(revision IN (SELECT revision FROM taken)) IS TRUE",
        );
        Ok(format!(
            "{chosen}, leased AS (
                INSERT INTO {s}.leases
                SELECT nextval('{s}.counter'), {s}.now() + {length}, {session}, {length}, {first_wait},
                    {longest_wait}, {attempts}
                FROM generate_series(1, (
                    SELECT coalesce((max(n) - 1) / {share} + 1, {is_empty}) FROM chosen
                ))
                WHERE {s}.check_session({session}) RETURNING token
            ), taken AS (
                UPDATE {s}.entries SET state = {LEASED}, attempts = attempts + 1,
                    lease = {tokens}[({n} - 1) / {share} + 1]
                WHERE ctid = ANY ({places}) RETURNING revision
            ){withdrawal}
            SELECT {tokens}[(n - 1) / {share} + 1], part, n, {FOUND} FROM chosen WHERE {is_taken} UNION ALL
            SELECT token, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL FROM leased
            WHERE NOT EXISTS (SELECT FROM chosen)"
        ))
    }

    /// Defines `chosen`: each entry's part, its number there, its place and itself, if all parts have enough.
    async fn chosen(&self, locks: bool, binds: &mut Binds) -> Result<String, Trouble> {
        let (mut tables, mut enough, mut all) = (Vec::new(), Vec::new(), Vec::new());
        for (n, part) in self.find.parts.iter().enumerate() {
            tables.push(format!("part{n} AS MATERIALIZED ({})", self.part(n, locks, binds).await?));
            enough.push(format!("(SELECT count(*) FROM part{n}) >= {}", binds.number(part.least)));
            all.push(format!("SELECT {n} AS part, * FROM part{n}"));
        }
        let (tables, all, enough) =
            (tables.join(", "), all.join(" UNION ALL "), enough.join(" AND "));
        Ok(format!(
            "WITH {tables}, chosen AS MATERIALIZED (SELECT * FROM ({all}) parts WHERE {enough})"
        ))
    }

    async fn part(&self, n: usize, locks: bool, binds: &mut Binds) -> Result<String, Trouble> {
        let Self { space, find, takers, rivals } = *self;
        let Part { query, least, most } = &find.parts[n];
        let (s, kind, mut query) = (space.schema(), space.kind(query).await?, Cow::Borrowed(query));
        let seen = find.partitions.as_deref().map(|own| [own, rivals].concat());
        if let Some(seen) = seen.filter(|seen| seen.len() < usize::from(space.identity.partitions))
        {
            query.to_mut().conditions.push(Condition::within(&seen));
        }
        // Any number of its entries will do.
        let is_loose = find.parts.len() == 1 && *least <= 1;
        let (states, last_attempt): (&[u8], _) = match find.access {
            Access::Read => (&[READY, BEHIND], u32::MAX),
            Access::Dead => (&[DEAD], u32::MAX),
            // A batch that keeps failing is then tried one by one, so only the culprit dies.
            Access::Take(Terms { attempts: last @ 2.., .. }) if is_loose && *most > 1 => {
                (&[READY], last)
            }
            Access::Take(_) => (&[READY], u32::MAX),
        };
        let Ordered { entries, merge } = space.search(&kind, &query, states).ordered(binds);
        let earlier = (0..n).map(|n| format!(" AND u.place NOT IN (SELECT place FROM part{n})"));
        let earlier = String::from_iter(earlier);
        let [last_attempt, limit, least] =
            [last_attempt as usize, most * takers, *least].map(|number| binds.number(number));
        const LOCK: &str = "FOR UPDATE OF e SKIP LOCKED";
        let (entries, early_lock, late_lock) = match (locks, rivals) {
            (false, _) => (format!("({entries}) u"), "", String::new()),
            // This is quickest, but an entry that is changed at that moment may be chosen and not taken.
            (true, []) if merge.is_none() && is_loose => {
                (format!("({entries} FOR UPDATE SKIP LOCKED) u"), "", String::new())
            }
            // Joining the table again passes over such an entry.
            (true, []) => {
                (format!("({entries}) u JOIN {s}.entries e ON e.ctid = place"), LOCK, String::new())
            }
            // Among rivals it locks only after ranking, since they would pass over what it had locked.
            (true, _) => {
                let lock =
                    format!("AND EXISTS (SELECT FROM {s}.entries e WHERE e.ctid = place {LOCK})");
                (format!("({entries}) u"), "", lock)
            }
        };
        let order = merge.unwrap_or_default();
        let rivals =
            binds.add(Vec::from_iter(rivals.iter().map(|n| n.cast_signed())), "smallint[]");
        Ok(format!(
            "SELECT n, place, {FOUND} FROM (
                SELECT *, row_number() OVER so_far AS n,
                    sum(length(payload)) OVER so_far - length(payload) AS before,
                    bool_or(attempts + 1 >= {last_attempt}) OVER so_far AS has_loner,
                    bool_or(partition = ANY ({rivals})) OVER so_far AS has_rivals
                FROM (
                    SELECT u.* FROM {entries} WHERE true {earlier} {order} LIMIT {limit} {early_lock}
                ) candidates WINDOW so_far AS (ROWS UNBOUNDED PRECEDING)
            ) ranked
            WHERE NOT has_rivals AND (n = 1 OR NOT has_loner)
                AND (n <= {least} OR before < {MOST_FOUND_BYTES}) {late_lock}"
        ))
    }
}
