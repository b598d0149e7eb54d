//! Names that stand for several: `db{1..5}` counts, and `db*` matches.

use crate::Problem;
use crate::network::MAX_HOSTS;
use crate::wording::clip;

/// No name is this long, so one that is cut to it is refused all the same.
const WIDEST: usize = 100;

/// Each name of a range gets a copy of the text around it.
const MAX_BYTES: usize = 1_024;

/// Each name of a list with its ranges written out, and with the key of its entry.
pub fn expand_all(key: &str, names: &[String]) -> Result<Vec<(String, String)>, Problem> {
    let mut all = Vec::new();
    for (index, name) in names.iter().enumerate() {
        let key = format!("{key}[{index}]");
        all.extend(
            expand(&key, name)?
                .into_iter()
                .map(|name| (key.clone(), name)),
        );
        if all.len() > 2 * MAX_HOSTS {
            return Err(too_many(&key));
        }
    }
    Ok(all)
}

/// One name for each number of a range, or for each combination if there are several.
pub fn expand(key: &str, name: &str) -> Result<Vec<String>, Problem> {
    if name.len() > MAX_BYTES {
        let message = format!(
            "{:?} is longer than the limit of {MAX_BYTES} bytes for a name with its ranges",
            clip(name, 40)
        );
        return Err(Problem::at(key, message));
    }
    let mut pieces = name.split('{');
    let mut names = Vec::from_iter(pieces.next().map(str::to_owned));
    for piece in pieces {
        let refuse = |why: &str| {
            Problem::at(key, format!("in {name:?}, {why}"))
                .remedy("write a range as in db{1..5}, or db{1..{vars.n}}")
        };
        let (range, rest) = piece
            .split_once('}')
            .ok_or_else(|| refuse("a range is never closed"))?;
        let (first, last) = range.split_once("..").unwrap_or((range, ""));
        let first = first.trim();
        let (Ok(low), Ok(high)) = (first.parse::<u32>(), last.trim().parse::<u32>()) else {
            return Err(refuse("a range needs two whole numbers"));
        };
        if low > high {
            return Err(refuse("the range is empty"));
        }
        if names.len() * (high - low) as usize >= MAX_HOSTS {
            return Err(too_many(key));
        }
        // A leading zero asks for numbers of one width.
        let width = if first.starts_with('0') {
            first.len().min(WIDEST)
        } else {
            0
        };
        let numbered =
            |start| (low..=high).map(move |number| format!("{start}{number:0width$}{rest}"));
        names = names.iter().flat_map(numbered).collect();
    }
    Ok(names)
}

fn too_many(key: &str) -> Problem {
    Problem::at(
        key,
        format!("this makes too many hosts; the limit is {MAX_HOSTS}"),
    )
}

pub fn is_pattern(name: &str) -> bool {
    name.contains(['*', '{'])
}

/// `*` stands for any text. Both must be in the same letter case.
pub fn matches(pattern: &str, name: &str) -> bool {
    let mut pieces = pattern.split('*');
    let rest = pieces.next().and_then(|first| name.strip_prefix(first));
    let Some(last) = pieces.next_back() else {
        return rest == Some("");
    };
    let inner = rest.and_then(|rest| rest.strip_suffix(last));
    inner.is_some_and(|inner| {
        pieces
            .try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1))
            .is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_count_combine_and_keep_their_width() {
        let names = |name| expand("", name).unwrap().join(" ");
        assert_eq!(names("db{9..11}"), "db9 db10 db11");
        assert_eq!(
            names("r{0..1}-{ 09 .. 10 }x"),
            "r0-09x r0-10x r1-09x r1-10x"
        );
        for bad in [
            "a{1..",
            "a{3..1}",
            "a{1-3}",
            "a{x..z}",
            "a{0..4294967295}",
            "{1..999}{1..999}",
        ] {
            assert!(expand("", bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_long_name_is_refused_before_its_range_is_written_out() {
        let message = expand("", &format!("db{{1..9999}}{}", "x".repeat(100_000)))
            .unwrap_err()
            .message;
        assert!(
            message.contains("limit of 1024 bytes") && message.len() < 200,
            "{message}"
        );
    }

    #[test]
    fn a_star_stands_for_any_text_and_pieces_do_not_overlap() {
        for (pattern, name) in [("db*", "db"), ("*", "x"), ("a*b*b", "abb"), ("*-1", "r-1")] {
            assert!(matches(pattern, name), "{pattern}");
        }
        for (pattern, name) in [
            ("db*", "adb"),
            ("ab*ba", "aba"),
            ("a*b*b", "ab"),
            ("a", "ab"),
        ] {
            assert!(!matches(pattern, name), "{pattern}");
        }
    }
}
