//! Inspecting a tree, in this process or through the console of another.

use std::time::Duration;

use awc::http::header::{HeaderName, HeaderValue};
use callboard::console::AsJson;
use callboard::{Arguments, BoxError, Inspect};
use callboard_net::{Access, Target};
use serde_json::{Value, json};

/// A page of dead letters holds up to 6 MiB of items, which JSON may write several times as long.
const MOST_BYTES: usize = 128 << 20;
const READ_WITHIN: Duration = Duration::from_secs(60);
/// Longer than a console waits for an action.
const ACT_WITHIN: Duration = Duration::from_secs(660);

/// Both kinds give the console's JSON.
pub enum Window {
    Here(Inspect),
    Console(Client),
}

pub struct Client {
    http: awc::Client,
    target: Target,
    headers: Vec<(HeaderName, HeaderValue)>,
}

impl Window {
    /// The fields of an actor's report.
    pub async fn report(&self, actor: &str) -> Result<Value, BoxError> {
        Ok(match self {
            Self::Here(tree) => json!(AsJson(&tree.report(actor).await?)),
            Self::Console(client) => {
                client.get("report", [("actor", actor)]).await?["fields"].take()
            }
        })
    }

    /// Gives `each` every row of a list, a page at a time.
    pub async fn list(
        &self,
        actor: &str,
        list: &str,
        arguments: Arguments,
        mut each: impl FnMut(Value) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let mut arguments = arguments.with("limit", 1000);
        loop {
            let mut page = match self {
                Self::Here(tree) => {
                    json!(AsJson(&tree.list(actor, list, arguments.clone()).await?))
                }
                Self::Console(client) => {
                    let query = arguments.iter().chain([("actor", actor), ("list", list)]);
                    client.get("list", query).await?
                }
            };
            let rows: Vec<Value> = serde_json::from_value(page["rows"].take())?;
            rows.into_iter().try_for_each(&mut each)?;
            let Some(next) = page["next"].as_str() else { return Ok(()) };
            arguments = arguments.with("from", next);
        }
    }

    pub async fn act(
        &self,
        actor: &str,
        action: &str,
        arguments: Arguments,
    ) -> Result<Value, BoxError> {
        match self {
            Self::Here(tree) => Ok(json!(AsJson(&tree.act_with(actor, action, arguments).await?))),
            Self::Console(client) => {
                let arguments = Value::from_iter(arguments.iter());
                let order = json!({ "actor": actor, "action": action, "arguments": arguments });
                let request = client.http.post(client.url("act")).timeout(ACT_WITHIN);
                client.answer(client.with_headers(request).send_json(&order)).await
            }
        }
    }
}

impl Client {
    pub fn new(url: &str, headers: &[String]) -> Result<Self, BoxError> {
        let (target, headers) = (Target::parse(url)?, crate::headers::read(headers)?);
        let headers = headers.iter().map(|(name, value)| callboard_net::header(name, value));
        let http = callboard_net::client(&target, &Access::default())?;
        Ok(Self { http, target, headers: headers.collect::<Result<_, _>>()? })
    }

    pub async fn get<'a>(
        &self,
        route: &str,
        query: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Value, BoxError> {
        let request = self.http.get(self.url(route)).query(&Vec::from_iter(query))?;
        self.answer(self.with_headers(request).timeout(READ_WITHIN).send()).await
    }

    fn url(&self, route: &str) -> String {
        format!("{}{}/api/{route}", self.target, self.target.uri().path().trim_end_matches('/'))
    }

    fn with_headers(&self, request: awc::ClientRequest) -> awc::ClientRequest {
        self.headers.iter().cloned().fold(request, awc::ClientRequest::append_header)
    }

    async fn answer(&self, sent: awc::SendClientRequest) -> Result<Value, BoxError> {
        let failed = |why: &str| format!("{}: {why}", self.target);
        let response = sent.await.map_err(|error| failed(&callboard_net::explain(&error).1))?;
        let status = response.status();
        let body = response.timeout(READ_WITHIN).json::<Value>().limit(MOST_BYTES).await;
        let why = match body {
            Ok(body) if status.is_success() => return Ok(body),
            Ok(body) => body["error"]["message"].as_str().map(Into::into),
            Err(error) => {
                status.is_success().then(|| format!("this is no console's answer: {error}"))
            }
        };
        // Another process's text must not steer the terminal.
        let why = why.unwrap_or_else(|| format!("it answered {status}"));
        Err(failed(&why.replace(char::is_control, " ")).into())
    }
}
