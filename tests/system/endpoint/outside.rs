//! Clients that were not written here. `.ci/run` installs them.

use std::process::Command;

use callboard::Blocking;

use super::serve;

fn run(program: &str, arguments: &[&str]) -> String {
    let output =
        Command::new(program).args(arguments).env("no_proxy", "127.0.0.1").output().expect(program);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

#[test]
#[ignore = "needs curl, and Python with jsonrpclib-pelix and openapi-spec-validator"]
fn curl_a_json_rpc_client_and_an_openapi_validator_accept_the_endpoint() {
    let served = serve(|endpoint| endpoint).blocking();
    let url = served.endpoint.url();
    let add = format!("{url}/services/desk/add");
    assert_eq!(run("curl", &["-sS", &add, "-d", r#"{"a": 1, "b": 2}"#]), "3");
    let script = "import json, sys, urllib.request, jsonrpclib, openapi_spec_validator
openapi_spec_validator.validate(json.load(urllib.request.urlopen(sys.argv[1] + '/openapi.json')))
server = jsonrpclib.ServerProxy(sys.argv[1] + '/rpc')
server._notify.desk.hold()
batch = jsonrpclib.MultiCall(server)
batch.desk.add(1, 2)
batch.desk.held()
print(server.desk.add(a=2, b=3), list(batch()))";
    assert_eq!(run("python3", &["-c", script, &url]), "5 [3, 1]");
}
