//! Spans and logs. A subscriber is global, so each test has a process of its own.

use std::io;

use tracing::{Instrument, Span, info_span};

use super::support::*;

fn span_name() -> &'static str {
    Span::current().metadata().map_or("none", |span| span.name())
}

#[test]
fn a_senders_span_continues_in_the_handler_and_its_background_work() {
    in_own_process(|| {
        tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
        let (system, worker, journal) = solo(|child| child).blocking();
        let record = || {
            WorkerMessage::script(Box::new(|worker, cx| {
                worker.write(&format!("in {}", span_name()));
                cx.spawn(async { span_name() }, async |worker, work, _| {
                    worker.write(&format!("later {work} {}", span_name()));
                });
            }))
        };
        worker.raw().tell(record()).instrument(info_span!("one")).blocking().unwrap();
        worker.tell_all([record()]).instrument(info_span!("bulk")).blocking().unwrap();
        let in_call = worker.with(|_, _| span_name()).instrument(info_span!("call")).blocking();
        assert_eq!((in_call, worker.with(|_, _| span_name()).blocking()), ("call", "none"));
        system.shutdown().blocking().unwrap();
        let mut seen = journal.take(&["in", "later"]);
        seen.sort();
        assert_eq!(seen, ["w in bulk", "w in one", "w later bulk bulk", "w later one one"]);
    });
}

#[test]
fn failures_lost_messages_and_stalls_are_logged_with_the_path() {
    struct Log(Journal);

    impl io::Write for Log {
        fn write(&mut self, line: &[u8]) -> io::Result<usize> {
            self.0.write(format!("a log {}", String::from_utf8_lossy(line)));
            Ok(line.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    in_own_process(|| {
        let journal = Journal::default();
        let log = journal.clone();
        tracing_subscriber::fmt().with_ansi(false).with_writer(move || Log(log.clone())).init();
        let (_system, worker, _) = solo(|child| child).blocking();
        worker.tell().crash().blocking().unwrap();
        let _blocked = worker.block_thread().blocking();
        let mut text = String::new();
        eventually("the stall is logged", || {
            text.extend(journal.take(&["log"]));
            text.contains("needs `Placement::Own` actor=app/w")
        });
        assert!(text.contains("actor failed actor=app/w reason=panicked: crash"), "{text}");
        assert!(text.contains("not handled actor=app/w count=1 cause=Interrupted"), "{text}");
    });
}
