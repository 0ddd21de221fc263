//! Which faults a seed leads to.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use crate::app::LEASE;
use crate::trial::NODES;

const MOST_AT_ONCE: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Kill(Role),
    ShortPause(Role),
    LongPause(Role),
    FullDisk(Role),
    NodeKillOnFullDisk,
    Collector(Trouble),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Node,
    /// The process that serves the space, or the database.
    Hub,
}

/// What can be wrong with the collector.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    ServerError,
    TooManyRequests,
    Reset,
    Hang,
    Down,
}

impl Kind {
    pub const ALL: [Self; 14] = [
        Self::Kill(Role::Node),
        Self::Kill(Role::Hub),
        Self::ShortPause(Role::Node),
        Self::ShortPause(Role::Hub),
        Self::LongPause(Role::Node),
        Self::LongPause(Role::Hub),
        Self::FullDisk(Role::Node),
        Self::FullDisk(Role::Hub),
        Self::NodeKillOnFullDisk,
        Self::Collector(Trouble::ServerError),
        Self::Collector(Trouble::TooManyRequests),
        Self::Collector(Trouble::Reset),
        Self::Collector(Trouble::Hang),
        Self::Collector(Trouble::Down),
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Kill(Role::Node) => "node killed",
            Self::Kill(Role::Hub) => "hub killed",
            Self::ShortPause(Role::Node) => "node paused within the lease",
            Self::ShortPause(Role::Hub) => "hub paused within the lease",
            Self::LongPause(Role::Node) => "node paused past the lease",
            Self::LongPause(Role::Hub) => "hub paused past the lease",
            Self::FullDisk(Role::Node) => "node's disk full",
            Self::FullDisk(Role::Hub) => "hub's disk full",
            Self::NodeKillOnFullDisk => "node killed on a full disk",
            Self::Collector(Trouble::ServerError) => "collector answers 5xx",
            Self::Collector(Trouble::TooManyRequests) => "collector answers 429",
            Self::Collector(Trouble::Reset) => "collector resets",
            Self::Collector(Trouble::Hang) => "collector hangs",
            Self::Collector(Trouble::Down) => "collector down",
        }
    }

    pub fn kills(self) -> bool {
        matches!(self, Self::Kill(_) | Self::NodeKillOnFullDisk)
    }

    pub fn fills_a_disk(self) -> bool {
        matches!(self, Self::FullDisk(_) | Self::NodeKillOnFullDisk)
    }

    /// Whom it strikes, unless that is the collector.
    pub fn role(self) -> Option<Role> {
        match self {
            Self::Kill(role)
            | Self::ShortPause(role)
            | Self::LongPause(role)
            | Self::FullDisk(role) => Some(role),
            Self::NodeKillOnFullDisk => Some(Role::Node),
            Self::Collector(_) => None,
        }
    }

    /// How long it lasts, in leases.
    fn lengths(self) -> Range<f64> {
        match self {
            Self::Kill(_) => 0.0..1.5,
            Self::ShortPause(_) => 0.05..0.5,
            Self::LongPause(_) => 1.1..2.0,
            Self::FullDisk(_) | Self::NodeKillOnFullDisk | Self::Collector(_) => 0.1..1.0,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Victim {
    /// Counted from 0.
    Node(usize),
    Hub,
    Collector,
}

#[derive(Clone, Copy)]
pub struct Fault {
    pub kind: Kind,
    pub victim: Victim,
    pub length: Duration,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, for {} ms", self.kind.name(), self.length.as_millis())?;
        match self.victim {
            Victim::Node(index) => write!(f, " (node {})", index + 1),
            Victim::Hub | Victim::Collector => Ok(()),
        }
    }
}

/// Rounds without end. The faults of one strike together, and each has its own victim.
///
/// A leak shows only in a process that lives long. So the first node is never killed, and the hub
/// only in the first half.
pub struct Plan {
    rng: Rng,
    kinds: Vec<Kind>,
    /// Kinds are dealt like cards, so that none is left out by chance.
    deck: Vec<Kind>,
    left_of_first_half: u32,
}

impl Plan {
    pub fn new(seed: u64, kinds: Vec<Kind>, faults: u32) -> Self {
        let left_of_first_half = faults.div_ceil(2);
        Self { rng: Rng::with_seed(seed), kinds, deck: Vec::new(), left_of_first_half }
    }

    fn draw(&mut self) -> Fault {
        const HUB_KILL: Kind = Kind::Kill(Role::Hub);
        if self.deck.is_empty() {
            self.deck.clone_from(&self.kinds);
            // Twice as often, for half as long.
            self.deck.extend(self.kinds.iter().find(|kind| **kind == HUB_KILL));
            self.rng.shuffle(&mut self.deck);
        }
        let kind = self.deck.pop().expect("the collector's faults are always there");
        if kind == HUB_KILL && self.left_of_first_half == 0 {
            return self.draw();
        }
        let victim = match kind.role() {
            Some(Role::Node) => Victim::Node(self.rng.usize(usize::from(kind.kills())..NODES)),
            Some(Role::Hub) => Victim::Hub,
            None => Victim::Collector,
        };
        let Range { start, end } = kind.lengths();
        Fault { kind, victim, length: LEASE.mul_f64(start + self.rng.f64() * (end - start)) }
    }
}

impl Iterator for Plan {
    type Item = Vec<Fault>;

    fn next(&mut self) -> Option<Vec<Fault>> {
        let mut round: Vec<Fault> = Vec::new();
        for _ in 0..self.rng.usize(1..=MOST_AT_ONCE) {
            let fault = self.draw();
            if round.iter().any(|other| other.victim == fault.victim) {
                self.deck.push(fault.kind);
                break;
            }
            round.push(fault);
            self.left_of_first_half = self.left_of_first_half.saturating_sub(1);
        }
        Some(round)
    }
}
