//! Answers, timeouts, and what an error says about whether the call ran.

use callboard::{CallErrorKind, Refusal, call_all};
use futures_util::future::join_all;

use super::support::*;

#[test]
fn a_call_times_out_after_30_seconds_unless_told_otherwise() {
    run(async |kit| {
        let (_system, worker, _) = solo(|child| child).await;
        let error = worker.nap(secs(100)).await.unwrap_err();
        assert_eq!((error.kind, kit.elapsed()), (CallErrorKind::TimedOut, secs(30)));
        assert!(!error.never_ran());
        worker.add(1).timeout(ms(250)).await.unwrap_err();
        assert_eq!(kit.elapsed(), ms(30_250));
        assert_eq!(worker.add(1).no_timeout().await, Ok(2), "the call that timed out still ran");
    });
}

#[test]
fn one_timeout_covers_the_wait_for_room_and_for_the_answer() {
    run(async |kit| {
        let (_system, worker, _) = solo(|child| child.capacity(1)).await;
        worker.tell_all([WorkerMessage::nap(secs(3)), WorkerMessage::hang()]).await.unwrap();
        let refused = worker.add(1).timeout(secs(1)).await.unwrap_err();
        assert_eq!(refused.kind, CallErrorKind::Refused(Refusal::TimedOut));
        assert!(refused.never_ran());
        let accepted = worker.add(1).timeout(secs(4)).await.unwrap_err();
        assert_eq!((accepted.kind, kit.elapsed()), (CallErrorKind::TimedOut, secs(5)));
    });
}

#[test]
fn an_accepted_call_runs_even_if_its_caller_leaves() {
    run(async |_| {
        let (_system, worker, _) = solo(|child| child).await;
        drop(worker.add(1).send().await.unwrap());
        drop(worker.add(10));
        assert_eq!(worker.add(0).await, Ok(1));
    });
}

#[test]
fn a_cycle_of_calls_ends_in_an_error() {
    run(async |_| {
        let (_system, worker, _) = solo(|child| child).await;
        let inner = worker.relay(worker.clone(), 1).no_timeout().await.unwrap();
        assert_eq!(inner.unwrap_err().kind, CallErrorKind::TimedOut);
        assert_eq!(worker.add(1).await, Ok(1));
    });
}

#[test]
fn a_deferred_reply_frees_the_actor_and_needs_no_mailbox_room() {
    run(async |_| {
        let (_system, worker, _) = solo(|child| child.capacity(1)).await;
        let answer = worker.later().send().await.unwrap();
        let reply = worker.with(|worker, _| worker.kept.remove(0)).await;
        worker.tell_all([WorkerMessage::hang(), WorkerMessage::hang()]).await.unwrap();
        assert!(reply.is_awaited());
        reply.send(9);
        assert_eq!(answer.await, Ok(9));
    });
}

#[test]
fn a_reply_knows_when_nobody_waits() {
    run(async |_| {
        let (_system, worker, _) = solo(|child| child).await;
        worker.tell().later().await.unwrap();
        worker.later().timeout(secs(1)).await.unwrap_err();
        let awaited = worker.with(|w, _| w.kept.iter().map(Reply::is_awaited).collect::<Vec<_>>());
        assert_eq!(awaited.await, [false, false]);
    });
}

#[test]
fn a_deferred_reply_is_answered_with_an_error_when_its_actor_fails() {
    run(async |_| {
        let (_system, worker, _) = solo(|child| child).await;
        let answer = worker.later().send().await.unwrap();
        worker.tell().crash().await.unwrap();
        assert_eq!(answer.await.unwrap_err().kind, CallErrorKind::Unanswered);
    });
}

#[test]
fn calls_behind_a_final_failure_never_ran() {
    run(async |_| {
        let (_system, worker, _) = solo(|child| child.restart(Restart::Temporary)).await;
        let results = call_all([worker.note(1), worker.crash(), worker.note(2)]).await;
        let kinds: Vec<_> =
            results.into_iter().map(|result| result.err().map(|e| e.kind)).collect();
        assert_eq!(kinds, [None, Some(CallErrorKind::Panicked), Some(CallErrorKind::Discarded)]);
    });
}

#[test]
fn a_message_that_drops_its_reply_early_is_not_said_to_have_never_run() {
    run(async |_| {
        let (_system, worker, _) = solo(|child| child).await;
        let error = worker.raw().call(|_: Reply<()>| WorkerMessage::add(1)).await.unwrap_err();
        assert_eq!(worker.add(0).await, Ok(1));
        assert!(!error.never_ran());
    });
}

#[test]
fn forty_thousand_calls_to_a_stuck_service_all_time_out_and_leave_nothing() {
    run(async |kit| {
        let (system, worker, _) = solo(|child| child).await;
        worker.tell().nap(secs(40)).await.unwrap();
        let callers = (0..40_000).map(|_| {
            let worker = worker.clone();
            tokio::spawn(async move { worker.add(1).await.unwrap_err() })
        });
        let errors = join_all(callers).await;
        assert_eq!(kit.elapsed(), secs(30));
        let accepted = errors.iter().filter(|error| !error.as_ref().unwrap().never_ran());
        assert_eq!(accepted.count(), 1024);
        assert_eq!(worker.add(0).await, Ok(1024));
        assert_eq!(snapshot(&system, "app/w").depth, 0);
        worker.tell_all((0..1024).map(WorkerMessage::add)).try_now().expect("no place was lost");
    });
}

#[test]
fn a_bulk_call_to_a_stuck_service_does_not_wait_out_one_timeout_after_another() {
    run(async |kit| {
        let (system, stuck, journal) = solo(|child| child.capacity(2)).await;
        let other = system.spawner().start("other", journal.worker("other")).await.unwrap();
        stuck.tell().hang().await.unwrap();
        let mut results = call_all((0..100).map(|_| stuck.add(1)).chain([other.add(1)])).await;
        assert!(kit.elapsed() <= secs(60), "{:?}", kit.elapsed());
        assert_eq!(results.pop(), Some(Ok(1)));
        let never_ran = results.iter().filter(|result| result.as_ref().unwrap_err().never_ran());
        assert_eq!(never_ran.count(), 98);
    });
}

#[test]
fn a_call_times_out_on_the_real_clock_with_no_executor_and_no_system() {
    let (worker, _declared) = callboard::declare::<WorkerHandle>();
    assert_eq!(worker.add(1).timeout(ms(5)).blocking().unwrap_err().kind, CallErrorKind::TimedOut);
}
