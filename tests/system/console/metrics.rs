//! The Prometheus route and the facade.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use callboard::console::metrics::{
    self, Counter, Gauge, Histogram, Key, KeyName, Recorder, SharedString, Unit,
};
use callboard::prelude::*;
use callboard::{Report, testkit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Shop, Worker, eventually, shop};
use crate::time::secs;

impl Shop {
    pub(super) async fn metrics(&self) -> String {
        let mut socket =
            tokio::net::TcpStream::connect(self.console.address().unwrap()).await.unwrap();
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await.unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).await.unwrap();
        response.split_once("\r\n\r\n").unwrap().1.into()
    }

    /// Waits until the metrics have all of these lines.
    async fn until_metrics(&self, wanted: &[&str]) -> String {
        eventually(async || {
            let text = self.metrics().await;
            let has = |wanted: &&str| text.lines().any(|line| line == *wanted);
            if wanted.iter().all(has) { Ok(text) } else { Err(text) }
        })
        .await
    }
}

/// Reports these fields, each as 1.
struct Teller(Vec<String>);

#[service]
impl Teller {
    pub fn say(&mut self, fields: Vec<String>) {
        self.0 = fields;
    }

    #[hook]
    fn report(&self) -> Report {
        self.0.iter().fold(Report::default(), |report, name| report.field(name.clone(), 1_u32))
    }
}

/// Metrics of every kind, some under an awkward name.
async fn busy_shop_s_metrics() -> String {
    let shop = shop().await;
    shop.worker.work().await.unwrap();
    shop.hooks.lane("down").push(&1).await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let odd = Store::at(folder.path().join("store"));
    let _odd = shop.carts.start(r#"a"b\c} é"#, odd).await.unwrap();
    shop.until_metrics(&[
        r#"callboard_handled_total{actor="shop/worker"} 1"#,
        r#"callboard_report_value{actor="shop/worker",field="jobs"} 1"#,
        r#"callboard_report_seconds{actor="shop/worker",field="shift"} 90"#,
        r#"callboard_outbox_pending{actor="shop/hooks/outbox"} 1"#,
        r#"callboard_alarms_pending{actor="shop/alarms/holder"} 0"#,
        r#"callboard_space_leased{actor="shop/space/engine"} 0"#,
        r#"callboard_container_busy{actor="shop/packers"} 0"#,
        r#"callboard_cluster_nodes{actor="shop/node"} 2"#,
        r#"callboard_store_quota_bytes{actor="shop/carts/a\"b\\c} é"} 1073741824"#,
        "callboard_ready 1",
    ])
    .await
}

#[tokio::test]
async fn prometheus_gets_each_series_once() {
    let text = busy_shop_s_metrics().await;
    let mut names: Vec<_> = text.lines().map(|line| line.rsplit_once(' ').unwrap().0).collect();
    names.sort_unstable();
    assert!(names.windows(2).all(|pair| pair[0] != pair[1]), "{text}");
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_accepts_the_metrics() {
    let text = busy_shop_s_metrics().await;
    let mut promtool = Command::new("promtool");
    promtool.args(["check", "metrics"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut promtool = promtool.spawn().expect("promtool");
    promtool.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let output = promtool.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// A recorder that keeps each series by its name and its labels' values.
#[derive(Default)]
struct Kept(Mutex<BTreeMap<String, Arc<AtomicU64>>>);

impl Kept {
    fn cell(&self, key: &Key) -> Arc<AtomicU64> {
        let name = key.labels().fold(key.name().to_owned(), |all, one| all + " " + one.value());
        self.0.lock().unwrap().entry(name).or_default().clone()
    }

    fn counter(&self, name: &str) -> u64 {
        self.0.lock().unwrap()[name].load(SeqCst)
    }

    fn gauge(&self, name: &str) -> f64 {
        f64::from_bits(self.counter(name))
    }

    fn count(&self, metric: &str) -> usize {
        self.0.lock().unwrap().keys().filter(|name| name.starts_with(metric)).count()
    }
}

impl Recorder for Kept {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &metrics::Metadata<'_>) -> Counter {
        Counter::from_arc(self.cell(key))
    }

    fn register_gauge(&self, key: &Key, _: &metrics::Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.cell(key))
    }

    fn register_histogram(&self, _: &Key, _: &metrics::Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

/// Runs `test` with a tree that has a console, and what the facade is given.
fn recording(test: impl AsyncFnOnce(testkit::Kit, Supervisor, &Kept)) {
    let kept = Kept::default();
    let _recorder = metrics::set_default_local_recorder(&kept);
    testkit::run(async |kit| {
        let mut app = Supervisor::new("app");
        app.child("console", Console::from(Endpoint::new().without_listener()));
        test(kit, app, &kept).await;
    });
}

#[test]
fn dynamic_actors_share_one_label_whose_counters_outlast_them() {
    recording(async |kit, mut app, kept| {
        let carts = app.child("carts", Supervisor::subtree());
        let _system = app.start().await.unwrap();
        for round in 1..=3 {
            // Half of the names are used again.
            let spawn = |n| carts.spawn(&format!("{}", round * 50 + n), Worker::default).unwrap();
            let all: Vec<_> = (0..100).map(spawn).collect();
            for cart in &all {
                cart.work().await.unwrap();
            }
            kit.advance(secs(2)).await;
            assert_eq!(kept.gauge("callboard_actors app/carts/*"), 100.0);
            assert_eq!(kept.counter("callboard_handled_total app/carts/*"), round * 100);
            drop(all);
            kit.settle().await;
        }
        kit.advance(secs(2)).await;
        assert_eq!(kept.gauge("callboard_actors app/carts/*"), 0.0);
        assert_eq!(kept.counter("callboard_handled_total app/carts/*"), 300);
        assert_eq!(kept.count("callboard_handled_total app/carts"), 1);
        assert_eq!(kept.count("callboard_report_value app/carts"), 0);
    });
}

#[test]
fn labels_and_series_stop_at_their_limits() {
    recording(async |kit, mut app, kept| {
        let teller = app.child("teller", || Teller(Vec::new()));
        let workers: Vec<_> =
            (0..300).map(|n| app.child(format!("w{n}"), Worker::default)).collect();
        let _system = app.start().await.unwrap();
        workers[299].work().await.unwrap();
        for round in 0..3 {
            teller.say((0..1000).map(|n| format!("{round}\n{n}")).collect()).await.unwrap();
            kit.advance(secs(3)).await;
        }
        assert_eq!(kept.count("callboard_handled_total"), 256 + 1);
        assert_eq!(kept.counter("callboard_handled_total other"), 1);
        assert_eq!(kept.count("callboard_report_"), 2000);
        assert_eq!(kept.gauge("callboard_series_left_out"), 1000.0);
        assert_eq!(kept.gauge("callboard_report_value app/teller 0\n0"), 0.0);
    });
}
