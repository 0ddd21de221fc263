//! A shop with a few things wrong, to look at in the console: `cargo run --example console`.
//!
//! One customer's server is down and another rejects some events, the invoices are slow, and the
//! prices panic now and then. It runs until Ctrl-C.

use std::time::Duration;

use callboard::BoxError;
use callboard::prelude::*;
use clap::Parser;
use serde::{Deserialize, Serialize};

const CUSTOMERS: [&str; 6] = ["acme", "birch", "cobalt", "dune", "ember", "fjord"];

#[derive(Parser)]
struct Options {
    /// The console's port; with 0, the system chooses one
    #[arg(long, default_value_t = 7400)]
    port: u16,
}

#[derive(Clone, Entry, Serialize, Deserialize)]
struct Order {
    #[entry(id)]
    number: u64,
    customer: String,
    cents: u32,
}

#[derive(Default)]
struct Prices {
    quoted: u64,
}

#[service]
impl Prices {
    pub fn quote(&mut self, order: u64) -> u32 {
        assert!(order % 1500 != 300, "no price list for order {order}");
        self.quoted += 1;
        fastrand::u32(200..9000)
    }

    /// This is all that an actor needs to have figures of its own in the console.
    #[hook]
    fn report(&self) -> callboard::Report {
        callboard::Report::default().field("quoted", self.quoted)
    }
}

struct Invoices;

#[service]
impl Invoices {
    pub async fn print(&self, _order: u64) {
        pause(30).await;
    }
}

struct Cart;

#[service]
impl Cart {
    pub fn add(&self, _cents: u32) {}
}

async fn pause(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

/// Plays the customers' servers.
async fn receive(batch: Batch) -> Outcome {
    match batch.tag() {
        "dune" => Outcome::Retry("it answered 503 Service Unavailable".into()),
        "birch" if fastrand::u8(..25) == 0 => Outcome::Reject("it answered 400 Bad Request".into()),
        _ => Outcome::Done,
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let mut app = Supervisor::new("shop");
    let console = app.child("console", Console::new().port(Options::parse().port));

    let prices = app.child("prices", Prices::default);
    let invoices = app.child("invoices", || Invoices);
    let carts = app.child("carts", Supervisor::subtree());
    let webhooks = Outbox::at(folder.path().join("webhooks.redb")).catch_all(Lane::to(receive));
    let webhooks = app.child("webhooks", webhooks);
    let remind = async |_: Fired<u64>| Outcome::Done;
    let reminders = app.child("reminders", Alarms::in_memory().deliver_to(remind));
    let orders = app.child("orders", Space::in_memory());
    let pack = async move |order: Job<Order>| {
        pause(fastrand::u64(40..120)).await;
        let pushed = webhooks.lane(&order.customer).push(&*order).await;
        pushed.map_or_else(|error| Outcome::Retry(error.to_string()), |()| Outcome::Done)
    };
    app.child("packers", Container::new(&orders, Order::any()).consumers(1, 4).deliver_to(pack));
    let system = app.start().await?;
    println!("the console is at {}", console.url());

    let carts = (0..200).map(|number| carts.spawn(&format!("cart-{number}"), || Cart));
    let carts = carts.collect::<Result<Vec<_>, _>>()?;
    let trade = async {
        for number in 0.. {
            // Trade comes in waves.
            pause((25.0 + 15.0 * (number as f64 / 200.0).sin()) as u64).await;
            let Ok(cents) = prices.quote(number).await else { continue };
            carts[fastrand::usize(..carts.len())].tell().add(cents).await?;
            let customer = CUSTOMERS[fastrand::usize(..CUSTOMERS.len())].into();
            orders.write(&Order { number, customer, cents }).await?;
            reminders.set(Alarm::after(Duration::from_secs(fastrand::u64(5..90)), number)).await?;
            if invoices.tell().print(number).try_now().is_err() {
                eprintln!("order {number} gets no invoice, as too many are waiting");
            }
        }
        Ok::<_, BoxError>(())
    };
    tokio::select! {
        traded = trade => traded?,
        stopped = tokio::signal::ctrl_c() => stopped?,
    }
    println!("stopped: {}", system.shutdown().await?);
    Ok(())
}
