//! Whole-system tests, through the public API.

mod runtime;
