//! Running a row's contenders in turn, and comparing their medians.

use std::fmt;
use std::time::Duration;

use callboard::BoxError;
use rustix::time::{ClockId, clock_gettime};

/// One run's cost per item, in the row's unit. Lower is better.
pub type Cost = Result<f64, BoxError>;

pub fn nanos_each(time: Duration, count: u64) -> f64 {
    time.as_nanos() as f64 / count as f64
}

/// What all threads of the process have used.
pub fn cpu_time() -> Duration {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Fails a run whose work did not give the right result.
pub fn check(got: u64, expected: u64) -> Result<(), BoxError> {
    if got == expected {
        Ok(())
    } else {
        Err(format!("the work gave {got} instead of {expected}").into())
    }
}

struct Contender {
    name: &'static str,
    /// Shown, but not what the ratio is taken against.
    for_reference: bool,
    run: Box<dyn Fn() -> Cost>,
}

pub struct Row {
    pub name: &'static str,
    pub target: Option<f64>,
    unit: &'static str,
    rounds: usize,
    /// Callboard is first.
    contenders: Vec<Contender>,
}

impl Row {
    pub fn new(name: &'static str, target: Option<f64>, ours: impl Fn() -> Cost + 'static) -> Self {
        Self { name, target, unit: "ns", rounds: 7, contenders: Vec::new() }.peer("callboard", ours)
    }

    pub fn unit(self, unit: &'static str) -> Self {
        Self { unit, ..self }
    }

    /// Fewer rounds, for a row with a slow peer.
    pub fn slow(self) -> Self {
        Self { rounds: 5, ..self }
    }

    pub fn peer(mut self, name: &'static str, run: impl Fn() -> Cost + 'static) -> Self {
        self.contenders.push(Contender { name, for_reference: false, run: Box::new(run) });
        self
    }

    pub fn reference(mut self, name: &'static str, run: impl Fn() -> Cost + 'static) -> Self {
        self.contenders.push(Contender { name, for_reference: true, run: Box::new(run) });
        self
    }

    pub fn measure(&self) -> Result<Measured<'_>, BoxError> {
        let mut costs = vec![Vec::new(); self.contenders.len()];
        for _ in 0..self.rounds {
            for (contender, costs) in self.contenders.iter().zip(&mut costs) {
                costs.push(
                    (contender.run)()
                        .map_err(|error| format!("{}, {}: {error}", self.name, contender.name))?,
                );
            }
        }
        let median =
            |mut costs: Vec<f64>| *costs.select_nth_unstable_by(self.rounds / 2, f64::total_cmp).1;
        Ok(Measured { row: self, medians: costs.into_iter().map(median).collect() })
    }
}

/// Callboard at ten times `size` beside itself, so a ratio under 0.67 is too steep a growth.
pub fn tenfold(name: &'static str, size: usize, run: fn(usize) -> Cost) -> Row {
    Row::new(name, None, move || run(10 * size)).slow().peer("ours at 1x", move || run(size))
}

pub struct Measured<'a> {
    row: &'a Row,
    medians: Vec<f64>,
}

impl Measured<'_> {
    fn others(&self) -> impl Iterator<Item = (&Contender, f64)> {
        self.row.contenders.iter().zip(self.medians.iter().copied()).skip(1)
    }

    fn best_peer(&self) -> (&Contender, f64) {
        let peers = self.others().filter(|(contender, _)| !contender.for_reference);
        peers.min_by(|a, b| a.1.total_cmp(&b.1)).expect("every row has a peer")
    }

    pub fn to_json(&self) -> String {
        let (Row { name, unit, .. }, ours, (best, peer)) =
            (self.row, self.medians[0], self.best_peer());
        format!(
            r#"{{"row": "{name}", "ratio": {:.2}, "ours": {ours:.1}, "peer": {peer:.1}, "peer_name": "{}", "unit": "{unit}"}}"#,
            peer / ours,
            best.name,
        )
    }
}

impl fmt::Display for Measured<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Row { name, unit, target, .. }, ours) = (self.row, self.medians[0]);
        let ratio = self.best_peer().1 / ours;
        let missed = if target.is_some_and(|target| ratio < target) { "!" } else { " " };
        let target = target.map_or("-".into(), |target| format!("{target}x"));
        let others = self.others().map(|(contender, cost)| match contender.for_reference {
            false => format!("{} {cost:.0}", contender.name),
            true => format!("({} {cost:.0})", contender.name),
        });
        let others = others.collect::<Vec<_>>().join(", ");
        write!(
            f,
            "{name:<20}{:>16}{ratio:>7.2}x{target:>8}{missed} {others}",
            format!("{ours:.1} {unit}")
        )
    }
}
