//! An error on its way to a client.

use std::panic::{AssertUnwindSafe, catch_unwind};

use callboard_bundle::{Problem, ProblemKind};
use callboard_runtime::ExitReason;
use serde_json::Value;

pub(crate) type ErrorHandler = Box<dyn Fn(&mut ErrorReply) + Send + Sync>;

/// An error reply, for [`Endpoint::on_error`](crate::Endpoint::on_error) to change.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ErrorReply {
    kind: ProblemKind,
    /// The HTTP status, from 400 to 599.
    pub status: u16,
    /// What is wrong, for a person.
    pub message: String,
    /// Details for a program: at first, the service's own error. A remote handle always gets that
    /// error as it was, so this is `None` there and has no effect.
    pub data: Option<Value>,
    /// If set, the whole body of an HTTP error. JSON-RPC errors keep their standard form.
    pub body: Option<Value>,
    /// Headers of an HTTP error. One that is not valid is logged and left out.
    pub headers: Vec<(String, String)>,
}

impl ErrorReply {
    /// What sort of error it is. This cannot be changed, since it says whether a retry is safe.
    pub fn kind(&self) -> ProblemKind {
        self.kind
    }

    pub(crate) fn shaped(
        problem: &Problem,
        data: Option<Value>,
        handler: Option<&ErrorHandler>,
    ) -> Self {
        let headers = match problem.status {
            415 if problem.kind == ProblemKind::Invalid => {
                vec![("accept-encoding".into(), "identity".into())]
            }
            429 | 503 => vec![("retry-after".into(), "1".into())],
            _ => Vec::new(),
        };
        let Problem { kind, status, message, .. } = problem;
        let usual = Self {
            kind: *kind,
            status: *status,
            message: message.clone(),
            data,
            body: None,
            headers,
        };
        let Some(handler) = handler else { return usual };
        let mut reply = usual.clone();
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| handler(&mut reply))) {
            tracing::error!(reason = %ExitReason::panicked(panic), "the error handler failed");
            return usual;
        }
        let status = if (400..600).contains(&reply.status) { reply.status } else { usual.status };
        Self { status, ..reply }
    }
}
