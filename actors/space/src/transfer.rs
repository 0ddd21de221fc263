//! Moving a backlog from one space to another.

use serde::{Deserialize, Serialize};

use crate::engine::{Commit, Exported, Request};
use crate::{Entry, SpaceError, SpaceHandle, Template, Write};

/// Callboard's own entries, such as a schedule's next run. Where the target has one too, that stays.
const OWN_KINDS: &str = "callboard/";

/// Goes to the target together with each batch, so that a move which is cut short repeats nothing.
#[derive(Entry, Serialize, Deserialize)]
#[entry(crate = crate, name = "callboard/receipt")]
struct Receipt {
    /// The source's nonce.
    #[entry(id)]
    source: u64,
    revisions: Vec<u64>,
}

impl SpaceHandle {
    /// Moves every entry of this embedded space to `target`, in order, and says how many there were.
    /// Each keeps its age, delay, lifetime and attempts, and a dead letter stays one.
    ///
    /// Nothing else may use this space meanwhile. The target may be in use. After a crash or an
    /// error, call it again: no entry is lost or arrives twice.
    pub async fn move_to(&self, target: &Self) -> Result<u64, SpaceError> {
        let export = async |arrived| self.ask(|reply| Request::Export(arrived, reply)).await;
        let source = export(Vec::new()).await?.nonce;
        let receipt: Template<Receipt> = Receipt::any().id(source);
        let earlier = target.whole().read(receipt.clone()).await?;
        let (mut arrived, mut moved) = (earlier.map_or(Vec::new(), |earlier| earlier.revisions), 0);
        loop {
            let Exported { mut puts, revisions, .. } = export(arrived).await?;
            if puts.is_empty() {
                return target.whole().clear(receipt).await.map(|_| moved);
            }
            moved += puts.len() as u64;
            for own in puts.extract_if(.., |put| put.kind.starts_with(OWN_KINDS)) {
                match target
                    .commit_with_room(Commit { puts: [own].into(), ..Commit::default() }, None)
                    .await
                {
                    Ok(()) | Err(SpaceError::Exists(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            puts.push(Write::upsert(&Receipt { source, revisions: revisions.clone() }).put?);
            target
                .commit_with_room(Commit { puts: puts.into(), ..Commit::default() }, None)
                .await?;
            arrived = revisions;
        }
    }
}
