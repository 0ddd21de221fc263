//! The application that each node runs. It is the same on either engine.
//!
//! ```text
//! endpoint ─► intake ─► space ─► a container for each source ─► scheduler ─┬────────────┬─► outbox
//!                    (all nodes')    (urgent lines first)    (screen, meter) └─► alarms ─┘
//! ```

use std::path::PathBuf;
use std::time::Duration;

use callboard::BoxError;
use callboard::delivery::Lines;
use callboard::endpoint::{EndpointHandle, Limits};
use callboard::prelude::*;
use callboard::space::{Ticket, to_producer};
use futures_util::future::try_join_all;

use super::services::{
    Intake, Line, Meter, MeterHandle, MeterMessage, Screen, ScreenHandle, Source,
};

/// How long a line is held when the screen picks it.
const HOLD: Duration = Duration::from_millis(300);
/// A short lease, so that the work of a node that is killed moves while you watch.
pub const LEASE: Duration = Duration::from_secs(2);

pub struct Settings {
    pub name: String,
    /// The URL of the space's engine.
    pub engine: String,
    /// Only the lines of this run are taken, so that several runs can share a database.
    pub run: u64,
    pub store: PathBuf,
    pub collector: String,
    /// How many of the latest lines the outbox knows again.
    pub remembered_ids: usize,
}

/// Adds a node's actors to `app`, each after those that it calls.
pub fn declare(app: &mut Supervisor, settings: Settings) -> Result<EndpointHandle, Error> {
    let space = app.child("space", Engine::at(settings.engine));
    let store = app.child("store", Store::at(settings.store));

    let outbox = Outbox::on(&store, "lines")
        .codec(Lines)
        .remember_ids(settings.remembered_ids)
        .batch(Batching::up_to(500).within(Duration::from_millis(200)))
        .deliver_to(Http::post(settings.collector)?);
    let outbox = app.child("outbox", outbox);

    let held = Alarms::on(&store, "held").deliver_to({
        let outbox = outbox.clone();
        async move |alarm: Fired<Line>| {
            outcome(outbox.push_with_id(&alarm.payload.id, &alarm.payload.text).await)
        }
    });
    let held = app.child("held", held);

    let mut bundle = Bundle::new();
    let screen = bundle.add("screen", Service::pool(2, || Screen));
    bundle.expose("meter", Meter::default);
    bundle.expose("intake", {
        let (space, held, outbox) = (space.clone(), held.clone(), outbox.clone());
        move || Intake { space: space.clone(), held: held.clone(), outbox: outbox.clone() }
    });

    let mut node = Node::new(&space, settings.name).lease(LEASE);
    let bundle = node.serve(bundle);
    let meter = node.service_by_key("meter", |message| match message {
        MeterMessage::Measure { source, .. } => source.name(),
        MeterMessage::Sabotage { .. } => "",
    });
    let node = app.child("node", node);

    let (mut scheduler, mut containers) = (Scheduler::new(), Supervisor::subtree());
    for (source, shares) in [(Source::Web, 70), (Source::Mobile, 20), (Source::Import, 10)] {
        let lines = Line::any().eq("run", settings.run).eq("source", source);
        let lines = lines.highest_first("priority").limit(500);
        let (listener, producer) = to_producer();
        containers.child(source.name(), Container::new(&node.space(), lines).deliver_to(listener));
        scheduler = scheduler.producer(source.name(), shares, producer);
    }
    let route = Route { screen, meter, held, outbox };
    let scheduler = scheduler.deliver_to(async move |ticket: Ticket<Vec<Line>>| {
        // The lines leave the space only now, when they are on this node's disk.
        let passed = route.pass(&ticket).await;
        ticket.answer(outcome(passed));
        Outcome::Done
    });
    app.child("scheduler", scheduler);
    app.child("containers", containers);

    let limits = Limits { body: 16 << 20, ..Limits::default() };
    Ok(app.child("endpoint", Endpoint::serving(&bundle).port(0).limits(limits)))
}

/// Where lines go from the scheduler.
#[derive(Clone)]
struct Route {
    screen: ScreenHandle,
    /// On the node that owns the lines' source.
    meter: MeterHandle,
    held: AlarmsHandle<Line>,
    outbox: OutboxHandle<Lines>,
}

impl Route {
    /// Each line goes with its id, so that this node ignores it if it comes here again.
    async fn pass(&self, lines: &[Line]) -> Result<(), BoxError> {
        self.meter.measure(lines[0].source, lines.len() as u64).await?;
        let (held, clear) = self.screen.sift(lines.to_vec()).await?;
        let alarm = |line: Line| Alarm::after(HOLD, line.clone()).id(line.id);
        self.held.set_all(held.into_iter().map(alarm)).await?;
        try_join_all(clear.iter().map(|line| self.outbox.push_with_id(&line.id, &line.text)))
            .await?;
        Ok(())
    }
}

fn outcome<T>(result: Result<T, impl ToString>) -> Outcome {
    result.map_or_else(|error| Outcome::Retry(error.to_string()), |_| Outcome::Done)
}
