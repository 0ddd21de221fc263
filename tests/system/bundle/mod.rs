//! The service bundle.

mod calls;
mod events;
mod restarts;
mod watching;

use std::pin::pin;
use std::sync::Arc;
use std::task::{Wake, Waker};

use callboard::prelude::*;

/// Every method that the bundle's and the endpoint's tests need.
#[derive(Default)]
pub struct Desk {
    notes: Vec<(String, u32)>,
    held: Vec<Reply<u32>>,
}

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Note {
    pub text: String,
}

#[service(remote)]
impl Desk {
    pub fn add(&self, a: i32, b: i32) -> i32 {
        a + b
    }

    /// Gives all that this worker has noted.
    pub fn note(&mut self, key: String, n: u32) -> Vec<(String, u32)> {
        self.notes.push((key, n));
        self.notes.clone()
    }

    #[route(PUT "/notes/{key}", body = note, status = 201)]
    #[route(POST "/notes/{key}", query(tags))]
    pub fn file(&self, key: String, tags: Option<Vec<u8>>, note: Note) -> Result<Note, Fault> {
        match &*key {
            "taken" => Err(Fault::new(409, "that key is taken")),
            _ => Ok(Note { text: format!("{key} {tags:?} {}", note.text) }),
        }
    }

    pub async fn whoami(&self) -> [Option<String>; 4] {
        tokio::task::yield_now().await;
        let asked = Metadata::current();
        [asked.caller(), asked.header("X-Tenant"), asked.trace(), asked.header("authorization")]
            .map(|text| text.map(str::to_owned))
    }

    pub fn echo(&self, value: serde_json::Value) -> serde_json::Value {
        value
    }

    pub fn fill(&self, bytes: usize) -> String {
        "x".repeat(bytes)
    }

    pub fn crash(&self, _key: String) {
        panic!("a secret");
    }

    pub async fn nap(&self, seconds: u64) {
        tokio::time::sleep(crate::time::secs(seconds)).await;
    }

    pub fn hold(&mut self, reply: Reply<u32>) {
        self.held.push(reply);
    }

    pub fn held(&self) -> usize {
        self.held.len()
    }

    pub fn release(&mut self) {
        self.held.drain(..).for_each(|reply| reply.send(7));
    }

    pub fn count(&self, to: u64) -> Streaming<u64> {
        Streaming::iter(0..to)
    }
}

pub async fn start(bundle: Bundle) -> (System, BundleHandle) {
    let mut app = Supervisor::new("app");
    let bundle = app.child("bundle", bundle);
    (app.start().await.unwrap(), bundle)
}

/// Panics the actor at `path`, by asking for its report with a waker that panics when it answers.
pub async fn panic_actor(system: &System, path: &str) {
    struct Trap;

    impl Wake for Trap {
        fn wake(self: Arc<Self>) {
            panic!("the actor woke a trap");
        }
    }

    let (inspect, trap) = (system.inspect(), Waker::from(Arc::new(Trap)));
    let mut exits = inspect.monitor(path).unwrap();
    loop {
        let mut asked = pin!(tokio::task::unconstrained(inspect.report(path)));
        // An answer that is there already wakes nobody.
        if asked.as_mut().poll(&mut std::task::Context::from_waker(&trap)).is_pending() {
            let exit = exits.next_exit().await.unwrap();
            return assert!(format!("{exit:?}").contains("woke a trap"), "{exit:?}");
        }
    }
}
