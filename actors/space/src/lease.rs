//! Holding entries while they are worked on.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::{Duration, Instant};

use callboard_runtime::Reply;

use crate::engine::{Commit, Finding, Put, Request, Settle, Standing};
use crate::{SpaceError, SpaceHandle, Write};

/// Entries that have been taken, which it derefs to. Nobody else sees them while it lasts.
///
/// Unless it is completed, they return after a backoff: when it fails, runs out, or is dropped.
#[must_use = "the entries return unless the lease is completed"]
pub struct Lease<V> {
    value: V,
    grip: Grip,
}

/// A hold on what was found, without the values.
pub(crate) struct Grip {
    pub space: SpaceHandle,
    /// `None` for a read, and once the lease has been ended.
    pub token: Option<u64>,
    pub attempt: u32,
    pub version: u64,
    pub nonce: u64,
    /// The id and revision of each.
    pub entries: Vec<(Arc<str>, u64)>,
    session: Option<u64>,
    /// Keep its node from handing their partitions over.
    _pins: Vec<Arc<()>>,
}

impl Grip {
    pub fn new(
        space: &SpaceHandle,
        finding: &Finding,
        is_taken: bool,
        standing: Option<&Standing>,
    ) -> Self {
        let entries = || finding.entries.iter().flatten();
        let owner = standing.filter(|_| space.is_owned());
        let pins = entries().filter_map(|entry| owner?.partitions.get(&entry.partition));
        Self {
            space: space.clone(),
            token: is_taken.then_some(finding.token),
            attempt: entries().map(|entry| entry.attempts).max().unwrap_or(0).max(1),
            version: finding.version,
            nonce: finding.nonce,
            entries: entries().map(|entry| (entry.id.clone(), entry.revision)).collect(),
            session: standing.and_then(|standing| standing.session),
            _pins: pins.cloned().collect(),
        }
    }

    /// Waits until the node that it is held for is out of the cluster.
    pub async fn evicted(&self) {
        self.space.holder.loses(self.session).await;
    }

    pub async fn renew(&self) -> Result<(), SpaceError> {
        let Some(token) = self.token else { return Ok(()) };
        self.space.commit(Commit { lease: Some((token, Settle::Renew)), ..Commit::default() }).await
    }

    /// If the writes are refused, the lease is still held. While they find the space full it waits,
    /// until the lease runs out.
    pub async fn settle(&mut self, settle: Settle, puts: Arc<[Put]>) -> Result<(), SpaceError> {
        let Some(token) = self.token else { return Ok(()) };
        let lease = Some((token, settle));
        self.space.commit_with_room(Commit { lease, puts, ..Commit::default() }, None).await?;
        self.token = None;
        Ok(())
    }

    /// Completes it, and keeps it while `puts` wait for room, up to `deadline`.
    pub async fn complete_by(
        &mut self,
        deadline: Instant,
        puts: Arc<[Put]>,
    ) -> Result<(), SpaceError> {
        let lease = self.token.map(|token| (token, Settle::Complete));
        if lease.is_none() && puts.is_empty() {
            return Ok(());
        }
        let commit = Commit { lease, puts, ..Commit::default() };
        tokio::select! {
            biased;
            done = self.space.commit_with_room(commit, Some(deadline)) => done?,
            never = self.keep_renewed() => match never {},
        }
        self.token = None;
        Ok(())
    }

    /// Leaves it to the completion to say that the lease is lost, as that may be what ended it.
    async fn keep_renewed(&self) -> ! {
        loop {
            tokio::time::sleep(self.space.terms.lease / 3).await;
            let _ = self.renew().await;
        }
    }
}

impl Drop for Grip {
    fn drop(&mut self) {
        if let Some(token) = self.token {
            let lease = Some((token, Settle::Fail("its lease was abandoned".into(), None)));
            // If the mailbox is full, the lease runs out by itself.
            let _ = self
                .space
                .engine
                .tell(Request::Commit(Commit { lease, ..Commit::default() }, Reply::none()))
                .try_now();
        }
    }
}

impl<V> Lease<V> {
    pub(crate) fn new(value: V, grip: Grip) -> Self {
        Self { value, grip }
    }

    /// A number that is greater for each later lease. Give it to whatever you change, so that it can
    /// refuse a holder who has been replaced.
    pub fn token(&self) -> u64 {
        self.grip.token.unwrap_or_default()
    }

    /// How often its entries have been taken, counting this time.
    pub fn attempt(&self) -> u32 {
        self.grip.attempt
    }

    /// Has it last its full length again, from now.
    pub fn renew(&self) -> impl Future<Output = Result<(), SpaceError>> + Send {
        self.grip.renew()
    }

    /// Removes its entries for good, and gives them. It fails if the lease is lost.
    pub async fn complete(self) -> Result<V, SpaceError> {
        self.settle(Settle::Complete, Ok(Arc::default())).await
    }

    /// Completes it and makes `writes`, all in one step or not at all. They may use the ids of its
    /// own entries. If one is refused, the lease counts as abandoned. If the space has no room
    /// for them, it waits for as long as the lease lasts.
    pub fn complete_with<I: IntoIterator<Item = Write>>(
        self,
        writes: I,
    ) -> impl Future<Output = Result<V, SpaceError>> + use<V, I> {
        let puts = self.grip.space.puts(writes);
        self.settle(Settle::Complete, puts)
    }

    /// Returns its entries after a backoff, or makes them dead letters if this was their last attempt.
    pub async fn fail(self, why: impl Into<String>) -> Result<(), SpaceError> {
        self.settle(Settle::Fail(why.into(), None), Ok(Arc::default())).await.map(drop)
    }

    /// Like [`fail`](Self::fail), with `wait` in place of the backoff.
    pub async fn retry_after(
        self,
        wait: Duration,
        why: impl Into<String>,
    ) -> Result<(), SpaceError> {
        self.settle(Settle::Fail(why.into(), Some(wait)), Ok(Arc::default())).await.map(drop)
    }

    /// Makes its entries dead letters.
    pub async fn reject(self, why: impl Into<String>) -> Result<(), SpaceError> {
        self.settle(Settle::Reject(why.into()), Ok(Arc::default())).await.map(drop)
    }

    /// Returns its entries at once, as if they had not been taken.
    pub async fn release(self) -> Result<(), SpaceError> {
        self.settle(Settle::Release, Ok(Arc::default())).await.map(drop)
    }

    async fn settle(
        mut self,
        settle: Settle,
        puts: Result<Arc<[Put]>, SpaceError>,
    ) -> Result<V, SpaceError> {
        self.grip.settle(settle, puts?).await.map(|()| self.value)
    }
}

impl<V> Deref for Lease<V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.value
    }
}

impl<V> DerefMut for Lease<V> {
    fn deref_mut(&mut self) -> &mut V {
        &mut self.value
    }
}

impl<V: fmt::Debug> fmt::Debug for Lease<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").field("token", &self.token()).field("value", &self.value).finish()
    }
}
