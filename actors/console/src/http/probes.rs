//! Liveness and readiness.

use std::time::Duration;

use callboard_endpoint::actix_web::HttpResponse;
use callboard_runtime::{Arguments, service};
use serde_json::json;

use super::respond_json;
use crate::observer::ObserverHandle;
use crate::views::View;

/// Sits on the thread that actors share by default, to show that it still runs.
pub(crate) struct Pulse;

#[service(crate = callboard_runtime)]
impl Pulse {
    pub(crate) fn beat(&self) {}
}

/// It fails only for what supervision cannot mend and a new process would: a blocked thread.
pub(super) async fn live(pulse: PulseHandle, limit: Duration) -> HttpResponse {
    let live = pulse.beat().timeout(limit).await.is_ok();
    respond_json(if live { 200 } else { 503 }, json!({ "live": live }))
}

/// A probe has no token, so it gets the verdict without the details.
pub(super) async fn ready(observer: ObserverHandle, in_detail: bool) -> HttpResponse {
    let details = observer.view(View::Readiness, Arguments::default()).await;
    let details = details.ok().and_then(Result::ok);
    let ready = details.as_ref().is_some_and(|details| details["ready"] == true);
    let body = details.filter(|_| in_detail).unwrap_or_else(|| json!({ "ready": ready }));
    respond_json(if ready { 200 } else { 503 }, body)
}
