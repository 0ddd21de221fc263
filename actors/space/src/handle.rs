//! Using a space from any thread.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use callboard_runtime::{ActorHandle, Clock, Handle, Reply};
use tokio::sync::watch;

use crate::engine::{
    Access, Commit, Condition, Find, Found, Name, Put, Request, Standing, Sweep, Watch,
};
use crate::entry::puts;
use crate::finding::{LONGEST_WATCH, Sought};
use crate::holder::Holder;
use crate::names::Names;
use crate::{Entry, Lease, Selection, SpaceError, SpaceStatus, Template, Terms, Write};

/// A view of a space: all of it, or [some partitions](Self::partitions).
///
/// Nothing here times out, except for the waits that are given a limit.
#[derive(Clone)]
pub struct SpaceHandle {
    pub(crate) engine: Handle<Request>,
    scope: Scope,
    pub(crate) terms: Terms,
    pub(crate) holder: Holder,
    /// The one session in which it may change the space.
    pub(crate) fence: Option<u64>,
    pub(crate) names: Arc<Names>,
}

#[derive(Clone, Debug)]
enum Scope {
    Whole,
    Partitions(Arc<[u16]>),
    /// Those that its node owns at each moment.
    Owned,
}

/// An entry that was rejected, used up its attempts, or could not be read.
#[derive(Clone)]
#[non_exhaustive]
pub struct DeadEntry<T> {
    /// Its id.
    pub id: Arc<str>,
    /// The entry, unless it cannot be read as a `T`.
    pub entry: Option<T>,
    /// The entry as it is stored, in MessagePack.
    pub bytes: Vec<u8>,
    /// How often it was taken.
    pub attempts: u32,
    /// Why it is dead.
    pub reason: Arc<str>,
}

impl SpaceHandle {
    /// The space whose entries `engine` holds.
    pub fn on_engine(engine: Handle<Request>) -> Self {
        let (terms, holder, names) = Default::default();
        Self { engine, scope: Scope::Whole, terms, holder, fence: None, names }
    }

    /// What holds its entries.
    pub fn engine(&self) -> &Handle<Request> {
        &self.engine
    }

    /// A view for the node that publishes `standing`. It sees the node's partitions, and its leases
    /// end with the node's session. Applications get one from a cluster's node.
    #[must_use = "it gives a new view, and leaves this one as it is"]
    pub fn owned_by(&self, standing: watch::Receiver<Arc<Standing>>) -> Self {
        Self { scope: Scope::Owned, holder: Holder(Some(standing)), ..self.clone() }
    }

    /// A view that can change nothing once `session` has ended.
    #[must_use = "it gives a new view, and leaves this one as it is"]
    pub fn fenced_by(&self, session: u64) -> Self {
        Self { fence: Some(session), ..self.clone() }
    }

    /// A view whose templates match only in these partitions. It can still write anywhere.
    #[must_use = "it gives a new view, and leaves this one as it is"]
    pub fn partitions(&self, partitions: impl IntoIterator<Item = u16>) -> Self {
        let partitions: std::collections::BTreeSet<_> = partitions.into_iter().collect();
        Self { scope: Scope::Partitions(partitions.into_iter().collect()), ..self.clone() }
    }

    /// A view of every partition.
    #[must_use = "it gives a new view, and leaves this one as it is"]
    pub fn whole(&self) -> Self {
        Self { scope: Scope::Whole, ..self.clone() }
    }

    /// A view that takes entries on these `terms`.
    #[must_use = "it gives a new view, and leaves this one as it is"]
    pub fn terms(&self, terms: Terms) -> Self {
        Self { terms, ..self.clone() }
    }

    /// Adds `entry`, as [`apply`](Self::apply) would. It is refused if its id is in use.
    pub fn write<T: Entry>(
        &self,
        entry: &T,
    ) -> impl Future<Output = Result<(), SpaceError>> + Send + use<'_, T> {
        self.apply([Write::new(entry)])
    }

    /// Replaces the entry with the same id; see [`Write::update`].
    pub fn update<T: Entry>(
        &self,
        entry: &T,
    ) -> impl Future<Output = Result<(), SpaceError>> + Send + use<'_, T> {
        self.apply([Write::update(entry)])
    }

    /// Adds all of `entries`, or none.
    pub fn write_all<T: Entry, I: IntoIterator<Item = T>>(
        &self,
        entries: I,
    ) -> impl Future<Output = Result<(), SpaceError>> + Send + use<'_, T, I> {
        self.put(self.puts(entries.into_iter().map(|entry| Write::new(&entry))))
    }

    /// Makes all of `writes` or none, and returns once they are stored. There may be 100,000, with
    /// 16 MiB in all. It waits while the space is full.
    pub fn apply<I: IntoIterator<Item = Write>>(
        &self,
        writes: I,
    ) -> impl Future<Output = Result<(), SpaceError>> + Send + use<'_, I> {
        self.put(self.puts(writes))
    }

    /// Like [`apply`](Self::apply), but gives [`SpaceError::Full`] instead of waiting for room.
    pub fn try_apply<I: IntoIterator<Item = Write>>(
        &self,
        writes: I,
    ) -> impl Future<Output = Result<(), SpaceError>> + Send + use<'_, I> {
        let puts = self.puts(writes);
        async { self.commit(Commit { puts: puts?, ..Commit::default() }).await }
    }

    pub(crate) fn puts(
        &self,
        writes: impl IntoIterator<Item = Write>,
    ) -> Result<Arc<[Put]>, SpaceError> {
        let mut last = None;
        puts(writes.into_iter().map(|write| {
            // A run of one type is checked once.
            let claim = write.claim.filter(|claim| last.replace(*claim) != Some(*claim));
            match self.names.check(claim) {
                Ok(()) => write,
                Err(clash) => Write { put: Err(clash), ..write },
            }
        }))
    }

    async fn put(&self, puts: Result<Arc<[Put]>, SpaceError>) -> Result<(), SpaceError> {
        self.commit_with_room(Commit { puts: puts?, ..Commit::default() }, None).await
    }

    /// Tries `commit` again while the space is full, up to `deadline`.
    pub(crate) async fn commit_with_room(
        &self,
        commit: Commit,
        deadline: Option<Instant>,
    ) -> Result<(), SpaceError> {
        let mut since = 0;
        loop {
            match self.commit(commit.clone()).await {
                Err(SpaceError::Full) if deadline.is_none_or(|at| Clock::default().now() < at) => {
                    since = self.await_room(commit.puts.len(), since).await?;
                }
                done => return done,
            }
        }
    }

    /// Waits until `count` writes that found the space full are worth trying again. `since` is what
    /// it gave last time, or 0.
    async fn await_room(&self, count: usize, since: u64) -> Result<u64, SpaceError> {
        // Checking a large write at every change would hold up the workers who are making room.
        if count >= 100 {
            // No type has this name. The engine keeps the time, as the caller may have no runtime.
            let unchanging = vec![Name::default()];
            self.watch(unchanging, since, Duration::from_millis(count as u64 / 100)).await?;
        }
        // Room on a disk can come with no change to the space.
        Ok(self.watch(Vec::new(), since, Duration::from_secs(1)).await? % u64::MAX)
    }

    /// What `selection` finds now. Entries that are leased, hidden or dead are not seen.
    pub async fn read<S: Selection>(&self, selection: S) -> Result<Option<S::Output>, SpaceError> {
        self.read_within(selection, Duration::ZERO).await
    }

    /// Like [`read`](Self::read), but waits up to `limit` for there to be something.
    pub async fn read_within<S: Selection>(
        &self,
        selection: S,
        limit: Duration,
    ) -> Result<Option<S::Output>, SpaceError> {
        let found = Sought::new(self, &selection, Access::Read)?.wait::<S>(limit).await?;
        Ok(found.map(|(value, _)| value))
    }

    /// Leases what `selection` finds now. The entries return unless the lease is completed.
    pub async fn take<S: Selection>(
        &self,
        selection: S,
    ) -> Result<Option<Lease<S::Output>>, SpaceError> {
        self.take_within(selection, Duration::ZERO).await
    }

    /// Like [`take`](Self::take), but waits up to `limit` for there to be something.
    pub async fn take_within<S: Selection>(
        &self,
        selection: S,
        limit: Duration,
    ) -> Result<Option<Lease<S::Output>>, SpaceError> {
        let found =
            Sought::new(self, &selection, Access::Take(self.terms))?.wait::<S>(limit).await?;
        Ok(found.map(|(value, grip)| Lease::new(value, grip)))
    }

    /// How many entries a read could see.
    pub async fn count<T: Entry>(&self, template: Template<T>) -> Result<u64, SpaceError> {
        self.sweep(template, Sweep::Count).await
    }

    /// Removes the entries that match, hidden ones included, and says how many there were. Leased
    /// entries and dead letters stay.
    pub async fn clear<T: Entry>(&self, template: Template<T>) -> Result<u64, SpaceError> {
        self.sweep(template, Sweep::Clear).await
    }

    /// The first dead letters that match, up to `most` of them or about 16 MiB.
    pub async fn dead_letters<T: Entry>(
        &self,
        template: Template<T>,
        most: usize,
    ) -> Result<Vec<DeadEntry<T>>, SpaceError> {
        let mut find = Find {
            parts: Vec::new(),
            access: Access::Dead,
            partitions: self.seen(self.holder.standing().as_deref()),
            contender: None,
            session: None,
        };
        template.limit(most).parts(self, &mut find.parts)?;
        let found =
            self.ask(|reply| Request::Find(find, reply)).await?.entries.into_iter().flatten();
        let letter = |Found { id, attempts, reason, payload, .. }| DeadEntry {
            id,
            entry: rmp_serde::from_slice(&payload).ok(),
            bytes: payload.into(),
            attempts,
            reason: reason.unwrap_or_default(),
        };
        Ok(found.map(letter).collect())
    }

    /// Brings back the dead letters that match, with no attempts used, and says how many there were.
    pub async fn replay<T: Entry>(&self, template: Template<T>) -> Result<u64, SpaceError> {
        self.sweep(template, Sweep::Replay).await
    }

    /// Removes the dead letters that match, and says how many there were.
    pub async fn purge<T: Entry>(&self, template: Template<T>) -> Result<u64, SpaceError> {
        self.sweep(template, Sweep::Purge).await
    }

    /// The figures of the whole space.
    pub async fn status(&self) -> Result<SpaceStatus, SpaceError> {
        self.ask(Request::Status).await
    }

    async fn sweep<T: Entry>(
        &self,
        template: Template<T>,
        sweep: Sweep,
    ) -> Result<u64, SpaceError> {
        let mut query = template.query(self)?;
        let partitions = self.seen(self.holder.standing().as_deref());
        query.conditions.extend(partitions.as_deref().map(Condition::within));
        let session = self.fence.filter(|_| sweep != Sweep::Count);
        self.ask(|reply| Request::Sweep(query, sweep, session, reply)).await
    }

    pub(crate) fn is_owned(&self) -> bool {
        matches!(self.scope, Scope::Owned)
    }

    /// The partitions that it sees while its node has this `standing`, unless it sees all.
    pub(crate) fn seen(&self, standing: Option<&Standing>) -> Option<Arc<[u16]>> {
        match &self.scope {
            Scope::Whole => None,
            Scope::Partitions(partitions) => Some(partitions.clone()),
            Scope::Owned => Some(standing?.partitions.keys().copied().collect()),
        }
    }

    pub(crate) async fn commit(&self, commit: Commit) -> Result<(), SpaceError> {
        let commit = Commit { session: self.fence, ..commit };
        self.ask(|reply| Request::Commit(commit, reply)).await
    }

    /// Waits for a change to `kinds` after the version `since`, and gives the version then.
    pub(crate) async fn watch(
        &self,
        kinds: Vec<Name>,
        since: u64,
        within: Duration,
    ) -> Result<u64, SpaceError> {
        self.watch_for(Watch { kinds, queries: Vec::new(), since, within }).await
    }

    pub(crate) async fn watch_for(&self, watch: Watch) -> Result<u64, SpaceError> {
        let watch = Watch { within: watch.within.min(LONGEST_WATCH), ..watch };
        match self.ask(|reply| Request::Watch(watch, reply)).await {
            // The engine was restarted, so anything may have changed.
            Err(SpaceError::Unavailable(_)) if !self.engine.is_closed() => Ok(u64::MAX),
            version => version,
        }
    }

    pub(crate) async fn ask<T>(
        &self,
        request: impl FnOnce(Reply<Result<T, SpaceError>>) -> Request,
    ) -> Result<T, SpaceError> {
        self.engine.call(request).no_timeout().await?
    }
}

impl fmt::Debug for SpaceHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SpaceHandle").field(&self.engine.path()).field(&self.scope).finish()
    }
}

impl<T: fmt::Debug> fmt::Debug for DeadEntry<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("DeadEntry");
        shown.field("id", &self.id).field("entry", &self.entry).field("attempts", &self.attempts);
        shown.field("reason", &self.reason).finish_non_exhaustive()
    }
}
