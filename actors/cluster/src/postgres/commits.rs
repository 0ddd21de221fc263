//! Making commits, several in one statement where they allow it.

use callboard_space::engine::{Commit, Condemned, Mode, Settle};

use super::database::{Cause, Database, Trouble};
use super::micros;
use super::sql::Binds;
use super::writes::{encode_all, storable};

/// The sorts of commit that can share a statement with others of their sort.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Sort {
    Write,
    Completion,
}

impl Sort {
    pub fn of(commit: &Commit) -> Option<Self> {
        let Commit { lease, puts, condemned, withdrawn, session } = commit;
        match lease {
            _ if !condemned.is_empty() || withdrawn.is_some() || session.is_some() => None,
            None => Some(Self::Write),
            // An update may replace its own lease's entries, and must not replace another's.
            Some((_, Settle::Complete)) if puts.iter().all(|put| put.mode == Mode::Insert) => {
                Some(Self::Completion)
            }
            Some(_) => None,
        }
    }
}

/// Makes `commits`, which are of one sort if there are several, and gives the outcome of each. Unless it
/// `is_patient`, it does not wait long for another transaction.
pub(super) async fn make(
    database: &Database,
    commits: &[Commit],
    is_patient: bool,
) -> Vec<Result<(), Trouble>> {
    match together(database, commits, is_patient).await {
        // One of them is at fault, and nothing has changed.
        Err(Trouble { cause: Cause::Refused, .. }) if commits.len() > 1 => {
            let (first, second) = commits.split_at(commits.len() / 2);
            let first = Box::pin(make(database, first, is_patient)).await;
            [first, Box::pin(make(database, second, is_patient)).await].concat()
        }
        outcome => vec![outcome; commits.len()],
    }
}

async fn together(
    database: &Database,
    commits: &[Commit],
    is_patient: bool,
) -> Result<(), Trouble> {
    let (mut binds, mut steps, mut completed) = (Binds::default(), Vec::new(), Vec::new());
    for Commit { lease, session, .. } in commits {
        steps.extend(session.map(|session| format!("check_session({})", binds.number(session))));
        match lease {
            Some((token, Settle::Complete)) => completed.push(token.cast_signed()),
            Some((token, how)) => steps.push(settle(*token, how, &mut binds)),
            None => {}
        }
    }
    let puts = Vec::from_iter(commits.iter().flat_map(|commit| commit.puts.iter()));
    if !puts.is_empty() || !completed.is_empty() {
        let (entries, payloads) =
            (!puts.is_empty()).then(|| encode_all(&puts)).transpose()?.unzip();
        let (completed, entries) = (binds.add(completed, "bigint[]"), binds.add(entries, "text"));
        steps.push(format!("put({completed}, {entries}::json, {})", binds.add(payloads, "bytea")));
    }
    for Commit { condemned, withdrawn, .. } in commits {
        steps.extend((!condemned.is_empty()).then(|| condemn(condemned, &mut binds)));
        steps.extend(withdrawn.map(|id| format!("withdraw({})", binds.number(id.cast_signed()))));
    }
    steps.push("pass_turns()".into());
    let steps = steps.iter().map(|step| format!("{}.{step}", database.address.schema));
    let haste = (!is_patient).then(|| "set_config('lock_timeout', '250ms', true)".into());
    let steps = Vec::from_iter(haste.into_iter().chain(steps)).join(", ");
    database.query(&format!("SELECT {steps}"), &binds.all()).await.map(drop)
}

fn settle(token: u64, how: &Settle, binds: &mut Binds) -> String {
    let (how, why, wait) = match how {
        Settle::Renew | Settle::Complete => ("renew", None, None),
        Settle::Fail(why, wait) => ("fail", Some(storable(why)), wait.map(micros)),
        Settle::Reject(why) => ("reject", Some(storable(why)), Some(0)),
        Settle::Release => ("release", None, Some(0)),
    };
    let (token, why) = (binds.number(token), binds.add(why, "text"));
    format!("settle({token}, '{how}', {why}, {})", binds.add(wait, "bigint"))
}

fn condemn(entries: &[Condemned], binds: &mut Binds) -> String {
    let texts = |text: fn(&Condemned) -> String| Vec::from_iter(entries.iter().map(text));
    format!(
        "condemn({}, {}, {}, {})",
        binds.add(texts(|entry| entry.kind.to_string()), "text[]"),
        binds.add(texts(|entry| entry.id.to_string()), "text[]"),
        binds.add(
            Vec::from_iter(entries.iter().map(|entry| entry.revision.cast_signed())),
            "bigint[]"
        ),
        binds.add(texts(|entry| storable(&entry.reason)), "text[]"),
    )
}
