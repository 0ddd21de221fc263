//! What the JSON says.

use callboard::Health;
use callboard::prelude::*;
use callboard::testkit;
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{Parcel, Worker, column, endpoint, quick, shop, shop_with};
use crate::time::{ms, secs};

const WORKER: &str = "/api/actor?actor=shop/worker";

#[tokio::test]
async fn a_panic_shows_with_its_text_and_is_charted() {
    let shop = shop().await;
    shop.worker.crash("no tea".into()).await.unwrap_err();
    let worker = shop.until(WORKER, |row| row["restarts"] == 1 && row["trouble"] == "failed").await;
    assert_eq!(worker["last_failure"], "panicked: no tea");
    assert!(worker["failed_ago"]["seconds"].is_number());
    let restarts = worker["charts"]["restarts"].as_array().unwrap();
    assert_eq!((&restarts[0][1], &restarts.last().unwrap()[1]), (&json!(0.0), &json!(1.0)));
    assert!(worker["charts"]["rate"].as_array().unwrap().iter().any(|point| point[1] != 0.0));
    let overview = shop.get("/api/overview").await;
    let named = |row: &Value| row["path"] == "shop/worker" && row["why"] == "panicked: no tea";
    assert!(overview["attention"].as_array().unwrap().iter().any(named), "{overview}");
    assert_eq!(overview["system"]["restarts"], 1);
}

#[tokio::test]
async fn an_actor_that_makes_no_progress_is_stuck_until_it_does() {
    let shop = shop_with(quick(endpoint()).stuck_after(ms(50))).await;
    let carts = ["a", "b"].map(|name| shop.carts.spawn(name, Worker::default).unwrap());
    // The second cart is not asked for reports, so only its mailbox can give it away. The worker's
    // mailbox is empty, so only a question can.
    for (actor, path, queued) in [(&carts[1], "carts/b", 3), (&shop.worker, "worker", 0)] {
        let (release, until) = oneshot::channel();
        actor.tell().wait(until).await.unwrap();
        for _ in 0..queued {
            actor.tell().work().await.unwrap();
        }
        let path = format!("/api/actor?actor=shop/{path}");
        shop.until(&path, |row| row["trouble"] == "stuck" && row["depth"] == queued).await;
        release.send(()).unwrap();
        shop.until(&path, |row| row["trouble"].is_null() && row["handled"] == queued + 1).await;
    }
}

#[tokio::test]
async fn a_queue_that_lasts_is_slow_before_it_is_stuck() {
    let shop = shop_with(quick(endpoint()).stuck_after(secs(3600))).await;
    let (_release, until) = oneshot::channel();
    shop.worker.tell().wait(until).await.unwrap();
    shop.worker.tell().work().await.unwrap();
    let is_slow = |row: &Value| row["trouble"] == "slow" && row["rate"] == 0.0 && row["depth"] == 1;
    assert_eq!(shop.until(WORKER, is_slow).await["why"], "1 queued, and none taken just now");
}

#[tokio::test]
async fn each_component_is_known_by_its_report() {
    let shop = shop().await;
    shop.hooks.lane("down").push(&1).await.unwrap();
    shop.alarms.set(Alarm::after(secs(600), 1)).await.unwrap();
    for number in 0..3 {
        shop.space.write(&Parcel { number }).await.unwrap();
    }
    for (kind, path, field, value) in [
        ("outbox", "shop/hooks/outbox", "lanes in trouble", json!(1)),
        ("store", "shop/hooks/store", "quota", json!(1 << 30)),
        ("alarms", "shop/alarms/holder", "pending", json!(1)),
        ("container", "shop/packers", "completed", json!(1)),
        ("space", "shop/space/engine", "available", json!(2)),
        ("node", "shop/node", "partitions", json!("0-4, 9")),
    ] {
        let route = format!("/api/components?kind={kind}");
        let page = shop.until(&route, |page| page["rows"][0]["fields"][field] == value).await;
        assert_eq!(column(&page, "path"), json!([path]));
    }
    let last = |page: &Value| page["rows"][0]["charts"]["available"].as_array()?.last().cloned();
    assert_eq!(last(&shop.get("/api/components?kind=space").await).unwrap()[1], 2.0);
}

#[tokio::test]
async fn views_stay_small_and_find_the_trouble_among_100_000_actors_and_5_000_lanes() {
    let shop = shop().await;
    let spawn = |number| shop.carts.spawn(&format!("cart-{number}"), Worker::default).unwrap();
    let carts: Vec<_> = (0..100_000).map(spawn).collect();
    let lanes: Vec<_> = (0..4999).map(|number| shop.hooks.lane(format!("lane-{number}"))).collect();
    try_join_all(lanes.iter().map(|lane| lane.pause())).await.unwrap();
    shop.hooks.lane("down").push(&1).await.unwrap();
    carts[77_777].feel(Health::Failing("it is lost".into())).no_timeout().await.unwrap();

    let overview =
        shop.until("/api/overview", |json| json["attention"][0]["why"] == "it is lost").await;
    let (tree, actors) = (shop.get("/api/tree").await, shop.get("/api/actors").await);
    assert!(column(&tree, "path").as_array().unwrap().contains(&json!("shop/carts/cart-77777")));
    assert!(column(&tree, "children").as_array().unwrap().contains(&json!(100_000)));
    assert_eq!(actors["rows"][0]["path"], "shop/carts/cart-77777");
    let last = shop.get("/api/actors?find=carts/&from=99999").await;
    assert_eq!((&last["total"], &last["next"]), (&json!(100_000), &Value::Null));
    assert_eq!(column(&last, "dynamic"), json!([true]));
    let list = "/api/list?actor=shop/hooks/outbox&list=lanes";
    let lanes = shop.until(list, |page| page["rows"][0]["last error"].is_string()).await;
    assert_eq!((&lanes["total"], &lanes["rows"][0]["lane"]), (&json!(5000), &json!("down")));
    for json in [overview, tree, actors, lanes] {
        assert!(json.to_string().len() < 64 << 10);
    }
    assert!(shop.metrics().await.lines().count() < 400);
}

#[tokio::test]
async fn a_bad_question_is_refused_with_the_reason() {
    let shop = shop().await;
    for (path, status, reason) in [
        ("actors?limit=1001", 400, "`limit` must be 1 to 1000, got 1001"),
        ("actors?from=-1", 400, "`from` cannot be \"-1\""),
        ("actors?order=size", 400, "`order` is worst"),
        ("components?kind=boat", 400, "`kind` is one of outbox"),
        ("tree?depth=1", 400, "there is no argument \"depth\""),
        ("actor", 400, "`actor` is missing"),
        ("actor?actor=shop/nobody", 404, "there is no such actor"),
        ("report?actor=shop/nobody", 404, "there is no such actor"),
        ("list?actor=shop/worker&list=jobs", 422, "there is no list \"jobs\""),
        ("nothing", 404, "there is nothing at"),
    ] {
        let (got, body, _) = shop.http(&format!("GET /api/{path}"), "").await;
        let message = body["error"]["message"].as_str().unwrap();
        assert!(got == status && message.contains(reason), "{path}: {got} {message}");
    }
    let beyond = shop.get(&format!("/api/actors?from={}", usize::MAX)).await;
    assert_eq!(beyond["rows"], json!([]));
}

#[test]
fn being_watched_does_not_keep_an_actor_from_going_idle() {
    struct Sleeper(u32);

    #[service]
    impl Sleeper {
        pub fn naps(&self) -> u32 {
            self.0
        }

        #[hook]
        fn idle(&mut self) {
            self.0 += 1;
        }
    }

    testkit::run(async |kit| {
        let mut app = Supervisor::new("app");
        app.child("console", quick(Endpoint::new().without_listener()));
        let sleeper = app.child("sleeper", || Sleeper(0));
        let _system = app.start().await.unwrap();
        kit.advance(secs(5)).await;
        assert_eq!(sleeper.naps().await, Ok(1));
    });
}

#[test]
fn a_number_that_a_browser_would_round_is_a_string() {
    let report =
        callboard::Report::default().field("id", u64::MAX).field("count", (1_u64 << 53) - 1);
    let json = serde_json::to_string(&callboard::console::AsJson(&report)).unwrap();
    assert_eq!(json, r#"{"id":"18446744073709551615","count":9007199254740991}"#);
}
