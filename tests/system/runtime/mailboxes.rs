//! Capacity, and the line of senders that wait for room.

use callboard::testkit::Probe;
use callboard::{CallErrorKind, Refusal};
use futures_util::FutureExt;
use futures_util::future::join_all;

use super::support::*;

/// A probe whose mailbox holds the numbers below 1,024, which fill it.
fn full_probe() -> (Probe<Handle<u32>>, Handle<u32>) {
    let probe = Probe::<Handle<u32>>::new();
    let handle = probe.handle();
    handle.tell_all(0..1024).try_now().unwrap();
    (probe, handle)
}

fn newcomers(probe: &mut Probe<Handle<u32>>) -> Vec<u32> {
    std::iter::from_fn(|| probe.try_next()).filter(|n| *n >= 1024).collect()
}

#[test]
fn a_stalled_actor_holds_exactly_its_capacity_however_many_handles_flood_it() {
    run(async |kit| {
        let (system, worker, _) = solo(|child| child.capacity(5)).await;
        worker.tell().hang().await.unwrap();
        kit.settle().await;
        let sent = (0..10_000).filter(|n| worker.clone().tell().note(*n).try_now().is_ok());
        assert_eq!(sent.count(), 5);
        assert_eq!(snapshot(&system, "app/w").depth, 5);
        let error = worker.add(1).unless_full().await.unwrap_err();
        assert_eq!(error.kind, CallErrorKind::Refused(Refusal::Full));
    });
}

#[test]
fn a_refused_message_is_handed_back_with_the_reason() {
    run(async |kit| {
        let (probe, handle) = full_probe();
        let full = handle.tell(1).try_now().unwrap_err();
        assert_eq!((full.refusal, full.message), (Refusal::Full, 1));
        let late = handle.tell(2).await.unwrap_err();
        assert_eq!((late.refusal, late.message, kit.elapsed()), (Refusal::TimedOut, 2, secs(30)));
        let (closed, ()) = tokio::join!(biased; handle.tell(3), async { drop(probe) });
        let closed = closed.unwrap_err();
        assert_eq!((closed.refusal, closed.message), (Refusal::Closed, 3));
    });
}

#[test]
fn waiting_senders_are_served_in_the_order_they_came() {
    run(async |kit| {
        let (_system, worker, journal) = solo(|child| child.capacity(1)).await;
        worker.tell().nap(secs(1)).await.unwrap();
        let mut senders = Vec::new();
        for n in 0..50 {
            let worker = worker.clone();
            senders.push(tokio::spawn(async move { worker.note(n).await.unwrap() }));
            kit.settle().await;
        }
        join_all(senders).await;
        assert_eq!(journal.notes(), Vec::from_iter(0..50));
    });
}

#[test]
fn a_newcomer_cannot_take_the_room_of_a_waiting_sender() {
    run(async |_| {
        let (mut probe, handle) = full_probe();
        let mut waiting = handle.tell(2000);
        assert!((&mut waiting).now_or_never().is_none());
        probe.next().await;
        assert_eq!(handle.tell(2001).try_now().unwrap_err().refusal, Refusal::Full);
        waiting.await.unwrap();
        assert_eq!(newcomers(&mut probe), [2000]);
    });
}

#[test]
fn a_dropped_send_sends_nothing_and_passes_its_place_on() {
    for had_been_given_room in [false, true] {
        run(async |_| {
            let (mut probe, handle) = full_probe();
            let (mut first, mut second) = (handle.tell(2000), handle.tell(2001));
            assert!((&mut first).now_or_never().is_none());
            assert!((&mut second).now_or_never().is_none());
            if had_been_given_room {
                probe.next().await;
                drop(first);
            } else {
                drop(first);
                probe.next().await;
            }
            second.await.unwrap();
            assert_eq!(newcomers(&mut probe), [2001]);
            handle.tell_all(0..1024).try_now().expect("no place was lost");
        });
    }
}

#[test]
fn room_is_shared_while_a_handler_waits() {
    run(async |kit| {
        let (_system, worker, _) = solo(|child| child.capacity(1)).await;
        worker.tell().hang().try_now().unwrap();
        worker.tell().note(1).await.unwrap();
        assert_eq!(kit.elapsed(), secs(0));
    });
}

#[test]
fn a_bulk_send_larger_than_the_mailbox_arrives_in_order() {
    run(async |_| {
        let (system, worker, journal) = solo(|child| child.capacity(7)).await;
        worker.tell_all((0..500).map(WorkerMessage::note)).await.unwrap();
        system.shutdown().await.unwrap();
        assert_eq!(journal.notes(), Vec::from_iter(0..500));
    });
}

#[test]
fn a_bulk_send_hands_back_the_unsent_rest() {
    run(async |kit| {
        let (mut probe, handle) = full_probe();
        probe.next().await;
        let error = handle.tell_all(2000..2004).try_now().unwrap_err();
        assert_eq!((error.refusal, &*error.message), (Refusal::Full, &[2001, 2002, 2003][..]));
        probe.next().await;
        let error = handle.tell_all(error.message).timeout(secs(2)).await.unwrap_err();
        assert_eq!((error.refusal, &*error.message), (Refusal::TimedOut, &[2002, 2003][..]));
        assert_eq!(kit.elapsed(), secs(2));
        assert_eq!(newcomers(&mut probe), [2000, 2001]);
    });
}

struct Flooder;

#[service]
impl Flooder {
    pub async fn flood(&mut self, peer: FlooderHandle) -> Result<(), Refusal> {
        let flood = peer.tell_all((0..100).map(|_| FlooderMessage::ignore()));
        flood.await.map_err(|error| error.refusal)
    }

    pub fn ignore(&self) {}
}

#[test]
fn a_cycle_of_full_mailboxes_ends_in_an_error() {
    run(async |_| {
        let mut app = Supervisor::new("app");
        let [a, b] = ["a", "b"].map(|name| app.child(name, Child::new(|| Flooder).capacity(2)));
        let system = app.start().await.unwrap();
        let floods = [a.flood(b.clone()).no_timeout(), b.flood(a.clone()).no_timeout()];
        assert!(join_all(floods).await.contains(&Ok(Err(Refusal::TimedOut))));
        system.shutdown().await.unwrap();
    });
}

#[test]
fn order_holds_per_sender_across_threads_through_a_small_mailbox() {
    let (system, worker, journal) = solo(|child| child.capacity(3)).blocking();
    std::thread::scope(|threads| {
        for sender in 0..4 {
            let worker = &worker;
            threads.spawn(move || {
                for n in (sender * 1000..sender * 1000 + 999).step_by(3) {
                    worker.tell_all([n, n + 1].map(WorkerMessage::note)).blocking().unwrap();
                    worker.tell().note(n + 2).blocking().unwrap();
                }
            });
        }
    });
    system.shutdown().blocking().unwrap();
    let mut notes = journal.notes();
    notes.sort_by_key(|n| n / 1000);
    assert_eq!(notes, Vec::from_iter((0..4000).filter(|n| n % 1000 != 999)));
}
