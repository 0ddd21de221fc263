//! The JSON that the page and the command read, and the actions that they ask for.

use std::collections::BTreeMap;
use std::time::Duration;

use callboard_endpoint::actix_web::http::header;
use callboard_endpoint::actix_web::{HttpMessage, HttpRequest, HttpResponse, web};
use callboard_runtime::{Arguments, Fault, Inspect, InspectError, Report};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{not_found, or_refusal, respond_json, rest_of_path, unanswered};
use crate::AsJson;
use crate::observer::ObserverHandle;
use crate::views::{View, invalid, required};

/// An actor that is answering gets this long for an action, since a replay may move gigabytes.
const ACT_WITHIN: Duration = Duration::from_secs(600);

#[derive(Serialize)]
struct Described<'a> {
    fields: AsJson<'a>,
    actions: Vec<Offer>,
    lists: Vec<Offer>,
}

#[derive(Serialize)]
struct Offer {
    name: &'static str,
    parameters: &'static [&'static str],
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Order {
    actor: String,
    action: String,
    #[serde(default)]
    arguments: BTreeMap<String, Value>,
}

pub(super) async fn answer(
    observer: &ObserverHandle,
    request: &HttpRequest,
    body: &[u8],
) -> Result<HttpResponse, Fault> {
    let route = rest_of_path(request);
    let (verb, verbs) = (request.method(), if route == "act" { "POST" } else { "GET, HEAD" });
    if !verbs.split(", ").any(|allowed| allowed == verb) {
        let wrong = Fault::new(405, format!("this path takes {verbs}, not {verb}"));
        let mut refusal = or_refusal(Err(wrong));
        refusal.headers_mut().insert(header::ALLOW, header::HeaderValue::from_static(verbs));
        return Ok(refusal);
    }
    let query = web::Query::<Vec<(String, String)>>::from_query(request.query_string());
    let arguments = Arguments::from_iter(query.map_err(invalid)?.into_inner());
    let inspect = async || observer.inspect().unless_full().await.map_err(unanswered);
    let view = match route {
        "overview" => View::Overview,
        "tree" => View::Tree,
        "actors" => View::Actors,
        "actor" => View::Actor,
        "components" => View::Components,
        "report" => return report(inspect().await?, &arguments).await,
        "list" => return list(inspect().await?, &arguments).await,
        "act" => return act(inspect().await?, read_order(request, &arguments, body)?).await,
        _ => return Err(not_found(request)),
    };
    let json = observer.view(view, arguments).unless_full().await.map_err(unanswered)??;
    Ok(respond_json(200, json))
}

async fn report(inspect: Inspect, arguments: &Arguments) -> Result<HttpResponse, Fault> {
    arguments.allow(&["actor"]).map_err(invalid)?;
    let report: Report = inspect.report(&required(arguments, "actor")?).await.map_err(refused)?;
    let offers = |names: &[&'static str]| {
        let offer = |name| Offer { name, parameters: report.parameters(name).unwrap_or_default() };
        names.iter().copied().map(offer).collect()
    };
    let (actions, lists) = (offers(&report.actions), offers(&report.lists));
    Ok(respond_json(200, Described { fields: AsJson(&report), actions, lists }))
}

async fn list(inspect: Inspect, arguments: &Arguments) -> Result<HttpResponse, Fault> {
    let (actor, list) = (required(arguments, "actor")?, required(arguments, "list")?);
    let own = arguments.iter().filter(|(name, _)| !["actor", "list"].contains(name)).collect();
    let page = inspect.list(&actor, &list, own).await.map_err(refused)?;
    Ok(respond_json(200, AsJson(&page)))
}

/// The endpoint has checked the origin. No form can send JSON either, should a proxy drop that header.
fn read_order(request: &HttpRequest, query: &Arguments, body: &[u8]) -> Result<Order, Fault> {
    if !request.content_type().eq_ignore_ascii_case("application/json") {
        return Err(Fault::new(415, "an action needs `Content-Type: application/json`"));
    }
    // Ignoring `?lane=a` would turn a purge of one lane into a purge of all.
    query.allow(&[]).map_err(|_| invalid("an action's arguments go in its body"))?;
    serde_json::from_slice(body).map_err(invalid)
}

async fn act(inspect: Inspect, order: Order) -> Result<HttpResponse, Fault> {
    let Order { actor, action, arguments } = order;
    let arguments = arguments.into_iter().map(|(name, value)| match value {
        Value::String(text) => Ok((name, text)),
        Value::Number(_) | Value::Bool(_) => Ok((name, value.to_string())),
        _ => Err(invalid(format!("the argument {name:?} must be text, a number, true or false"))),
    });
    let arguments = arguments.collect::<Result<_, _>>()?;
    // An action that was left with a stuck actor would run long after its caller had given up.
    inspect.report(&actor).await.map_err(|error| match error {
        InspectError::NoAnswer(_) => Fault::new(503, format!("{error}, so nothing was done")),
        _ => refused(error),
    })?;
    let done = inspect.within(ACT_WITHIN).act_with(&actor, &action, arguments).await;
    Ok(respond_json(200, AsJson(&done.map_err(refused)?)))
}

fn refused(error: InspectError) -> Fault {
    let status = match error {
        InspectError::NotFound(_) => 404,
        InspectError::NoAnswer(_) => 504,
        _ => 422,
    };
    Fault::new(status, error.to_string())
}
