//! Interceptors, queue callbacks, health and timing.

use std::sync::mpsc;

use callboard::bundle::intercept::{self, Invocation};
use callboard::prelude::*;
use callboard::{CallErrorKind, Health, QueueEvent, Refusal, testkit};

use super::{Desk, start};
use crate::time::{ms, secs};

#[test]
fn five_points_run_in_order_and_see_metadata_arguments_and_answer() {
    testkit::run(async |_| {
        let (log, seen) = mpsc::channel();
        let at = |point: &'static str| {
            let log = log.clone();
            move |call: &mut Invocation<'_>| {
                let a = call.argument::<i32>("a").unwrap();
                *a *= if point == "transform" { 10 } else { 1 };
                let a = *a;
                log.send(format!("{point} {a} {}", call.metadata.caller().unwrap())).unwrap();
                Ok(())
            }
        };
        let mut bundle = Bundle::new()
            .intercept(intercept::after_transform(at("after_transform")))
            .intercept(intercept::transform(at("transform")))
            .intercept(intercept::before_call(at("before_call")))
            .intercept(intercept::before_send(at("before_send")));
        let after = intercept::after_call(move |call| {
            let sum = call.outcome.unwrap().downcast_ref::<i32>().unwrap();
            log.send(format!("{}.{} {sum}", call.service, call.method)).unwrap();
        });
        let desk = bundle.add("desk", Service::new(Desk::default).intercept(after));
        let _running = start(bundle).await;
        assert_eq!(desk.add(1, 2).with(Metadata::default().with_caller("ann")).await, Ok(12));
        let points = [
            "before_send 1 ann",
            "before_call 1 ann",
            "transform 10 ann",
            "after_transform 10 ann",
        ];
        assert_eq!(seen.try_iter().collect::<Vec<_>>(), [&points[..], &["desk.add 12"]].concat());
    });
}

#[test]
fn vetoed_or_expired_call_does_not_run_and_its_caller_is_told() {
    testkit::run(async |kit| {
        let veto = |bad: u32| {
            move |call: &mut Invocation<'_>| match call.argument::<u32>("n").copied() {
                Some(3) => panic!("an interceptor's bug"),
                n if n == Some(bad) => Err(Fault::new(403, "not that")),
                _ => Ok(()),
            }
        };
        let bundle = Bundle::new().intercept(intercept::before_send(veto(1)));
        let mut bundle = bundle.intercept(intercept::before_call(veto(2)));
        let desk = bundle.add("desk", Desk::default);
        let _running = start(bundle).await;
        for (n, status) in [(1, 403), (2, 403), (3, 500)] {
            let error = desk.note("k".into(), n).await.unwrap_err();
            assert!(error.never_ran());
            assert_eq!(error.fault.unwrap().status, status);
        }
        desk.tell().nap(2).await.unwrap();
        let soon = Metadata::default().with_deadline(kit.clock().after(secs(1)));
        let late = desk.note("k".into(), 4).with(soon).await.unwrap_err();
        assert_eq!(late.kind, CallErrorKind::Refused(Refusal::Expired));
        assert_eq!(desk.note("k".into(), 5).await.unwrap().len(), 1);
    });
}

#[test]
fn queue_callbacks_follow_the_service_from_start_to_stop() {
    use QueueEvent::{BatchLimit, BatchStarted, Emptied, Idle, Started, Stopped};
    testkit::run(async |kit| {
        let ((log, seen), mut bundle) = (mpsc::channel(), Bundle::new());
        let desk = Service::new(Desk::default).on_queue(move |event| log.send(event).unwrap());
        let desk = bundle.add("desk", desk.child(|child| child.batch_size(2)));
        let (system, _) = start(bundle).await;
        (0..3).for_each(|n| assert!(desk.tell().add(n, n).try_now().is_ok()));
        kit.advance(secs(2)).await;
        system.shutdown().await.unwrap();
        let expected = [Started, BatchStarted, BatchLimit, BatchStarted, Emptied, Idle, Stopped];
        assert_eq!(seen.try_iter().collect::<Vec<_>>(), expected);
    });
}

#[test]
fn stuck_service_is_unhealthy_only_past_its_lifetime_and_its_call_is_timed() {
    testkit::run(async |kit| {
        let mut bundle = Bundle::new().health_lifetime(secs(1)).sample_every(2);
        let desk = bundle.add("desk", Desk::default);
        let (system, bundle) = start(bundle).await;
        let health = || system.inspect().snapshot_of("app/bundle/directory").unwrap().health;
        kit.advance(secs(3)).await;
        desk.tell().nap(3).await.unwrap();
        kit.advance(ms(990)).await;
        assert_eq!(health(), Health::Good);
        kit.advance(ms(600)).await;
        assert_eq!(health(), Health::Failing("desk: it has not checked in within 1s".into()));
        desk.add(1, 1).await.unwrap();
        kit.settle().await;
        assert_eq!(health(), Health::Good);
        let timing = bundle.status().await.unwrap()[0].handling;
        assert_eq!((timing.samples, timing.longest), (1, secs(3)));
    });
}

#[test]
fn each_service_can_have_its_own_thread() {
    let ((log, seen), mut bundle) = (mpsc::channel(), Bundle::new().placement(Placement::Own));
    for (name, log) in [("a", log.clone()), ("b", log)] {
        let note_thread = move |_| _ = log.send(std::thread::current().id());
        bundle.add(name, Service::new(Desk::default).on_queue(note_thread));
    }
    let _running = start(bundle).blocking();
    assert_eq!(seen.try_iter().collect::<std::collections::HashSet<_>>().len(), 2);
}
