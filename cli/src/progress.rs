//! Telling the operator how shipping is going.

use std::cell::Cell;
use std::time::Duration;

use callboard::delivery::{Lines, OutboxHandle, OutboxStatus};
use callboard::{Health, Inspect};
use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};

const REFRESH: Duration = Duration::from_millis(200);

/// A progress bar if standard error is a terminal, and a line whenever trouble starts or ends.
pub struct Progress {
    bar: ProgressBar,
    outbox: OutboxHandle<Lines>,
    tree: Inspect,
    /// What earlier runs delivered.
    before: u64,
    trouble: Option<String>,
}

impl Progress {
    pub fn new(outbox: OutboxHandle<Lines>, tree: Inspect, before: u64) -> Self {
        let style = ProgressStyle::with_template("{spinner} {bar:24} {wide_msg}")
            .expect("the template is valid");
        Self { bar: ProgressBar::new(0).with_style(style), outbox, tree, before, trouble: None }
    }

    /// Until the input has ended, a failing store is left for the next push to report.
    pub async fn show(&mut self, input_ended: &Cell<bool>) -> ! {
        loop {
            tokio::time::sleep(REFRESH).await;
            self.report_trouble(input_ended.get());
            if !self.bar.is_hidden()
                && let Ok(Ok(status)) = tokio::time::timeout(REFRESH, self.outbox.status()).await
            {
                self.draw(&status);
            }
        }
    }

    /// The bar, which must be suspended while anything else is printed.
    pub fn bar(&self) -> ProgressBar {
        self.bar.clone()
    }

    /// Takes the bar away. After a complete run, a terminal is left with the total.
    pub fn finish(self, complete: Option<OutboxStatus>) {
        self.bar.finish_and_clear();
        if let Some(status) = complete.filter(|_| !self.bar.is_hidden()) {
            crate::say(format_args!(
                "lines delivered: {}",
                HumanCount(status.delivered - self.before)
            ));
        }
    }

    fn draw(&self, status: &OutboxStatus) {
        let delivered = status.delivered.saturating_sub(self.before);
        self.bar.set_length((delivered + status.pending).max(1));
        self.bar.set_position(delivered);
        self.bar.set_message(format!(
            "{} delivered, {} waiting on disk ({}){}",
            HumanCount(delivered),
            HumanCount(status.pending),
            HumanBytes(status.bytes),
            if status.full { ", store full, input paused" } else { "" },
        ));
        self.bar.tick();
    }

    fn report_trouble(&mut self, input_ended: bool) {
        // The last actor first, as damage leaves the store's health degraded until it is acknowledged.
        let tree = self.tree.snapshot();
        let trouble =
            Vec::from_iter(tree.iter()).into_iter().rev().find_map(|actor| match &actor.health {
                Health::Good => None,
                Health::Failing(_) if actor.path.ends_with("/store") && !input_ended => None,
                Health::Degraded(why) if actor.path.ends_with("/store") => Some(why.clone()),
                Health::Degraded(why) | Health::Failing(why) => {
                    Some(format!("{why}; the lines are kept"))
                }
            });
        if trouble != self.trouble {
            self.bar.suspend(|| crate::say(trouble.as_deref().unwrap_or("delivery works again")));
            self.trouble = trouble;
        }
    }
}
