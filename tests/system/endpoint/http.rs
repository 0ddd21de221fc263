//! REST, JSON-RPC over HTTP, and who may call.

use actix_web::{App, HttpResponse, HttpServer};
use callboard::endpoint::Limits;
use callboard::prelude::*;
use serde_json::{Value, json};

use super::{send, serve};
use crate::time::ms;

const ADD: &str = "POST /services/desk/add";

#[tokio::test]
async fn each_outcome_has_its_status_and_shows_no_internals() {
    let served = serve(|endpoint| endpoint).await;
    let deep = format!("[{}{}]", "[".repeat(20_000), "]".repeat(20_000));
    for (head, body, status) in [
        (ADD, r#"{"a": 1, "b": 2}"#, 200),
        (ADD, r#"{"a": 1}"#, 400),
        (ADD, "[1, 2", 400),
        ("POST /services/desk/echo", &deep, 400),
        ("POST /services/desk/count", "[1]", 400),
        ("POST /services/desk/nothing", "", 404),
        ("GET /services/desk/add", "", 405),
        ("PUT /services/desk/notes/taken", r#"{"text": ""}"#, 409),
        ("POST /services/desk/add\ncontent-length: 9999999", "", 413),
        ("POST /services/desk/crash", r#"["k"]"#, 500),
        ("POST /services/desk/hold\nprefer: respond-async", "", 202),
        ("GET /health", "", 200),
        ("GET /stats\norigin: https://elsewhere.example", "", 403),
        ("GET /stats\nsec-fetch-site: cross-site", "", 403),
        ("GET /stats\nhost: rebound.example", "", 403),
    ] {
        let (got, body, _) = served.http(head, body).await;
        assert_eq!(got, status, "{head}: {body}");
        assert!(!body.to_string().contains("secret") && !body.to_string().contains("app/"));
    }
    assert_eq!(served.desk.held().await, Ok(1));
    assert_eq!(served.http("GET /stats", "").await.1["services"]["desk"]["restarts"], 1);
    let put =
        served.http("PUT /services/desk/notes/a%2Fb+007?tags=1&tags=2", r#"{"text": "x"}"#).await;
    assert_eq!((put.0, put.1), (201, json!({"text": "a/b+007 Some([1, 2]) x"})));
    let post = served.http("POST /services/desk/notes/k", r#"{"note": {"text": "y"}}"#).await;
    assert_eq!(post.1, json!({"text": "k None y"}));
}

#[tokio::test]
async fn fraction_reaches_the_service_exactly() {
    let served = serve(|endpoint| endpoint).await;
    let echoed = served.http("POST /services/desk/echo", "[466.20471101531757]").await.1;
    assert_eq!(echoed, 466.204_711_015_317_57);
}

#[tokio::test]
async fn overload_is_refused_and_passes_and_slow_peers_time_out() {
    let served = serve(|e| e.limits(Limits { outstanding: 1, ..Limits::default() })).await;
    let (held, ()) = tokio::join!(served.http("POST /services/desk/hold", ""), async {
        served.until_held(1).await;
        let (status, _, head) = served.http(ADD, "[1, 2]").await;
        assert!(status == 429 && head.contains("retry-after: 1"), "{head}");
        served.desk.release().await.unwrap();
    });
    assert_eq!((held.1, served.http(ADD, "[1, 2]").await.1), (json!(7), json!(3)));

    let served =
        serve(|e| e.limits(Limits { timeout: ms(30), slow_after: ms(900), ..Limits::default() }))
            .await;
    assert_eq!(served.http("POST /services/desk/hold", "").await.0, 504);
    assert_eq!(served.http("POST /services/desk/add\ncontent-length: 6", "[1,").await.0, 408);
}

#[tokio::test]
async fn json_rpc_keeps_to_its_specification() {
    let served = serve(|endpoint| endpoint).await;
    let call = |rest: &str| format!(r#"{{"jsonrpc": "2.0", "method": "desk.add", {rest}}}"#);
    let gist = |one: &Value| json!([one["id"], one.get("result").unwrap_or(&one["error"]["code"])]);
    for (request, expected) in [
        (call(r#""params": [1, 2], "id": "x""#), json!(["x", 3])),
        (call(r#""params": {"a": 1, "b": 2}, "id": null"#), json!([null, 3])),
        (call(r#""params": [1], "id": 1.5"#), json!([1.5, -32602])),
        (call(r#""params": 3, "id": 2"#), json!([2, -32600])),
        (call(r#""id": {}"#), json!([null, -32600])),
        (call(r#""id": 3"#).replace("add", "nothing"), json!([3, -32601])),
        (call(r#""id": 4"#).replace("2.0", "1.0"), json!([4, -32600])),
        (call(r#""id": "#), json!([null, -32700])),
        ("[]".into(), json!([null, -32600])),
        (format!("[{}1]", "1,".repeat(1000)), json!([null, -32600])),
    ] {
        assert_eq!(gist(&served.http("POST /rpc", &request).await.1), expected, "{request}");
    }
    let notification = call(r#""params": ["bad"]"#);
    let batch = format!("[{notification}, 1, {}]", call(r#""params": [2, 2], "id": 9"#));
    let responses = served.http("POST /rpc", &batch).await.1;
    assert_eq!(
        responses.as_array().unwrap().iter().map(gist).collect::<Value>(),
        json!([[null, -32600], [9, 4]])
    );
    let (status, _, head) = served.http("POST /rpc", &format!("[{notification}]")).await;
    assert!(status == 200 && head.contains("content-length: 0"), "{head}");
    assert_eq!(served.http("GET /stats", "").await.1["endpoint"]["lost_notifications"], 2);
}

#[tokio::test]
async fn only_known_callers_get_in_and_the_service_learns_who_they_are() {
    let open = Endpoint::new().bind(([0, 0, 0, 0], 0)).start().await.unwrap_err();
    assert!(open.to_string().contains("is not loopback"), "{open}");
    let served = serve(|endpoint| {
        endpoint
            .bearer("ann", "s3cret")
            .authenticate(async |request| match request.headers().contains_key("x-key") {
                true => Ok("bob".into()),
                false => Err(Fault::new(401, "who?")),
            })
            .allow_origin("https://app.example")
            .page("me", async |_, _, metadata| HttpResponse::Ok().json(metadata.caller()))
            .on_error(|reply| reply.body = Some(json!({ "oops": reply.status })))
    })
    .await;
    let head =
        "POST /services/desk/whoami\nauthorization: Bearer s3cret\nx-tenant: t\ntraceparent: p";
    assert_eq!(served.http(head, "").await.1, json!(["ann", "t", "p", null]));
    assert_eq!(served.http(&head.replace("s3", "se"), "").await.1, json!({"oops": 401}));
    assert_eq!(served.http("GET /me", "").await.0, 401);
    let (_, name, head) = served.http("GET /me\nx-key: 1\norigin: https://app.example", "").await;
    assert!(name == "bob" && head.contains("allow-origin: https://app.example"));
    assert_eq!(served.http("GET /health", "").await.1, json!({"status": "good"}));
}

#[actix::test]
async fn endpoint_can_be_mounted_in_an_application() {
    let served = serve(Endpoint::without_listener).await;
    let endpoint = served.endpoint.clone();
    let server = HttpServer::new(move || App::new().service(endpoint.scope("/api/v1")));
    let server = server.workers(1).disable_signals().bind("127.0.0.1:0").unwrap();
    let address = server.addrs()[0];
    actix::spawn(server.run());
    assert_eq!(send(address, "POST /api/v1/services/desk/add", "[1, 2]").await.1, 3);
    let document = send(address, "GET /api/v1/openapi.json", "").await.1;
    assert_eq!(document["servers"][0]["url"], "/api/v1");
    assert_eq!(document["components"]["schemas"]["Note"]["required"], json!(["text"]));
    served.system.shutdown().await.unwrap();
    assert_eq!(send(address, "POST /api/v1/services/desk/add", "[1, 2]").await.0, 503);
}

#[tokio::test]
async fn a_proxy_on_loopback_does_not_let_strangers_into_an_endpoint_with_no_authentication() {
    let (closed, open) = (serve(|e| e).await, serve(Endpoint::allow_anyone).await);
    let guarded = serve(|e| e.bearer("ann", "s3cret")).await;
    for header in ["forwarded: for=x", "x-forwarded-for: x", "x-real-ip: x", "via: 1.1 x"] {
        let head = format!("{ADD}\n{header}\nauthorization: Bearer s3cret");
        let (status, body, _) = closed.http(&head, "[1, 2]").await;
        assert!(status == 403 && body.to_string().contains("allow_anyone"), "{header}: {body}");
        assert_eq!(open.http(&head, "[1, 2]").await.1, 3);
        assert_eq!(guarded.http(&head, "[1, 2]").await.1, 3);
    }
}

#[tokio::test]
async fn no_cache_may_keep_an_answer_unless_its_page_says_so() {
    let kept = async |_, _| HttpResponse::Ok().insert_header(("cache-control", "public")).finish();
    let served = serve(|e| e.allow_origin("https://app.example").open_page("kept", kept)).await;
    for request in ["GET /stats", "HEAD /health", "GET /nothing"] {
        let head = served.http(request, "").await.2;
        assert!(head.contains("cache-control: no-store"), "{head}");
    }
    let head = served.http("GET /kept", "").await.2;
    assert!(head.contains("cache-control: public") && head.contains("vary: origin"), "{head}");
}

#[tokio::test]
async fn a_refusal_has_the_header_that_its_status_calls_for() {
    let served = serve(|endpoint| {
        endpoint
            .on_error(|reply| reply.status = if reply.status == 404 { 401 } else { reply.status })
    })
    .await;
    let mut wrong = Vec::new();
    for (request, status, header) in [
        ("POST /stats", 405, "allow: GET, HEAD"),
        ("OPTIONS /services/desk/notes/k", 405, "allow: POST, PUT"),
        ("GET /nothing", 401, "www-authenticate: Bearer"),
        ("POST /rpc\ncontent-encoding: gzip", 415, "accept-encoding: identity"),
        ("POST /rpc\ncontent-encoding: identity\ncontent-encoding: br", 415, "accept-encoding"),
        ("POST /rpc\ncontent-encoding: Identity", 200, "content-type: application/json"),
    ] {
        let (got, _, head) = served.http(request, "").await;
        wrong.extend((got != status || !head.contains(header)).then_some((request, head)));
    }
    assert_eq!(wrong, []);
}

#[tokio::test]
async fn an_answer_that_may_have_no_body_has_none() {
    struct Form;

    #[service(remote)]
    impl Form {
        #[route(DELETE "/field", status = 204)]
        #[route(PUT "/field", status = 205)]
        #[route(GET "/field")]
        pub fn field(&self) -> u8 {
            7
        }
    }

    let served = serve(|endpoint| endpoint.expose("form", || Form)).await;
    for (verb, status, body) in [
        ("GET", 200, json!(7)),
        ("HEAD", 200, json!(null)),
        ("DELETE", 204, json!(null)),
        ("PUT", 205, json!(null)),
    ] {
        let answer = served.http(&format!("{verb} /services/form/field"), "").await;
        assert_eq!((answer.0, answer.1), (status, body), "{verb}");
    }
}

#[tokio::test]
async fn respond_async_is_found_among_other_preferences_and_not_inside_one() {
    let served = serve(|endpoint| endpoint).await;
    let mut statuses = Vec::new();
    for wishes in ["a=1, Respond-Async; b", r#"respond-async="""#, r#"a="b\",respond-async,c""#] {
        statuses.push(served.http(&format!("{ADD}\nprefer: {wishes}"), "[1, 2]").await.0);
    }
    assert_eq!(statuses, [202, 202, 200]);
}

#[tokio::test]
async fn a_reserved_json_rpc_name_reaches_no_service() {
    let served = serve(|endpoint| endpoint.expose("rpc", crate::bundle::Desk::default)).await;
    let call = r#"{"jsonrpc": "2.0", "method": "rpc.add", "params": [1, 2], "id": 1}"#;
    assert_eq!(served.http("POST /rpc", call).await.1["error"]["code"], -32601);
    assert_eq!(served.http("POST /services/rpc/add", "[1, 2]").await.1, 3);
}
