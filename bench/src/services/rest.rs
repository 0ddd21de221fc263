//! HTTP calls under wrk, beside a bare actix-web handler or jsonrpsee.

use std::net::TcpListener;
use std::process::Command;
use std::thread;

use actix_web::{App, HttpServer, web};
use callboard::Blocking;

use super::rpc::jsonrpsee;
use super::{large_text, served};
use crate::measure::{Cost, Row};

/// What wrk posts again and again.
struct Load {
    path: &'static str,
    body: String,
    connections: usize,
}

const ADD: &str = "/services/calculator/add";
const ECHO: &str = "/services/calculator/echo";

pub fn rows() -> Vec<Row> {
    let add = |connections| Load { path: ADD, body: r#"{"a": 1, "b": 2}"#.into(), connections };
    let echo =
        || Load { path: ECHO, body: format!(r#"{{"text": "{}"}}"#, large_text()), connections: 4 };
    let rpc = || {
        let body = r#"{"jsonrpc": "2.0", "id": 1, "method": "calculator.add", "params": [1, 2]}"#;
        Load { path: "/rpc", body: body.into(), connections: 64 }
    };
    vec![
        Row::new("rest", Some(0.7), move || ours(add(64))).peer("actix-web", move || bare(add(64))),
        Row::new("rest-large", None, move || ours(echo())).peer("actix-web", move || bare(echo())),
        Row::new("rest-10x", None, move || ours(add(640)))
            .peer("ours at 1x", move || ours(add(64))),
        Row::new("rpc-http", None, move || ours(rpc())).peer("jsonrpsee", move || {
            jsonrpsee(async |address| rpc().run(&format!("http://{address}")))
        }),
    ]
}

fn ours(load: Load) -> Cost {
    served(|url| load.run(url))
}

fn bare(load: Load) -> Cost {
    #[derive(serde::Deserialize)]
    struct Echo {
        text: String,
    }
    #[derive(serde::Deserialize)]
    struct Sum {
        a: u64,
        b: u64,
    }
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    let add = async |sum: web::Json<Sum>| web::Json(sum.a + sum.b);
    let echo = async |echo: web::Json<Echo>| web::Json(echo.0.text);
    let app = move || App::new().route(ADD, web::post().to(add)).route(ECHO, web::post().to(echo));
    let server = HttpServer::new(app);
    let server = server.disable_signals().listen(listener)?.run();
    let handle = server.handle();
    let running = thread::spawn(|| actix::System::new().block_on(server));
    let cost = load.run(&url);
    handle.stop(false).blocking();
    running.join().map_err(|_| "the server panicked")??;
    cost
}

impl Load {
    fn run(&self, url: &str) -> Cost {
        let Self { path, body, connections } = self;
        let script = tempfile::NamedTempFile::new()?;
        let request = format!(
            r#"wrk.method = "POST"
            wrk.body = '{body}'
            wrk.headers["Content-Type"] = "application/json""#
        );
        std::fs::write(&script, request)?;
        let mut wrk = Command::new("wrk");
        wrk.args(["-t1", "-d1s", &format!("-c{connections}"), "-s"]);
        wrk.arg(script.path()).arg(format!("{url}{path}"));
        let output =
            wrk.output().map_err(|_| "wrk is not installed; on Debian, `apt-get install wrk`")?;
        let report = String::from_utf8(output.stdout)?;
        let rate = report.lines().find_map(|line| line.strip_prefix("Requests/sec:"));
        match rate.filter(|_| !report.contains("Non-2xx") && !report.contains("Socket errors")) {
            Some(rate) => Ok(1e9 / rate.trim().parse::<f64>()?),
            None => Err(format!("not every request succeeded: {report}").into()),
        }
    }
}
