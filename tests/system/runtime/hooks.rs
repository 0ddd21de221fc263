//! When the queue hooks run.

use super::support::*;

const ALL: &[&str] = &[
    "started",
    "batch_started",
    "note",
    "batch_limit",
    "emptied",
    "idle",
    "stopping",
    "stopped",
    "dropped",
];

#[test]
fn hooks_frame_each_batch_and_the_whole_life() {
    run(async |kit| {
        let (system, worker, journal) = solo(|child| child.batch_size(2)).await;
        worker.tell_all((1..=3).map(WorkerMessage::note)).await.unwrap();
        kit.advance(secs(1)).await;
        system.shutdown().await.unwrap();
        assert_eq!(
            journal.take(ALL).join(", ").replace("w ", ""),
            "started, batch_started, note 1, note 2, batch_limit, batch_started, note 3, \
             emptied, idle, stopping, stopped, dropped"
        );
    });
}

#[test]
fn a_full_batch_that_empties_the_mailbox_is_not_at_its_limit() {
    run(async |kit| {
        let (_system, worker, journal) = solo(|child| child.batch_size(2)).await;
        worker.tell_all((1..=2).map(WorkerMessage::note)).await.unwrap();
        kit.settle().await;
        assert_eq!(journal.take(&["batch_limit", "emptied"]), ["w emptied"]);
    });
}

#[test]
fn the_last_batch_of_a_drain_is_ended_like_any_other() {
    run(async |_| {
        let (system, worker, journal) = solo(|child| child).await;
        worker.tell().nap(secs(1)).await.unwrap();
        system.shutdown().await.unwrap();
        assert_eq!(journal.take(&["emptied", "stopping"]), ["w emptied", "w stopping"]);
    });
}

#[test]
fn idle_runs_once_per_quiet_spell_and_a_message_puts_it_off() {
    run(async |kit| {
        let (_system, worker, journal) = solo(|child| child).await;
        worker.with(|_, cx| cx.idle_after(secs(10))).await;
        for _ in 0..2 {
            kit.advance(secs(9)).await;
            worker.add(1).await.unwrap();
            kit.advance(secs(9)).await;
            assert!(journal.take(&["idle"]).is_empty());
            kit.advance(secs(1)).await;
            assert_eq!(journal.take(&["idle"]), ["w idle"]);
            kit.advance(secs(100)).await;
        }
    });
}

#[test]
fn a_stop_hook_that_hangs_after_the_actor_stopped_itself_is_cut_off() {
    struct Quitter;

    #[service]
    impl Quitter {
        pub fn quit(&mut self, cx: &mut Context<Self>) {
            cx.stop();
        }

        #[hook]
        async fn stopping(&mut self) {
            std::future::pending().await
        }
    }

    run(async |kit| {
        let mut app = Supervisor::new("app");
        let quitter = app.child("quitter", Child::new(|| Quitter).stop_within(secs(3)));
        let _system = app.start().await.unwrap();
        let mut exits = quitter.monitor();
        quitter.quit().await.unwrap();
        assert!(matches!(exits.next_exit().await.unwrap().reason, callboard::ExitReason::Killed));
        assert_eq!(kit.elapsed(), secs(3));
    });
}
