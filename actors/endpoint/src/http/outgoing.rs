//! What a response holds until it has been written.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::Payload;
use actix_web::http::header;
use actix_web::{HttpRequest, HttpResponse};
use bytes::Bytes;

use crate::frames::CHUNK;
use crate::site::Site;

struct Outgoing {
    body: BoxBody,
    site: Arc<Site>,
    counted: usize,
    /// While this lives, actix-web closes a connection whose request has not all come. Otherwise
    /// it would wait for the rest of a chunked one for ever.
    _request: Payload,
}

/// Has a large response counted in the budget, and a half-sent request end its connection.
pub(super) fn track(
    site: &Arc<Site>,
    request: &HttpRequest,
    payload: Payload,
    response: HttpResponse,
) -> HttpResponse {
    let is_large = matches!(response.body().size(), BodySize::Sized(size) if size > CHUNK as u64);
    if !is_large && !request.headers().contains_key(header::TRANSFER_ENCODING) {
        return response;
    }
    response.map_body(|_, body| {
        // A page may stream a file, which takes no memory.
        let (counted, body) = match body.try_into_bytes() {
            Ok(bytes) => (bytes.len(), BoxBody::new(bytes)),
            Err(stream) => (0, stream),
        };
        site.budget.hold(counted);
        BoxBody::new(Outgoing { body, site: site.clone(), counted, _request: payload })
    })
}

impl MessageBody for Outgoing {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Self::Error>>> {
        Pin::new(&mut self.body).poll_next(task)
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        self.site.budget.let_go(self.counted);
    }
}
