//! The times of a trace: which column holds them, and what a date in it means.

use chrono::format::{Parsed, StrftimeItems, parse};
use regex::Captures;

use crate::import::names::{heading_words, is_among, regex};
use crate::import::quantity::Quantity::Delay;
use crate::import::table::Table;

const WORDS: &str = "time t timestamp ts elapsed offset datetime";

const ISO_8601: [&str; 6] = [
    "%+",
    "%FT%T%.f",
    "%F %T%.f",
    "%T%.f",
    "%Y%m%dT%H%M%S%.f",
    "%Y%m%dT%H%M%S%.f%#z",
];

pub fn speaks_of_time(heading: &str) -> bool {
    heading_words(heading).iter().any(|it| is_among(WORDS, it))
}

/// What a heading says apart from the time, such as the `ms` of `Time in ms`.
pub fn rest_of(heading: &str) -> String {
    let mut words = heading_words(heading);
    words.retain(|word| !is_among(WORDS, word) && word != "in");
    words.concat().to_lowercase().replacen("time", "", 1)
}

/// Whether a heading is one such as `time` or `t (ms)`.
pub fn is_plain(heading: &str) -> bool {
    let (is_named, rest) = (speaks_of_time(heading), rest_of(heading));
    // A lone `m` or `min` is as likely something else.
    Delay
        .unit(&rest)
        .map_or(is_named && rest.is_empty(), |size| is_named || size <= 1e9)
}

pub fn rises(table: &Table, index: usize) -> bool {
    let numbers = table.sample(index).map(|it| it.parse::<f64>().ok());
    numbers.is_sorted_by(|a, b| a < b)
}

/// A plain heading is the best sign, and one such as `send_time` the least.
pub fn find_column(table: &Table) -> Option<usize> {
    let rank = |index: usize| match &table.headings[index] {
        heading if is_plain(heading) => Some(0),
        _ if table.mostly(index, |cell| date(cell, None).is_some()) => Some(1),
        heading => speaks_of_time(heading).then_some(2),
    };
    let ranked = (0..table.headings.len()).filter_map(|index| Some((rank(index)?, index)));
    ranked.min().map(|(_, index)| index)
}

/// In nanoseconds since 1970. Without a format, the cell must follow ISO 8601.
pub fn date(cell: &str, format: Option<&str>) -> Option<i128> {
    let Some(format) = format else {
        return ISO_8601.iter().find_map(|iso| date(cell, Some(iso)));
    };
    let mut parts = Parsed::new();
    parse(&mut parts, cell, StrftimeItems::new(format)).ok()?;
    // Only differences count, so what the format leaves out may be anything. A part that is
    // already set refuses another value.
    if parts.timestamp().is_none() {
        parts
            .set_year(2000 + i64::from(parts.year_mod_100().unwrap_or(0)))
            .ok();
        let _ = (parts.set_month(1), parts.set_day(1), parts.set_hour(0));
    }
    let offset = parts.offset().unwrap_or(0);
    let local = parts.to_naive_datetime_with_offset(offset).ok()?.and_utc();
    let seconds = i128::from(local.timestamp() - i64::from(offset));
    Some(seconds * 1_000_000_000 + i128::from(local.timestamp_subsec_nanos()))
}

/// For a remedy: of the usual orders of a date's parts, the one that makes the trace shortest.
pub fn guess_format(first: &str, last: &str) -> Option<String> {
    let parts = regex("(?i)([0-9]+)|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*");
    let formats = [
        "YmdHMS", "dmYHMS", "mdYHMS", "HMS", "MS", "dmYIMS", "mdYIMS",
    ]
    .map(|order| {
        let mut letters = order.chars();
        let format = parts.replace_all(first, |part: &Captures| {
            match (letters.next(), part.get(1)) {
                (_, None) => "%B".into(),
                (letter, _) => format!("%{}", letter.unwrap_or('f')),
            }
        });
        let format = format.replace("AM", "%p").replace("PM", "%p");
        format.replace(".%f", "%.f").replace("%f", "%3f")
    });
    let length = |format: &str| Some(date(last, Some(format))? - date(first, Some(format))?);
    let fitting = formats.into_iter().filter(|it| length(it) >= Some(0));
    fitting.min_by_key(|format| length(format))
}

/// Multiplies the whole part and the fraction apart, because the product would lose the
/// nanoseconds of a time since 1970.
pub fn nanoseconds(number: f64, size: f64) -> Option<i128> {
    let digits = number.to_string();
    let fraction = digits.find('.').and_then(|at| digits[at..].parse().ok());
    let fraction: f64 = fraction.unwrap_or(0.0);
    let is_within = (0.0..1e20).contains(&number);
    is_within.then(|| number as i128 * size as i128 + (fraction * size).round() as i128)
}
