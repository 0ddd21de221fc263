//! A bundle within one process, beside a plain handle or a plain channel.

use std::sync::Arc;
use std::time::Instant;

use callboard::bundle::{EventBus, intercept};
use callboard::prelude::*;

use super::{Calculator, CalculatorHandle, crowd, two_workers};
use crate::measure::{Cost, Row, check, nanos_each};

const EVENTS: u64 = 500_000;

pub fn rows() -> Vec<Row> {
    let row = |name, ours: fn() -> Cost| {
        Row::new(name, None, ours)
            .peer("plain handle", || typed(|app| app.child("one", || Calculator)))
    };
    vec![
        row("bundle-call", || bundled(Service::new(|| Calculator))),
        row("bundle-pool", || bundled(Service::pool(2, || Calculator))),
        row("bundle-intercept", || {
            bundled(Service::new(|| Calculator).intercept(intercept::before_call(|_| Ok(()))))
        }),
        row("bundle-dynamic", dynamic),
        Row::new("events", None, events).peer("tokio mpsc", channel),
    ]
}

fn bundled(service: Service<CalculatorHandle>) -> Cost {
    typed(|app| {
        let mut bundle = Bundle::new();
        let calculator = bundle.add("calculator", service);
        app.child("bundle", bundle);
        calculator
    })
}

fn typed(add: impl FnOnce(&mut Supervisor) -> CalculatorHandle) -> Cost {
    let mut app = Supervisor::new("bench");
    let calculator = Arc::new(add(&mut app));
    let _system = app.start().blocking()?;
    two_workers()?.block_on(crowd(256, 1000, move |n| {
        let calculator = calculator.clone();
        async move { Ok(calculator.add(n, 1).await?) }
    }))
}

fn dynamic() -> Cost {
    let (mut app, mut bundle) = (Supervisor::new("bench"), Bundle::new());
    bundle.expose("calculator", || Calculator);
    let bundle = app.child("bundle", bundle);
    let _system = app.start().blocking()?;
    two_workers()?.block_on(crowd(256, 1000, move |n| {
        let call = bundle.call("calculator", "add", [n, 1]);
        async { Ok(call.await?.as_u64().ok_or("the sum is not a number")?) }
    }))
}

fn events() -> Cost {
    let mut app = Supervisor::new("bench");
    let bus = app.child("events", EventBus::child());
    let _system = app.start().blocking()?;
    two_workers()?.block_on(async {
        let channel = bus.channel("numbers").await?;
        let (mut consumer, start) = (channel.consume()?, Instant::now());
        tokio::spawn(async move {
            for n in 0..EVENTS {
                channel.publish(n).await.expect("the consumer keeps up");
            }
        });
        for n in 0..EVENTS {
            check(consumer.next_event().await, n)?;
        }
        Ok(nanos_each(start.elapsed(), EVENTS))
    })
}

fn channel() -> Cost {
    two_workers()?.block_on(async {
        let ((sender, mut events), start) = (tokio::sync::mpsc::channel(1024), Instant::now());
        tokio::spawn(async move {
            for n in 0..EVENTS {
                sender.send(n).await.expect("the receiver stays");
            }
        });
        for n in 0..EVENTS {
            check(events.recv().await.ok_or("the sender left")?, n)?;
        }
        Ok(nanos_each(start.elapsed(), EVENTS))
    })
}
