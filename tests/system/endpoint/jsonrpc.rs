//! Each kind of exchange that the JSON-RPC 2.0 specification shows, over both transports.

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use super::serve;
use super::sockets::Socket;

fn call(method: &str, rest: &str) -> String {
    format!(r#"{{"jsonrpc": "2.0", "method": "{method}"{rest}}}"#)
}

/// The id and the result or code of each response, in an order of their own.
fn gist(response: &Value) -> Value {
    match response {
        Value::Null => Value::Null,
        Value::Array(batch) => {
            let mut gists = Vec::from_iter(batch.iter().map(gist));
            gists.sort_by_key(Value::to_string);
            gists.into()
        }
        one => json!([one.get("id").unwrap(), one.get("result").unwrap_or(&one["error"]["code"])]),
    }
}

#[tokio::test]
async fn each_kind_of_exchange_gets_the_response_that_the_specification_shows() {
    let served = serve(|endpoint| endpoint).await;
    let mut socket = Socket::open(&served, None).await;
    let (invalid, unparsable) = (json!([null, -32600]), json!([null, -32700]));
    let (sum, note) = (call("desk.add", r#", "params": [4, 2], "id": "1""#), call("desk.held", ""));
    let (unknown, bare) = (call("no.such", r#", "id": "5""#), call("desk.held", r#", "id": "9""#));
    for (request, expected) in [
        (sum.clone(), json!(["1", 6])),
        (call("desk.add", r#", "params": {"b": 1, "a": 2}, "id": -3"#), json!([-3, 3])),
        (call("desk.held", r#", "params": {}, "id": null"#), json!([null, 0])),
        (call("desk.held", r#", "params": null, "id": 1"#), json!([1, -32600])),
        (call("desk.held", r#", "id": true"#), invalid.clone()),
        (note.clone(), Value::Null),
        (call("nothing", ""), Value::Null),
        (call("nothing", r#", "id": "1""#), json!(["1", -32601])),
        (r#"{"jsonrpc": "2.0", "method": "a, "params": "b", "c]"#.into(), unparsable.clone()),
        (r#"{"jsonrpc": "2.0", "method": 1, "params": "b"}"#.into(), invalid.clone()),
        (format!(r#"[{sum}, {{"jsonrpc": "2.0", "method"]"#), unparsable.clone()),
        (String::new(), unparsable),
        ("[]".into(), invalid.clone()),
        ("[1]".into(), json!([invalid])),
        ("[1, 2, 3]".into(), json!([invalid, invalid, invalid])),
        (
            format!(r#"[{sum}, {note}, {{"a": "b"}}, {unknown}, {bare}]"#),
            json!([["1", 6], ["5", -32601], ["9", 0], invalid]),
        ),
        (format!("[{note}, {note}]"), Value::Null),
        // A response to any notification above would be read in place of this one.
        (bare.clone(), json!(["9", 0])),
    ] {
        assert_eq!(gist(&served.http("POST /rpc", &request).await.1), expected, "{request}");
        socket.0.send(Message::text(&request)).await.unwrap();
        if !expected.is_null() {
            assert_eq!(gist(&socket.next().await), expected, "{request}");
        }
    }
}

#[tokio::test]
async fn an_id_goes_back_exactly_as_it_was_written() {
    let served = serve(|endpoint| endpoint).await;
    let mut socket = Socket::open(&served, None).await;
    for id in ["123456789012345678901234567890", "1.50", "1e999", r#""\u00e9""#] {
        socket.0.send(Message::text(call("desk.held", &format!(r#", "id": {id}"#)))).await.unwrap();
        let response = socket.0.next().await.unwrap().unwrap().into_text().unwrap();
        assert_eq!(response.as_str(), format!(r#"{{"jsonrpc":"2.0","id":{id},"result":0}}"#));
    }
}
