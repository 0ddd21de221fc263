//! What a node tells the others of itself, and what it wants.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Phase;
use super::door::Door;

/// A node's line in the roster. Its fields are stored by name, so releases can differ in them.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    pub name: String,
    pub phase: Phase,
    pub owns_partitions: bool,
    pub door: Option<Door>,
    /// Its exposed services that are not failing.
    pub services: Vec<String>,
    /// The partitions that it should get calls for: it knows that it has them, and is not giving them up.
    pub serving: Vec<u16>,
}

/// What the node's other actors ask of its membership. It outlives their restarts.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Wishes {
    pub record: Record,
    pub singletons: BTreeSet<String>,
    /// The application's choice, which overrides the record's.
    pub owns_partitions: Option<bool>,
}

impl Wishes {
    pub fn new(name: String) -> Self {
        Self { record: Record { name, ..Record::default() }, ..Self::default() }
    }
}

/// What a seat's name stands for.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Title {
    Partition(u16),
    Singleton(String),
}

impl Title {
    pub fn of(seat: &str) -> Option<Self> {
        match seat.split_once('/')? {
            ("partition", number) => number.parse().ok().map(Self::Partition),
            ("singleton", name) => Some(Self::Singleton(name.into())),
            _ => None,
        }
    }

    pub fn seat(&self) -> String {
        match self {
            Self::Partition(number) => format!("partition/{number}"),
            Self::Singleton(name) => format!("singleton/{name}"),
        }
    }
}
