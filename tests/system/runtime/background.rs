//! Work, timers and streams that an actor owns.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::{StreamExt, stream};
use tokio::sync::oneshot;

use super::support::*;

/// Starts work that adds `n` after `seconds`.
async fn add_later(worker: &WorkerHandle, seconds: u64, n: u32) {
    let start = worker.with(move |_, cx| {
        cx.spawn(sleep(secs(seconds)), async move |worker, (), _| {
            worker.total += n;
            worker.write("job");
        });
    });
    start.await;
}

#[test]
fn background_work_leaves_the_actor_free_and_returns_to_it() {
    run(async |kit| {
        let (_system, worker, _) = solo(|child| child).await;
        add_later(&worker, 2, 10).await;
        assert_eq!(worker.add(1).await, Ok(1));
        kit.advance(secs(2)).await;
        assert_eq!(worker.add(0).await, Ok(11));
    });
}

#[test]
fn work_goes_on_while_a_handler_waits_and_its_closure_runs_after_it() {
    run(async |kit| {
        let (_system, worker, journal) = solo(|child| child).await;
        let (done, is_done) = oneshot::channel();
        let work = async {
            sleep(secs(1)).await;
            done.send(()).unwrap();
        };
        worker.with(|_, cx| drop(cx.spawn(work, async |w, (), _| w.write("job")))).await;
        worker.tell_all([WorkerMessage::nap(secs(5)), WorkerMessage::note(1)]).await.unwrap();
        is_done.await.unwrap();
        assert_eq!(kit.elapsed(), secs(1));
        kit.advance(secs(3)).await;
        assert!(journal.take(&["job"]).is_empty());
        kit.advance(secs(1)).await;
        assert_eq!(journal.take(&["job", "note"]), ["w job", "w note 1"]);
    });
}

#[test]
fn timers_and_results_of_an_earlier_incarnation_are_discarded() {
    run(async |kit| {
        let (_system, worker, _) = solo(|child| child).await;
        add_later(&worker, 1, 1).await;
        add_later(&worker, 3, 10).await;
        worker.with(|_, cx| drop(cx.every(secs(1), async |w, _| w.total += 100))).await;
        worker.crash_after(secs(2)).await.unwrap_err();
        kit.advance(secs(10)).await;
        assert_eq!(worker.add(0).await, Ok(0));
    });
}

#[test]
fn a_periodic_timer_keeps_its_pace_and_does_not_make_up_missed_ticks() {
    run(async |kit| {
        let (_system, worker, _) = solo(|child| child).await;
        worker.with(|_, cx| drop(cx.every(secs(1), async |w, _| w.total += 1))).await;
        kit.advance(secs(10)).await;
        assert_eq!(worker.add(0).await, Ok(10));
        worker.nap(secs(20)).await.unwrap();
        kit.settle().await;
        assert_eq!(worker.add(0).await, Ok(11), "one tick for all that were missed");
        kit.advance(secs(1)).await;
        assert_eq!(worker.add(0).await, Ok(12));
    });
}

#[test]
fn a_cancelled_timer_does_not_fire_even_if_it_is_due() {
    run(async |kit| {
        let (_system, worker, _) = solo(|child| child).await;
        let set = worker.with(|_, cx| {
            let due = cx.after(secs(2), async |w, _| w.total += 1);
            let periodic = cx.every(secs(3), async |w, _| w.total += 10);
            cx.after(secs(1), async move |_, _| [due, periodic].iter().for_each(|t| t.cancel()));
        });
        set.await;
        worker.nap(secs(5)).await.unwrap();
        kit.advance(secs(10)).await;
        assert_eq!(worker.add(0).await, Ok(0));
    });
}

#[test]
fn a_stream_is_read_in_order_on_demand_and_its_end_does_not_stop_the_actor() {
    run(async |kit| {
        let (system, worker, journal) = solo(|child| child).await;
        let pulled = Arc::new(AtomicU32::new(0));
        let counter = pulled.clone();
        let items = stream::repeat_with(move || counter.fetch_add(1, Ordering::Relaxed)).take(3);
        let each = async |worker: &mut Worker, item: Option<u32>, _: &mut Context<Worker>| {
            worker.write(&format!("note {}", item.unwrap_or(99)));
            sleep(secs(2)).await;
        };
        worker.with(move |_, cx| drop(cx.stream(items, each))).await;
        kit.advance(secs(3)).await;
        assert_eq!(pulled.load(Ordering::Relaxed), 2);
        kit.advance(secs(10)).await;
        assert_eq!(journal.notes(), [0, 1, 2, 99]);
        assert_eq!((worker.add(1).await, snapshot(&system, "app/w").restarts), (Ok(1), 0));
    });
}

#[test]
fn a_stream_is_dropped_with_its_incarnation() {
    for exit in [WorkerMessage::quit(), WorkerMessage::crash()] {
        run(async |kit| {
            let (_system, worker, _) = solo(|child| child).await;
            let (sender, receiver) = oneshot::channel::<()>();
            worker.with(|_, cx| drop(cx.stream(stream::once(receiver), async |_, _, _| {}))).await;
            assert!(!sender.is_closed());
            worker.raw().tell(exit).await.unwrap();
            kit.settle().await;
            assert!(sender.is_closed());
        });
    }
}

#[test]
fn an_endless_stream_starves_neither_the_mailbox_nor_the_stop() {
    run(async |_| {
        let (system, worker, _) = solo(|child| child).await;
        let count = async |w: &mut Worker, _: Option<()>, _: &mut Context<Worker>| w.total += 1;
        worker.with(move |_, cx| drop(cx.stream(stream::repeat(()), count))).await;
        while worker.add(0).await.unwrap() < 100 {}
        system.shutdown().await.unwrap();
    });
}

#[test]
fn a_stop_waits_for_work_and_not_for_timers() {
    run(async |kit| {
        let (system, worker, journal) = solo(|child| child).await;
        add_later(&worker, 2, 1).await;
        let set = worker.with(|_, cx| {
            cx.after(secs(1), async |w, _| w.write("timer"));
            cx.when(sleep(secs(4)), async |w, (), _| w.write("timer"));
        });
        set.await;
        system.shutdown().await.unwrap();
        assert_eq!(kit.elapsed(), secs(2));
        let seen = journal.take(&["stopping", "job", "timer", "stopped"]);
        assert_eq!(seen, ["w stopping", "w job", "w stopped"]);
    });
}

#[test]
fn at_the_background_limit_messages_wait_for_a_job_to_end() {
    run(async |kit| {
        let (_system, worker, _) = solo(|child| child.background_limit(2)).await;
        add_later(&worker, 3, 1).await;
        add_later(&worker, 5, 10).await;
        assert_eq!((worker.add(0).await, kit.elapsed()), (Ok(1), secs(3)));
    });
}

#[test]
fn timers_at_the_background_limit_do_not_hold_up_a_drain() {
    run(async |_| {
        let (system, worker, journal) = solo(|child| child.background_limit(1)).await;
        worker.with(|_, cx| drop(cx.after(secs(1000), async |_, _| {}))).await;
        worker.tell().note(1).await.unwrap();
        system.shutdown().await.unwrap();
        assert_eq!(journal.notes(), [1]);
    });
}

#[test]
fn the_background_limit_holds_up_neither_the_end_of_a_batch_nor_a_closed_mailbox() {
    #[derive(Default)]
    struct Grouper(Vec<tokio::sync::oneshot::Sender<()>>);

    #[service]
    impl Grouper {
        pub fn join(&mut self, reply: Reply<()>, cx: &mut Context<Self>) {
            let (flushed, is_flushed) = tokio::sync::oneshot::channel();
            self.0.push(flushed);
            cx.spawn(is_flushed, async |_, _, _| reply.send(()));
        }

        pub fn set_timer(&mut self, cx: &mut Context<Self>) {
            cx.after(secs(3600), async |_, _| {});
        }

        #[hook]
        fn emptied(&mut self) {
            self.0.clear();
        }
    }

    run(async |kit| {
        let mut app = Supervisor::new("app");
        let grouper = app.child("grouper", Child::new(Grouper::default).background_limit(2));
        let _system = app.start().await.unwrap();
        assert_eq!(callboard::call_all([grouper.join(), grouper.join()]).await, [Ok(()), Ok(())]);
        grouper.tell_all([(); 3].map(|()| GrouperMessage::set_timer())).await.unwrap();
        kit.settle().await;
        grouper.close();
        grouper.monitor().ended().await;
        assert_eq!(kit.elapsed(), secs(0));
    });
}
