//! Looking for entries until there are some, on any engine.

use std::time::Duration;

use callboard_runtime::Clock;

use crate::engine::{Access, Commit, Find, Finding, Name, Request, Settle, Test, Watch};
use crate::lease::Grip;
use crate::{Selection, SpaceError, SpaceHandle};

/// A wait looks again this often, in case the wall clock has stepped past what a template waits for.
pub(crate) const LONGEST_WATCH: Duration = Duration::from_secs(10);

pub(crate) struct Sought<'a> {
    space: &'a SpaceHandle,
    find: Find,
}

#[expect(clippy::large_enum_variant, reason = "it is only returned, so a box would be a waste")]
pub(crate) enum Look<V> {
    Found(V, Grip),
    /// Nothing, at this version. It is worth looking again after a change, or after this long.
    Nothing(u64, Duration),
}

impl<'a> Sought<'a> {
    pub fn new(
        space: &'a SpaceHandle,
        selection: &impl Selection,
        access: Access,
    ) -> Result<Self, SpaceError> {
        let mut find =
            Find { parts: Vec::new(), access, partitions: None, contender: None, session: None };
        selection.parts(space, &mut find.parts)?;
        space.terms.check()?;
        Ok(Self { space, find })
    }

    /// Refuses a selection that is always found, as a container would spin on it.
    pub fn check_needs_an_entry(&self) -> Result<(), SpaceError> {
        if self.find.parts.iter().all(|part| part.least == 0) {
            let rule = "a container must receive at least one entry, got `exactly(0)`";
            return Err(SpaceError::Refused(rule.into()));
        }
        Ok(())
    }

    /// Has the take stand back for earlier entries in other contenders' partitions.
    pub fn contend(&mut self, contender: Option<u64>) -> Result<(), SpaceError> {
        // A contender that lacks the rest of its selection would hold the others up for ever.
        if contender.is_some() && !matches!(&self.find.parts[..], [only] if only.least <= 1) {
            let rule = "`highest_first` needs one template, with no tuple and no `exactly`";
            return Err(SpaceError::Refused(rule.into()));
        }
        self.find.contender = contender;
        Ok(())
    }

    pub fn kinds(&self) -> Vec<Name> {
        self.find.parts.iter().map(|part| part.query.kind.clone()).collect()
    }

    /// The wait for a change, after the version `since`, that could give it something.
    pub fn watch(&self, since: u64, within: Duration) -> Watch {
        let queries = self.find.parts.iter().map(|part| &part.query);
        // A rival's take matters to a contender, and an entry that is still too young sets a time.
        let mut needs_every_change = self.find.contender.is_some();
        for condition in queries.clone().flat_map(|query| &query.conditions) {
            condition
                .each_test(&mut |_, test| needs_every_change |= matches!(test, Test::OlderThan(_)));
        }
        let queries = queries.filter(|_| !needs_every_change).cloned().collect();
        Watch { kinds: self.kinds(), queries, since, within }
    }

    /// Looks once. Entries that cannot be read become dead letters, and it looks past them.
    pub async fn look<S: Selection>(&self) -> Result<Look<S::Output>, SpaceError> {
        loop {
            let is_taken = matches!(self.find.access, Access::Take(_));
            let standing = self.space.holder.standing();
            let session = match &standing {
                Some(standing) if is_taken => Some(standing.session.ok_or(SpaceError::NotMember)?),
                _ => None,
            };
            let (session, partitions) =
                (self.space.fence.or(session), self.space.seen(standing.as_deref()));
            let find = Find { partitions, session, ..self.find.clone() };
            let finding: Finding = self.space.ask(|reply| Request::Find(find, reply)).await?;
            if finding.entries.is_empty() {
                return Ok(Look::Nothing(
                    finding.version,
                    finding.again_in.unwrap_or(Duration::MAX),
                ));
            }
            let mut grip = Grip::new(self.space, &finding, is_taken, standing.as_deref());
            let mut condemned = Vec::new();
            if let Some(value) = S::decode(&mut finding.entries.iter(), &mut condemned) {
                return Ok(Look::Found(value, grip));
            }
            let lease = grip.token.take().map(|token| (token, Settle::Release));
            match self.space.commit(Commit { lease, condemned, ..Commit::default() }).await {
                Ok(()) | Err(SpaceError::LeaseLost) => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub async fn wait<S: Selection>(
        &self,
        limit: Duration,
    ) -> Result<Option<(S::Output, Grip)>, SpaceError> {
        let clock = Clock::default();
        let deadline = clock.after(limit);
        loop {
            let mut holder = self.space.holder.since_now();
            let (version, again_in) = match self.look::<S>().await? {
                Look::Found(value, grip) => return Ok(Some((value, grip))),
                Look::Nothing(version, again_in) => (version, again_in),
            };
            let left = deadline.saturating_duration_since(clock.now());
            if left.is_zero() {
                return Ok(None);
            }
            let change = self.space.watch_for(self.watch(version, left.min(again_in)));
            holder.unless_changed(change).await.transpose()?;
        }
    }
}
