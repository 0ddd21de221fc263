//! A call by name from within the process.

use std::sync::Arc;
use std::time::Duration;

use callboard_runtime::{DEFAULT_TIMEOUT, Metadata};
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;

use crate::wire::{Arguments, Begun, Format, Sent, Terms};
use crate::{Entry, Problem, ProblemKind};

/// A call by name. Awaiting it gives the answer as JSON; an `Err` of the service is a [`Problem`].
#[must_use = "nothing is sent until this is awaited, or `blocking` is called"]
pub struct DynamicCall {
    /// The service, and the arguments in JSON.
    target: Result<(Arc<Entry>, String), Problem>,
    method: String,
    metadata: Metadata,
    timeout: Duration,
}

impl DynamicCall {
    pub(crate) fn new(
        entry: Result<Arc<Entry>, Problem>,
        method: &str,
        arguments: &impl Serialize,
    ) -> Self {
        let target = entry.and_then(|entry| match serde_json::to_string(arguments) {
            Ok(arguments) => Ok((entry, arguments)),
            Err(error) => Err(Problem::invalid(format!("the arguments are not JSON: {error}"))),
        });
        Self {
            target,
            method: method.into(),
            metadata: Metadata::default(),
            timeout: DEFAULT_TIMEOUT,
        }
    }

    /// Has `metadata` go with the call.
    pub fn with(self, metadata: Metadata) -> Self {
        Self { metadata, ..self }
    }

    /// Waits this long for room, and as long again for the answer, instead of the default 30 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sends it one way, waiting only for room in the mailbox.
    pub async fn tell(self) -> Result<(), Problem> {
        self.begin()?.sent().await.map(drop)
    }

    pub(crate) fn begin(self) -> Result<Begun, Problem> {
        let Self { target, method: name, metadata, timeout } = self;
        let (entry, json) = target?;
        let method = entry.method(&name)?;
        if method.streams {
            return Err(Problem::invalid(format!(
                "{name} gives a stream, so it needs a typed handle"
            )));
        }
        let mut arguments = Arguments::new(&name, method);
        if json != "null" {
            arguments.fill_json(&json)?;
        }
        entry.begin(&arguments, Terms { metadata, patience: timeout, timeout })
    }
}

pub(crate) async fn answer_to(sent: Sent) -> Result<Value, Problem> {
    let mut json = Vec::new();
    sent.await.write(Format::Json, &mut json)?;
    serde_json::from_slice(&json).map_err(|error| {
        Problem::new(
            ProblemKind::Failed,
            format!("the call ran, but its answer is not JSON: {error}"),
        )
    })
}

impl IntoFuture for DynamicCall {
    type Output = Result<Value, Problem>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { answer_to(self.begin()?.sent().await?).await })
    }
}
