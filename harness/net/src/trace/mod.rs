//! Recordings that drive a link's rate, delay or loss.
//!
//! Times count from the trace's start, and go on through its repeats. What a rate can carry is an
//! amount that only grows with time, so a place in the trace is found by bisection.

pub(crate) mod chances;
pub(crate) mod steps;

use std::fmt;
use std::time::Duration;

use sha2::{Digest, Sha256};

use self::chances::Chances;
use self::steps::Steps;
use crate::units::{Rate, Share, Span};

pub struct Trace {
    course: Course,
    period: Duration,
    /// What the rate can carry in one period.
    capacity: u128,
    /// The mean, and the lowest outside outages.
    rates: Option<(Rate, Rate)>,
    /// The shortest and the longest.
    delays: Option<(Duration, Duration)>,
    has_loss: bool,
    digest: [u8; 32],
}

pub(crate) enum Course {
    Chances(Chances),
    Steps(Steps),
}

/// A trace, and the settings of a direction that follow it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Traced {
    pub trace: &'static Trace,
    pub rate: bool,
    pub delay: bool,
    pub loss: bool,
}

impl Trace {
    pub(crate) fn new(course: Course) -> Self {
        let mut hasher = Sha256::new();
        let (period, capacity, rates, delays, has_loss) = match &course {
            Course::Chances(it) => {
                it.hash(&mut hasher);
                (it.period(), it.capacity(), Some(it.rates()), None, false)
            }
            Course::Steps(it) => {
                it.hash(&mut hasher);
                let has_loss = it.has_loss();
                (it.period, it.capacity, it.rates(), it.delays(), has_loss)
            }
        };
        Self {
            course,
            period,
            capacity,
            rates,
            delays,
            has_loss,
            digest: hasher.finalize().into(),
        }
    }

    pub fn mean_rate(&self) -> Option<Rate> {
        self.rates.map(|(mean, _)| mean)
    }

    pub fn shortest_delay(&self) -> Option<Duration> {
        self.delays.map(|(shortest, _)| shortest)
    }

    /// The amount that a frame uses, by its bytes and those of its IP packet.
    pub fn cost(&self, frame: usize, packet: usize) -> u128 {
        match self.course {
            Course::Chances(_) => packet as u128 + u128::from(chances::TUN_HEADER),
            Course::Steps(_) => frame as u128 * steps::PER_BYTE,
        }
    }

    /// The amount that the rate can carry before that time.
    pub fn offered_before(&self, time: Duration) -> u128 {
        // A chance at the very end of a period is still to come at that instant.
        let repeats = time.as_nanos().saturating_sub(1) / self.period.as_nanos();
        let rest = (time.as_nanos() - repeats * self.period.as_nanos()) as u64;
        repeats * self.capacity
            + match &self.course {
                Course::Chances(it) => it.offered_before(rest),
                Course::Steps(it) => it.offered_before(rest),
            }
    }

    /// When the rate has carried that amount, which is not zero. The trace must have a rate.
    pub fn time_to_carry(&self, amount: u128) -> Duration {
        let repeats = (amount - 1) / self.capacity;
        let rest = amount - repeats * self.capacity;
        let within = match &self.course {
            Course::Chances(it) => it.time_to_carry(rest),
            Course::Steps(it) => it.time_to_carry(rest),
        };
        let nanos = repeats * self.period.as_nanos() + u128::from(within);
        Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
    }

    fn values_at(&self, time: Duration) -> Option<&steps::Values> {
        match &self.course {
            Course::Chances(_) => None,
            Course::Steps(it) => Some(it.at((time.as_nanos() % self.period.as_nanos()) as u64)),
        }
    }
}

impl Traced {
    /// With all that the trace has.
    pub fn new(trace: &'static Trace) -> Self {
        Self {
            trace,
            rate: trace.rates.is_some(),
            delay: trace.delays.is_some(),
            loss: trace.has_loss,
        }
    }

    /// What is left of it beside fixed settings, if anything is.
    pub fn without(self, rate: bool, delay: bool, loss: bool) -> Option<Self> {
        let left = Self {
            rate: self.rate && !rate,
            delay: self.delay && !delay,
            loss: self.loss && !loss,
            ..self
        };
        (left.rate || left.delay || left.loss).then_some(left)
    }

    pub fn delay_at(&self, time: Duration) -> Option<Duration> {
        self.trace.values_at(time)?.delay.filter(|_| self.delay)
    }

    pub fn loss_at(&self, time: Duration) -> Option<Share> {
        self.trace.values_at(time)?.loss.filter(|_| self.loss)
    }

    pub(crate) fn longest_delay(&self) -> Option<Duration> {
        Some(self.trace.delays.filter(|_| self.delay)?.1)
    }

    pub(crate) fn slowest_rate(&self) -> Option<Rate> {
        Some(self.trace.rates.filter(|_| self.rate)?.1)
    }
}

impl PartialEq for Trace {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl fmt::Debug for Trace {
    /// Equal for equal contents, wherever the files are and however they were saved.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = self.digest.iter();
        bytes.try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Display for Trace {
    /// What was made of a file, so that a wrong unit shows.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "repeats every {}", Span(self.period))?;
        if let Some(mean) = self.mean_rate() {
            write!(f, ", with a mean rate of {}", Rate(mean.0 / 1_000 * 1_000))?;
        }
        if let Some((shortest, longest)) = self.delays {
            write!(
                f,
                ", with delays of {} to {}",
                Span(shortest),
                Span(longest)
            )?;
        }
        f.write_str(if self.has_loss { ", with loss" } else { "" })
    }
}
