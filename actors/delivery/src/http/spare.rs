//! Clients between attempts, whose connections are worth keeping up to a point.
//!
//! awc closes an idle connection only when its host is next used, so thousands of lanes would
//! otherwise hold a socket each.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use callboard_net::Uploader;

/// How many idle clients a thread keeps.
const MOST: usize = 128;

type Slot = Cell<Option<Uploader>>;

thread_local! {
    /// By the order in which they became idle.
    static IDLE: RefCell<BTreeMap<u64, Weak<Slot>>> = const { RefCell::new(BTreeMap::new()) };
    static TICKETS: Cell<u64> = const { Cell::new(0) };
}

/// Holds a client until it is taken, or until too many others have become idle since.
#[derive(Default)]
pub(super) struct Spare {
    slot: Rc<Slot>,
    ticket: u64,
}

impl Spare {
    pub fn take(&mut self) -> Option<Uploader> {
        IDLE.with_borrow_mut(|idle| idle.remove(&self.ticket));
        self.slot.take()
    }

    pub fn put(&mut self, client: Uploader) {
        self.ticket = TICKETS.replace(TICKETS.get() + 1) + 1;
        self.slot.set(Some(client));
        let oldest = IDLE.with_borrow_mut(|idle| {
            idle.insert(self.ticket, Rc::downgrade(&self.slot));
            (idle.len() > MOST).then(|| idle.pop_first()).flatten()
        });
        drop(oldest.and_then(|(_, slot)| slot.upgrade()?.take()));
    }
}
