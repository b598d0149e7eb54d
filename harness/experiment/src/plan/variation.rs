//! How `explain` changes the delays of a trial.

use std::time::Duration;

use skewlab_net::network::Direction;
use skewlab_net::shape::Shape;
use skewlab_net::units::Span;

/// Other delays on some directions for a whole trial. Routes and timers stay as they were planned.
#[derive(Clone, Default)]
pub struct Variation {
    pub directions: Vec<Direction>,
    pub change: DelayChange,
    /// The trial fails if it lasts longer. With other delays, a program may retry for ever.
    pub time_limit: Option<Duration>,
}

#[derive(Clone, Copy, Default)]
pub enum DelayChange {
    #[default]
    None,
    Plus(Duration),
    Times(f64),
}

impl DelayChange {
    /// The delay that takes the place of the shape's. No delay may be less than its jitter.
    pub fn of(self, shape: &Shape) -> Duration {
        match self {
            Self::None => shape.delay,
            Self::Plus(step) => shape.delay + step,
            Self::Times(factor) => shape.delay.mul_f64(factor).max(shape.jitter),
        }
    }

    /// Its name and its detail in `events.csv`.
    pub fn event(self) -> Option<(&'static str, String)> {
        match self {
            Self::None => None,
            Self::Plus(step) => Some(("raise", Span(step).to_string())),
            Self::Times(factor) => Some(("scale", factor.to_string())),
        }
    }
}
