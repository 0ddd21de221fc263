//! Reading a request's body within the limits.

use actix_web::HttpRequest;
use actix_web::dev::Payload;
use actix_web::http::header;
use bytes::{Bytes, BytesMut};
use callboard_bundle::Problem;
use futures_util::{FutureExt, StreamExt};

use crate::budget::Share;
use crate::site::Site;

pub(super) async fn read(
    site: &Site,
    share: &Share<'_>,
    request: &HttpRequest,
    payload: &mut Payload,
) -> Result<Bytes, Problem> {
    let (limits, headers) = (&site.settings.limits, request.headers());
    let too_large =
        || Problem::invalid(format!("a body may be {} bytes", limits.body)).with_status(413);
    let length = headers.get(header::CONTENT_LENGTH);
    let length = length.and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    if length.is_some_and(|length| length > limits.body as u64) {
        return Err(too_large());
    }
    let mut encodings = headers.get_all(header::CONTENT_ENCODING);
    if encodings.any(|encoding| !encoding.as_bytes().eq_ignore_ascii_case(b"identity")) {
        return Err(Problem::invalid("a body may not be compressed").with_status(415));
    }
    // Most bodies come with their head, and need no timer and no copy.
    let mut next = match payload.next().now_or_never() {
        Some(None) => return Ok(Bytes::new()),
        Some(Some(Ok(whole))) if Some(whole.len() as u64) == length => return Ok(whole),
        first => first.flatten(),
    };
    let rest = async {
        let mut body = BytesMut::new();
        loop {
            if let Some(chunk) = next {
                let chunk = chunk.map_err(|_| Problem::invalid("the body was cut short"))?;
                if body.len() + chunk.len() > limits.body {
                    return Err(too_large());
                }
                share.note_buffers(body.len() + chunk.len())?;
                body.extend_from_slice(&chunk);
            }
            next = payload.next().await;
            if next.is_none() {
                // From here on it is counted as part of its call.
                return share.note_buffers(0).map(|()| body.freeze());
            }
        }
    };
    Box::pin(tokio::time::timeout(limits.slow_after, rest)).await.map_err(|_| {
        Problem::invalid(format!("a body must arrive within {:?}", limits.slow_after))
            .with_status(408)
    })?
}
