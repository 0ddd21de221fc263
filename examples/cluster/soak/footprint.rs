//! The memory and the descriptors of a process over its life, and whether they stay flat.

use std::collections::BTreeMap;

use callboard::BoxError;

/// A process that has lived through fewer faults is still warming up.
const LEAST_FAULTS: u32 = 80;
/// Memory may rise by this share, since an allocator keeps some of what each peak took.
const MEMORY_SLACK: f64 = 0.10;
/// A pool may have a few more connections open at one time than at another.
const DESCRIPTOR_SLACK: u64 = 3;

#[derive(Clone, Copy)]
struct Footprint {
    resident_kib: u64,
    descriptors: u64,
}

/// Samples of the latest process that has had some name.
#[derive(Default)]
pub struct History {
    id: u32,
    /// How many faults had hit before its first sample, and before its last.
    faults: (u32, u32),
    samples: Vec<Footprint>,
}

impl History {
    pub fn sample(&mut self, id: u32, faults: u32) -> Result<(), BoxError> {
        if id != self.id {
            *self = Self { id, faults: (faults, faults), samples: Vec::new() };
        }
        let status = std::fs::read_to_string(format!("/proc/{id}/status"))?;
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        let resident = resident.ok_or("a process has ended by itself")?;
        let resident_kib = resident.trim_end_matches("kB").trim().parse()?;
        let descriptors = std::fs::read_dir(format!("/proc/{id}/fd"))?.count() as u64;
        self.samples.push(Footprint { resident_kib, descriptors });
        self.faults.1 = faults;
        Ok(())
    }

    /// The medians of one of the four quarters of its life.
    fn quarter(&self, index: usize) -> Footprint {
        let count = self.samples.len();
        let samples = &self.samples[count * index / 4..(count * (index + 1)).div_ceil(4)];
        let median = |of: fn(&Footprint) -> u64| {
            let mut values = Vec::from_iter(samples.iter().map(of));
            *values.select_nth_unstable(samples.len() / 2).1
        };
        Footprint {
            resident_kib: median(|sample| sample.resident_kib),
            descriptors: median(|sample| sample.descriptors),
        }
    }
}

/// Prints each history, and fails if any rose from its second quarter to its last.
/// In the first, caches are still filling.
pub fn judge(histories: &BTreeMap<String, History>) -> Result<(), BoxError> {
    println!(
        "\nLong-lived processes, by quarter of their life; the second and the last are compared"
    );
    println!("  {:<8}{:>7}{:>28}{:>20}", "", "faults", "resident MiB", "descriptors");
    let mut grown = Vec::new();
    for (name, history) in histories.iter().filter(|(_, history)| !history.samples.is_empty()) {
        let quarters @ [_, early, _, late] = [0, 1, 2, 3].map(|index| history.quarter(index));
        let faults = history.faults.1 - history.faults.0;
        let most_kib = early.resident_kib as f64 * (1.0 + MEMORY_SLACK);
        let verdict = match (
            late.resident_kib as f64 > most_kib,
            late.descriptors > early.descriptors + DESCRIPTOR_SLACK,
        ) {
            _ if faults < LEAST_FAULTS => Ok("too few faults to judge"),
            (false, false) => Ok("flat"),
            (true, false) => Err("memory grew"),
            (false, true) => Err("descriptors grew"),
            (true, true) => Err("memory and descriptors grew"),
        };
        let memory = quarters.map(|each| format!("{:>7.1}", each.resident_kib as f64 / 1024.0));
        let descriptors = quarters.map(|each| format!("{:>5}", each.descriptors));
        let (Ok(words) | Err(words)) = verdict;
        println!("  {name:<8}{faults:>7}{}{}  {words}", memory.concat(), descriptors.concat());
        grown.extend(verdict.err().map(|what| format!("{what} in {name}")));
    }
    if grown.is_empty() { Ok(()) } else { Err(grown.join(", and ").into()) }
}
