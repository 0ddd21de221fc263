//! The holder as `Inspect` sees it.

use callboard_runtime::{BoxError, Inquiry, Report};

use super::Driver;
use crate::shelf::{Shelf, Upcoming};
use crate::time::{self, Readings};

const UPCOMING: &str = "upcoming";
const DEAD_LETTERS: &str = "dead letters";
const PURGE: &str = "purge dead letters";

impl<T: Send + 'static, S: Shelf<T>> Driver<T, S> {
    pub(super) fn describe(&self) -> Report {
        let status = self.status();
        Report::default()
            .field("pending", status.pending)
            .field("calls", status.calls)
            .field("done", status.done)
            .field("failed attempts", status.failed_attempts)
            .field("rejected", status.rejected)
            .field("dead letters", status.dead_letters)
            .field("damaged", status.damaged)
            .field("clock offset", format!("{:#}", self.kept.offset))
            .field_if("last error", status.last_error)
            .list(UPCOMING, &[])
            .list(DEAD_LETTERS, &[])
            .action(PURGE)
    }

    pub(super) async fn list(&self, inquiry: &Inquiry, now: Readings) -> Result<Report, BoxError> {
        let limit = inquiry.arguments.limit()?;
        if inquiry.name == UPCOMING {
            // It is one page, since only the nearest alarms are kept in order.
            inquiry.arguments.allow(&["limit"])?;
            let mut alarms = self.kept.shelf.upcoming(limit, now);
            alarms.sort_by_key(|alarm| alarm.wait);
            let rows = alarms.into_iter().take(limit).map(|Upcoming { id, wait, failures }| {
                let when = if wait < 0 { "overdue by" } else { "due in" };
                let row = Report::default().field("id", id.to_string());
                row.field(when, time::duration(wait.abs())).field("failed attempts", failures)
            });
            return Ok(Report::page(rows, None::<u64>));
        }
        let from: u64 = inquiry.arguments.get("from")?.unwrap_or(0);
        let letters = self.kept.shelf.dead_letters(from.saturating_sub(1)).await?;
        let shown = &letters[..limit.min(letters.len())];
        let next = match shown.last() {
            // A stored page ends at a size, so a short one need not be the last.
            Some(last) if shown.len() == letters.len() => {
                self.kept.shelf.dead_letters(last.number).await?.first().map(|next| next.number)
            }
            _ => letters.get(limit).map(|next| next.number),
        };
        let rows = shown.iter().map(|letter| {
            Report::default()
                .field("number", letter.number)
                .field("id", letter.id.to_string())
                .field("due", time::show(letter.due))
                .field("reason", &*letter.reason)
        });
        Ok(Report::page(rows, next))
    }
}
