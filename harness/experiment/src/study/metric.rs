//! A user's metric, or a part of its samples, and the names of its measures.

use std::fmt;

pub const LONGEST_GAP: &str = "longest_gap_ms";
pub const STATISTICS: [&str; 5] = ["median", "mean", "p99", "samples", LONGEST_GAP];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric {
    pub name: String,
    pub part: Part,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    All,
    /// Those with these labels, as in `op=read`.
    Labels(String),
    /// Those of one process on one host, as in `client on a`.
    Source(String),
}

impl Metric {
    pub fn pooled(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            part: Part::All,
        }
    }

    /// The measure for one of the [`STATISTICS`].
    pub fn measure(&self, statistic: &str) -> String {
        match &self.part {
            Part::All => format!("metric.{}.{statistic}", self.name),
            part => format!("metric.{}.{statistic}[{part}]", self.name),
        }
    }

    /// The metric's name and the statistic, if that is such a measure.
    pub fn of_measure(measure: &str) -> Option<(&str, &'static str)> {
        let rest = measure.strip_prefix("metric.")?;
        STATISTICS.into_iter().find_map(|statistic| {
            let of_part = || {
                Some(
                    rest.strip_suffix(']')?
                        .split_once(&format!(".{statistic}["))?
                        .0,
                )
            };
            let name = rest
                .strip_suffix(&format!(".{statistic}"))
                .or_else(of_part)?;
            Some((name, statistic))
        })
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::All => "all",
            Self::Labels(text) | Self::Source(text) => text,
        })
    }
}
