//! Living inside other people's executors.

use axum::extract::{Path, State};
use axum::routing::post;
use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::support::*;

#[test]
fn axum_handlers_call_actors_under_tokio_main() {
    async fn add(State(worker): State<WorkerHandle>, Path(n): Path<u32>) -> String {
        worker.add(n).await.unwrap().to_string()
    }

    #[tokio::main]
    async fn main() -> Result<(), Error> {
        let (system, worker, _) = solo(|child| child).await;
        let routes = axum::Router::new().route("/add/{n}", post(add)).with_state(worker);
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        tokio::spawn(axum::serve(listener, routes).into_future());
        let request = async |_| {
            let mut socket = TcpStream::connect(address).await.unwrap();
            socket.write_all(b"POST /add/1 HTTP/1.0\r\n\r\n").await.unwrap();
            let mut response = String::new();
            socket.read_to_string(&mut response).await.unwrap();
            response.lines().last().unwrap().parse::<u32>().unwrap()
        };
        let mut totals = join_all((0..20).map(request)).await;
        totals.sort_unstable();
        assert_eq!(totals, Vec::from_iter(1..=20));
        tokio::spawn(system.shutdown()).await.unwrap()?;
        Ok(())
    }

    main().unwrap();
}

#[test]
fn a_system_under_actix_main_leaves_the_hosts_system_alone() {
    #[actix::main]
    async fn main() {
        let host = actix::System::current().id();
        let (system, worker, _) = solo(|child| child).await;
        assert_ne!(worker.with(|_, _| actix::System::current().id()).await, host);
        system.shutdown().await.unwrap();
        assert_eq!(actix::System::current().id(), host);
        let (done, is_done) = tokio::sync::oneshot::channel();
        actix::Arbiter::current().spawn_fn(|| done.send(()).unwrap());
        is_done.await.unwrap();
    }

    main();
}

#[test]
fn plain_threads_make_blocking_calls() {
    let (system, worker, _) = solo(|child| child).blocking();
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| (0..500).for_each(|_| assert!(worker.add(1).blocking().is_ok())));
        }
    });
    assert_eq!(worker.add(0).blocking(), Ok(2000));
    system.shutdown().blocking().unwrap();
}

#[test]
fn a_system_outlives_the_runtime_that_started_it() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (_system, worker, _) = runtime.block_on(solo(|child| child));
    drop(runtime);
    assert_eq!(worker.nap(ms(1)).blocking(), Ok(()));
}

#[tokio::test]
async fn two_systems_with_the_same_names_call_each_other_and_end_apart() {
    let (first, a, _) = solo(|child| child.restarts(restarts_after(0, ms(1)))).await;
    let (second, b, _) = solo(|child| child).await;
    assert_eq!(a.relay(b.clone(), 1).await, Ok(Ok(())));
    a.fail().await.unwrap();
    first.failure().await;
    assert!(b.relay(a.clone(), 1).await.unwrap().unwrap_err().never_ran());
    second.shutdown().await.unwrap();
}

#[tokio::test]
async fn dropping_the_system_drains_it_even_in_async_code() {
    let (system, worker, journal) = solo(|child| child).await;
    worker.tell_all([WorkerMessage::nap(ms(10)), WorkerMessage::note(1)]).await.unwrap();
    drop(system);
    assert_eq!(journal.take(&["note", "stopped"]), ["w note 1", "w stopped"]);
}

#[tokio::test]
async fn an_actor_can_drop_its_own_system() {
    let (system, worker, _) = solo(|child| child).await;
    worker.with(|_, _| drop(system)).await;
    assert!(!worker.monitor().ended().await.unwrap().reason.is_failure());
}

#[tokio::test]
async fn a_sender_that_never_has_to_wait_still_lets_its_executor_run() {
    let (_system, worker, _) = solo(|child| child.capacity(usize::MAX)).await;
    let neighbour = tokio::spawn(async {});
    for _ in 0..10_000 {
        worker.tell().add(0).await.unwrap();
    }
    assert!(neighbour.is_finished());
}

#[test]
fn crowds_of_callers_are_answered_on_runtimes_that_come_and_go_even_if_some_block() {
    let journal = Journal::default();
    let mut app = Supervisor::new("app");
    let worker = app.child("w", journal.worker("w"));
    let _system = app.start().blocking().unwrap();
    for workers in [1, 2, 1, 3] {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(workers).build().unwrap();
        let callers = (0..64).map(|caller| {
            let worker = worker.clone();
            runtime.spawn(async move {
                for call in 0..100 {
                    // A blocked worker cannot run the task that wakes its other callers.
                    let add = worker.add(1).no_timeout();
                    if call == caller { add.blocking() } else { add.await }.unwrap();
                }
            })
        });
        runtime.block_on(futures_util::future::try_join_all(callers)).unwrap();
    }
    assert_eq!(worker.add(0).blocking(), Ok(4 * 64 * 100));
}
