//! Producers coming, changing and going.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use callboard_runtime::guarded;
use futures_util::FutureExt;
use tokio::task::coop;

use super::{Entry, PriorityStream, State};
use crate::{Change, ChangeKind, Priority, Producer, ProducerStatus, SchedulerError, Seat};

const LONGEST_NAME: usize = 255;

impl<T> PriorityStream<T> {
    /// Adds a producer under a name that no other has.
    pub fn add(
        &mut self,
        name: &str,
        priority: impl Into<Priority>,
        producer: Producer<T>,
    ) -> Result<(), SchedulerError> {
        let seat = self.seat(name, priority.into(), producer).map_err(SchedulerError::Refused)?;
        self.report(seat, ChangeKind::Added);
        self.signals.wake_consumer();
        Ok(())
    }

    pub(crate) fn seat(
        &mut self,
        name: &str,
        priority: Priority,
        Producer(feed): Producer<T>,
    ) -> Result<Seat, String> {
        if name.len() > LONGEST_NAME {
            let length = name.len();
            return Err(format!("a producer's name may have {LONGEST_NAME} bytes, got {length}"));
        }
        if self.names.contains_key(name) {
            return Err(format!("there is already a producer called {name:?}"));
        }
        let (name, has_shares) = (Arc::<str>::from(name), priority.shares > 0.0);
        let state = Box::new(State {
            prompt: true,
            rested: 0,
            rest: None,
            call: None,
            failure: None,
            has_shares,
            leaving: false,
            name: name.clone(),
        });
        let entry = Entry { feed, bell: Waker::noop().clone(), given: 0, flowing: true, state };
        let seat = self.turns.add(priority, entry).map_err(|problem| about(&name, &problem))?;
        self.turns.get_mut(seat).expect("it was just added").bell = self.signals.waker(Some(seat));
        self.names.insert(name, seat);
        self.with_shares += usize::from(has_shares);
        Ok(seat)
    }

    pub(crate) fn check_shares(&self) -> Result<(), String> {
        if self.with_shares == 0 && !self.names.is_empty() {
            return Err("at least one producer must have shares, got 0 for all".into());
        }
        Ok(())
    }

    /// Gives a producer another priority, from the next turn on.
    pub fn reweight(
        &mut self,
        name: &str,
        priority: impl Into<Priority>,
    ) -> Result<(), SchedulerError> {
        let priority = priority.into();
        let refused = |problem: &str| SchedulerError::Refused(about(name, problem));
        let seat = *self.names.get(name).ok_or_else(|| refused("there is none of that name"))?;
        priority.check().map_err(|problem| refused(&problem))?;
        let entry = self.turns.get_mut(seat).expect("a name has a seat");
        let others = self.with_shares - usize::from(entry.state.has_shares);
        if others == 0 && priority.shares == 0.0 {
            return Err(refused("at least one producer must have shares, got 0 for all"));
        }
        entry.state.has_shares = priority.shares > 0.0;
        self.with_shares = others + usize::from(entry.state.has_shares);
        self.turns.set_priority(seat, priority).map_err(|problem| refused(&problem))?;
        self.report(seat, ChangeKind::Reweighted);
        Ok(())
    }

    /// Takes nothing more from a producer, and says whether there was one of that name. What has
    /// been taken from it still comes out: the answer to a call under way, the rest of a flattened
    /// batch, and what its channel holds.
    pub fn remove(&mut self, name: &str) -> bool {
        let Some(seat) = self.names.remove(name) else { return false };
        let entry = self.turns.get_mut(seat).expect("a name has a seat");
        entry.state.leaving = true;
        self.with_shares -= usize::from(entry.state.has_shares);
        // Closing drops a stream, and so runs its destructor.
        let _ = guarded(|| entry.feed.as_mut().close());
        self.wake(seat);
        self.signals.wake_consumer();
        true
    }

    /// [Removes](Self::remove) every producer, so that the stream ends after what has been taken.
    pub fn close(&mut self) {
        // Not in the map's order, which differs from run to run.
        let staying = self.turns.iter().filter(|(_, entry)| !entry.state.leaving);
        for name in staying.map(|(_, entry)| entry.state.name.clone()).collect::<Vec<_>>() {
            self.remove(&name);
        }
    }

    /// Closes, and passes on what can be had without waiting. Gives how many calls it abandons.
    pub(crate) fn abandon(&mut self, mut each: impl FnMut(T)) -> usize {
        self.close();
        self.settings.patience = Duration::ZERO;
        let seats: Vec<_> = self.turns.iter().map(|(seat, _)| seat).collect();
        seats.iter().for_each(|seat| self.wake(*seat));
        while self.turns.whose().is_some() {
            let next = coop::unconstrained(poll_fn(|task| self.poll_item(task)));
            next.now_or_never().flatten().into_iter().for_each(&mut each);
        }
        let abandoned = self.turns.len();
        seats.into_iter().for_each(|seat| self.end(seat));
        abandoned
    }

    /// Every producer that has not ended.
    pub fn producers(&self) -> impl Iterator<Item = ProducerStatus> {
        self.turns.iter().map(|(seat, entry)| ProducerStatus {
            name: entry.state.name.clone(),
            shares: self.turns.shares(seat).unwrap_or_default(),
            items: entry.given,
            failure: entry.state.failure.clone(),
        })
    }

    pub(super) fn end(&mut self, seat: Seat) {
        self.report(seat, ChangeKind::Ended);
        self.wake(seat);
        let Some(entry) = self.turns.remove(seat) else { return };
        if !entry.state.leaving {
            self.names.remove(&entry.state.name);
            self.with_shares -= usize::from(entry.state.has_shares);
        }
        let _ = guarded(|| drop(entry));
    }

    #[cold]
    pub(super) fn report(&mut self, seat: Seat, kind: ChangeKind) {
        if let Some(on_change) = &mut self.settings.on_change
            && let Some(shares) = self.turns.shares(seat)
            && let Some(entry) = self.turns.get_mut(seat)
        {
            // An item may be in hand, and a panic here must not take it along.
            let change = Change { producer: entry.state.name.clone(), kind, shares };
            if let Err(panic) = guarded(|| on_change(change)) {
                tracing::error!(
                    producer = &*entry.state.name,
                    %panic, "a scheduler's `on_change` failed"
                );
            }
        }
    }
}

fn about(name: &str, problem: &str) -> String {
    format!("producer {name:?}: {problem}")
}
