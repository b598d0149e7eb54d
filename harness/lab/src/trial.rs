//! Building a lab from a planned network, changing its links on time, and observing its traffic.

pub use crate::capture::MAX_CAPTURES;
pub use crate::lab::{Changed, LinkChange, Options};
pub use crate::moment::Moment;
pub use crate::observer::{
    Addressee, Flow, Interval, Load, Observation, Protocol, Route, Sighting, Traffic,
};
pub use crate::priority::{Duty, Favour, is_real_time_allowed};
