//! Driving headless Chromium through its DevTools protocol.

use std::io::{BufRead, BufReader, ErrorKind};
use std::process::{Child, Command, Stdio};

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async};

use super::eventually;

const FLAGS: [&str; 10] = [
    "--headless",
    "--remote-debugging-port=0",
    "--window-size=1400,1400",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Chromium {
    socket: WebSocketStream<MaybeTlsStream<TcpStream>>,
    tab: Option<Value>,
    calls: u64,
    /// What the page has thrown and not caught.
    pub exceptions: Vec<Value>,
    _process: Process,
    _profile: TempDir,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn launch(profile: &TempDir) -> Process {
    let is_root = Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n");
    for program in ["chromium-headless-shell", "chromium"] {
        let mut command = Command::new(program);
        command.args(FLAGS).arg(format!("--user-data-dir={}", profile.path().display()));
        // It refuses to run as root with its sandbox.
        command.args(is_root.then_some("--no-sandbox")).stdout(Stdio::null());
        match command.stderr(Stdio::piped()).spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            started => return Process(started.unwrap()),
        }
    }
    panic!("neither chromium-headless-shell nor chromium is on the PATH");
}

impl Chromium {
    pub async fn open(url: &str) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut process = launch(&profile);
        let mut log =
            BufReader::new(process.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = log.find_map(|line| Some(line.split_once("listening on ")?.1.to_owned()));
        std::thread::spawn(|| log.count());
        let (socket, _) = connect_async(address.expect("Chromium did not start")).await.unwrap();
        let (tab, calls, exceptions) = Default::default();
        let mut this =
            Self { socket, tab, calls, exceptions, _process: process, _profile: profile };
        let mut tab = this.call("Target.createTarget", json!({ "url": "about:blank" })).await;
        tab["flatten"] = true.into();
        this.tab = Some(this.call("Target.attachToTarget", tab).await["sessionId"].take());
        this.call("Runtime.enable", json!({})).await;
        this.call("Page.navigate", json!({ "url": url })).await;
        this
    }

    pub async fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut call = json!({ "id": self.calls, "method": method, "params": parameters });
        if let Some(tab) = &self.tab {
            call["sessionId"] = tab.clone();
        }
        self.socket.send(call.to_string().into()).await.unwrap();
        loop {
            let message = self.socket.next().await.unwrap().unwrap();
            let mut message: Value = serde_json::from_slice(&message.into_data()).unwrap();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            } else if message["method"] == "Runtime.exceptionThrown" {
                self.exceptions.push(message);
            }
        }
    }

    /// The value of this JavaScript, which is null if it throws.
    pub async fn run(&mut self, script: &str) -> Value {
        let parameters = json!({ "expression": script, "returnByValue": true });
        self.call("Runtime.evaluate", parameters).await["result"]["value"].take()
    }

    /// Waits until `script` gives neither null nor false.
    pub async fn until(&mut self, script: &str) -> Value {
        eventually(async || match self.run(script).await {
            Value::Null | Value::Bool(false) => {
                let page = self.run("document.body.innerText").await;
                Err(format!("{script} on {page}, after {:?}", self.exceptions))
            }
            value => Ok(value),
        })
        .await
    }

    /// Waits for an element that matches `selector` and holds `text`, and gives all of its text.
    pub async fn see(&mut self, selector: &str, text: &str) -> String {
        let seen = self.until(&format!("{}.innerText", element(selector, text))).await;
        seen.as_str().unwrap().into()
    }

    /// Clicks such an element with the mouse.
    pub async fn click(&mut self, selector: &str, text: &str) {
        let element = element(selector, text);
        let middle = "(({ x, y, width, height }) => [x + width / 2, y + height / 2])";
        let listen = "addEventListener('pointerdown', (event) => (window.pressed = event.target))";
        self.until(&format!("({listen}, true)")).await;
        eventually(async || {
            let at = self.until(&format!("{middle}({element}.getBoundingClientRect())")).await;
            self.mouse("mousePressed", &at).await;
            // The page is live, so it may have moved. Letting go elsewhere then clicks nothing.
            let is_hit = self.run(&format!("{element}.contains(window.pressed)")).await == true;
            self.mouse("mouseReleased", &if is_hit { at } else { json!([0, 0]) }).await;
            is_hit.then_some(()).ok_or(format!("{element} is not under the mouse"))
        })
        .await;
    }

    async fn mouse(&mut self, kind: &str, at: &Value) {
        let event =
            json!({ "type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": 1 });
        self.call("Input.dispatchMouseEvent", event).await;
    }
}

fn element(selector: &str, text: &str) -> String {
    let (selector, text) = (json!(selector), json!(text));
    format!(
        "[...document.querySelectorAll({selector})].find((one) => one.innerText.includes({text}))"
    )
}
