//! A breakdown as sentences.

use std::fmt::Write;

use skewlab_net::wording::{clip, printable};

use super::{Crossings, Share, groups};
use crate::aggregate::Aggregate;
use crate::aggregate::wording::WIDTH;

const LONGEST_TITLE: usize = 40;

pub fn words(aggregate: &Aggregate, shares: &[Share]) -> String {
    let title = |share: &Share| printable(&clip(&share.title(), LONGEST_TITLE));
    let indent = shares
        .iter()
        .map(|share| title(share).chars().count() + 3)
        .max()
        .unwrap_or(0);
    let (mut text, mut last_cell) = (String::new(), None);
    for group in groups(shares) {
        if last_cell.replace(group[0].cell) != Some(group[0].cell)
            && let Some(setting) = group[0].setting(aggregate)
        {
            let gap = if text.is_empty() { "" } else { "\n" };
            let _ = writeln!(text, "{gap}With {}:", printable(&setting));
        }
        let notes = group.iter().filter_map(|share| share.note.as_deref());
        let notes = notes.flat_map(|note| note.split("; ")).map(printable);
        let mut head = title(&group[0]);
        for line in equation(group, WIDTH - indent).into_iter().chain(notes) {
            let _ = writeln!(text, "{:indent$}{line}", std::mem::take(&mut head));
        }
    }
    text
}

/// In lines of about that width.
fn equation(group: &[Share], width: usize) -> Vec<String> {
    let mut terms = Vec::from_iter(group.iter().filter_map(term));
    let rest = group
        .iter()
        .find(|share| share.a.is_none())
        .and_then(|share| share.share_ms);
    let is_rough = group
        .iter()
        .any(|share| matches!(share.count(), Crossings::About(..)));
    let about = if is_rough { "about " } else { "" };
    terms.extend(rest.map(|rest| format!("{about}{} of other work", ms(rest))));
    let (first, later) = if rest.is_some() {
        (" =", "+")
    } else {
        (", where small changes of delay show", "and")
    };
    let mut lines = vec![ms(group[0].total_ms)];
    let indent = lines[0].len() + 1;
    for (index, term) in terms.into_iter().enumerate() {
        let line = lines.last_mut().expect("there is a first line");
        if index == 0 {
            *line += &format!("{first} {term}");
        } else if line.len() + term.len() + 5 <= width {
            *line += &format!(" {later} {term}");
        } else {
            lines.push(format!("{:indent$}{later} {term}", ""));
        }
    }
    lines
}

fn term(share: &Share) -> Option<String> {
    let (noun, each) = share.unit();
    let mut times = match share.count() {
        Crossings::Whole(0.0) | Crossings::Unclear => return None,
        Crossings::Whole(crossings) if crossings == each => format!("1 {noun}"),
        Crossings::Whole(crossings) => format!("{} {noun}s", crossings / each),
        Crossings::About(crossings, margin) => share.counted(crossings, Some(margin)),
    };
    if share.is_of_sync() {
        times += " to";
    }
    let time = share.share_ms.map(|time| format!(" ({})", ms(time)));
    Some(printable(&format!(
        "{times} {}{}",
        share.link()?,
        time.unwrap_or_default()
    )))
}

pub fn ms(time: f64) -> String {
    format!("{time:.*} ms", if time.abs() < 1.0 { 2 } else { 1 })
}
