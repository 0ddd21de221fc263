//! Producers that are empty, slow, broken or finished.

use std::future::pending;
use std::task::Poll;

use callboard::prelude::*;
use callboard::priority::{Change, ChangeKind, Polled};
use callboard::testkit::run;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::{Seen, endless, script, take, tally};
use crate::time::{ms, secs};

fn alone<T: Send + 'static>(producer: Producer<T>) -> Scheduler<T> {
    Scheduler::new().producer("only", 1, producer).backoff(Backoff::new(ms(10), ms(80)).jitter(0.0))
}

#[test]
fn flatten_gives_each_element_and_takes_an_empty_batch_for_an_empty_poll() {
    run(async |kit| {
        let batches = [Some(vec!['A', 'B', 'C']), None, Some(vec![]), Some(vec!['D'])];
        let items = alone(script(batches.map(Polled::from)).flatten()).into_stream().unwrap();
        let timed: Vec<_> = items.map(|item| (item, kit.elapsed().as_millis())).collect().await;
        assert_eq!(timed, [('A', 0), ('B', 0), ('C', 0), ('D', 10 + 20)]);
    });
}

#[test]
fn flatten_weighs_elements_and_not_batches() {
    let batches = stream::iter([vec![], vec!['a'; 100]]).cycle();
    let both = Scheduler::fair([("a", Producer::stream(batches).flatten()), ("b", endless('b'))]);
    let [a, b] = tally(&take(&mut both.into_stream().unwrap(), 100).blocking(), ['a', 'b']);
    assert!(a.abs_diff(b) <= 2, "{a} against {b}");
}

#[test]
fn it_ends_when_all_producers_have() {
    let both =
        [("a", Producer::stream(stream::iter("aaa".chars()))), ("b", script([Polled::Item('b')]))];
    assert_eq!(take(&mut Scheduler::fair(both).into_stream().unwrap(), 100).blocking(), "abaa");
}

#[test]
fn nothing_is_taken_until_it_is_wanted() {
    run(async |kit| {
        let taken = Seen::new();
        let counted = Producer::stream(stream::iter(0..).inspect({
            let taken = taken.clone();
            move |n| taken.add(*n)
        }));
        let mut items = alone(counted).into_stream().unwrap();
        assert_eq!(items.next().await, Some(0));
        kit.advance(secs(60)).await;
        assert_eq!(taken.take::<Vec<_>>(), [0]);
    });
}

#[test]
fn an_empty_stream_is_left_alone_until_it_signals_and_is_then_served_at_once() {
    run(async |kit| {
        let ((sender, mut receiver), polls) = (mpsc::channel(1), Seen::new());
        let mut count = polls.adder();
        let counted = stream::poll_fn(move |task| {
            count(());
            receiver.poll_recv(task)
        });
        tokio::spawn(async move { sleep(secs(3600)).then(|()| sender.send('a')).await });
        assert_eq!(alone(Producer::stream(counted)).into_stream().unwrap().next().await, Some('a'));
        assert_eq!((kit.elapsed(), polls.take::<Vec<_>>().len()), (secs(3600), 2));
    });
}

#[test]
fn an_empty_polled_producer_is_backed_off_and_an_item_resets_that() {
    run(async |kit| {
        let answers =
            "-----a-b".chars().map(|answer| Polled::from((answer != '-').then_some(answer)));
        let items = alone(script(answers)).into_stream().unwrap();
        let times: Vec<_> = items.map(|_| kit.elapsed().as_millis()).collect().await;
        assert_eq!(times, [10 + 20 + 40 + 80 + 80, 230 + 10]);
    });
}

#[test]
fn many_empty_producers_cost_a_bounded_number_of_polls_for_each_item() {
    run(async |_| {
        let polls = Seen::new();
        let mut items = alone(endless('a')).into_stream().unwrap();
        for n in 0..2000 {
            let polls = polls.clone();
            let empty = Producer::polled(async move || {
                polls.add(());
                None
            });
            items.add(&n.to_string(), 1, empty).unwrap();
        }
        take(&mut items, 100).await;
        assert!(polls.take::<Vec<_>>().len() <= 2000 + 4 * 100);
    });
}

struct Letters(char);

#[service]
impl Letters {
    pub fn pop(&mut self) -> Option<char> {
        Some(self.0)
    }
}

#[test]
fn actors_get_their_shares_although_each_answer_takes_a_moment() {
    run(async |_| {
        let (mut app, mut scheduler) = (Supervisor::new("app"), Scheduler::new());
        for (name, shares) in [('a', 70), ('b', 20), ('c', 10)] {
            let letters = app.child(name, move || Letters(name));
            let producer = Producer::polled(async move || letters.pop().await);
            scheduler = scheduler.producer(name, shares, producer);
        }
        let _system = app.start().await.unwrap();
        let dealt = take(&mut scheduler.into_stream().unwrap(), 1000).await;
        assert_eq!(tally(&dealt, ['a', 'b', 'c']), [700, 200, 100]);
    });
}

#[test]
fn full_channels_get_their_shares_and_ranks_exactly() {
    run(async |_| {
        let full = |letter| {
            let (sender, receiver) = mpsc::channel(1000);
            (0..1000).for_each(|_| sender.try_send(letter).unwrap());
            Producer::channel(receiver)
        };
        let scheduler = Scheduler::new().producer("a", 9, full('a')).producer("b", 1, full('b'));
        let scheduler = scheduler.producer("low", Priority::rank(-1), endless('l'));
        let dealt = take(&mut scheduler.into_stream().unwrap(), 1000).await;
        assert_eq!(tally(&dealt, ['a', 'b', 'l']), [900, 100, 0]);
    });
}

#[test]
fn slow_and_hung_producers_hold_up_no_other() {
    run(async |kit| {
        let slow = Producer::polled(async || sleep(ms(50)).map(|()| Some('s')).await);
        let mut items = alone(endless('a')).producer("slow", 1000, slow).into_stream().unwrap();
        for n in 0..100 {
            let hung = Producer::polled(async || pending::<Option<char>>().await);
            items.add(&n.to_string(), 1000, hung).unwrap();
        }
        assert_eq!(take(&mut items, 1000).await, "a".repeat(1000));
        assert_eq!(kit.elapsed(), ms(1));
        // Known to be slow, it is not waited for again.
        kit.advance(ms(49)).await;
        assert_eq!(take(&mut items, 4).await, "saaa");
        assert_eq!(kit.elapsed(), ms(50));
    });
}

#[test]
fn failures_and_panics_are_reported_and_hold_up_no_other() {
    run(async |kit| {
        let changes = Seen::<Change>::new();
        let failing = script([Polled::Failed("no route".into()), Polled::Item('f')]);
        let erring = Producer::try_stream(stream::iter([Err("bad frame"), Ok('e')]));
        let panicking = Producer::polled::<_, _, Option<char>>(async || panic!("a bug"));
        let broken =
            Producer::stream(stream::poll_fn(|_| -> Poll<Option<char>> { panic!("a crash") }));
        let others = [
            ("failing", failing),
            ("erring", erring),
            ("panicking", panicking),
            ("broken", broken),
        ];
        let scheduler = others
            .into_iter()
            .fold(alone(endless('a')), |all, (name, one)| all.producer(name, 1, one));
        let mut items = scheduler.on_change(changes.adder()).into_stream().unwrap();
        let reported = || {
            let brief = |change: Change| match change.kind {
                ChangeKind::Failed(why) => format!("{} {why}", change.producer),
                other => format!("{} {other:?}", change.producer),
            };
            changes.take::<Vec<_>>().into_iter().map(brief).collect::<Vec<_>>()
        };

        assert_eq!((take(&mut items, 100).await, kit.elapsed()), ("a".repeat(100), ms(0)));
        let again = "panicking panicked: a bug";
        let first = [
            "failing no route",
            "erring bad frame",
            again,
            "broken panicked: a crash",
            "broken Ended",
        ];
        assert_eq!(reported(), first);
        assert_eq!(items.producers().filter(|producer| producer.failure.is_some()).count(), 3);

        kit.advance(ms(10)).await;
        assert_eq!(tally(&take(&mut items, 100).await, ['f', 'e']), [1, 1]);
        assert!(reported().contains(&again.into()));
    });
}

#[test]
fn closing_gives_all_that_was_taken_and_takes_no_more() {
    run(async |_| {
        let (sender, receiver) = mpsc::channel(8);
        "ccc".chars().for_each(|letter| sender.try_send(letter).unwrap());
        let mut items = Scheduler::fair([
            ("slow", Producer::polled(async || sleep(secs(1)).map(|()| Some('s')).await)),
            ("batches", Producer::stream(stream::repeat(['b'; 5])).flatten()),
            ("channel", Producer::channel(receiver)),
            ("endless", endless('e')),
        ])
        .into_stream()
        .unwrap();
        assert_eq!(take(&mut items, 1).await, "b");
        items.close();
        assert!(sender.try_send('x').is_err());
        assert_eq!(tally(&take(&mut items, 100).await, ['s', 'b', 'c', 'e']), [1, 4, 3, 0]);
    });
}

#[test]
fn a_dropped_wait_loses_no_item() {
    run(async |_| {
        let mut count = 0;
        let numbers = stream::repeat(()).then(move |()| {
            count += 1;
            sleep(ms(35)).map(move |()| count)
        });
        let (mut items, mut got) =
            (alone(Producer::stream(numbers)).into_stream().unwrap(), vec![]);
        while got.len() < 3 {
            got.extend(timeout(ms(10), items.next()).await.ok().flatten());
        }
        assert_eq!(got, [1, 2, 3]);
    });
}

#[test]
fn no_signal_from_another_thread_is_lost() {
    let mut scheduler = Scheduler::new();
    for thread in 0..4_u64 {
        let (sender, receiver) = mpsc::channel(2);
        scheduler = scheduler.producer(thread.to_string(), 1, Producer::channel(receiver));
        std::thread::spawn(move || {
            (0..2000).try_for_each(|n| sender.blocking_send(thread * 2000 + n))
        });
    }
    let mut all: Vec<_> = scheduler.into_stream().unwrap().collect().blocking();
    all.sort_unstable();
    assert!(all.into_iter().eq(0..8000));
}
