//! One sample as a program gives it, with its labels and its own time.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::SystemTime;

use regex::bytes::Captures;
use serde_json::{Map, Value};
use skewlab_lab::runner::Moment;

use crate::processes::plan::Pattern;
use crate::results::label;
use crate::results::labels;
use crate::trial::Clock;

/// The keys for a sample's time. The first may also count from the trial's start.
pub const TIME_KEYS: [&str; 4] = ["at_ms", "time", "timestamp", "ts"];
/// Nanoseconds in a second, a millisecond, a microsecond and a nanosecond.
const UNITS: [f64; 4] = [1e9, 1e6, 1e3, 1.0];

#[derive(Debug, Default, PartialEq)]
pub struct Sample {
    pub metric: String,
    pub value: f64,
    pub labels: Option<String>,
    /// Its key, and what it says.
    pub time: Option<(&'static str, String)>,
}

impl Sample {
    pub fn of_json(text: &str) -> Option<Self> {
        let mut fields: Map<String, Value> = serde_json::from_str(text).ok()?;
        let metric = fields
            .remove("metric")?
            .as_str()
            .filter(|name| !name.is_empty())?
            .to_owned();
        let value = fields.remove("value")?.as_f64()?;
        let given = fields.into_iter().filter(|(_, value)| !value.is_null());
        Some(Self::new(
            metric,
            value,
            given.map(|(key, value)| (key, label(&value))).collect(),
        ))
    }

    /// None if no group caught anything, and the text if that is no number.
    pub fn of_match(pattern: &Pattern, groups: &Captures) -> Option<Result<Self, String>> {
        let text =
            |group: regex::bytes::Match| String::from_utf8_lossy(group.as_bytes()).into_owned();
        let mut fields = BTreeMap::from_iter(
            pattern
                .labels
                .iter()
                .map(|(key, word)| (key.clone(), word.0.clone())),
        );
        let names = || pattern.regex.capture_names().flatten();
        let caught = if pattern.counts_matches || names().any(|name| name == "value") {
            fields.extend(
                names().filter_map(|name| Some((name.to_owned(), text(groups.name(name)?)))),
            );
            match pattern.counts_matches {
                true => "1".into(),
                false => fields.remove("value")?,
            }
        } else {
            text(groups.iter().skip(1).flatten().next()?)
        };
        Some(
            match caught
                .trim()
                .parse()
                .map(|number: f64| number * pattern.scale)
            {
                Ok(value) if value.is_finite() => {
                    Ok(Self::new(pattern.metric.clone(), value, fields))
                }
                _ => Err(caught),
            },
        )
    }

    fn new(metric: String, value: f64, mut fields: BTreeMap<String, String>) -> Self {
        let time = TIME_KEYS
            .into_iter()
            .find_map(|key| Some((key, fields.remove(key)?)));
        Self {
            metric,
            value,
            labels: labels::join(&fields),
            time,
        }
    }
}

/// The time that a sample itself gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OwnTime {
    pub at: Moment,
    /// Whether it is a whole tenth of a second by its own clock. It is then too coarse to tell which
    /// stalls the sample met.
    pub is_rounded: bool,
}

/// When a sample says that it was taken, if that is `possible`. A trial is so short that only one
/// clock and one unit can fit.
pub fn place(
    (key, text): (&str, &str),
    clock: Clock,
    possible: RangeInclusive<Moment>,
) -> Option<OwnTime> {
    let since_epoch = |time: SystemTime| {
        Some(time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos() as i128)
    };
    let lead = since_epoch(SystemTime::now())? - i128::from(Moment::now().0);
    // Each is the nanoseconds that it may mean, and where the zero of their clock lies.
    let readings = match text.trim().parse::<f64>() {
        Ok(number) if number.is_finite() => {
            let of_trial = ((number * 1e6) as i128, i128::from(clock.start.0));
            let of_clocks = UNITS
                .map(|unit| (number * unit) as i128)
                .map(|nanos| [(nanos, -lead), (nanos, 0)]);
            let of_trial = Some(of_trial).filter(|_| key == TIME_KEYS[0]);
            Vec::from_iter(of_trial.into_iter().chain(of_clocks.into_iter().flatten()))
        }
        _ => vec![(of_date(text.trim())?, -lead)],
    };
    readings.into_iter().find_map(|(nanos, zero)| {
        let at = Moment(nanos.checked_add(zero)?.try_into().ok()?);
        // A float holds today's Unix time only to a fraction of a microsecond.
        let is_rounded = nanos.checked_add(500)?.rem_euclid(100_000_000) < 1000;
        possible.contains(&at).then_some(OwnTime { at, is_rounded })
    })
}

/// From RFC 3339 to nanoseconds since the epoch.
pub fn of_date(text: &str) -> Option<i128> {
    let date = chrono::DateTime::parse_from_rfc3339(text).ok()?;
    date.timestamp_nanos_opt().map(i128::from)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_time_is_placed_by_whichever_clock_and_unit_put_it_in_the_trial() {
        let (now, wall) = (Moment::now(), SystemTime::now());
        let unix = wall.duration_since(SystemTime::UNIX_EPOCH).unwrap();
        let clock = Clock {
            start: Moment(now.0 - 250_000_000),
        };
        let placed = |key, text: &str| {
            place(
                (key, text),
                clock,
                clock.start..=now + Duration::from_secs(1),
            )
        };
        for (key, text) in [
            ("time", unix.as_secs_f64().to_string()),
            ("ts", unix.as_millis().to_string()),
            ("time", unix.as_nanos().to_string()),
            ("time", (now.0 as f64 / 1e9).to_string()),
            (
                "timestamp",
                humantime::format_rfc3339_micros(wall).to_string(),
            ),
            ("at_ms", "250".into()),
        ] {
            let at = placed(key, &text).unwrap().at;
            assert!(at.0.abs_diff(now.0) < 100_000_000, "{text}");
        }
        let is_rounded = |text: String| placed("ts", &text).unwrap().is_rounded;
        let next = unix.as_secs() + 1;
        assert!(is_rounded(format!("{next}")) && is_rounded(format!("{next}000")));
        assert!(is_rounded(format!("{}.9", next - 1)));
        assert!(!is_rounded(format!("{}.999", next - 1)));
        for text in ["0", "noon", "1e999", "2001-01-01T00:00:00+02:00"] {
            assert_eq!(placed("time", text), None);
        }
    }
}
