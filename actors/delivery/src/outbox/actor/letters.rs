//! Listing, replaying and purging dead letters, a page at a time.
//!
//! One request is served at a time, so no letter can be replayed twice.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use callboard_priority::Seat;
use callboard_runtime::Context;
use callboard_store::StoreError;
use callboard_store::queue::{Items, Letter, Queue};
use callboard_store::timeline::time;

use super::OutboxActor;
use crate::outbox::backlog::Additions;
use crate::{DeadLetter, Letters, OutboxError};

const PAGE_LETTERS: usize = 1024;
const PAGE_BYTES: usize = 2 << 20;
const MOST_REQUESTS: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::outbox) enum Sweep {
    /// Gives one page, of up to `most` letters.
    List {
        from: u64,
        most: usize,
    },
    Replay,
    Purge,
}

#[derive(Default)]
pub(in crate::outbox) struct Swept {
    pub items: u64,
    pub listed: Vec<DeadLetter>,
    /// Where a listing goes on.
    pub next: Option<u64>,
}

#[derive(Default)]
pub(super) struct Sweeps {
    requests: VecDeque<Request>,
    /// A page of the first request is being read or written.
    is_busy: bool,
}

struct Request {
    which: Letters,
    sweep: Sweep,
    /// The letters still to look at. Those made after the request are left alone.
    ids: Range<u64>,
    items: u64,
    reply: Box<dyn FnOnce(Result<Swept, OutboxError>)>,
}

type Found = Vec<(Letter, Option<Items>)>;

/// Letters that a write is to take away.
pub(super) struct Page {
    sweep: Sweep,
    by_lane: HashMap<Seat, Found>,
    /// All the ids that it covers, if all are meant. That also clears what damage has left.
    whole: Option<Range<u64>>,
    end: u64,
}

impl Page {
    fn letters(&self) -> impl Iterator<Item = &Letter> {
        self.by_lane.values().flatten().map(|(letter, _)| letter)
    }

    pub fn deleted(&self) -> Vec<Range<u64>> {
        let each = || self.letters().map(|letter| letter.id..letter.id + 1).collect();
        self.whole.clone().map_or_else(each, |whole| vec![whole])
    }

    pub fn add_to(&self, seat: Seat, additions: &mut Additions) {
        let letters = self.by_lane.get(&seat).into_iter().flatten().cloned();
        match self.sweep {
            Sweep::Replay => additions.replayed.extend(letters),
            _ => additions.purged.extend(letters.map(|(letter, _)| letter)),
        }
    }

    pub fn lanes(&self) -> impl Iterator<Item = Seat> {
        self.by_lane.keys().copied()
    }
}

impl OutboxActor {
    pub(super) fn take_sweep(
        &mut self,
        which: Letters,
        sweep: Sweep,
        reply: impl FnOnce(Result<Swept, OutboxError>) + 'static,
    ) {
        if self.sweeps.requests.len() >= MOST_REQUESTS {
            let refusal =
                format!("{MOST_REQUESTS} requests about dead letters are waiting already");
            return reply(Err(OutboxError::Refused(refusal)));
        }
        let from = if let Sweep::List { from, .. } = sweep { from } else { 0 };
        let ids = match which {
            Letters::One(id) => id.max(from)..id.saturating_add(1).min(self.record.next_letter),
            _ => from..self.record.next_letter,
        };
        self.sweeps.requests.push_back(Request {
            which,
            sweep,
            ids,
            items: 0,
            reply: Box::new(reply),
        });
    }

    pub(super) fn sweep_letters(&mut self, cx: &mut Context<Self>) {
        let Some(request) = self.sweeps.requests.front() else { return };
        if self.sweeps.is_busy || request.ids.end > self.commit.letters_saved {
            return;
        }
        self.sweeps.is_busy = true;
        let lane = match &request.which {
            Letters::Lane(tag) => Some(
                self.tags
                    .get(&**tag)
                    .and_then(|seat| self.lanes.get(*seat))
                    .map(|slot| slot.backlog.record.name.id),
            ),
            _ => None,
        };
        let ids =
            if lane == Some(None) { request.ids.end..request.ids.end } else { request.ids.clone() };
        let read = read(self.queue.clone(), ids, lane.flatten(), request.sweep);
        cx.when(read, async |this, read, cx| {
            match read {
                Ok((found, end)) => this.take_page(found, end),
                Err(error) => this.end_request(|_| Err(error.into())),
            }
            this.advance(cx).await;
        });
    }

    fn take_page(&mut self, found: Found, end: u64) {
        let Some(Request { which, sweep, ids, .. }) = self.sweeps.requests.front_mut() else {
            return;
        };
        // A stretch with none of the lane's letters makes no page.
        if matches!(sweep, Sweep::List { .. }) && found.is_empty() && end < ids.end {
            (ids.start, self.sweeps.is_busy) = (end, false);
            return;
        }
        let lanes: HashMap<_, _> = self
            .lanes
            .iter()
            .map(|(seat, slot)| (slot.backlog.record.name.id, (seat, slot)))
            .collect();
        if let Sweep::List { .. } = sweep {
            let listed = found.into_iter().filter_map(|(letter, items)| {
                let (_, slot) = lanes.get(&letter.lane)?;
                let Letter { id, count, at, key, reason, status, response, .. } = letter;
                let (tag, encoding) = (slot.tag.clone(), slot.backlog.record.name.encoding.clone());
                let (at, items) = (time(at), items.unwrap_or_default());
                Some(DeadLetter {
                    id,
                    tag,
                    at,
                    key,
                    reason,
                    status,
                    response,
                    count,
                    items,
                    encoding,
                })
            });
            let swept =
                Swept { items: 0, listed: listed.collect(), next: (end < ids.end).then_some(end) };
            return self.end_request(|_| Ok(swept));
        }
        let whole = (*which == Letters::All).then_some(ids.start..end);
        let mut page = Page { sweep: *sweep, by_lane: HashMap::new(), whole, end };
        for (letter, items) in found {
            if let Some((seat, _)) = lanes.get(&letter.lane) {
                page.by_lane.entry(*seat).or_default().push((letter, items));
            }
        }
        self.commit.waiting.letters = Some(page);
        self.commit.hurry();
    }

    /// Takes in a page that is on disk.
    pub(super) fn end_page(&mut self, page: Page) {
        let Some(request) = self.sweeps.requests.front_mut() else { return };
        request.items += page.letters().map(|letter| letter.count).sum::<u64>();
        (request.ids.start, self.sweeps.is_busy) = (page.end, false);
        for seat in page.lanes().filter(|_| page.sweep == Sweep::Replay) {
            self.wake_for_replay(seat);
        }
        let Some(request) = self.sweeps.requests.front().filter(|request| request.ids.is_empty())
        else {
            return;
        };
        // With every letter gone, any that are still counted were lost to damage.
        let swept = match &request.which {
            Letters::All => self.seats(None),
            Letters::Lane(tag) => self.seats(Some(tag)),
            Letters::One(_) => Vec::new(),
        };
        for seat in swept
            .into_iter()
            .filter(|_| request.ids.end == self.record.next_letter)
            .collect::<Vec<_>>()
        {
            let Some(slot) =
                self.lanes.get_mut(seat).filter(|slot| slot.backlog.record.ledger.dead > 0)
            else {
                continue;
            };
            let record = &mut slot.backlog.record;
            let lost = std::mem::take(&mut record.ledger.dead);
            (record.ledger.damaged, record.dead_charged) = (record.ledger.damaged + lost, 0);
            slot.backlog.touch();
            self.report_damage(seat, lost);
            self.refresh(seat);
        }
        self.hurry(|slot| slot.pace.is_stalled());
        self.end_request(|items| Ok(Swept { items, ..Swept::default() }));
    }

    fn end_request(&mut self, answer: impl FnOnce(u64) -> Result<Swept, OutboxError>) {
        self.sweeps.is_busy = false;
        if let Some(Request { reply, items, .. }) = self.sweeps.requests.pop_front() {
            reply(answer(items));
        }
    }
}

/// Gives a page of letters, and the id that it reaches to.
async fn read(
    queue: Queue,
    ids: Range<u64>,
    lane: Option<u64>,
    sweep: Sweep,
) -> Result<(Found, u64), StoreError> {
    if ids.is_empty() {
        return Ok((Vec::new(), ids.end));
    }
    let most = if let Sweep::List { most, .. } = sweep { most } else { PAGE_LETTERS };
    let rows = if lane.is_some() { PAGE_LETTERS } else { PAGE_LETTERS.min(most) };
    let (page, with_items) = (queue.letters(ids, rows).await?, sweep != Sweep::Purge);
    let (mut found, mut bytes) = (Vec::new(), 0);
    for letter in page.rows.into_iter().filter(|letter| lane.is_none_or(|lane| lane == letter.lane))
    {
        if bytes >= PAGE_BYTES || found.len() >= most {
            return Ok((found, letter.id));
        }
        let items = if with_items { queue.letter_items(&letter).await? } else { None };
        bytes += items.as_ref().map_or(0, Items::size);
        found.push((letter, items));
    }
    Ok((found, page.end))
}
