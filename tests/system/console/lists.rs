//! Lanes, dead letters and alarms, a page at a time.

use callboard::console::AsJson;
use callboard::prelude::*;
use callboard::{Arguments, testkit};
use serde_json::{Value, json};

use super::{column, shop};
use crate::time::secs;

const LANES: &str = "/api/list?actor=shop/hooks/outbox&list=lanes";
const LETTERS: &str = "/api/list?actor=shop/hooks/outbox&list=dead+letters";

#[tokio::test]
async fn lanes_come_worst_first_or_by_tag() {
    let shop = shop().await;
    shop.hooks.lane("a").pause().await.unwrap();
    shop.reject("b", "item").await;
    shop.hooks.lane("down").push_all([1, 2]).await.unwrap();
    let page = shop.until(LANES, |page| page["rows"][0]["next attempt"].is_object()).await;
    assert_eq!(column(&page, "lane"), json!(["down", "b", "a"]));
    let down = &page["rows"][0];
    assert_eq!((&down["pending"], &down["last error"]), (&json!(2), &json!("the server is down")));
    assert!(down["oldest"]["seconds"].is_number());

    for (query, lanes, next) in [
        ("limit=2", json!(["down", "b"]), json!("2")),
        ("limit=2&from=2", json!(["a"]), Value::Null),
        ("limit=2&order=tag", json!(["a", "b"]), json!("down")),
        ("limit=2&order=tag&from=down", json!(["down"]), Value::Null),
        ("find=ow", json!(["down"]), Value::Null),
    ] {
        let page = shop.get(&format!("{LANES}&{query}")).await;
        assert_eq!((column(&page, "lane"), &page["next"]), (lanes, &next), "{query}");
    }
}

#[tokio::test]
async fn dead_letters_are_paged_and_show_the_start_of_their_items() {
    let shop = shop().await;
    shop.hooks.lane("many").push_all(0..1100).await.unwrap();
    shop.hooks.flush().await.unwrap();
    shop.reject("one", &"é".repeat(5000)).await;

    let page = shop.get(&format!("{LETTERS}&limit=2")).await;
    assert_eq!((column(&page, "items"), &page["next"]), (json!([["0"], ["1"]]), &json!("2")));
    assert_eq!(column(&shop.get(&format!("{LETTERS}&limit=1&from=2")).await, "id"), json!([2]));
    let page = shop.get(&format!("{LETTERS}&lane=one")).await;
    assert_eq!((column(&page, "id"), &page["next"]), (json!([1100]), &Value::Null));
    assert_eq!(page["rows"][0]["items"][0], format!("\"{}…", "é".repeat(299)));
}

#[test]
fn alarms_are_listed_soonest_first_with_retries_and_dead_letters() {
    for is_stored in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        testkit::run(async |kit| {
            let ring = async |alarm: Fired<u32>| match alarm.payload {
                0 => Outcome::RetryAfter(secs(30), "busy".into()),
                _ => Outcome::Reject("nobody is there".into()),
            };
            let (mut app, file) = (Supervisor::new("app"), folder.path().join("store"));
            let alarms = match is_stored {
                true => app.child("alarms", Alarms::at(file).deliver_to(ring)),
                false => app.child("alarms", Alarms::in_memory().deliver_to(ring)),
            };
            let system = app.start().await.unwrap();
            let all = [("z", 900, 0), ("b", 21, 0), ("a", 20, 0), ("again", 0, 0), ("gone", 15, 0)];
            for (id, wait, payload) in all.into_iter().chain([("x", 1, 1), ("y", 2, 1)]) {
                alarms.set(Alarm::after(secs(wait), payload).id(id)).await.unwrap();
            }
            alarms.cancel("gone").await.unwrap();
            kit.advance(secs(10)).await;

            let list = async |name, arguments: &[(&str, u32)]| {
                let arguments = Arguments::from_iter(arguments.iter().copied());
                let page = system.inspect().list("app/alarms/holder", name, arguments).await;
                json!(AsJson(&page.unwrap()))
            };
            let page = list("upcoming", &[("limit", 3)]).await;
            assert_eq!(column(&page, "id"), json!(["a", "b", "again"]));
            assert_eq!(column(&page, "failed attempts"), json!([0, 0, 1]));
            assert_eq!(page["rows"][0]["due in"]["seconds"].as_f64().unwrap().round(), 10.0);
            let page = list("dead letters", &[("limit", 1)]).await;
            assert_eq!((column(&page, "id"), &page["next"]), (json!(["x"]), &json!("2")));
            let page = list("dead letters", &[("from", 2)]).await;
            assert_eq!((column(&page, "id"), &page["next"]), (json!(["y"]), &Value::Null));
        });
    }
}
