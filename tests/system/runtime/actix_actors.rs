//! Existing actix actors under a supervisor, and handles as recipients.

use actix::{ActorContext, Addr, AsyncContext, Handler, MailboxError, Message};
use callboard::actix::{recipient, supervise};

use super::support::*;

struct Legacy {
    total: u32,
    journal: Journal,
}

impl actix::Actor for Legacy {
    type Context = actix::Context<Self>;

    fn started(&mut self, _: &mut Self::Context) {
        self.journal.write("legacy started");
    }

    fn stopped(&mut self, _: &mut Self::Context) {
        self.journal.write("legacy stopped");
    }
}

#[derive(Message)]
#[rtype(u32)]
enum Order {
    Add(u32),
    AddToSelf(u32),
    Pause,
    Crash,
    Stop,
}

impl Handler<Order> for Legacy {
    type Result = u32;

    fn handle(&mut self, order: Order, context: &mut Self::Context) -> u32 {
        match order {
            Order::Add(n) => {
                self.journal.write(format!("legacy note {n}"));
                self.total += n;
            }
            Order::AddToSelf(n) => context.address().do_send(Order::Add(n)),
            Order::Pause => context.wait(actix::fut::wrap_future(sleep(secs(1)))),
            Order::Crash => panic!("legacy crash"),
            Order::Stop => context.stop(),
        }
        self.total
    }
}

async fn start(backoff: std::time::Duration) -> (System, Addr<Legacy>, Journal) {
    let journal = Journal::default();
    let kept = journal.clone();
    let mut app = Supervisor::new("app").restarts(restarts_after(5, backoff));
    let legacy =
        app.child("legacy", supervise(move |_| Legacy { total: 0, journal: kept.clone() }));
    (app.start().await.unwrap(), legacy, journal)
}

#[test]
fn the_address_and_its_queue_outlive_a_panic_and_a_stop() {
    run(async |_| {
        let (system, legacy, journal) = start(ms(1)).await;
        assert_eq!(journal.lives(), ["legacy started"]);
        legacy.do_send(Order::Add(5));
        let (crash, behind) = (legacy.send(Order::Crash), legacy.send(Order::Add(1)));
        assert_eq!((crash.await, behind.await), (Err(MailboxError::Closed), Ok(1)));
        assert_eq!(journal.lives(), ["legacy started"], "no stop hook runs on broken state");
        legacy.do_send(Order::Stop);
        assert_eq!(legacy.send(Order::AddToSelf(2)).await, Ok(0));
        assert_eq!(legacy.send(Order::Add(0)).await, Ok(2));
        system.shutdown().await.unwrap();
        assert_eq!(journal.lives(), ["legacy stopped", "legacy started", "legacy stopped"]);
        assert!(!legacy.connected());
    });
}

#[test]
fn shutdown_handles_all_that_is_queued_with_no_address_left() {
    run(async |_| {
        let (system, legacy, journal) = start(ms(1)).await;
        legacy.do_send(Order::Pause);
        (0..1000).for_each(|n| legacy.do_send(Order::Add(n)));
        drop(legacy);
        system.shutdown().await.unwrap();
        assert_eq!(journal.notes(), Vec::from_iter(0..1000));
    });
}

#[test]
fn an_actix_actor_in_backoff_is_started_to_drain() {
    run(async |kit| {
        let (system, legacy, journal) = start(secs(60)).await;
        legacy.do_send(Order::Crash);
        legacy.do_send(Order::Add(1));
        kit.settle().await;
        system.shutdown().await.unwrap();
        assert_eq!(journal.notes(), [1]);
    });
}

#[test]
fn panics_during_its_drain_lose_only_those_messages() {
    run(async |_| {
        let (system, legacy, journal) = start(ms(1)).await;
        for order in [Order::Pause, Order::Crash, Order::Add(1), Order::Crash, Order::Add(2)] {
            legacy.do_send(order);
        }
        let error = system.shutdown().await.unwrap_err();
        assert_eq!(error.to_string(), "app/legacy: panicked: legacy crash");
        assert_eq!(journal.notes(), [1, 2]);
    });
}

#[test]
fn a_recipient_forwards_in_order_and_brings_the_answer_back() {
    #[derive(Message)]
    #[rtype("bool")]
    struct Note(u32);

    run(async |_| {
        let (system, worker, journal) = solo(|child| child.capacity(1)).await;
        let recipient = recipient(async move |Note(n)| worker.note(n).await.is_ok());
        (0..100).for_each(|n| recipient.do_send(Note(n)));
        assert_eq!(recipient.send(Note(100)).await, Ok(true));
        assert_eq!(journal.notes(), Vec::from_iter(0..=100));
        system.shutdown().await.unwrap();
        assert_eq!(recipient.send(Note(0)).await, Ok(false));
    });
}

#[test]
fn a_dropped_recipient_still_forwards_all_that_it_was_sent() {
    #[derive(Message)]
    #[rtype("()")]
    struct Note(u32);

    run(async |kit| {
        let (_system, worker, journal) = solo(|child| child).await;
        let recipient = recipient(async move |Note(n)| worker.tell().note(n).await.unwrap());
        (0..1000).for_each(|n| recipient.do_send(Note(n)));
        drop(recipient);
        kit.advance(secs(1)).await;
        assert_eq!(journal.notes(), Vec::from_iter(0..1000));
    });
}
