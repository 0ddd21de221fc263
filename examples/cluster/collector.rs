//! The collector: an axum server in front of a service that keeps the ledger.
//!
//! Given another collector, it passes each request on unchanged and counts those answered 2xx.

use std::time::{Duration, Instant};

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use callboard::BoxError;
use callboard::prelude::*;
use callboard_net::{Access, Target};
use tokio::net::TcpListener;

use crate::ledger::{Ledger, Totals};

const MAX_BODY_BYTES: usize = 8 << 20;

pub struct Collector {
    pub name: String,
    pub url: String,
    desk: DeskHandle,
    _system: System,
}

impl Collector {
    pub async fn start(other: Option<&str>) -> Result<Self, BoxError> {
        let other = other.map(Target::parse).transpose()?;
        let name =
            other.as_ref().map_or("a collector that sometimes fails".into(), Target::to_string);
        let mut app = Supervisor::new("collector");
        let desk = app.child("desk", move || {
            let client = other
                .as_ref()
                .map(|other| callboard_net::client(other, &Access::default()))
                .transpose()?;
            Ok::<_, BoxError>(Desk {
                ledger: Ledger::default(),
                other: client.zip(other.clone()),
                requests: 0,
            })
        });
        let system = app.start().await?;

        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/lines", listener.local_addr()?);
        let routes = axum::Router::new().route("/lines", axum::routing::post(receive));
        let routes = routes.layer(DefaultBodyLimit::max(MAX_BODY_BYTES)).with_state(desk.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(Self { name, url, desk, _system: system })
    }

    pub async fn expect(&self, lines: Vec<Bytes>) -> Result<(), Error> {
        Ok(self.desk.expect(lines).no_timeout().await?)
    }

    pub async fn totals(&self) -> Result<Totals, Error> {
        Ok(self.desk.totals().no_timeout().await?)
    }

    /// Shows progress. Returns only if nothing has arrived for `patience`.
    pub fn watch(&self, patience: Duration) -> impl Future<Output = BoxError> + use<> {
        let (desk, mut seen, mut since) = (self.desk.clone(), 0, Instant::now());
        async move {
            while since.elapsed() < patience {
                tokio::time::sleep(Duration::from_secs(1)).await;
                match desk.totals().await {
                    Ok(Totals { delivered, lost, .. }) if delivered > seen => {
                        println!("collector  has {delivered} of {} lines", delivered + lost);
                        (seen, since) = (delivered, Instant::now());
                    }
                    _ => {}
                }
            }
            format!("the collector has taken nothing for {patience:?}").into()
        }
    }
}

async fn receive(State(desk): State<DeskHandle>, headers: HeaderMap, body: Bytes) -> StatusCode {
    let text = |name| {
        headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned()
    };
    let request =
        Request { key: text("idempotency-key"), content_type: text("content-type"), body };
    match desk.receive(request).await {
        Ok(true) => StatusCode::NO_CONTENT,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}

struct Request {
    key: String,
    content_type: String,
    body: Bytes,
}

struct Desk {
    ledger: Ledger,
    other: Option<(awc::Client, Target)>,
    requests: u64,
}

#[service]
impl Desk {
    /// Answers whether the node may forget the batch.
    pub fn receive(&mut self, request: Request, reply: Reply<bool>, cx: &mut Context<Self>) {
        let Some((client, target)) = &self.other else {
            return reply.send(self.take_or_fail(request));
        };
        let passed_on = client
            .post(target.uri())
            .timeout(Duration::from_secs(20))
            .insert_header(("idempotency-key", &*request.key))
            .content_type(&request.content_type)
            .send_body(request.body.clone());
        cx.when(passed_on, async move |this, answer, _| {
            let status = answer.map(|answer| answer.status());
            let taken = status.as_ref().is_ok_and(|status| status.is_success());
            match status {
                Ok(_) if taken => this.ledger.record(request.key, &request.body),
                Ok(status) => println!("collector  answered {status}; the node keeps the batch"),
                Err(error) => println!(
                    "collector  {}; the node keeps the batch",
                    callboard_net::explain(&error).1
                ),
            }
            reply.send(taken);
        });
    }

    pub fn expect(&mut self, lines: Vec<Bytes>) {
        self.ledger.expect(lines);
        self.requests = 0;
    }

    pub fn totals(&self) -> Totals {
        self.ledger.totals
    }

    fn take_or_fail(&mut self, request: Request) -> bool {
        self.requests += 1;
        // Failures thin out, so that a large input is not mostly backoff.
        let fails = self.requests > 1 && self.requests.is_power_of_two();
        let keeps = !fails || self.requests.ilog2().is_multiple_of(3);
        if keeps {
            self.ledger.record(request.key, &request.body);
        }
        if fails {
            let what = if keeps {
                "takes a batch but answers 503, so it will come twice"
            } else {
                "answers 503"
            };
            println!("collector  {what}");
        }
        !fails
    }
}
