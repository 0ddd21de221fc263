//! What a process has printed. It is the evidence that a fault has reached it.

use std::collections::VecDeque;

const LINES_KEPT: usize = 8;

#[derive(Default)]
pub struct Log {
    /// The line in which it said that it is ready, unless it has been killed or started since.
    pub ready: Option<String>,
    pub full_disks: u64,
    /// Deliveries that found nobody listening.
    pub refused_posts: u64,
    pub first_panic: Option<String>,
    pub last_lines: VecDeque<String>,
}

impl Log {
    pub fn note(&mut self, line: String) {
        let has = |words| line.contains(words);
        if line.starts_with("http://") || has("database system is ready to accept connections") {
            self.ready = Some(line.clone());
        }
        self.full_disks += u64::from(has("No space left on device") || has("the disk that holds"));
        self.refused_posts += u64::from(has("an attempt failed") && has("refused"));
        if has("panicked at") {
            self.first_panic.get_or_insert_with(|| line.clone());
        }
        if self.last_lines.len() == LINES_KEPT {
            self.last_lines.pop_front();
        }
        self.last_lines.push_back(line);
    }
}
