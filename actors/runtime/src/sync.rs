//! Everything the queue and the reply slot synchronise with. The model check swaps this module.

pub(crate) use std::sync::Arc;
pub(crate) use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub(crate) use parking_lot::{Mutex, MutexGuard};

pub(crate) use crate::wake::{Sleeper, Wakeup};
