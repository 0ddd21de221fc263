//! The health and stats routes.

use actix_web::HttpResponse;
use callboard_bundle::Problem;
use callboard_runtime::{Health, Report, Value};
use serde_json::{Map, Value as Json, json};

use super::json_response;
use crate::site::Site;

/// The verdict covers every service. Details name only exposed ones, and only to a known caller.
pub(super) async fn health(site: &Site, in_detail: bool) -> Result<HttpResponse, Problem> {
    let services = site.bundle.status().await?;
    let judge = |health: &Health| match health {
        Health::Good => (0, json!({ "status": "good" })),
        Health::Degraded(why) => (1, json!({ "status": "degraded", "why": why })),
        Health::Failing(why) => (2, json!({ "status": "failing", "why": why })),
    };
    let verdicts = services.iter().map(|service| judge(&service.health));
    let (badness, worst) = verdicts.max_by_key(|verdict| verdict.0).unwrap_or(judge(&Health::Good));
    let mut body = json!({ "status": worst["status"] });
    if in_detail {
        let exposed = services.iter().filter(|service| service.exposed);
        body["services"] =
            exposed.map(|service| (&*service.name, judge(&service.health).1)).collect();
    }
    Ok(json_response(if badness < 2 { 200 } else { 503 }, body.to_string().into()))
}

pub(super) async fn stats(site: &Site) -> Result<HttpResponse, Problem> {
    let services = site.bundle.status().await?;
    let exposed = services.iter().filter(|service| service.exposed);
    let services: Json =
        exposed.map(|service| (&*service.name, to_json(&service.report()))).collect();
    let body = json!({ "endpoint": to_json(&site.report()), "services": services });
    Ok(json_response(200, body.to_string().into()))
}

/// Times are in seconds.
fn to_json(report: &Report) -> Json {
    let fields = report.fields.iter().map(|(name, value)| {
        let value = match value {
            Value::Count(count) => json!(count),
            Value::Number(number) => json!(number),
            Value::Duration(time) => json!(time.as_secs_f64()),
            Value::Text(text) => json!(text),
            Value::Group(group) => to_json(group),
            _ => Json::Null,
        };
        (name.to_string(), value)
    });
    fields.collect::<Map<_, _>>().into()
}
