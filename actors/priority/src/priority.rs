//! How much a producer matters, and the order in which turns are dealt.

const FEWEST_SHARES: f64 = 1e-6;
const MOST_SHARES: f64 = 1e9;
/// A penalty leaves at least this part of the shares, so that the producer is still asked.
const LEFT_BY_PENALTY: f64 = 0.01;

/// A claim on turns: a rank, shares within that rank, and a penalty for being empty.
///
/// A plain number is that many shares. The default is one share at rank 0, with no penalty.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Priority {
    pub(crate) shares: f64,
    penalty: f64,
    rank: i16,
}

impl Default for Priority {
    fn default() -> Self {
        Self::shares(1)
    }
}

impl Priority {
    /// Shares are relative: 70, 15 and 5 give 77.8, 16.7 and 5.6 % of the turns.
    ///
    /// They are from 0.000001 to 1,000,000,000, or 0 for only the turns that others leave.
    pub fn shares(shares: impl Into<f64>) -> Self {
        Self { shares: shares.into(), penalty: 0.0, rank: 0 }
    }

    /// One share at `rank`. See [`ranked`](Self::ranked).
    pub fn rank(rank: i16) -> Self {
        Self::default().ranked(rank)
    }

    /// Puts it ahead of every lower rank, which gets no turn while this one has work.
    pub fn ranked(mut self, rank: i16) -> Self {
        self.rank = rank;
        self
    }

    /// Takes `penalty` off the shares from an empty poll until the next item. A hundredth of the
    /// shares is always left.
    pub fn penalty(mut self, penalty: impl Into<f64>) -> Self {
        self.penalty = penalty.into();
        self
    }

    /// Its rank.
    pub fn get_rank(&self) -> i16 {
        self.rank
    }

    /// Says which value makes no sense, if any.
    pub fn check(&self) -> Result<(), String> {
        let Self { shares, penalty, .. } = *self;
        if shares != 0.0 && !(FEWEST_SHARES..=MOST_SHARES).contains(&shares) {
            Err(format!(
                "shares must be 0, or from {FEWEST_SHARES} to {MOST_SHARES}, got {shares:?}"
            ))
        } else if !(0.0..=shares).contains(&penalty) {
            Err(format!("the penalty must be from 0 to the {shares} shares, got {penalty:?}"))
        } else {
            Ok(())
        }
    }

    pub(crate) fn has_penalty(&self) -> bool {
        self.penalty > 0.0
    }

    pub(crate) fn shares_in_force(&self, penalised: bool) -> f64 {
        let penalty = if penalised { self.penalty } else { 0.0 };
        (self.shares - penalty).max(self.shares * LEFT_BY_PENALTY)
    }

    /// Lower goes first. No shares is half a rank down.
    pub(crate) fn level(&self) -> u32 {
        u32::from(i16::MAX.abs_diff(self.rank)) * 2 + u32::from(self.shares == 0.0)
    }
}

macro_rules! shares_from {
    ($($number:ty),*) => {$(
        impl From<$number> for Priority {
            fn from(shares: $number) -> Self {
                Self::shares(shares)
            }
        }
    )*};
}

shares_from!(f64, i32, u32);

/// How turns are dealt within a rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// By shares, evenly spread and the same on every run. Between two turns of one producer,
    /// another has at most its shares' ratio of turns, rounded up.
    #[default]
    Smooth,
    /// One each in the order they were added, whatever their shares.
    RoundRobin,
    /// By a draw weighted by shares. The same seed gives the same draws.
    Random {
        /// Seeds the draws.
        seed: u64,
    },
}
