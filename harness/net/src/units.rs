//! Quantities as users write them: a number and its unit.
//!
//! A parse error is a message, then a line break and the remedy.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::de::{self, Deserializer, Visitor};

/// A length of time, such as `10ms`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

/// A signed difference of times in nanoseconds, such as `-5s`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offset(pub i64);

/// Bits per second, such as `100mbit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rate(pub u64);

/// A fraction from 0 to 1, such as `0.1%`.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Share(pub f64);

/// Events per second, such as `20/s`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Frequency(pub f64);

/// Bytes, such as `64KiB`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

/// How fast a clock gains, in parts per million, such as `100ppm`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Drift(pub f64);

/// How one kind of quantity is written.
struct Notation {
    noun: &'static str,
    /// Each unit with its size in base units. Those for display come first, smallest first.
    units: &'static [(&'static str, f64)],
    shown: usize,
    examples: [&'static str; 2],
    range: (f64, f64),
}

const YEAR_NS: f64 = 365.0 * 86_400e9;

#[rustfmt::skip]
const TIME: Notation = Notation {
    noun: "a duration",
    units: &[
        ("ns", 1.0), ("us", 1e3), ("ms", 1e6), ("s", 1e9), ("µs", 1e3), ("μs", 1e3), ("usec", 1e3),
        ("msec", 1e6), ("sec", 1e9), ("m", 60e9), ("min", 60e9), ("h", 3_600e9),
    ],
    shown: 4,
    examples: ["ms", "s"],
    range: (0.0, YEAR_NS),
};
const OFFSET: Notation = Notation {
    range: (-YEAR_NS, YEAR_NS),
    ..TIME
};
// `bps` is left out on purpose: tc reads it as bytes, and everyone else as bits.
#[rustfmt::skip]
const RATE: Notation = Notation {
    noun: "a rate",
    units: &[
        ("bit", 1.0), ("kbit", 1e3), ("mbit", 1e6), ("gbit", 1e9), ("tbit", 1e12),
        ("bit/s", 1.0), ("kbit/s", 1e3), ("mbit/s", 1e6), ("gbit/s", 1e9),
    ],
    shown: 4,
    examples: ["mbit", "kbit"],
    range: (8.0, 1e13),
};
const SHARE: Notation = Notation {
    noun: "a share",
    units: &[("%", 1.0)],
    shown: 1,
    examples: ["%", "%"],
    range: (0.0, 100.0),
};
const FREQUENCY: Notation = Notation {
    noun: "a frequency",
    units: &[("/s", 1.0), ("hz", 1.0), ("/min", 1.0 / 60.0)],
    shown: 1,
    examples: ["/s", "/min"],
    range: (1e-4, 1e6),
};
#[rustfmt::skip]
const SIZE: Notation = Notation {
    noun: "a size",
    units: &[
        ("B", 1.0), ("KiB", 1024.0), ("MiB", 1_048_576.0), ("GiB", 1_073_741_824.0),
        ("kB", 1e3), ("MB", 1e6), ("GB", 1e9),
    ],
    shown: 4,
    examples: ["B", "KiB"],
    range: (0.0, 1e15),
};
const DRIFT: Notation = Notation {
    noun: "a drift",
    units: &[("ppm", 1.0), ("%", 1e4)],
    shown: 1,
    examples: ["ppm", "ppm"],
    range: (-5e5, 5e5),
};

impl Notation {
    fn parse(&self, text: &str) -> Result<f64, String> {
        let noun = self.noun;
        let text = text.trim();
        let is_numeric = |c: char| c.is_ascii_digit() || "+-._".contains(c);
        let (digits, unit) = text.split_at(text.find(|c| !is_numeric(c)).unwrap_or(text.len()));
        let number = digits.replace('_', "").parse::<f64>().ok();
        let Some(number) = number.filter(|_| !unit.starts_with(',')) else {
            return Err(format!("{text:?} is not {noun}\n{}", self.remedy("1.5")));
        };
        let unit = unit.trim();
        if unit.is_empty() {
            return Err(format!("{noun} needs a unit\n{}", self.remedy(digits)));
        }
        let Some((_, size)) = self.units.iter().find(|u| u.0.eq_ignore_ascii_case(unit)) else {
            return Err(format!(
                "{unit:?} is not a unit of {noun}\n{}",
                self.remedy(digits)
            ));
        };
        let (value, (least, most)) = (number * size, self.range);
        if !(least..=most).contains(&value) {
            let (least, most) = (self.show(least), self.show(most));
            return Err(format!(
                "{text} is out of range for {noun}\nthe limits are {least} and {most}"
            ));
        }
        Ok(value)
    }

    fn remedy(&self, number: &str) -> String {
        match self.examples {
            // A bare 0.5 is more likely a half than half a percent.
            ["%", _] if let Ok(fraction @ 0.0001..1.0) = number.parse::<f64>() => {
                format!("write \"{}\" or \"{number}%\"", Share(fraction))
            }
            [one, other] if one == other => format!("write \"{number}{one}\""),
            [one, other] => format!("write \"{number}{one}\" or \"{number}{other}\""),
        }
    }

    fn show(&self, value: f64) -> String {
        let shown = &self.units[..self.shown];
        let fitting = shown
            .iter()
            .rfind(|unit| value.abs() >= unit.1 || value == 0.0 && unit.0 == "ms");
        let (unit, size) = fitting.unwrap_or(&shown[0]);
        // Twelve decimals hide the binary rounding of shares such as 0.07.
        let number = format!("{:.12}", value / size)
            .parse::<f64>()
            .unwrap_or(value / size);
        format!("{number}{unit}")
    }
}

/// Takes a bare number as text too, so that the error can say that the unit is missing.
struct Text;

impl Visitor<'_> for Text {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number with its unit, in quotes")
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.to_owned())
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_u64<E>(self, number: u64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_f64<E>(self, number: f64) -> Result<String, E> {
        Ok(number.to_string())
    }
}

/// Reads a quantity as it was written.
pub fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    deserializer.deserialize_any(Text)
}

/// A quantity, or the word `unlimited`.
#[derive(Clone, Copy, Debug, PartialEq, schemars::JsonSchema)]
#[schemars(
    inline,
    with = "String",
    bound = "",
    rename = "OrUnlimited",
    description = ""
)]
pub struct OrUnlimited<T>(pub Option<T>);

impl<'de, T: FromStr<Err = String>> serde::Deserialize<'de> for OrUnlimited<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Some(text(deserializer)?).filter(|it| !it.eq_ignore_ascii_case("unlimited"));
        let parsed = text.map(|it| it.parse()).transpose();
        parsed.map(Self).map_err(de::Error::custom)
    }
}

impl<T: fmt::Display> serde::Serialize for OrUnlimited<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Some(quantity) => serializer.collect_str(quantity),
            None => serializer.serialize_str("unlimited"),
        }
    }
}

macro_rules! quantity {
    ($name:ident, $notation:ident, $from_base:expr, $to_base:expr) => {
        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $notation.parse(text).map($from_base).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&$notation.show($to_base(self.0)))
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                text(deserializer)?.parse().map_err(de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({
                    "type": "string",
                    "pattern": r"^\s*[-+]?[0-9._]+\s*[^0-9._\s]|\{vars\.",
                    "examples": [format!("10{}", $notation.examples[0])],
                })
            }
        }
    };
}

quantity!(
    Span,
    TIME,
    |ns| Duration::from_nanos(ns.round() as u64),
    |d: Duration| d.as_nanos() as f64
);
quantity!(Offset, OFFSET, |ns| ns.round() as i64, |ns| ns as f64);
quantity!(Rate, RATE, |bits| bits.round() as u64, |bits| bits as f64);
quantity!(Share, SHARE, |percent| percent / 100.0, |share| share
    * 100.0);
quantity!(
    Frequency,
    FREQUENCY,
    std::convert::identity,
    std::convert::identity
);
quantity!(Size, SIZE, |bytes| bytes.round() as u64, |bytes| bytes
    as f64);
quantity!(Drift, DRIFT, std::convert::identity, std::convert::identity);

impl Share {
    /// Without the binary rounding of shares such as 0.07.
    pub fn percent(self) -> f64 {
        (self.0 * 1e14).round() / 1e12
    }
}

/// A duration in the milliseconds that results use.
pub fn millis(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_read_in_any_case_and_with_spaces() {
        assert_eq!(
            "118555 us".parse(),
            Ok(Span(Duration::from_micros(118_555)))
        );
        assert_eq!(" 0.5MS".parse(), Ok(Span(Duration::from_micros(500))));
        assert_eq!("1 Gbit".parse(), Ok(Rate(1_000_000_000)));
        assert_eq!("64KiB".parse(), Ok(Size(65_536)));
        assert_eq!("-5s".parse(), Ok(Offset(-5_000_000_000)));
    }

    #[test]
    fn a_quantity_is_shown_as_it_was_written() {
        assert_eq!("7%".parse::<Share>().unwrap().to_string(), "7%");
        assert_eq!("22.674ms".parse::<Span>().unwrap().to_string(), "22.674ms");
        assert_eq!("0s".parse::<Span>().unwrap().to_string(), "0ms");
    }

    #[test]
    fn ambiguous_and_impossible_quantities_are_refused() {
        assert!("10".parse::<Span>().unwrap_err().contains("write \"10ms\""));
        assert!("1,5ms".parse::<Span>().unwrap_err().contains("1.5ms"));
        assert!("-1ms".parse::<Span>().unwrap_err().contains("out of range"));
        assert!("0.5".parse::<Share>().unwrap_err().contains("50%"));
        assert!("101%".parse::<Share>().unwrap_err().contains("100%"));
        assert!("10mbps".parse::<Rate>().unwrap_err().contains("10mbit"));
    }
}
