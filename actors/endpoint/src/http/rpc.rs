//! JSON-RPC over HTTP.

use actix_web::dev::Payload;
use actix_web::{HttpRequest, HttpResponse};
use callboard_bundle::wire::Sent;
use callboard_bundle::{Directory, Problem};
use callboard_runtime::Metadata;
use futures_util::future::join_all;

use super::{body, json_response};
use crate::caller::{BRIEFLY, Caller};
use crate::jsonrpc::{self, BatchResponse, Message, Request};
use crate::site::Site;

pub(super) async fn answer(
    site: &Site,
    request: &HttpRequest,
    payload: &mut Payload,
    metadata: Metadata,
) -> Result<HttpResponse, Problem> {
    let caller = Caller::new(site, metadata, BRIEFLY);
    let body = body::read(site, &caller.share, request, payload).await?;
    let directory = site.bundle.directory();
    let (requests, is_batch) = match jsonrpc::parse(&body, site.settings.limits.batch) {
        Message::One(request) => (vec![request], false),
        Message::Batch(requests) => (requests, true),
    };
    // What is left of the body once its calls have been counted, such as ids and padding.
    let arguments = requests.iter().flatten().filter_map(|request| request.params).map(str::len);
    caller.share.note_buffers(body.len() - arguments.sum::<usize>())?;

    let mut waiting = Vec::new();
    for request in requests {
        let begun = match request {
            Ok(request) => match (request.id, submit(&caller, &directory, &request).await) {
                (Some(id), sent) => Ok((id, sent)),
                (None, sent) => {
                    sent.err().inspect(|problem| site.lose(problem));
                    continue;
                }
            },
            Err(rejected) => Err(rejected),
        };
        waiting.push(async {
            let (id, sent) = begun?;
            Ok((id, async { Ok(sent?.await) }.await))
        });
    }
    let (mut single, mut batch) = (Vec::new(), BatchResponse::default());
    // Awaited together, so that their timeouts run together.
    for response in join_all(waiting).await {
        let out = if is_batch { batch.next() } else { &mut single };
        match response {
            Ok((id, outcome)) => drop(jsonrpc::write_outcome(site, id, outcome, out)),
            Err(rejected) => jsonrpc::Rejected::write(rejected, site, out),
        }
    }
    let json = if is_batch { batch.finish() } else { single };
    // Some clients take any status but 200 for a failure, even that of a notification.
    Ok(if json.is_empty() { HttpResponse::Ok().finish() } else { json_response(200, json) })
}

async fn submit(
    caller: &Caller<'_>,
    directory: &Directory,
    request: &Request<'_>,
) -> Result<Sent, Problem> {
    let call = request.named(false)?;
    let size = call.size();
    caller.wait_for_room(caller.begin_named(directory, call)?, size).await
}
