//! Choosing the entries for a read or a take.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use callboard_store::timeline::Stamp;

use super::stored::{Now, State};
use super::table::Table;
use super::walk::{clock, place};
use crate::engine::{Access, Condition, Find, Finding, MOST_FOUND_BYTES, Part, Query};
use crate::{SpaceError, Terms, Value};

/// A consumer that is free, and waits for the entries of its partitions.
pub(super) struct Contender {
    query: Query,
    partitions: Option<Arc<[u16]>>,
    until: Stamp,
    pub session: Option<u64>,
}

impl Table {
    pub fn find(&mut self, find: Find, now: Now) -> Result<Finding, SpaceError> {
        find.check(self.limits.partitions)?;
        self.roster.check(find.session)?;
        let Find { parts, access, partitions, contender, session } = find;
        let mut finding = Finding { nonce: self.nonce, ..Finding::default() };
        let rivals = match (contender, access, parts.first()) {
            (Some(id), Access::Take(terms), Some(Part { query, .. })) => {
                let own = Contender {
                    query: query.clone(),
                    partitions: partitions.clone(),
                    until: now.after(terms.lease),
                    session,
                };
                finding.again_in = Some(terms.lease / 2);
                self.contend(id, own, now)
            }
            _ => Vec::new(),
        };
        let (mut lists, mut chosen) = (Vec::new(), HashSet::new());
        // The parts of a tuple belong together, so none is cut short at a last attempt.
        let choosing = match access {
            Access::Take(terms) if parts.len() > 1 => {
                Access::Take(Terms { attempts: u32::MAX, ..terms })
            }
            access => access,
        };
        for (n, part) in parts.iter().enumerate() {
            let rivals = if n == 0 { &rivals[..] } else { &[] };
            let slots = self.choose(part, choosing, partitions.as_deref(), rivals, &chosen, now);
            if slots.len() < part.least {
                let hints = parts.iter().filter_map(|part| self.next_ageing(&part.query, now));
                finding.again_in = hints.chain(finding.again_in).min();
                return Ok(Finding { version: self.version, ..finding });
            }
            chosen.extend(slots.iter().filter(|_| n + 1 < parts.len()));
            lists.push(slots);
        }
        if let Access::Take(terms) = access {
            contender.map(|id| self.contenders.remove(&id));
            finding.token = self.lease(lists.concat(), terms, session, now);
        }
        finding.entries = lists
            .iter()
            .map(|slots| slots.iter().map(|slot| self.slots[*slot].found()).collect())
            .collect();
        Ok(Finding { version: self.version, again_in: None, ..finding })
    }

    /// Notes a contender as free, and gives the partitions of the others that are.
    fn contend(&mut self, id: u64, own: Contender, now: Now) -> Vec<u16> {
        self.contenders.retain(|_, other| other.until > now.stamp);
        let others = self.contenders.values().filter(|other| other.query == own.query);
        let all = 0..self.limits.partitions;
        let mut rivals: Vec<_> = others
            .flat_map(|other| {
                other.partitions.as_deref().map_or_else(|| all.clone().collect(), Vec::from)
            })
            .collect();
        rivals.sort_unstable();
        rivals.dedup();
        self.contenders.insert(id, own);
        rivals
    }

    /// The entries for one part. It stops at the first that is in a rival's partition and not its own.
    fn choose(
        &mut self,
        part: &Part,
        access: Access,
        own: Option<&[u16]>,
        rivals: &[u16],
        chosen: &HashSet<u32>,
        now: Now,
    ) -> Vec<u32> {
        let mut query = std::borrow::Cow::Borrowed(&part.query);
        if let Some(own) = own {
            query.to_mut().conditions.push(Condition::within(&[own, rivals].concat()));
        }
        let (classes, last_attempt): (&[u8], _) = match access {
            Access::Read => (&[State::READY, State::BEHIND], None),
            // A batch that keeps failing is then tried one by one, so only the culprit dies.
            Access::Take(terms) => (
                &[State::READY],
                Some(terms.attempts).filter(|limit| *limit > 1 && part.least <= 1),
            ),
            Access::Dead => (&[State::DEAD], None),
        };
        let (mut slots, mut bytes) = (Vec::new(), 0);
        self.walk(&query, classes, now, |slot, entry| {
            let goes_alone = last_attempt.is_some_and(|limit| entry.progress.attempts + 1 >= limit);
            if chosen.contains(&slot) {
                return ControlFlow::Continue(());
            }
            if slots.len() >= part.most
                || own.is_some_and(|own| !own.contains(&entry.partition))
                || (goes_alone && !slots.is_empty())
            {
                return ControlFlow::Break(());
            }
            slots.push(slot);
            bytes += entry.payload.len();
            let is_enough = slots.len() >= part.most
                || (slots.len() >= part.least && bytes >= MOST_FOUND_BYTES);
            if goes_alone || is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        slots
    }

    /// How soon the next entry grows old enough for one of the query's tests of age.
    fn next_ageing(&mut self, query: &Query, now: Now) -> Option<Duration> {
        let mut soonest = None;
        for (younger, cutoff) in query.too_young(|subject| clock(subject, now)) {
            let place =
                place(&self.kinds[*self.kind_of_name.get(&query.kind)?], &younger.order[0].0);
            self.walk(&younger, &[State::READY, State::BEHIND], now, |_, entry| {
                if let Value::Time(time) = *entry.value(place) {
                    soonest = soonest
                        .into_iter()
                        .chain([Duration::from_micros(time.abs_diff(cutoff))])
                        .min();
                }
                ControlFlow::Break(())
            });
        }
        soonest
    }

    /// Ends a contender's standing. Those that stood back for it look again.
    pub fn withdraw(&mut self, id: u64) {
        if let Some(kind) =
            self.contenders.remove(&id).and_then(|gone| self.kind_of_name.get(&gone.query.kind))
        {
            self.version += 1;
            self.kinds[*kind].changed = self.version;
        }
    }
}
