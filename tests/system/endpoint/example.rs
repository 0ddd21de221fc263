//! The `services` example, as a program.

#![cfg(unix)]

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::json;

use super::send;

/// Keeps a failed test from leaving the server running.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[tokio::test]
async fn services_example_serves_until_it_is_told_to_stop() {
    let program = crate::process::example("services");
    let started = Command::new(program).args(["--port", "0"]).stdout(Stdio::piped()).spawn();
    let mut server = Running(started.unwrap());
    let line = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let at = line.strip_prefix("listening on http://").unwrap().parse().unwrap();

    assert_eq!(send(at, "POST /services/calculator/add", r#"{"a": 1, "b": 2}"#).await.1, 3);
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "calculator.add", "params": [1, 2]});
    assert_eq!(send(at, "POST /rpc", &call.to_string()).await.1["result"], 3);
    assert_eq!(send(at, "GET /services/adder/quotient?a=1&b=0", "").await.0, 422);
    assert_eq!(send(at, "PUT /services/stock/items/tea", "12").await.0, 204);
    assert_eq!(send(at, "GET /services/stock/items/tea", "").await.1, 12);
    let document = send(at, "GET /openapi.json", "").await.1;
    assert!(document["paths"]["/services/calculator/add"]["post"].is_object(), "{document}");

    let terminate = format!("kill {}", server.0.id());
    assert!(Command::new("sh").args(["-c", &terminate]).status().unwrap().success());
    assert!(server.0.wait().unwrap().success());
}
