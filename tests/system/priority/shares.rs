//! Who gets how many turns.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use callboard::prelude::*;
use callboard::priority::{Change, ChangeKind, Order};
use callboard::testkit::run;
use futures_util::{StreamExt, stream};

use super::{Seen, endless, take, tally};

fn weighted(shares: [f64; 3]) -> Scheduler<char> {
    let producers = "abc".chars().zip(shares);
    producers
        .fold(Scheduler::new(), |all, (name, shares)| all.producer(name, shares, endless(name)))
}

fn first(count: usize, scheduler: Scheduler<char>) -> String {
    take(&mut scheduler.into_stream().unwrap(), count).blocking()
}

#[test]
fn shares_give_their_part_of_every_hundred_turns() {
    let dealt = first(1000, weighted([10.0, 75.0, 15.0]));
    for hundred in dealt.as_bytes().chunks(100) {
        assert_eq!(tally(str::from_utf8(hundred).unwrap(), ['a', 'b', 'c']), [10, 75, 15]);
    }
}

#[test]
fn shares_are_relative() {
    for scale in [1.0, 0.001, 1e7] {
        let dealt = first(900, weighted([70.0, 15.0, 5.0].map(|shares| shares * scale)));
        assert_eq!(tally(&dealt, ['a', 'b', 'c']), [700, 150, 50]);
    }
}

#[test]
fn fair_gives_each_the_same() {
    let dealt = first(100, Scheduler::fair("abcd".chars().map(|name| (name, endless(name)))));
    assert_eq!(tally(&dealt, ['a', 'b', 'c', 'd']), [25; 4]);
}

#[test]
fn round_robin_goes_in_the_order_given_whatever_the_shares() {
    assert_eq!(first(6, weighted([1.0, 50.0, 7.0]).order(Order::RoundRobin)), "abcabc");
}

#[test]
fn random_order_follows_the_shares_and_repeats_with_its_seed() {
    let draw = |seed| first(20_000, weighted([10.0, 75.0, 15.0]).order(Order::Random { seed }));
    let dealt = draw(1);
    for (got, expected) in tally(&dealt, ['a', 'b', 'c']).into_iter().zip([2000, 15_000, 3000]) {
        assert!(got.abs_diff(expected) < 250, "{got} turns instead of about {expected}");
    }
    // Independent draws give `a` twice in a row once in a hundred.
    let repeats = dealt.as_bytes().windows(2).filter(|pair| pair == b"aa").count();
    assert!((140..260).contains(&repeats), "{repeats}");
    assert!(dealt == draw(1) && dealt != draw(2));
}

#[test]
fn a_lower_rank_waits_until_the_higher_ones_have_nothing() {
    let some = |letter, count| Producer::stream(stream::repeat(letter).take(count));
    let scheduler = Scheduler::new()
        .producer("idle", 0, some('z', 2))
        .producer("low", 1000, some('l', 2))
        .producer("a", Priority::shares(2).ranked(1), some('a', 4))
        .producer("b", Priority::rank(1), some('b', 2));
    assert_eq!(first(100, scheduler), "abaaballzz");
}

#[test]
fn an_empty_polled_producer_of_high_rank_is_asked_before_each_lower_item() {
    run(async |_| {
        let polls = Seen::new();
        let high = polls.clone();
        let high = Producer::polled(async move || {
            high.add(());
            None
        });
        let scheduler = Scheduler::new().producer("low", 1, endless('l')).producer(
            "high",
            Priority::rank(1),
            high,
        );
        assert_eq!(take(&mut scheduler.into_stream().unwrap(), 5).await, "lllll");
        assert_eq!(polls.take::<Vec<_>>().len(), 5);
    });
}

/// Producers `a`, `b` and `c` with 15, 15 and 70 shares, where `c` has items only while `full`.
fn with_penalty(penalty: u32, polls: &Seen<char>, full: &Arc<AtomicBool>) -> Scheduler<char> {
    let counted = |name| {
        let (polls, full) = (polls.clone(), full.clone());
        Producer::polled(async move || {
            polls.add(name);
            (name != 'c' || full.load(Ordering::SeqCst)).then_some(name)
        })
    };
    let scheduler =
        Scheduler::new().producer("a", 15, counted('a')).producer("b", 15, counted('b'));
    scheduler.producer("c", Priority::shares(70).penalty(penalty), counted('c'))
}

#[test]
fn a_penalty_is_taken_once_and_lifted_by_the_next_item_and_both_are_reported() {
    run(async |_| {
        let (polls, changes, full) = (Seen::new(), Seen::new(), Arc::default());
        let scheduler = with_penalty(40, &polls, &full).on_change(changes.adder());
        let mut items = scheduler.into_stream().unwrap();
        let reported = || {
            let brief = |change: Change| (change.producer.to_string(), change.kind, change.shares);
            changes.take::<Vec<_>>().into_iter().map(brief).collect::<Vec<_>>()
        };

        take(&mut items, 10).await;
        assert_eq!(reported(), [("c".into(), ChangeKind::Penalised, 30.0)]);
        polls.take::<String>();
        take(&mut items, 500).await;
        assert_eq!(tally(&polls.take::<String>(), ['a', 'b', 'c']), [250, 250, 500]);
        assert_eq!(reported(), []);

        full.store(true, Ordering::SeqCst);
        take(&mut items, 10).await;
        assert_eq!(reported(), [("c".into(), ChangeKind::Restored, 70.0)]);
        assert_eq!(tally(&take(&mut items, 1000).await, ['a', 'b', 'c']), [150, 150, 700]);
    });
}

#[test]
fn a_penalty_of_all_the_shares_does_not_starve_the_producer() {
    run(async |_| {
        let full = Arc::default();
        let mut items = with_penalty(70, &Seen::new(), &full).into_stream().unwrap();
        take(&mut items, 10).await;
        full.store(true, Ordering::SeqCst);
        assert!(take(&mut items, 50).await.contains('c'));
    });
}

#[test]
fn producers_are_added_reweighted_and_removed_while_it_runs() {
    let changes = Seen::<Change>::new();
    let mut items = weighted([1.0; 3]).on_change(changes.adder()).into_stream().unwrap();
    take(&mut items, 3000).blocking();
    items.add("d", 3, endless('d')).unwrap();
    assert_eq!(tally(&take(&mut items, 60).blocking(), ['a', 'b', 'c', 'd']), [10, 10, 10, 30]);
    items.reweight("a", 5).unwrap();
    assert!(items.remove("b") && !items.remove("b"));
    let [a, b, c, d] = tally(&take(&mut items, 900).blocking(), ['a', 'b', 'c', 'd']);
    assert!(a.abs_diff(500) < 4 && b == 0 && c.abs_diff(100) < 2 && d.abs_diff(300) < 4);
    let kinds: Vec<_> = changes.take::<Vec<_>>().into_iter().map(|change| change.kind).collect();
    assert_eq!(kinds, [ChangeKind::Added, ChangeKind::Reweighted, ChangeKind::Ended]);
}

#[test]
fn reweighting_at_every_turn_starves_nobody() {
    let mut items = weighted([1.0, 20.0, 20.0]).into_stream().unwrap();
    let mut turns = 0;
    for round in 0..400 {
        items.reweight("a", 1 + round % 2).unwrap();
        turns += take(&mut items, 1).blocking().matches('a').count();
    }
    assert!((12..=17).contains(&turns), "{turns}");
}

#[test]
fn bad_shares_are_refused_with_the_value_named() {
    let problem = |scheduler: Scheduler<char>| scheduler.into_stream().unwrap_err().to_string();
    for (shares, shown) in
        [(-1.0, "-1.0"), (f64::NAN, "NaN"), (f64::INFINITY, "inf"), (1e-9, "1e-9")]
    {
        let problem = problem(weighted([1.0, shares, 1.0]));
        assert!(
            problem.starts_with("producer \"b\": shares") && problem.ends_with(shown),
            "{problem}"
        );
    }
    assert!(problem(weighted([0.0; 3])).contains("got 0 for all"));
    for penalty in [-1.0, 6.0, f64::NAN] {
        let one =
            Scheduler::new().producer("a", Priority::shares(5).penalty(penalty), endless('a'));
        assert!(problem(one).ends_with(&format!("got {penalty:?}")));
    }
    assert!(problem(weighted([1.0; 3]).producer("a", 1, endless('a'))).contains("already"));

    let mut items = weighted([1.0, 0.0, 0.0]).into_stream().unwrap();
    assert!(items.reweight("a", 0).is_err() && items.reweight("a", -2).is_err());
    assert!(items.reweight("x", 1).is_err());
    assert_eq!(take(&mut items, 3).blocking(), "aaa");
}

#[test]
fn a_crowd_that_is_reweighted_gets_its_new_shares() {
    let mut crowd =
        Scheduler::fair((0..2000).map(|n| (n.to_string(), Producer::stream(stream::repeat(n)))))
            .into_stream()
            .unwrap();
    crowd.by_ref().take(700).count().blocking();
    (0..1000).for_each(|n| crowd.reweight(&n.to_string(), 3).unwrap());
    let mut turns = [0_u32; 2000];
    for n in crowd.take(10 * 4000).collect::<Vec<usize>>().blocking() {
        turns[n] += 1;
    }
    assert!(turns[..1000].iter().all(|count| count.abs_diff(30) <= 1));
    assert!(turns[1000..].iter().all(|count| count.abs_diff(10) <= 1));
}
