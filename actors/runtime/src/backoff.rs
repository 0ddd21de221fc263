//! Waits that grow while something keeps failing.

use std::time::Duration;

/// How long to wait after each failure in a row: `wait += wait * multiplier`, up to a cap.
///
/// ```
/// # use callboard_runtime::Backoff;
/// # use std::time::Duration;
/// let backoff = Backoff::new(Duration::from_secs(5), Duration::from_secs(30)).jitter(0.0);
/// let waits: Vec<_> = (1..=5).map(|failures| backoff.wait(failures).as_secs()).collect();
/// assert_eq!(waits, [5, 10, 20, 30, 30]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backoff {
    first: Duration,
    cap: Duration,
    multiplier: f64,
    jitter: f64,
}

impl Backoff {
    /// Waits `first`, then twice as long each time, up to `cap`.
    pub const fn new(first: Duration, cap: Duration) -> Self {
        Self { first, cap, multiplier: 1.0, jitter: 0.2 }
    }

    /// How much of a wait is added to make the next. The default, 1, doubles it; 0 keeps it.
    #[must_use]
    pub const fn multiplier(mut self, multiplier: f64) -> Self {
        self.multiplier = multiplier;
        self
    }

    /// The largest share, from 0 to 1, taken off each wait at random. The default is 0.2. With 0,
    /// clients that failed together retry together.
    #[must_use]
    pub const fn jitter(mut self, jitter: f64) -> Self {
        self.jitter = jitter;
        self
    }

    /// The first wait, before jitter.
    pub const fn first(&self) -> Duration {
        self.first
    }

    /// The longest wait.
    pub const fn cap(&self) -> Duration {
        self.cap
    }

    /// The wait after `failures` failures in a row, counted from 1.
    pub fn wait(&self, failures: u32) -> Duration {
        let growth = (1.0 + self.multiplier).powf(failures.saturating_sub(1).into());
        let scale = |wait: Duration, factor: f64| {
            let scaled = Duration::try_from_secs_f64(wait.as_secs_f64() * factor.min(f64::MAX));
            scaled.map_or(self.cap, |scaled| scaled.min(self.cap))
        };
        scale(scale(self.first, growth), 1.0 - self.jitter * fastrand::f64())
    }

    /// Says which setting makes no sense, if any.
    pub fn check(&self) -> Result<(), String> {
        let Self { first, cap, multiplier, jitter } = *self;
        if first > cap {
            Err(format!("the first backoff wait must not exceed the cap of {cap:?}, got {first:?}"))
        } else if !(0.0..f64::INFINITY).contains(&multiplier) {
            Err(format!("the backoff multiplier must be 0 or more, got {multiplier}"))
        } else if !(0.0..=1.0).contains(&jitter) {
            Err(format!("the backoff jitter must be from 0 to 1, got {jitter}"))
        } else {
            Ok(())
        }
    }

    /// Like [`check`](Self::check), for retries without a limit, which would spin with no wait.
    pub fn check_pauses(&self) -> Result<(), String> {
        self.check()?;
        if self.first.is_zero() {
            return Err("the first backoff wait must be longer than 0s, got 0s".into());
        }
        Ok(())
    }
}
