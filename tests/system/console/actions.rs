//! Acting through the console, and who may.

use std::sync::atomic::Ordering::SeqCst;

use actix_web::{App, test};
use callboard::prelude::*;
use serde_json::{Value, json};

use super::{Shop, endpoint, quick, shop, shop_with};
use crate::time::secs;

const ACT: &str = "POST /api/act\ncontent-type: application/json";

fn order(action: &str, arguments: Value) -> String {
    json!({ "actor": "shop/hooks/outbox", "action": action, "arguments": arguments }).to_string()
}

impl Shop {
    async fn dead(&self) -> u64 {
        self.hooks.status().await.unwrap().dead
    }
}

#[tokio::test]
async fn an_action_takes_only_the_letters_that_it_names_and_says_how_many() {
    let shop = shop().await;
    for tag in ["a", "b", "b", "c", ""] {
        shop.reject(tag, "item").await;
    }
    shop.is_mended.store(true, SeqCst);
    let act = async |action, arguments| shop.http(ACT, &order(action, arguments)).await.1;
    assert_eq!(act("purge", json!({ "lane": "b" })).await, json!({ "purged": 2 }));
    assert_eq!(act("purge", json!({ "lane": "" })).await, json!({ "purged": 1 }));
    assert_eq!(act("replay", json!({ "id": 3 })).await, json!({ "replayed": 1 }));
    assert_eq!(act("replay", json!({ "id": 3 })).await, json!({ "replayed": 0 }));
    shop.hooks.flush().await.unwrap();
    let status = shop.hooks.status().await.unwrap();
    assert_eq!((status.delivered, status.dead, status.trimmed), (1, 1, 3));
}

#[tokio::test]
async fn a_mistaken_purge_takes_nothing() {
    let shop = shop().await;
    shop.reject("a", "item").await;
    let misplaced = json!({ "actor": "shop/hooks/outbox", "action": "purge", "lane": "b" });
    for (head, body, status) in [
        (ACT, order("purge", json!({ "lnae": "b" })), 422),
        (ACT, order("purge", json!({ "id": "first" })), 422),
        (ACT, order("purge", json!({ "id": 0, "lane": "b" })), 422),
        (ACT, order("purge", json!({ "lane": null })), 400),
        (ACT, misplaced.to_string(), 400),
        (ACT, order("pause", json!({ "lane": "b" })), 422),
        (&ACT.replace("act\n", "act?lane=b\n"), order("purge", json!({})), 400),
        ("GET /api/list?actor=shop/hooks/outbox&list=purge", String::new(), 422),
    ] {
        assert_eq!(shop.http(head, &body).await.0, status, "{head} {body}");
    }
    assert_eq!((shop.dead().await, shop.hooks.lanes().await.unwrap().len()), (1, 1));
}

#[tokio::test]
async fn another_origin_can_neither_act_nor_read_nor_frame_the_page() {
    let shop = shop().await;
    shop.reject("a", "item").await;
    let purge = order("purge", json!({}));
    for (head, status) in [
        (&*format!("{ACT}\norigin: http://localhost:1"), 403),
        (&format!("{ACT}\norigin: null"), 403),
        (&format!("{ACT}\nhost: shop.example\norigin: http://shop.example"), 403),
        ("POST /api/act\ncontent-type: text/plain", 415),
        ("OPTIONS /api/act\norigin: http://localhost:1", 403),
        ("GET /api/act\ncontent-type: application/json", 405),
        ("GET /api/overview\nsec-fetch-site: cross-site", 403),
    ] {
        assert_eq!(shop.http(head, &purge).await.0, status, "{head}");
    }
    assert!(shop.http("GET /", "").await.2.contains("frame-ancestors 'none'"));
    assert_eq!(shop.dead().await, 1);
    let own = format!("{ACT}\norigin: {}", shop.console.url());
    assert_eq!((shop.http(&own, &purge).await.0, shop.dead().await), (200, 0));
}

#[tokio::test]
async fn a_token_guards_everything_but_the_files_and_the_verdicts() {
    let shop = shop_with(quick(endpoint().bearer("operator", "secret"))).await;
    for head in ["GET /api/overview", "GET /metrics", ACT, "POST /ready"] {
        assert_eq!(shop.http(head, "").await.0, 401, "{head}");
    }
    for head in
        ["GET /", "GET /assets/main.js", "GET /live", "GET /metrics\nauthorization: Bearer secret"]
    {
        assert_eq!(shop.http(head, "").await.0, 200, "{head}");
    }
    assert_eq!(shop.until("/ready", |json| json["ready"] == true).await, json!({ "ready": true }));
    assert!(shop.get("/ready\nauthorization: Bearer secret").await["waiting_for"].is_array());
}

#[tokio::test]
async fn an_open_address_or_a_bad_period_is_refused_at_start() {
    for (console, reason) in [
        (Console::from(Endpoint::new().bind(([0, 0, 0, 0], 0))), "is not loopback"),
        (Console::new().every(secs(0)), "app/console: `every` must be 10ms to an hour, got 0ns"),
    ] {
        let mut app = Supervisor::new("app");
        app.child("console", console);
        let error = app.start().await.unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[actix::test]
async fn it_can_be_mounted_in_an_application() {
    let shop = shop_with(quick(Endpoint::new().without_listener())).await;
    let app = test::init_service(App::new().service(shop.console.scope("/ops/console"))).await;
    let get = async |path| test::TestRequest::with_uri(path).send_request(&app).await;
    assert_eq!(get("/ops/console").await.headers().get("location").unwrap(), "./console/");
    for path in ["/ops/console/", "/ops/console/assets/style.css", "/ops/console/api/tree"] {
        assert_eq!(get(path).await.status(), 200, "{path}");
    }
    shop.system.shutdown().await.unwrap();
}

#[tokio::test]
async fn head_goes_wherever_get_does_and_a_wrong_verb_is_told_the_right_ones() {
    let shop = shop().await;
    assert_eq!(shop.http("HEAD /api/overview", "").await.0, 200);
    for (request, allow) in
        [("HEAD /api/act", "allow: POST"), ("PUT /api/tree", "allow: GET, HEAD")]
    {
        let (status, _, head) = shop.http(request, "").await;
        assert!(status == 405 && head.contains(allow), "{head}");
    }
}
