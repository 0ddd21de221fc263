//! A panic costs one message and some state. A crash loop ends the tree and says why.
//!
//! Run it with `cargo run --example supervision`. Rust prints each panic to standard error.

use std::time::Duration;

use callboard::prelude::*;

#[derive(Default)]
struct Till {
    takings: u32,
}

#[service]
impl Till {
    /// Takes one share of a bill. Splitting it no ways is the bug.
    pub fn split(&mut self, bill: u32, ways: u32) -> u32 {
        self.takings += bill / ways;
        self.takings
    }
}

struct Waiter {
    till: TillHandle,
}

#[service]
impl Waiter {
    pub async fn settle(&self, bill: u32, ways: u32) -> String {
        match self.till.split(bill, ways).await {
            Ok(takings) => format!("the till holds {takings}"),
            Err(error) => error.to_string(),
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let mut cafe = Supervisor::new("cafe").restarts(Restarts::up_to(1, Duration::from_secs(60)));
    let till = cafe.child("till", Till::default);
    let waiter = cafe.child("waiter", move || Waiter { till: till.clone() });
    let system = cafe.start().await?;

    // The waiter's handle to the till stays good across the restart.
    for (bill, ways) in [(30, 2), (10, 0), (12, 3)] {
        println!("{bill} split {ways} ways: {}", waiter.settle(bill, ways).await?);
    }
    for actor in system.inspect().snapshot().children {
        println!("{}: handled {}, restarts {}", actor.path, actor.handled, actor.restarts);
    }

    // A second panic within the minute is over the limit.
    waiter.tell().settle(10, 0).await?;
    println!("the cafe gave up: {}", system.failure().await);
    Ok(())
}
