//! The page, in a browser. `.ci/run` installs one.

use std::sync::atomic::Ordering::SeqCst;

use callboard::prelude::*;
use serde_json::json;

use super::chromium::Chromium;
use super::{Parcel, Worker, endpoint, quick, shop, shop_with};
use crate::time::secs;

/// It has no slash, so that it can be an actor's name too.
const MARKUP: &str = "<img src=x onerror=window.ran=1><script>window.ran=1";
const LETTERS: &str = "[data-list='dead letters']";

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_restart_appears_a_click_replays_a_dead_letter_and_markup_stays_text() {
    let shop = shop().await;
    let mut page = Chromium::open(&shop.console.url()).await;
    let has_no_markup = "!window.ran && !document.querySelector('main :is(img, script)')";
    let restarts = "document.querySelector('tr:has([title=\"shop/worker\"]) .restarts').innerText";
    assert_eq!(page.until(restarts).await, "0");

    shop.worker.crash(MARKUP.into()).await.unwrap_err();
    let _cart = shop.carts.spawn(MARKUP, Worker::default).unwrap();
    page.until(&format!("{restarts} === '1'")).await;
    page.see(".attention li", &format!("panicked: {MARKUP}")).await;
    page.click(".branch a", MARKUP).await;
    page.see("h2", &format!("shop/carts/{MARKUP}")).await;
    assert_eq!(page.run(has_no_markup).await, true);

    let tag = format!("{MARKUP}</script>");
    shop.reject(&tag, &tag).await;
    shop.reject("other", "item").await;
    shop.is_mended.store(true, SeqCst);
    page.click("nav a", "Outboxes").await;
    page.see("[data-list=lanes] td", &tag).await;
    // As the lane, the reason and the item.
    assert_eq!(page.see(&format!("{LETTERS} tr"), &tag).await.matches(&tag).count(), 3);
    assert_eq!(page.run(has_no_markup).await, true);

    page.click(&format!("{LETTERS} tr:first-child button"), "Replay").await;
    page.see(".notice", "replayed 1").await;
    shop.hooks.flush().await.unwrap();
    let lane = shop.hooks.lane(&tag).status().await.unwrap().unwrap().figures;
    assert_eq!((lane.delivered, lane.dead, shop.hooks.status().await.unwrap().dead), (1, 0, 1));
    page.until(&format!("document.querySelectorAll(\"{LETTERS} tbody tr\").length === 1")).await;

    // A purge is asked about first.
    page.run("window.confirm = (question) => !(window.asked = question)").await;
    page.click(&format!("{LETTERS} button"), "Purge").await;
    assert_eq!(page.until("window.asked").await, "Purge: id 1 of shop/hooks/outbox?");
    page.run("window.confirm = () => true").await;
    page.click(&format!("{LETTERS} button"), "Purge").await;
    page.see(".notice", "purged 1").await;
    page.see(LETTERS, "None.").await;
    assert!(page.exceptions.is_empty(), "{:?}", page.exceptions);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_token_opens_the_page_and_every_tab_shows_its_component() {
    let shop = shop_with(quick(endpoint().bearer("operator", "secret"))).await;
    shop.hooks.lane("down").push(&1).await.unwrap();
    shop.alarms.set(Alarm::after(secs(36_000), 1).id("closing time")).await.unwrap();
    shop.space.write(&Parcel { number: 7 }).await.unwrap();
    shop.worker.work().await.unwrap();
    let mut page = Chromium::open(&shop.console.url()).await;
    page.click("input[name=token]", "").await;
    page.call("Input.insertText", json!({ "text": "secret" })).await;
    page.click("form button", "Open").await;

    for (tab, selector, text) in [
        ("Outboxes", "[data-list=lanes] tr", "the server is down"),
        ("Alarms", "[data-list=upcoming] tr", "closing time\t10 h"),
        ("Spaces", ".fields div", "available\n1"),
        ("Containers", ".fields div", "consumers\n1"),
        ("Stores", ".fields div", "quota\n1 GiB"),
        ("Cluster", "[data-list=nodes] tr", "west\tready\t5-8"),
        ("Actors", "tr", "shop/hooks/courier"),
    ] {
        page.click("nav a", tab).await;
        page.see(selector, text).await;
    }
    page.click("input[type=search]", "").await;
    page.call("Input.insertText", json!({ "text": "worker" })).await;
    page.until("document.querySelectorAll('tbody tr').length === 1").await;
    page.click("td a", "shop/worker").await;
    page.see(".fields div", "jobs\n1").await;
    page.until("document.querySelector('.tile .chart .line').getAttribute('d')").await;
    page.run("window.confirm = () => true").await;
    page.click("button", "Reset").await;
    page.see(".fields div", "jobs\n0").await;

    shop.system.shutdown().await.unwrap();
    page.see(".top", "no connection").await;
    assert!(page.exceptions.is_empty(), "{:?}", page.exceptions);
}
