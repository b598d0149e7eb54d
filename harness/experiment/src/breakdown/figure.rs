//! A breakdown as bars.

use anyhow::Result;
use skewlab_net::wording::clip;

use super::words::ms;
use super::{Share, groups};
use crate::aggregate::Aggregate;
use crate::figure::draw::{Anchor, Canvas, GREY, INK, Look, text_width};
use crate::figure::{Figure, thin, thinned};

const MOST_MEASURES: usize = 12;
/// The smaller shares are drawn as one.
const MOST_LINKS: usize = 12;
const WIDTH: f64 = 960.0;
const LEFT: f64 = 230.0;
const ROW: f64 = 22.0;
const FONT: f64 = 13.0;

/// Each bar begins where the one before ends, so that together they make the measure.
pub fn figures(aggregate: &Aggregate, shares: &[Share]) -> Result<Vec<Figure>> {
    let adds_up = |group: &&[Share]| {
        group
            .iter()
            .any(|it| it.a.is_none() && it.share_ms.is_some())
    };
    let all = Vec::from_iter(groups(shares).filter(adds_up));
    if all.is_empty() {
        return Ok(Vec::new());
    }
    let left_out = thinned(all.len(), MOST_MEASURES, "measures");
    let shown = Vec::from_iter(
        thin(all, MOST_MEASURES)
            .into_iter()
            .map(|group| (&group[0], bars(group))),
    );
    let rows: usize = shown.iter().map(|(_, bars)| bars.len() + 2).sum();
    let svg = Canvas::svg((WIDTH, ROW * rows as f64), |canvas| {
        let (mut y, mut links) = (ROW / 2.0, Vec::new());
        for (first, bars) in &shown {
            let setting = first.setting(aggregate);
            let setting = setting.map(|it| format!(", with {it}")).unwrap_or_default();
            let title = format!("{}: {}{setting}", first.title(), ms(first.total_ms));
            canvas.text(&clip(&title, 120), (4.0, y), Anchor::Start, FONT, INK)?;
            let whole = bars
                .iter()
                .map(|bar| bar.1.max(0.0))
                .sum::<f64>()
                .max(f64::MIN_POSITIVE);
            let mut x = LEFT;
            for (link, time) in bars {
                y += ROW;
                let width =
                    (WIDTH - LEFT - text_width("00000.0 ms", FONT) - 10.0) * time.max(0.0) / whole;
                let colour = link
                    .as_ref()
                    .map_or(GREY, |link| Look::of(link, &mut links).colour);
                let name = clip(link.as_deref().unwrap_or("other work"), 28);
                canvas.text(&name, (LEFT - 8.0, y), Anchor::End, FONT, GREY)?;
                canvas.rectangle((x, y - 8.0), (width.max(1.0), 16.0), colour)?;
                x += width;
                canvas.text(&ms(*time), (x + 6.0, y), Anchor::Start, FONT, INK)?;
            }
            y += 2.0 * ROW;
        }
        Ok(())
    })?;
    Ok(vec![Figure {
        name: "explain".into(),
        title: "Where the time goes".into(),
        caption: format!(
            "A link's bar is its delay, multiplied by how often the critical path crosses \
             the link, and a disk's bar is the time of its syncs. The bars are not in order of time. A measure whose parts are unclear or \
             do not add up is left out.{left_out}"
        ),
        svg,
    }])
}

/// The rest has no link, and comes last.
fn bars(group: &[Share]) -> Vec<(Option<String>, f64)> {
    let all = group
        .iter()
        .filter_map(|share| Some((share.link(), share.share_ms?)));
    let (mut links, rest): (Vec<_>, Vec<_>) = all.partition(|bar| bar.0.is_some());
    links.retain(|bar| bar.1 != 0.0);
    links.sort_by(|a, b| b.1.total_cmp(&a.1));
    let small = links.split_off(links.len().min(MOST_LINKS));
    let sum = small.iter().map(|bar| bar.1).sum();
    links.extend((!small.is_empty()).then(|| (Some(format!("{} more links", small.len())), sum)));
    links.into_iter().chain(rest).collect()
}
