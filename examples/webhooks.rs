//! An axum service that sends signed webhooks to its customers: `cargo run --example webhooks`.
//!
//! Each customer has a lane, so one whose server is down or broken holds up no other.

use std::time::{Duration, SystemTime};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use callboard::BoxError;
use callboard::delivery::{Json, Letters, PushError, Request, Single};
use callboard::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const CUSTOMERS: [&str; 3] = ["acme", "broken", "down"];
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

type Webhooks = OutboxHandle<Single<Json>>;

fn signature(customer: &str, time: &str, body: &[u8]) -> Hmac<sha2::Sha256> {
    let secret = format!("the secret of {customer}");
    let mac = Hmac::new_from_slice(secret.as_bytes()).expect("a key may have any length");
    mac.chain_update(time).chain_update(".").chain_update(body)
}

/// Runs before each attempt, so a retry is signed with its own time.
async fn sign(request: &mut Request) -> Result<(), BoxError> {
    let time = SystemTime::UNIX_EPOCH.elapsed()?.as_secs().to_string();
    let signed = signature(request.batch().tag(), &time, request.body()).finalize();
    request.set_header("Webhook-Time", &time)?;
    Ok(request.set_header("Webhook-Signature", &hex::encode(signed.into_bytes()))?)
}

/// Stands in for a look-up in your database. It is asked again after a restart.
async fn lane_of(customer: &str, servers: &str) -> Result<Option<Lane>, BoxError> {
    if !CUSTOMERS.contains(&customer) {
        return Ok(None);
    }
    let http = Http::post(format!("http://{servers}/{customer}"))?.before_each(sign);
    // Only because these customers are on this machine. Leave it out for real ones.
    let http = http.allow_private(true);
    Ok(Some(
        Lane::to(http)
            .rate(10, Duration::from_secs(1))
            .give_up_after(3 * DAY)
            .disable_after(5 * DAY),
    ))
}

async fn ship_order(
    State(webhooks): State<Webhooks>,
    Path((customer, order)): Path<(String, u64)>,
) -> StatusCode {
    let event = serde_json::json!({ "type": "order.shipped", "order": order });
    // With an id, a client that repeats its request causes no second webhook.
    match webhooks.lane(customer).try_push_with_id(order.to_string(), &event).await {
        Ok(_) => StatusCode::ACCEPTED, // it is on disk
        Err(PushError::NoLane { .. }) => StatusCode::NOT_FOUND,
        Err(PushError::Full) => StatusCode::TOO_MANY_REQUESTS,
        Err(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (folder, servers) =
        (tempfile::tempdir()?, serve(Router::new().route("/{customer}", post(receive))).await?);
    let webhooks = Outbox::at(folder.path().join("webhooks.redb"))
        .codec(Single(Json))
        .resolve_with(async move |customer| lane_of(&customer, &servers).await);
    let mut app = Supervisor::new("shop");
    let webhooks = app.child("webhooks", webhooks);
    let system = app.start().await?;
    let shop = Router::new().route("/ship/{customer}/{order}", post(ship_order));
    let shop = serve(shop.with_state(webhooks.clone())).await?;

    for order in ["down/1", "broken/2", "acme/3", "acme/3", "acme/4", "nobody/5"] {
        println!("POST /ship/{order}: {}", call(&shop, order).await?);
    }
    for customer in ["acme", "broken"] {
        webhooks.lane(customer).flush().await?;
    }
    for lane in webhooks.lanes().await? {
        let figures = lane.figures;
        println!(
            "{}: {} delivered, {} pending, {} dead",
            lane.tag, figures.delivered, figures.pending, figures.dead
        );
    }
    webhooks.export(Letters::All, std::io::stdout()).await?;
    println!("stopped: {}", system.shutdown().await?);
    Ok(())
}

// The rest plays the shop's client and its customers' servers.

async fn receive(
    Path(customer): Path<String>,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, &'static str) {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let claimed = hex::decode(header("webhook-signature")).unwrap_or_default();
    if signature(&customer, header("webhook-time"), body.as_bytes()).verify_slice(&claimed).is_err()
    {
        return (StatusCode::UNAUTHORIZED, "bad signature");
    }
    match &*customer {
        "down" => (StatusCode::SERVICE_UNAVAILABLE, "back soon"),
        "broken" => (StatusCode::BAD_REQUEST, "what is an order?"),
        _ => {
            println!("  {customer} verified {body}");
            (StatusCode::OK, "")
        }
    }
}

async fn serve(routes: Router) -> std::io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?.to_string();
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

async fn call(shop: &str, order: &str) -> std::io::Result<String> {
    let (mut socket, mut answer) = (TcpStream::connect(shop).await?, String::new());
    socket.write_all(format!("POST /ship/{order} HTTP/1.0\r\n\r\n").as_bytes()).await?;
    socket.read_to_string(&mut answer).await?;
    Ok(answer.lines().next().unwrap_or_default().trim_start_matches("HTTP/1.0 ").into())
}
