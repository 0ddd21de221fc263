//! Heartbeats.

use std::time::Duration;

use bytes::Bytes;
use callboard_space::SpaceError;
use callboard_space::engine::{Beat, Roll, Seat};

use super::database::{Line, query};
use super::micros;
use super::space::Space;

impl Space {
    /// The roll has no version yet. A beat that is no longer `is_awaited` at its turn is not sent, as it
    /// could open a session that nobody knows of.
    pub async fn beat(
        &self,
        beat: &Beat,
        is_awaited: impl Fn() -> bool,
    ) -> Result<Roll, SpaceError> {
        let (s, Beat { session, lease, record, claims, releases }) = (self.schema(), beat);
        let beat = format!("SELECT {s}.beat($1, $2, $3, $4, $5)");
        let roll = format!(
            "SELECT id, record, ARRAY (SELECT name FROM {s}.seats WHERE session = id ORDER BY name),
                ARRAY (SELECT token FROM {s}.seats WHERE session = id ORDER BY name)
            FROM {s}.sessions ORDER BY id"
        );
        // A connection that has gone silent must be replaced while the session can still be saved.
        let limit = (*lease / 3).max(Duration::from_secs(1));
        let (session, lease) = (session.map(u64::cast_signed), micros(*lease));
        let releases = Vec::from_iter(releases.iter().map(|token| token.cast_signed()));
        let beating = async |client: &_| {
            if !is_awaited() {
                return Ok((0, Vec::new()));
            }
            let own =
                query(client, &beat, &[&session, &lease, &&**record, claims, &releases]).await?;
            Ok((own[0].get::<_, i64>(0), query(client, &roll, &[]).await?))
        };
        let (own, rows) = self.database.run(Line::Beats, limit, beating).await?;
        let mut roll = Roll {
            session: own.cast_unsigned(),
            partitions: self.identity.partitions,
            ..Roll::default()
        };
        for row in rows {
            let session = row.get::<_, i64>(0).cast_unsigned();
            roll.sessions.push((session, Bytes::from(row.get::<_, Vec<u8>>(1))));
            let seats = row.get::<_, Vec<String>>(2).into_iter().zip(row.get::<_, Vec<i64>>(3));
            roll.seats.extend(seats.map(|(name, token)| Seat {
                name,
                session,
                token: token.cast_unsigned(),
            }));
        }
        Ok(roll)
    }
}
