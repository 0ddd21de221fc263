//! Knowing Callboard's components by the fields of their reports, and what to make of each field.

use callboard_runtime::{Report, Value};

use crate::meters::Metric;

pub(crate) struct Kind {
    pub name: &'static str,
    /// A report with all of these fields is of this kind.
    signature: &'static [&'static str],
    /// Those that are charted, a counter as its rate.
    pub charts: &'static [&'static str],
    pub metrics: &'static [(&'static str, Metric)],
}

impl Kind {
    pub fn of(report: &Report) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.signature.iter().all(|field| report.get(field).is_some()))
    }

    pub fn metric(&'static self, field: &str) -> Option<&'static Metric> {
        self.metrics.iter().find(|(name, _)| *name == field).map(|(_, metric)| metric)
    }
}

/// A time is in seconds, and a group or a list is its length.
pub(crate) fn number(value: &Value) -> Option<f64> {
    match value {
        Value::Count(count) => Some(*count as f64),
        Value::Number(number) => Some(*number),
        Value::Duration(time) => Some(time.as_secs_f64()),
        Value::Group(group) => Some(group.fields.len() as f64),
        Value::List(list) => Some(list.len() as f64),
        _ => None,
    }
}

macro_rules! metrics {
    ($($field:literal => $name:literal: $help:literal,)*) => {
        &[$(($field, Metric { name: concat!("callboard_", $name), help: $help })),*]
    };
}

pub(crate) static KINDS: [Kind; 6] = [
    Kind {
        name: "outbox",
        signature: &["accepted", "delivered", "pending", "dead", "lanes"],
        charts: &["delivered", "pending"],
        metrics: metrics![
            "accepted" => "outbox_accepted_total": "Items that have been stored.",
            "delivered" => "outbox_delivered_total": "Items that their destination has taken.",
            "trimmed" => "outbox_trimmed_total": "Items that were trimmed or purged.",
            "damaged" => "outbox_damaged_total": "Items that were lost to damage.",
            "pending" => "outbox_pending": "Items that are waiting to be delivered.",
            "dead" => "outbox_dead": "Items among the dead letters.",
            "oldest" => "outbox_oldest_seconds": "The age of the oldest pending item.",
            "bytes" => "outbox_used_bytes": "What counts against the outbox's quota.",
            "capacity" => "outbox_capacity_bytes": "The room that the outbox has in all.",
            "lanes" => "outbox_lanes": "Lanes.",
            "lanes in trouble" => "outbox_lanes_in_trouble": "Lanes that are not delivering.",
        ],
    },
    Kind {
        name: "alarms",
        signature: &["pending", "done", "dead letters", "clock offset"],
        charts: &["done", "pending"],
        metrics: metrics![
            "pending" => "alarms_pending": "Alarms that are waiting, or with the listener.",
            "done" => "alarms_done_total": "Runs that the listener has finished.",
            "failed attempts" => "alarms_failed_attempts_total": "Attempts that failed.",
            "rejected" => "alarms_rejected_total": "Alarms that were given up.",
            "dead letters" => "alarms_dead": "Dead letters that are kept.",
        ],
    },
    Kind {
        name: "space",
        signature: &["available", "hidden", "leased", "dead"],
        charts: &["available", "leased"],
        metrics: metrics![
            "available" => "space_available": "Entries that can be taken.",
            "hidden" => "space_hidden": "Entries that cannot be taken yet.",
            "leased" => "space_leased": "Entries that are taken and not completed.",
            "dead" => "space_dead": "Entries that are dead letters.",
            "expired" => "space_expired_total": "Entries that outlived their lifetime.",
            "bytes" => "space_used_bytes": "The room that the entries take.",
            "capacity" => "space_capacity_bytes": "The room that the space has in all.",
        ],
    },
    Kind {
        name: "container",
        signature: &["consumers", "busy", "turns", "completed"],
        charts: &["completed", "busy"],
        metrics: metrics![
            "consumers" => "container_consumers": "Consumers.",
            "busy" => "container_busy": "Consumers that are running the listener.",
            "received" => "container_received_total": "What the consumers have received.",
            "completed" => "container_completed_total": "What the consumers have completed.",
            "failed" => "container_failed_total": "What the consumers have failed at.",
        ],
    },
    Kind {
        name: "store",
        signature: &["file", "commits"],
        charts: &["commits", "disk"],
        metrics: metrics![
            "commits" => "store_commits_total": "Commits.",
            "disk" => "store_disk_bytes": "The disk space that the store takes.",
            "quota" => "store_quota_bytes": "The disk space that the store may take.",
            "damaged" => "store_damaged_total": "Rows that were lost to damage.",
        ],
    },
    Kind {
        name: "node",
        signature: &["node", "state", "partitions", "nodes"],
        charts: &["nodes"],
        metrics: metrics!["nodes" => "cluster_nodes": "The live nodes that this node knows of.",],
    },
];
