//! REST calls under wrk, beside a bare actix-web handler.

use std::net::TcpListener;
use std::process::Command;
use std::thread;

use actix_web::{App, HttpServer, web};
use callboard::Blocking;

use super::served;
use crate::measure::{Cost, Row};

const PATH: &str = "/services/calculator/add";

pub fn rows() -> Vec<Row> {
    vec![Row::new("rest", Some(0.7), || served(load)).peer("actix-web", bare)]
}

fn bare() -> Cost {
    #[derive(serde::Deserialize)]
    struct Sum {
        a: u64,
        b: u64,
    }
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    let add = async |sum: web::Json<Sum>| web::Json(sum.a + sum.b);
    let server = HttpServer::new(move || App::new().route(PATH, web::post().to(add)));
    let server = server.disable_signals().listen(listener)?.run();
    let handle = server.handle();
    let running = thread::spawn(|| actix::System::new().block_on(server));
    let cost = load(&url);
    handle.stop(false).blocking();
    running.join().map_err(|_| "the server panicked")??;
    cost
}

fn load(url: &str) -> Cost {
    let script = tempfile::NamedTempFile::new()?;
    let request = r#"wrk.method = "POST"
        wrk.body = '{"a": 1, "b": 2}'
        wrk.headers["Content-Type"] = "application/json""#;
    std::fs::write(&script, request)?;
    let mut wrk = Command::new("wrk");
    wrk.args(["-t1", "-c64", "-d1s", "-s"]).arg(script.path()).arg(format!("{url}{PATH}"));
    let output =
        wrk.output().map_err(|_| "wrk is not installed; on Debian, `apt-get install wrk`")?;
    let report = String::from_utf8(output.stdout)?;
    let rate = report.lines().find_map(|line| line.strip_prefix("Requests/sec:"));
    match rate.filter(|_| !report.contains("Non-2xx") && !report.contains("Socket errors")) {
        Some(rate) => Ok(1e9 / rate.trim().parse::<f64>()?),
        None => Err(format!("not every request succeeded: {report}").into()),
    }
}
