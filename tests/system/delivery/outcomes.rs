//! What each answer of a real server leads to.

use std::sync::atomic::{AtomicU16, Ordering};
use std::time::SystemTime;

use callboard::Health;
use callboard::delivery::Letters;
use futures_util::TryStreamExt;

use super::shipper::{Shipper, eager};
use super::*;
use crate::collector::{Answer, Collector};

fn post(collector: &Collector) -> Http {
    Http::post(&collector.url).unwrap()
}

/// The verdicts on a server that gives these answers and then 200, and the ledger after them.
async fn verdicts(answers: Vec<Answer>) -> (Vec<Verdict>, [u64; 5]) {
    let (collector, seen) = (Collector::answering(answers), Arc::new(Mutex::new(Vec::new())));
    let (lane, log) = (eager(post(&collector)).longest_retry_after(ms(1)), seen.clone());
    let note = move |event: Event<'_>| {
        if let Event::Attempted { answer, .. } = event {
            log.lock().unwrap().push(answer.verdict.clone());
        }
    };
    let shipper = Shipper::start(|outbox| outbox.deliver_to(lane).on_event(note)).await;
    shipper.outbox.push("a").await.unwrap();
    let ledger = shipper.delivered().await;
    let requests = collector.rest();
    let same = |request: &crate::collector::Request| {
        (request.line.clone(), request.key(), request.body.clone())
    };
    assert!(requests.iter().all(|request| same(request) == same(&requests[0])));
    (seen.lock().unwrap().clone(), ledger)
}

#[tokio::test]
async fn passing_trouble_is_retried_with_the_same_request() {
    let mut answers = Vec::from([408, 425, 429, 500, 502, 503, 599].map(Answer::Status));
    answers.extend([Answer::Raw("this is not HTTP\r\n\r\n"), Answer::Close, Answer::Status(204)]);
    let (verdicts, ledger) = verdicts(answers).await;
    assert!(
        verdicts[..9].iter().all(|verdict| matches!(verdict, Verdict::Retry(_))),
        "{verdicts:?}"
    );
    assert_eq!((verdicts.len(), ledger), (10, [1, 0, 0, 0, 0]));
}

#[tokio::test]
async fn refusals_and_redirects_keep_the_batch_and_no_redirect_is_followed() {
    let mut answers = Vec::from([401, 403, 404, 405, 407, 304].map(Answer::Status));
    answers.extend(
        [301, 302, 307]
            .map(|status| Answer::Full(status, "Location: /login\r\n".into(), "".into())),
    );
    let (verdicts, ledger) = verdicts(answers).await;
    assert!(
        verdicts[..9].iter().all(|verdict| matches!(verdict, Verdict::Pause(_))),
        "{verdicts:?}"
    );
    assert_eq!((verdicts.len(), ledger), (10, [1, 0, 0, 0, 0]));
}

#[tokio::test]
async fn any_other_4xx_makes_a_dead_letter() {
    for status in [400, 409, 410, 413, 422] {
        let (verdicts, ledger) = verdicts(vec![Answer::Status(status)]).await;
        assert_eq!((verdicts.len(), ledger), (1, [0, 0, 1, 0, 0]), "{status}");
    }
}

#[tokio::test]
async fn retry_after_is_read_as_seconds_or_as_a_date_on_the_server_s_clock() {
    let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + secs(3600));
    let headers = [
        "Retry-After: 120\r\n".into(),
        "Retry-After: 99999999999999999999999\r\n".into(),
        "Date: Sun, 06 Nov 1994 08:49:00 GMT\r\nRetry-After: Sun, 06 Nov 1994 08:49:37 GMT\r\n"
            .into(),
        "Retry-After: -5\r\n".into(),
        "Retry-After: Sun, 06 Nov 1994 08:49:37 GMT\r\n".into(),
        format!("Retry-After: {in_an_hour}\r\n"),
    ];
    let (verdicts, _) =
        verdicts(headers.map(|header| Answer::Full(503, header, "".into())).into()).await;
    let asked = |verdict: &Verdict| {
        if let Verdict::RetryAfter(wait, _) = verdict { Some(wait.as_secs()) } else { None }
    };
    let asked: Vec<_> = verdicts.iter().map(asked).collect();
    assert_eq!(asked[..5], [Some(120), Some(u64::MAX), Some(37), None, None]);
    assert!((3000..=3600).contains(&asked[5].unwrap()));
}

#[tokio::test]
async fn health_names_each_cause_of_a_long_refusal_and_nothing_is_lost() {
    let status = Arc::new(AtomicU16::new(403));
    let collector = Collector::scripted({
        let status = status.clone();
        move |_| Answer::Status(status.load(Ordering::SeqCst))
    });
    let shipper = Shipper::with(post(&collector), &["a", "b"]).await;
    let health = || shipper.system.inspect().snapshot_of("shop/clicks/outbox").unwrap().health;
    for (cause, next) in [("403 Forbidden", 404), ("404 Not Found", 200)] {
        let error = shipper.error_with(cause).await;
        assert_eq!(health(), Health::Degraded(error));
        status.store(next, Ordering::SeqCst);
    }
    assert_eq!((shipper.delivered().await, health()), ([2, 0, 0, 0, 0], Health::Good));
}

#[tokio::test]
async fn a_batch_that_is_too_large_is_split_until_only_the_large_item_is_left() {
    let collector = Collector::scripted(|request| {
        Answer::Status(if request.body.len() > 64_000 { 413 } else { 200 })
    });
    let lane = eager(post(&collector)).batch(Batching::up_to(100));
    let (shipper, mut items) =
        (Shipper::start(|outbox| outbox.deliver_to(lane)).await, numbers(0..100));
    items[37] = "x".repeat(100_000);
    shipper.outbox.push_all(&items).await.unwrap();
    assert_eq!(shipper.delivered().await, [99, 0, 1, 0, 0]);

    let requests = collector.rest();
    let keys: std::collections::HashSet<_> = requests.iter().map(|request| request.key()).collect();
    assert!(requests.len() <= 15 && keys.len() == requests.len());
    let taken = requests.iter().filter(|request| request.body.len() <= 64_000);
    let large = items.remove(37);
    assert!(
        taken
            .flat_map(|request| serde_json::from_slice::<Vec<String>>(&request.body).unwrap())
            .eq(items)
    );
    let letter = shipper.outbox.dead_letters(Letters::All).try_next().await.unwrap().unwrap();
    assert_eq!(
        (letter.status, letter.decode::<String>().next().unwrap().unwrap()),
        (Some(413), large)
    );
}

#[tokio::test]
async fn the_table_can_be_overruled_by_status_or_by_body() {
    let soft = Answer::Full(200, "".into(), r#"{"errors":true}"#.into());
    let collector =
        Collector::answering([Answer::Status(409), soft, Answer::Status(200), Answer::Status(400)]);
    let http = post(&collector).judge(|response| match response.status() {
        409 => Some(Verdict::Done),
        _ if response.body().ends_with(b"true}") => {
            Some(Verdict::Retry("it says it failed".into()))
        }
        _ => None,
    });
    let shipper = Shipper::with(http, &["a", "b", "c"]).await;
    assert_eq!((shipper.delivered().await, collector.rest().len()), ([2, 0, 1, 0, 0], 4));
}

#[tokio::test]
async fn a_dead_letter_keeps_the_start_of_the_response_and_no_credential() {
    let collector = Collector::scripted(|request| {
        let echo = format!("no: {} {}", request.line, request.headers("authorization")[0]);
        Answer::Full(422, "".into(), echo + &"é".repeat(100_000))
    });
    let http =
        Http::post(format!("{}/secret-in-the-path?key=secret-query", collector.url)).unwrap();
    let shipper =
        Shipper::with(http.header("Authorization", "Bearer secret-token").unwrap(), &["a"]).await;
    assert_eq!(shipper.delivered().await, [0, 0, 1, 0, 0]);
    let letter = shipper.outbox.dead_letters(Letters::All).try_next().await.unwrap().unwrap();
    assert!(letter.response.starts_with("no: POST /events/") && letter.response.len() <= 1024);
    assert!(
        letter.reason.ends_with("422 Unprocessable Entity") && letter.key == collector.next().key()
    );
    let stored = std::fs::read(shipper.folder.path().join("store")).unwrap();
    assert_eq!(memchr::memmem::find(&stored, b"secret"), None);
}

#[tokio::test]
async fn a_stop_returns_with_everything_on_disk_while_the_collector_never_answers() {
    let collector = Collector::always(Answer::Silence);
    let lane = eager(post(&collector)).batch(Batching::up_to(2).within(secs(3600)));
    let Shipper { outbox, system, folder } = Shipper::start(|outbox| outbox.deliver_to(lane)).await;
    outbox.push_all(["a", "b", "c"]).await.unwrap();
    collector.next();
    let report = system.shutdown().await.unwrap().to_string();
    assert!(report.contains("3 items are on disk"), "{report}");
    let (_system, outbox) = start(Outbox::at(folder.path().join("store"))).await.unwrap();
    assert_eq!(ledger(&outbox).await, [0, 3, 0, 0, 0]);
}

#[tokio::test]
async fn a_failure_of_the_server_or_an_unknown_status_keeps_the_batch() {
    let (verdicts, ledger) = verdicts([501, 505, 511, 799].map(Answer::Status).into()).await;
    assert_eq!(ledger, [1, 0, 0, 0, 0], "{verdicts:?}");
    assert!(verdicts[..4].iter().all(|verdict| matches!(verdict, Verdict::Retry(_))));
}

#[tokio::test]
async fn a_judge_is_not_shown_a_body_that_stopped_halfway() {
    let cut = Answer::Raw("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 6\r\n\r\nfai");
    let collector = Collector::answering([cut, Answer::Full(200, "".into(), "failed".into())]);
    let http = post(&collector).timeout(secs(2)).judge(|response| {
        (response.body() == b"failed").then(|| Verdict::Reject("it failed".into()))
    });
    assert_eq!(Shipper::with(http, &["a"]).await.delivered().await, [0, 0, 1, 0, 0]);
}

#[tokio::test]
async fn retry_after_is_read_in_the_two_obsolete_forms_of_date() {
    let answers = ["Sunday, 06-Nov-94 08:49:37 GMT", "Sun Nov  6 08:49:37 1994"].map(|date| {
        let headers = format!("Date: Sun, 06 Nov 1994 08:49:00 GMT\r\nRetry-After: {date}\r\n");
        Answer::Full(429, headers, "".into())
    });
    for verdict in &verdicts(answers.into()).await.0[..2] {
        assert!(
            matches!(verdict, Verdict::RetryAfter(wait, _) if *wait == secs(37)),
            "{verdict:?}"
        );
    }
}
