//! The scheduler under a supervisor.

use std::future::pending;

use callboard::prelude::*;
use callboard::priority::SchedulerHandle;
use callboard::testkit::run;
use callboard::{Health, Value};
use futures_util::{FutureExt, StreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::{Seen, endless, take, tally};
use crate::time::{ms, secs};

fn letters(text: &'static str) -> Scheduler<char> {
    let scheduler = Scheduler::new().backoff(Backoff::new(ms(10), secs(1)).jitter(0.0));
    scheduler.producer("letters", 1, Producer::stream(stream::iter(text.chars())))
}

/// Starts it with a listener that takes a second for an item, and notes each that it is offered.
async fn start(
    scheduler: Scheduler<char>,
    react: fn(char) -> Outcome,
) -> (System, SchedulerHandle<char>, Seen<char>) {
    let (mut app, offered) = (Supervisor::new("app"), Seen::new());
    let seen = offered.clone();
    let listener = async move |item| {
        seen.add(item);
        sleep(secs(1)).await;
        react(item)
    };
    let handle = app.child("scheduler", scheduler.deliver_to(listener));
    (app.start().await.unwrap(), handle, offered)
}

fn keeping(scheduler: Scheduler<char>, kept: &Seen<String>) -> Scheduler<char> {
    let kept = kept.clone();
    scheduler.on_undelivered(move |item, why| kept.add(format!("{item}: {why}")))
}

#[test]
fn it_is_changed_while_it_runs_and_reports_its_producers() {
    run(async |kit| {
        let (system, scheduler, offered) = start(Scheduler::new(), |_| Outcome::Done).await;
        kit.advance(secs(60)).await;
        scheduler.add("a", 3, endless('a')).await.unwrap();
        scheduler.add("b", 1, endless('b')).await.unwrap();
        assert!(scheduler.add("b", 1, endless('b')).await.is_err());
        kit.advance(secs(10)).await;
        offered.take::<String>();
        kit.advance(secs(40)).await;
        assert_eq!(tally(&offered.take::<String>(), ['a', 'b']), [30, 10]);

        scheduler.reweight("b", Priority::rank(1)).await.unwrap();
        kit.advance(secs(3)).await;
        assert!(scheduler.remove("b").await.unwrap());
        kit.advance(secs(2)).await;
        assert_eq!(offered.take::<String>(), "bbbaa");
        let producers = scheduler.producers().await.unwrap();
        assert_eq!((producers.len(), &*producers[0].name, producers[0].shares), (1, "a", 3.0));
        let report = system.inspect().report("app/scheduler").await.unwrap();
        assert_eq!(report.get("delivered"), Some(&Value::Count(55)));
        assert!(report.get("producer a").is_some());
    });
}

#[test]
fn a_retry_backs_off_and_keeps_the_order_and_a_rejected_item_is_handed_over() {
    run(async |kit| {
        let kept = Seen::new();
        let react = |item| match item {
            'x' => Outcome::Reject("no such letter".into()),
            'r' => Outcome::Retry("it is down".into()),
            _ => Outcome::Done,
        };
        let (system, _, offered) = start(keeping(letters("axbrc"), &kept), react).await;
        kit.advance(secs(6) + ms(10 + 20 + 39)).await;
        assert_eq!(offered.take::<String>(), "axbrrr");
        let health = system.inspect().snapshot_of("app/scheduler").unwrap().health;
        assert_eq!(health, Health::Degraded("it is down".into()));

        let report = system.shutdown().await.unwrap().to_string();
        assert!(report.contains("undelivered items: 1"), "{report}");
        assert_eq!(kept.take::<Vec<_>>(), ["x: no such letter", "r: the scheduler stopped"]);
    });
}

#[test]
fn a_panicking_listener_costs_neither_the_producers_nor_the_other_items() {
    run(async |kit| {
        let kept = Seen::new();
        let react = |item| if item == '!' { panic!("a bug") } else { Outcome::Done };
        let (system, _, offered) = start(keeping(letters("a!bc"), &kept), react).await;
        kit.advance(secs(600)).await;
        assert_eq!(offered.take::<String>(), "a!!!bc");
        assert_eq!(kept.take::<Vec<_>>(), ["!: the listener kept panicking"]);
        assert_eq!(system.inspect().snapshot_of("app/scheduler").unwrap().restarts, 3);
    });
}

#[test]
fn a_stop_delivers_the_rest_of_a_batch_and_the_answer_to_a_call_under_way() {
    run(async |kit| {
        let scheduler = Scheduler::fair([
            ("batches", Producer::stream(stream::repeat(['b'; 5])).flatten()),
            ("slow", Producer::polled(async || sleep(secs(20)).map(|()| Some('s')).await)),
        ]);
        let (system, _, offered) =
            start(scheduler.finish_within(secs(25)), |_| Outcome::Done).await;
        kit.advance(ms(1500)).await;
        assert!(system.shutdown().await.unwrap().left.is_empty());
        assert_eq!(offered.take::<String>(), "bbbbbs");
    });
}

#[test]
fn what_a_stop_cannot_deliver_in_time_is_handed_over_and_reported() {
    run(async |kit| {
        let kept = Seen::new();
        let scheduler = Scheduler::fair([
            ("hung", Producer::polled(async || pending::<Option<char>>().await)),
            ("batches", Producer::stream(stream::repeat("abcdefg".chars())).flatten()),
        ]);
        let (system, _, offered) = start(keeping(scheduler, &kept), |_| Outcome::Done).await;
        kit.advance(ms(500)).await;
        let report = system.shutdown().await.unwrap().to_string();
        assert_eq!(report, "app/scheduler: undelivered items: 3; unanswered calls to producers: 1");
        assert_eq!(offered.take::<String>(), "abcde");
        assert_eq!(kept.take::<Vec<_>>().iter().map(|line| &line[..1]).collect::<String>(), "efg");
    });
}

struct Fragile;

#[service]
impl Fragile {
    pub fn break_down(&self) {
        panic!("a bug");
    }
}

#[test]
fn its_stream_takes_on_demand_outlives_a_restart_and_ends_with_what_was_taken() {
    run(async |kit| {
        let (sender, receiver) = mpsc::channel(8);
        "abcdef".chars().for_each(|letter| sender.try_send(letter).unwrap());
        let mut app = Supervisor::new("app").strategy(Strategy::OneForAll);
        let fragile = app.child("fragile", || Fragile);
        let scheduler = Scheduler::fair([("channel", Producer::channel(receiver))]);
        let (_, mut items) = app.child("scheduler", scheduler.deliver_to_stream());
        let system = app.start().await.unwrap();

        assert_eq!(take(&mut items, 2).await, "ab");
        fragile.break_down().await.unwrap_err();
        kit.advance(secs(60)).await;
        assert_eq!(sender.capacity(), 8 - 4);
        assert_eq!(take(&mut items, 1).await, "c");
        system.shutdown().await.unwrap();
        assert_eq!(items.collect::<String>().await, "def");
    });
}

#[test]
fn its_stream_ends_after_a_stop_that_ran_out_of_time() {
    run(async |kit| {
        let hung = Producer::polled(async || pending::<Option<char>>().await);
        let mut app = Supervisor::new("app");
        let (_, mut items) =
            app.child("scheduler", Scheduler::fair([("hung", hung)]).deliver_to_stream());
        let system = app.start().await.unwrap();
        assert_eq!(items.next().now_or_never(), None);
        kit.settle().await;
        system.spawner().stop("scheduler").await.unwrap();
        kit.advance(secs(60)).await;
        assert_eq!(items.next().now_or_never(), Some(None));
    });
}

#[test]
fn items_that_its_stream_is_dropped_with_are_handed_over() {
    run(async |kit| {
        let kept = Seen::new();
        let mut app = Supervisor::new("app");
        let (_, mut items) =
            app.child("scheduler", keeping(letters("abc"), &kept).deliver_to_stream());
        let system = app.start().await.unwrap();
        assert_eq!(take(&mut items, 1).await, "a");
        assert_eq!(items.next().now_or_never(), None);
        kit.settle().await;
        drop(items);
        assert_eq!(kept.take::<Vec<_>>(), ["b: its stream was dropped"]);
        let report = system.inspect().report("app/scheduler").await.unwrap();
        let counts = ["delivered", "undelivered"].map(|name| report.get(name));
        assert_eq!(counts, [Some(&Value::Count(1)); 2]);
    });
}

#[test]
fn a_listener_that_never_waits_leaves_room_for_messages_and_a_stop() {
    let mut app = Supervisor::new("app");
    let scheduler = Scheduler::fair([("a", endless('a'))]).deliver_to(async |_| Outcome::Done);
    let scheduler = app.child("scheduler", scheduler);
    let system = app.start().blocking().unwrap();
    assert_eq!(scheduler.producers().blocking().unwrap().len(), 1);
    assert!(system.shutdown().blocking().unwrap().left.is_empty());
}

#[test]
fn a_bad_setting_is_refused_at_start_with_the_path() {
    let mut app = Supervisor::new("app");
    let _ =
        app.child("scheduler", letters("a").producer("b", -3, endless('b')).deliver_to_stream());
    let problem = app.start().blocking().unwrap_err().to_string();
    assert!(
        problem.starts_with("app/scheduler: producer \"b\"") && problem.ends_with("-3.0"),
        "{problem}"
    );
}
