//! Giving a child its thread, its cell and its slot.

use super::Supervising;
use crate::control::Parent;
use crate::exit::guarded;
use crate::member::Member;
use crate::supervisor::branch::{Arrival, Waiter};
use crate::supervisor::child::{Kind, Node};
use crate::supervisor::slot::{Slot, State};
use crate::{Failure, Restart};

impl Supervising {
    pub(super) fn adopt(&mut self, node: Node, waiter: Option<Waiter>) -> Result<usize, Failure> {
        let Node { member, kind, settings, .. } = node;
        let key = self.slots.vacant_key();
        let dynamic = key >= self.declared;
        let parent = Parent::Supervisor(self.address.clone(), key);
        let placed = self.control.threads.place(settings.placement, self.thread.as_ref(), &*member);
        let made = placed.and_then(|thread| match kind {
            Kind::Actor(body) => {
                thread.host.add(body, member.clone(), parent);
                Ok((thread, None))
            }
            Kind::Supervisor(supervisor) => {
                let subtree =
                    Self::spawn(*supervisor, parent, Some(thread.clone()), self.control.clone())?;
                Ok((thread, Some(subtree)))
            }
        });
        let (thread, subtree) = match made {
            Ok(made) => made,
            Err(failure) => {
                member.vitals().record_exit(&failure.reason);
                self.forget(&*member, dynamic);
                waiter.map(|waiter| waiter.send(Err(failure.clone())));
                return Err(failure);
            }
        };
        member.vitals().state.lock().slot = key as u32;
        let usual = if dynamic { Restart::Transient } else { Restart::Permanent };
        Ok(self.slots.insert(Slot {
            member,
            subtree,
            thread: Some(thread),
            restart: settings.restart.unwrap_or(usual),
            settings,
            state: State::Down,
            round: 0,
            deadline: None,
            not_before: None,
            history: None,
            waiter,
            start_failure: None,
            was_told_to_start: false,
            revivable: dynamic,
            unhandled_before_stop: 0,
        }))
    }

    pub(super) fn adopt_arrivals(&mut self) {
        let arrivals = std::mem::take(&mut self.branch.children.lock().arrivals);
        for Arrival { node, waiter } in arrivals {
            // Failing to adopt a child drops its factory here.
            if let Ok(Ok(key)) = guarded(|| self.adopt(node, waiter)) {
                self.start_alone(key);
            }
        }
    }

    pub(super) fn forget(&self, member: &dyn Member, dynamic: bool) {
        if dynamic {
            self.branch.children.lock().remove(&member.vitals().path());
        }
        member.vitals().end();
    }
}
