//! Three things that a fixed query cannot do: `cargo run --example orders`.
//!
//! Cancel the carts that are older than an hour, pack an order only once all its items are there, and
//! send parcels by priority across partitions.

use std::time::{Duration, SystemTime};

use callboard::BoxError;
use callboard::prelude::*;
use callboard::space::{Many, Template, Turn};
use serde::{Deserialize, Serialize};

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Entry, Serialize, Deserialize)]
struct Cart {
    #[entry(id)]
    customer: String,
    #[entry(index)]
    opened: SystemTime,
}

#[derive(Entry, Serialize, Deserialize)]
struct Order {
    #[entry(id)]
    number: u32,
    items: usize,
}

#[derive(Entry, Serialize, Deserialize)]
struct Item {
    #[entry(id)]
    name: String,
    #[entry(index)]
    order: u32,
}

#[derive(Entry, Serialize, Deserialize)]
struct Parcel {
    #[entry(id)]
    order: u32,
    #[entry(route)]
    depot: String,
    #[entry(index)]
    priority: u8,
}

type WholeOrder = (Template<Order>, Many<Item>);

/// The first order whose items have all come, as a template for both.
async fn next_whole_order(turn: Turn<WholeOrder>) -> Result<Option<WholeOrder>, BoxError> {
    for order in turn.local.read(Order::any().limit(1000)).await?.unwrap_or_default() {
        let items = Item::any().eq("order", order.number);
        if turn.cluster.count(items.clone()).await? >= order.items as u64 {
            return Ok(Some((Template::of(&order), items.exactly(order.items))));
        }
    }
    Ok(None)
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let mut app = Supervisor::new("shop");
    let space = app.child("space", Space::in_memory().partitions(2));

    let stale = Container::new(&space, Cart::any().field_older_than("opened", HOUR));
    app.child(
        "carts",
        stale.deliver_to(async |cart: Job<Cart>| {
            println!("cancelled the cart of {}", cart.customer);
            Outcome::Done
        }),
    );

    let whole =
        Container::new(&space, (Order::any(), Item::any().limit(1))).trigger(next_whole_order);
    app.child(
        "packing",
        whole.deliver_to(async |job: Job<(Order, Vec<Item>)>| {
            let (order, items) = &*job;
            println!("packed order {} with {} items", order.number, items.len());
            job.write(&Parcel { order: order.number, depot: "north".into(), priority: 0 });
            Outcome::Done
        }),
    );

    for partition in 0..2 {
        let parcels =
            Container::new(&space.partitions([partition]), Parcel::any().highest_first("priority"));
        app.child(
            format!("depot {partition}"),
            parcels.highest_first().deliver_to(async move |parcel: Job<Parcel>| {
                println!(
                    "partition {partition} sends order {} at priority {}",
                    parcel.order, parcel.priority
                );
                tokio::time::sleep(Duration::from_millis(10 * u64::from(5 - parcel.priority)))
                    .await;
                Outcome::Done
            }),
        );
    }
    let system = app.start().await?;
    let a_moment = || tokio::time::sleep(Duration::from_millis(300));

    println!("-- one cart turns an hour old in 200 ms, with no further write");
    let opened = SystemTime::now() - HOUR + Duration::from_millis(200);
    space
        .write_all([
            Cart { customer: "tea room".into(), opened },
            Cart { customer: "bakery".into(), opened: SystemTime::now() },
        ])
        .await?;
    a_moment().await;

    space.write(&Order { number: 7, items: 2 }).await?;
    for name in ["kettle", "cups"] {
        println!("-- the {name} came for order 7");
        space.write(&Item { name: name.into(), order: 7 }).await?;
        a_moment().await;
    }

    println!("-- four parcels at two depots");
    let parcels = [("north", 2), ("north", 4), ("river", 1), ("river", 3)];
    space
        .write_all(parcels.map(|(depot, priority)| Parcel {
            order: priority.into(),
            depot: depot.into(),
            priority,
        }))
        .await?;
    a_moment().await;

    println!("stopped: {}", system.shutdown().await?);
    Ok(())
}
