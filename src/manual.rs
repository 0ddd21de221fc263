//! Runs the samples in the manual as doctests.

#[cfg(doctest)]
#[doc = include_str!("../docs/actors.md")]
struct Actors;

#[cfg(doctest)]
#[doc = include_str!("../docs/guarantees.md")]
struct Guarantees;
