//! What an attribute's name says that it measures, and the units of each such quantity.

use std::sync::LazyLock;

use regex::Regex;

use self::Quantity::{Delay, Jitter, Length, Loss, Rate, RateDown, RateUp, RoundTrip};
use super::names::{heading_words, is_among, regex};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Delay,
    RoundTrip,
    Jitter,
    Loss,
    Rate,
    /// The rate from a host to the node that it attaches to.
    RateUp,
    RateDown,
    Length,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    /// With the size of the unit that the name ends in.
    Value(Quantity, Option<f64>),
    /// It names the unit of a quantity, or of whichever that unit fits.
    Unit(Option<Quantity>),
    /// It speaks of the quantity, but may be only a part or a bound of it, as `max_delay` is.
    Open(Quantity),
}

/// The words that name each quantity, and those that add nothing to them. The first match counts,
/// so `loss_rate` is a loss.
const WORDS: [(Quantity, &str, &str); 6] = [
    (Jitter, "jitter", "delay latency"),
    (RoundTrip, "rtt roundtrip", "delay latency time"),
    (Loss, "loss losses plr", "packet pkt rate"),
    (
        Delay,
        "delay delays latency latencies owd",
        "one way oneway propagation prop",
    ),
    (
        Rate,
        "bandwidth bw rate bitrate datarate capacity speed throughput",
        "data",
    ),
    (Length, "dist distance length len", "cable fiber fibre geo"),
];
const FILLERS: &str = "link edge host mean avg average in";

/// What a name may be about, although it does not say so plainly. The first match counts.
const HINTS: [(Quantity, &str); 4] = [
    (Loss, r"\b(drop|lost|error)|loss\b"),
    (RoundTrip, r"\bping|\bs?rtt"),
    (Delay, r"\blag\b|latency|delay"),
    (
        Rate,
        r"(good|through|\bth?r?)put|\b(down|up)(load|link)|\b[du]l\b|bandwidth|bitrate",
    ),
];

impl Meaning {
    pub fn quantity(self) -> Option<Quantity> {
        match self {
            Self::Value(quantity, _) | Self::Open(quantity) => Some(quantity),
            Self::Unit(quantity) => quantity,
        }
    }

    /// Whether it names the unit of a delay, as a plain `unit` may.
    pub fn is_unit_of_time(self) -> bool {
        matches!(self, Self::Unit(of) if of.is_none_or(Quantity::is_time))
    }

    /// None for an attribute that has no bearing on a link's shape.
    pub fn of(name: &str) -> Option<Self> {
        let mut words = heading_words(name);
        let mut take = |list: &str| {
            let before = words.len();
            words.retain(|word| !is_among(list, word));
            words.len() < before
        };
        take(FILLERS);
        let is_unit = take("unit units");
        let Some(&(mut quantity, _, fillers)) = WORDS.iter().find(|(_, names, _)| take(names))
        else {
            return (is_unit && words.is_empty()).then_some(Self::Unit(None));
        };
        take(fillers);
        if quantity == Length && take("queue buffer prefix packet") {
            return None;
        }
        if quantity == Rate && take("up upstream") {
            quantity = RateUp;
        } else if quantity == Rate && take("down downstream") {
            quantity = RateDown;
        }
        let rest = words.concat();
        Some(match quantity.unit(&rest) {
            _ if rest.is_empty() && is_unit => Self::Unit(Some(quantity)),
            _ if rest.is_empty() => Self::Value(quantity, None),
            // `delay_min` is a minimum, and `delay_m` may be anything.
            Some(_) if quantity.is_time() && is_among("m min h", &rest) => Self::Open(quantity),
            Some(size) if !is_unit => Self::Value(quantity, Some(size)),
            _ => Self::Open(quantity),
        })
    }
}

impl Quantity {
    /// The quantity whose units it has.
    pub fn kind(self) -> Self {
        match self {
            RoundTrip | Jitter => Delay,
            RateUp | RateDown => Rate,
            other => other,
        }
    }

    pub fn is_time(self) -> bool {
        self.kind() == Delay
    }

    pub fn is_rate(self) -> bool {
        self.kind() == Rate
    }

    /// Refuses a value, in its base unit, that no link can have.
    pub fn within_limits(self, value: f64) -> Result<f64, String> {
        let (most, limit) = match self {
            Delay | RoundTrip | Jitter => (3_600e9, "an hour"),
            Rate | RateUp | RateDown => (1e13, "10 Tbit/s"),
            Loss => (1.0, "100%"),
            // Beyond the Moon, so most likely a length in metres.
            Length => (1e6, "a million kilometres"),
        };
        let within = Some(value).filter(|value| (0.0..=most).contains(value));
        within.ok_or_else(|| format!("is not between zero and {limit}"))
    }

    /// What a column with this name and a `unit` in its cells could hold. It is never passed over in silence.
    pub fn suspected_in(name: &str, unit: Option<&str>) -> Option<Self> {
        let own_unit = || Self::by_unit_in(unit?);
        (Self::spoken_of_in(name).or_else(|| Self::by_unit_in(name))).or_else(own_unit)
    }

    /// Whether a remedy should offer such a column as this quantity. Most percentages are no loss.
    pub fn is_likely_in(self, name: &str) -> bool {
        self != Loss || Self::spoken_of_in(name).is_some()
    }

    fn spoken_of_in(name: &str) -> Option<Self> {
        static PATTERNS: LazyLock<[(Quantity, Regex); 4]> =
            LazyLock::new(|| HINTS.map(|(quantity, pattern)| (quantity, regex(pattern))));
        let words = heading_words(name).join(" ").to_lowercase();
        let hinted = PATTERNS.iter().find(|(_, it)| it.is_match(&words));
        match Meaning::of(name).and_then(Meaning::quantity) {
            sure @ Some(Loss | RoundTrip | Jitter | Length) => sure,
            said => hinted.map(|it| it.0).or(said),
        }
    }

    /// The quantity whose unit a name has. Alone, `k` or `m` may stand for anything.
    pub fn by_unit_in(name: &str) -> Option<Self> {
        [Rate, Loss, Delay].into_iter().find(|&quantity| {
            let unit = quantity.unit_in(name);
            unit.is_some_and(|unit| quantity != Rate || unit.len() > 2)
        })
    }

    /// The unit in a name such as `rtt_us`, `Download (Mbit/s)` or `kbps_down`. It is never minutes,
    /// because `delay_min` is a minimum.
    pub fn unit_in(self, name: &str) -> Option<String> {
        let words = heading_words(name);
        let endings = (words.len().saturating_sub(3)..words.len()).map(|at| words[at..].concat());
        let inner = words.iter().filter(|word| word.len() > 2).cloned();
        let fits = |size| !self.is_time() || size <= 1e9;
        (endings.chain(inner)).find(|unit| self.unit(unit).is_some_and(fits))
    }

    /// The word that names it plainly, and its usual units, the most usual first.
    pub fn usual(self) -> (&'static str, &'static [&'static str]) {
        let (times, rates) = (&["ms", "us", "ns"], &["mbit", "kbit", "bit"]);
        match self {
            Delay => ("delay", times),
            RoundTrip => ("rtt", times),
            Jitter => ("jitter", times),
            Loss => ("loss", &["percent", "fraction"]),
            Rate => ("rate", rates),
            RateUp => ("rate_up", rates),
            RateDown => ("rate_down", rates),
            Length => ("length", &["km", "m"]),
        }
    }

    /// For a remedy: the first of the usual units in which a bare number is not absurdly large.
    pub fn likely_unit(self, number: f64) -> &'static str {
        let units = self.usual().1;
        units[((number / 5.0).log(1e3) as usize).min(units.len() - 1)]
    }

    /// A unit's size in nanoseconds, bits per second or kilometres, or as a fraction.
    pub fn unit(self, unit: &str) -> Option<f64> {
        let sizes: &[(&str, f64)] = match self {
            Rate | RateUp | RateDown => return rate_unit(unit),
            Delay | RoundTrip | Jitter => &[
                ("ns nsec nanosecond", 1.0),
                ("us µs μs usec micro microsecond", 1e3),
                ("ms msec milli millisecond", 1e6),
                ("s sec second", 1e9),
                ("m min minute", 60e9),
                ("h hr hour", 3_600e9),
            ],
            Loss => &[
                ("% percent percentage pct", 0.01),
                ("fraction ratio probability prob", 1.0),
            ],
            Length => &[
                ("m meter metre", 1e-3),
                ("km kilometer kilometre", 1.0),
                ("mi mile", 1.609_344),
                ("ft foot feet", 0.000_304_8),
            ],
        };
        let find = |unit: &str| sizes.iter().find(|(names, _)| is_among(names, unit));
        // `ms` is not the plural of `m`.
        let singular = unit.strip_suffix(['s', 'S']).filter(|it| it.len() > 1);
        let found = find(unit).or_else(|| find(singular?));
        found.map(|(_, size)| *size)
    }
}

fn rate_unit(unit: &str) -> Option<f64> {
    // A capital B means bytes, unless all is in capitals. A prefix alone is how the Topology Zoo writes bits.
    static UNIT: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = "^(?i:(kilo|mega|giga|tera|[kmgt])|(kibi|mebi|gibi|tebi|[kmgt]i))?\
            (?:(?i:bits?(?:/s|ps)?)|b(?:/s|ps)|BPS|((?i:bytes?(?:/s|ps)?)|B(?:/s|ps)))?$";
        regex(pattern)
    });
    let parts = UNIT.captures(unit).filter(|_| !unit.is_empty())?;
    let scale = |group, base: f64| {
        let letter = parts.get(group)?.as_str().chars().next()?;
        Some(base.powi("kmgt".find(letter.to_ascii_lowercase())? as i32 + 1))
    };
    let bits = if parts.get(3).is_some() { 8.0 } else { 1.0 };
    Some(bits * scale(1, 1e3).or(scale(2, 1024.0)).unwrap_or(1.0))
}
