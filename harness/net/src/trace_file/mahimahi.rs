//! Mahimahi's format: each line is a millisecond at which a full packet may leave.
//!
//! An hour at 100 Mbit/s has 30 million lines, so the file is streamed.

use std::io::{BufRead, Read};

use super::LONGEST;
use crate::trace::chances::Chances;
use crate::wording::clip;

const LONGEST_LINE: u64 = 4_096;

/// A mistake comes with its line.
pub fn read(mut file: impl BufRead) -> Result<Chances, (usize, String)> {
    let (mut chances, mut line, mut last_line) = (Chances::default(), Vec::new(), 1);
    let has_line_feeds = file.fill_buf().is_ok_and(|it| it.contains(&b'\n'));
    let end = if has_line_feeds { b'\n' } else { b'\r' };
    for number in 1.. {
        line.clear();
        let read = (&mut file).take(LONGEST_LINE).read_until(end, &mut line);
        match read.map_err(|error| (number, error.to_string()))? as u64 {
            0 => break,
            LONGEST_LINE => return Err((number, "the line is too long".into())),
            _ => {}
        }
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        let text = text.trim_ascii();
        if text.first().is_none_or(|&first| first == b'#') {
            continue;
        }
        let time = millisecond(text).map_err(|message| (number, message))?;
        if time < chances.last().0 {
            let before = chances.last().0;
            let message = format!("{time} comes after {before}, and times must not go back");
            return Err((number, message));
        }
        chances.add(time);
        last_line = number;
    }
    if chances.period().is_zero() {
        let message = "the trace repeats at its last time, which must be above 0";
        return Err((last_line, message.into()));
    }
    Ok(chances)
}

fn millisecond(text: &[u8]) -> Result<u32, String> {
    let text = String::from_utf8_lossy(text);
    match text.parse::<u64>() {
        Ok(time) if time <= LONGEST.as_secs() * 1_000 => Ok(time as u32),
        Ok(time) => Err(format!("{time} ms is beyond the limit of 24 hours")),
        Err(_) => Err(format!(
            "{:?} is not a whole number of milliseconds",
            clip(&text, 40)
        )),
    }
}
