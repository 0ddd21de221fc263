//! What a system with nothing to do costs, beside the web server that it has inside.

use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use actix_web::{App, HttpServer};
use callboard::prelude::*;

use crate::events;
use crate::measure::{Cost, Row, cpu_time};

const SETTLE: Duration = Duration::from_millis(500);
const WATCH: Duration = Duration::from_secs(2);

pub fn rows() -> Vec<Row> {
    vec![Row::new("idle-cpu", None, whole_system).peer("actix-web", bare).unit("µs/s").slow()]
}

fn watch() -> f64 {
    thread::sleep(SETTLE);
    let before = cpu_time();
    thread::sleep(WATCH);
    (cpu_time() - before).as_micros() as f64 / WATCH.as_secs_f64()
}

#[derive(Clone, Entry, serde::Serialize, serde::Deserialize)]
struct Chore {
    #[entry(id)]
    id: u64,
}

struct Idler;

#[service(remote)]
impl Idler {
    pub fn ping(&self) {}
}

/// One of each component, with a connected client, and 1,000 other actors.
fn whole_system() -> Cost {
    let (mut app, folder) = (Supervisor::new("bench"), events::scratch()?);
    let store = app.child("store", Store::at(folder.path().join("store")));
    let collector = TcpListener::bind("127.0.0.1:0")?;
    let collector = Http::post(format!("http://{}/", collector.local_addr()?))?;
    app.child("outbox", Outbox::on(&store, "outbox").deliver_to(collector));
    app.child(
        "alarms",
        Alarms::on(&store, "alarms").deliver_to(async |_: Fired<u64>| Outcome::Done),
    );
    let space = app.child("space", Space::on(&store, "space"));
    let container = Container::new(&space, Chore::any());
    app.child("container", container.deliver_to(async |_: Job<Chore>| Outcome::Done));
    let endpoint = app.child("endpoint", Endpoint::new().expose("idler", || Idler).port(0));
    app.child("console", Console::new().port(0));
    (0..1000).for_each(|n| drop(app.child(n.to_string(), || Idler)));
    let system = app.start().blocking()?;
    let remote: IdlerHandle =
        system.spawner().spawn("remote", Remote::at(endpoint.url()).service("idler"))?;
    remote.ping().blocking()?;
    let cost = watch();
    system.shutdown().blocking()?;
    Ok(cost)
}

fn bare() -> Cost {
    actix::System::new().block_on(async {
        let server = HttpServer::new(App::new).disable_signals().bind("127.0.0.1:0")?.run();
        let handle = server.handle();
        actix::spawn(server);
        let cost = tokio::task::spawn_blocking(watch).await?;
        handle.stop(false).await;
        Ok(cost)
    })
}
