//! What all of an endpoint's threads read.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use actix_web::{HttpRequest, HttpResponse};
use bytes::Bytes;
use callboard_bundle::{BundleHandle, Problem, ProblemKind};
use callboard_runtime::{Metadata, Report};
use futures_util::future::LocalBoxFuture;
use tokio::sync::{Semaphore, watch};

use crate::budget::Budget;
use crate::error_reply::ErrorHandler;
use crate::guard::Guard;
use crate::{ErrorReply, Limits};

type Answer = LocalBoxFuture<'static, HttpResponse>;

pub(crate) enum Page {
    Guarded(Box<dyn Fn(HttpRequest, Bytes, Metadata) -> Answer + Send + Sync>),
    /// It takes `GET`s with or without credentials.
    Open(Box<dyn Fn(HttpRequest, Option<Metadata>) -> Answer + Send + Sync>),
}

/// The part of an endpoint's settings that requests need.
pub(crate) struct Settings {
    pub guard: Guard,
    pub limits: Limits,
    pub on_error: Option<ErrorHandler>,
    /// By the first segment of their paths.
    pub pages: Vec<(String, Page)>,
    pub title: String,
    pub version: String,
}

pub(crate) struct Site {
    pub bundle: BundleHandle,
    pub settings: Settings,
    pub budget: Budget,
    /// One permit for each WebSocket.
    pub sockets: Arc<Semaphore>,
    /// Whether new calls are taken, which is so while the endpoint's actor runs.
    pub open: watch::Sender<bool>,
    pub address: OnceLock<std::net::SocketAddr>,
    refused: AtomicU64,
    failed: AtomicU64,
    lost: AtomicU64,
    cut_off: AtomicU64,
}

impl Site {
    pub fn new(bundle: BundleHandle, settings: Settings) -> Self {
        let (address, refused, failed, lost, cut_off) = Default::default();
        let (budget, open) = (Budget::new(&settings.limits), watch::Sender::new(false));
        let sockets = Arc::new(Semaphore::new(settings.limits.sockets.min(Semaphore::MAX_PERMITS)));
        Self { bundle, settings, budget, sockets, open, address, refused, failed, lost, cut_off }
    }

    pub fn check_open(&self) -> Result<(), Problem> {
        if *self.open.borrow() { Ok(()) } else { Err(stopping()) }
    }

    pub fn open_sockets(&self) -> usize {
        self.settings.limits.sockets - self.sockets.available_permits()
    }

    /// Counts `problem`, and has the error handler shape its reply.
    pub fn reply_to(&self, problem: &Problem, data: Option<serde_json::Value>) -> ErrorReply {
        if problem.kind.never_ran() {
            self.refused.fetch_add(1, Relaxed);
        } else if problem.kind != ProblemKind::Service {
            self.failed.fetch_add(1, Relaxed);
        }
        ErrorReply::shaped(problem, data, self.settings.on_error.as_ref())
    }

    /// Accounts for a notification that was refused, which its sender cannot be told.
    pub fn lose(&self, problem: &Problem) {
        let lost = self.lost.fetch_add(1, Relaxed) + 1;
        // A flood must not become a flood of log lines.
        if lost <= 16 || lost.is_power_of_two() {
            tracing::warn!(%problem, lost, "a JSON-RPC notification was refused");
        }
    }

    pub fn note_cut_off(&self, why: &str) {
        self.cut_off.fetch_add(1, Relaxed);
        tracing::debug!(why, "a WebSocket was cut off");
    }

    pub fn report(&self) -> Report {
        let (calls, bytes) = self.budget.used();
        Report::default()
            .field("outstanding", calls)
            .field("buffered", bytes)
            .field("sockets", self.open_sockets())
            .field("refused", self.refused.load(Relaxed))
            .field("failed", self.failed.load(Relaxed))
            .field("lost_notifications", self.lost.load(Relaxed))
            .field("sockets_cut_off", self.cut_off.load(Relaxed))
    }
}

pub(crate) fn stopping() -> Problem {
    Problem::new(ProblemKind::Unavailable, "the endpoint is not taking calls; the call never ran")
}
