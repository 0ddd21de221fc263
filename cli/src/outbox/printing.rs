//! What `callboard outbox` prints, as JSON and as text.

use std::time::Duration;

use callboard::BoxError;
use callboard::store::timeline::time;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize)]
pub struct Figures {
    accepted: u64,
    delivered: u64,
    pending: u64,
    dead: u64,
    trimmed: u64,
    damaged: u64,
    bytes: u64,
}

#[derive(Serialize)]
pub struct Status {
    #[serde(flatten)]
    pub figures: Figures,
    pub recovery: Option<String>,
    pub lanes: Vec<LaneStatus>,
}

#[derive(Serialize)]
pub struct LaneStatus {
    tag: String,
    oldest_age_seconds: Option<f64>,
    last_error: Option<String>,
    disabled: bool,
    #[serde(flatten)]
    figures: Figures,
}

impl LaneStatus {
    pub fn of(row: Value) -> Result<Self, BoxError> {
        Ok(Self {
            tag: String::deserialize(&row["lane"])?,
            oldest_age_seconds: row["oldest"]["seconds"].as_f64(),
            last_error: row["last failure"].as_str().map(Into::into),
            disabled: row["state"] == "disabled",
            figures: Figures::deserialize(&row)?,
        })
    }
}

impl Status {
    /// Tags, reasons and responses are quoted, so that none can pass for a line or steer the terminal.
    pub fn table(self) -> String {
        let Figures { accepted, delivered, pending, dead, trimmed, damaged, bytes } = self.figures;
        let figures = [
            ("accepted", accepted),
            ("delivered", delivered),
            ("pending", pending),
            ("dead", dead),
            ("trimmed", trimmed),
            ("damaged", damaged),
            ("bytes", bytes),
        ];
        let mut lines = Vec::from(figures.map(|(name, value)| format!("{name:<10}{value:>14}")));
        lines.extend(self.lanes.iter().map(|lane| {
            let Figures { pending, dead, .. } = lane.figures;
            let mut line = format!("lane {:?}: {pending} pending, {dead} dead", lane.tag);
            if let Some(age) = lane.oldest_age_seconds {
                let age = humantime::format_duration(Duration::from_secs(age as u64));
                line += &format!(", oldest {age}");
            }
            if lane.disabled {
                line += ", disabled";
            }
            lane.last_error.iter().fold(line, |line, why| format!("{line}, last error {why:?}"))
        }));
        lines.extend(self.recovery);
        lines.join("\n")
    }
}

pub fn letter_line(json: &str) -> Result<String, BoxError> {
    #[derive(Deserialize)]
    struct Letter {
        id: u64,
        tag: String,
        at: u64,
        count: u64,
        reason: String,
        response: String,
    }

    let Letter { id, tag, at, count, reason, response } = serde_json::from_str(json)?;
    let at = humantime::format_rfc3339_seconds(time(at));
    let response = String::from_iter(response.chars().take(100));
    Ok(format!(
        "id {id}, {at}, lane {tag:?}, items {count}, reason {reason:?}, response {response:?}"
    ))
}
