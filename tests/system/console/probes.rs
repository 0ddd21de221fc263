//! Liveness and readiness.

use callboard::Health;
use callboard::prelude::*;
use serde_json::json;
use tokio::sync::watch;

use super::{Worker, endpoint, eventually, quick, shop, shop_with};
use crate::endpoint::send;
use crate::time::ms;

#[tokio::test]
async fn only_a_failing_declared_actor_makes_the_system_unready() {
    let shop = shop().await;
    let cart = shop.carts.spawn("cart", Worker::default).unwrap();
    cart.feel(Health::Failing("it is lost".into())).await.unwrap();
    shop.worker.feel(Health::Degraded("it is tired".into())).await.unwrap();
    shop.until("/api/actor?actor=shop/worker", |row| row["trouble"] == "degraded").await;
    assert_eq!(shop.get("/ready").await["ready"], true);

    shop.worker.feel(Health::Failing("no database".into())).await.unwrap();
    shop.until("/ready", |json| json["waiting_for"][0]["why"] == "no database").await;
    assert_eq!(shop.http("GET /ready", "").await.0, 503);
    assert_eq!(shop.get("/live").await, json!({ "live": true }));
    shop.worker.feel(Health::Good).await.unwrap();
    shop.until("/ready", |json| json["ready"] == true).await;
}

#[tokio::test]
async fn a_system_that_is_still_starting_is_live_and_not_ready() {
    let (mut app, (open, gate)) = (Supervisor::new("app"), watch::channel(false));
    let console = app.child("console", quick(endpoint()));
    app.child("late", move || {
        let mut gate = gate.clone();
        async move { gate.wait_for(|open| *open).await.map(|_| Worker::default()) }
    });
    let starting = tokio::spawn(app.start());
    let address = eventually(async || console.address().ok_or("no address".into())).await;
    let status = async |head| send(address, head, "").await.0;
    let until = async |head| {
        eventually(async || (status(head).await == 200).then_some(()).ok_or("not 200".into()))
            .await;
    };
    until("GET /live").await;
    assert_eq!(status("GET /ready").await, 503);
    open.send_replace(true);
    let _system = starting.await.unwrap().unwrap();
    until("GET /ready").await;
}

#[tokio::test]
async fn a_blocked_shared_thread_fails_liveness_and_the_console_names_who_blocks_it() {
    let shop = shop_with(quick(endpoint()).stuck_after(ms(100))).await;
    let (release, until) = std::sync::mpsc::channel();
    // Of these, only the first is asked for reports as a rule.
    let carts = ["first", "second"].map(|name| shop.carts.spawn(name, Worker::default).unwrap());
    carts[1].tell().block(until).await.unwrap();
    shop.until("/live", |json| json["live"] == false).await;
    assert_eq!(shop.http("GET /live", "").await.0, 503);
    let first = |json: &serde_json::Value| json["attention"][0]["trouble"] == "blocking";
    assert_eq!(
        shop.until("/api/overview", first).await["attention"][0]["path"],
        "shop/carts/second"
    );
    assert_eq!(shop.http("GET /ready", "").await.0, 503);
    release.send(()).unwrap();
    shop.until("/live", |json| json["live"] == true).await;
    shop.until("/api/actor?actor=shop/carts/second", |row| row["trouble"] == "stalled").await;
}
