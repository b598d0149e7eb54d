//! What the name and the unit of a user's metric imply: which way is better, and whether it is a time.

use super::MetricDeclaration;
use super::measure::Direction;

/// With their lengths in ms.
const TIMES: [(&str, f64); 6] = [
    ("ns nsec nanos nanoseconds", 1e-6),
    ("us µs μs usec micros microseconds", 1e-3),
    ("ms msec millis milliseconds", 1.0),
    ("s sec secs second seconds", 1e3),
    ("minute minutes min", 6e4),
    ("hour hours h", 3.6e6),
];
/// Times only where a unit is expected: a name that ends in `_min` speaks of a minimum.
const SHORT_TIMES: &str = "min h";
const RATES: &str = "bps kbps mbps gbps tbps pps kpps mpps rps qps tps fps iops hz khz";
/// As in `goodput_mbit`, these end the names of rates.
const BIT_RATES: &str = "kbit mbit gbit kbits mbits gbits";
/// Before `_s`, these make a rate of what would be seconds.
const AMOUNTS: &str = "ops bit bits kbit mbit gbit kbits mbits gbits bytes kb mb gb kib mib gib";
/// Before `_s`, these may be counted or timed.
const COUNTED_OR_TIMED: &str = "op req reqs requests msg msgs messages tx txn txns queries rows \
                                records packets pkts events items frames";
/// How words begin for things of which nobody wants a higher rate.
const MISHAPS: &str = "err fail drop loss lost retr resen timeout miss abort reject fault stall \
                       conflict overhead";

/// What the scenario says, else what the unit or the end of the name implies.
pub fn direction(name: &str, declared: Option<&MetricDeclaration>) -> Direction {
    let unit = declared.and_then(|declared| declared.unit.as_deref());
    let is_counter = declared.is_some_and(|declared| declared.is_counter);
    let implied = match is_counter && words(name).iter().any(|word| is_mishap(word)) {
        true => Direction::Lower,
        false => implied(name, unit.unwrap_or_default()),
    };
    match declared.map(|declared| (declared.higher_is_better, declared.lower_is_better)) {
        Some((true, _)) => Direction::Higher,
        Some((_, Some(true))) => Direction::Lower,
        // An older folder holds `false` for an absent key too. An entry without a unit was
        // written for that key, and one with the unit of a rate may have meant either.
        Some((_, None)) if unit.is_none() => Direction::Lower,
        Some((_, None)) if implied == Direction::Higher => Direction::Unknown,
        _ => implied,
    }
}

/// The length of its unit in ms, if it is a time.
pub fn time_unit(name: &str, declared: Option<&MetricDeclaration>) -> Option<f64> {
    let unit = declared.and_then(|declared| declared.unit.as_deref());
    let (said, meaning) = match unit.map(words) {
        Some(unit) => (unit.first().cloned(), of_unit(&unit)),
        None => {
            let name = words(name);
            let before_per = name
                .iter()
                .rposition(|word| word == "per")
                .unwrap_or(name.len());
            (name[..before_per].last().cloned(), of_name(&name))
        }
    };
    in_ms(&said.filter(|_| meaning == Some(Direction::Lower))?)
}

fn in_ms(word: &str) -> Option<f64> {
    TIMES
        .iter()
        .find_map(|&(names, ms)| among(names, word).then_some(ms))
}

fn implied(name: &str, unit: &str) -> Direction {
    let (name, unit) = (words(name), words(unit));
    match of_unit(&unit).or_else(|| of_name(&name)) {
        Some(Direction::Higher) if name.iter().chain(&unit).any(|word| is_mishap(word)) => {
            Direction::Unknown
        }
        direction => direction.unwrap_or(Direction::Unknown),
    }
}

fn is_mishap(word: &str) -> bool {
    MISHAPS.split(' ').any(|start| word.starts_with(start))
}

fn of_unit(words: &[String]) -> Option<Direction> {
    let is_time = |word: &str| in_ms(word).is_some();
    match words {
        [unit] if is_time(unit) => Some(Direction::Lower),
        [unit] if among(RATES, unit) => Some(Direction::Higher),
        // Such as ms/op, or the ms/s of a pause.
        [time, per, _, ..] if per == "per" && is_time(time) => Some(Direction::Lower),
        [.., per, time] if per == "per" && is_time(time) => Some(Direction::Higher),
        _ => None,
    }
}

fn of_name(words: &[String]) -> Option<Direction> {
    let is_second = |word: &str| among("s sec", word);
    match words {
        [.., per, _] if per == "per" => of_unit(&words[words.len().saturating_sub(3)..]),
        [.., what, last] if is_second(last) && among(AMOUNTS, what) => Some(Direction::Higher),
        [.., what, last] if is_second(last) && among(COUNTED_OR_TIMED, what) => None,
        [.., last] if in_ms(last).is_some() && !among(SHORT_TIMES, last) => Some(Direction::Lower),
        [.., last] if among(RATES, last) || among(BIT_RATES, last) => Some(Direction::Higher),
        _ => None,
    }
}

fn words(text: &str) -> Vec<String> {
    let text = text.to_lowercase().replace('/', " per ");
    let words = text.split(|letter: char| !letter.is_alphanumeric());
    words.filter(|w| !w.is_empty()).map(String::from).collect()
}

fn among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

#[cfg(test)]
mod tests {
    use super::Direction::{Higher, Lower, Unknown};
    use super::*;

    #[test]
    fn unit_decides_and_then_the_end_of_the_name() {
        for (direction, units, names) in [
            (
                Lower,
                "ms s µs min ns/op ms/s",
                "op_ms wait_s ns_per_op rtt.us",
            ),
            (
                Higher,
                "1/s ops/s Mbit/s req/min Gbps Hz",
                "ops_per_s goodput_mbit rate_bps mb_s qps",
            ),
            (
                Unknown,
                "% MiB Mbit errors/s",
                "ops items rate_min req_s drops_per_s _",
            ),
        ] {
            for unit in units.split(' ') {
                assert_eq!(implied("x", unit), direction, "{unit}");
            }
            for name in names.split(' ') {
                assert_eq!(implied(name, ""), direction, "{name}");
            }
        }
        assert_eq!(implied("work_ms", "1/s"), Higher);
        assert_eq!(implied("retransmits", "1/s"), Unknown);
    }

    #[test]
    fn written_false_is_a_direction_as_far_as_the_folder_recorded_it() {
        for (json, direction) in [
            (r#"{"unit":"1/s","lower_is_better":true}"#, Lower),
            (r#"{"unit":"1/s","lower_is_better":false}"#, Higher),
            (r#"{"lower_is_better":false}"#, Unknown),
            (r#"{"unit":"ms","higher_is_better":true}"#, Higher),
            (r#"{"unit":null,"higher_is_better":false}"#, Lower),
            (r#"{"unit":"ms","higher_is_better":false}"#, Lower),
            (r#"{"unit":"1/s","higher_is_better":false}"#, Unknown),
        ] {
            let declared = serde_json::from_str(json).unwrap();
            assert_eq!(super::direction("x", Some(&declared)), direction, "{json}");
        }
    }

    #[test]
    fn a_time_has_its_unit_from_the_scenario_or_else_from_its_name() {
        let with = |name, unit: &str| {
            let unit = Some(unit.to_owned());
            time_unit(
                name,
                Some(&MetricDeclaration {
                    unit,
                    ..Default::default()
                }),
            )
        };
        assert_eq!(
            [with("get", "µs"), with("x_ms", "s/op"), with("x_ms", "1/s")],
            [Some(1e-3), Some(1e3), None]
        );
        let names = [
            "put_ms",
            "wall_s",
            "ns_per_op",
            "ops_s",
            "reqs_per_s",
            "rtt_min",
        ];
        assert_eq!(
            names.map(|name| time_unit(name, None)),
            [Some(1.0), Some(1e3), Some(1e-6), None, None, None]
        );
    }
}
