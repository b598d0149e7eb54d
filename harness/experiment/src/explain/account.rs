//! From the slopes of one measure to its rows of `explain.csv`.

use std::collections::BTreeSet;

use skewlab_net::network::{HostId, LinkId, Network};
use skewlab_net::units::millis;
use skewlab_net::wording::count;

use super::probe::Probe;
use super::slope::Slope;
use crate::breakdown::{Crossings, Share};

/// The parts may exceed the whole by this many ms, or by a fiftieth.
const SLACK_MS: f64 = 0.5;
const MOST_NAMED: usize = 6;

/// What is known of one cell's links.
pub struct Links<'a> {
    pub network: &'a Network,
    pub probes: &'a [Probe],
    /// They carried traffic, and were not probed.
    pub unprobed: &'a [LinkId],
    /// An event changes their delay.
    pub moved: &'a BTreeSet<LinkId>,
}

/// `blank` has the measure, its value and its cell.
pub fn shares(links: &Links, blank: &Share) -> Vec<Share> {
    let (mut shares, mut off_path) = (Vec::new(), BTreeSet::new());
    for probes in links.probes.chunk_by(|a, b| a.link == b.link) {
        if let Some(link) = probes[0].link {
            let share = of_link(links, link, probes, blank);
            off_path.extend((share.count() == Crossings::Whole(0.0)).then_some(link));
            shares.push(share);
        }
    }
    let mut notes = Vec::new();
    let parts = shares
        .iter()
        .map(|share| share.share_ms)
        .sum::<Option<f64>>();
    let mut rest = parts.map(|parts| blank.total_ms - parts);
    let is_noise =
        |share: &Share| share.count() == Crossings::Unclear && share.crossings_low.is_some();
    if !shares.is_empty() && shares.iter().all(is_noise) {
        shares.iter_mut().for_each(|share| share.note = None);
        notes.push("it varies too much between trials to be explained".to_owned());
    } else if let Some(doubt) = doubt(links, &shares, rest) {
        notes.push(format!("the parts do not add up: {doubt}"));
        rest = None;
    }
    notes.extend(bystanders(links, &off_path));
    if !links.unprobed.is_empty() {
        notes.push(format!(
            "not probed, and so part of the rest: {} with traffic",
            count(links.unprobed.len(), "link")
        ));
    }
    shares.push(Share {
        share_ms: rest.map(rounded),
        note: (!notes.is_empty()).then(|| notes.join("; ")),
        ..blank.clone()
    });
    shares
}

fn of_link(links: &Links, link: LinkId, probes: &[Probe], blank: &Share) -> Share {
    let network = links.network;
    let [a, b] = network
        .link(link)
        .ends
        .map(|end| Some(network.name(end).to_owned()));
    let mut share = Share {
        a,
        b,
        name: network.link_name(link).map(str::to_owned),
        ..blank.clone()
    };
    let name = share.link().unwrap_or_default();
    let Some(slopes) = probes
        .iter()
        .map(|probe| probe.slopes.get(&blank.measure).copied())
        .collect::<Option<Vec<Slope>>>()
    else {
        share.note = Some(format!("no pair of trials counts for {name}"));
        return share;
    };
    let value: f64 = slopes.iter().map(|slope| slope.value).sum();
    let margin: Option<f64> = slopes.iter().map(|slope| slope.margin).sum();
    share.crossings = Some(rounded(value));
    share.crossings_low = margin.map(|margin| rounded(value - margin));
    share.crossings_high = margin.map(|margin| rounded(value + margin));
    share.pairs = slopes.iter().map(|slope| slope.pairs).min();

    let time = |(probe, slope): (&Probe, &Slope)| {
        let count = if probes.len() == 1 {
            share.count()
        } else {
            Crossings::of(slope.value, slope.margin)
        };
        Some(count.known()?.0 * millis(network.shape(probe.directions[0]).delay))
    };
    let time = probes.iter().zip(&slopes).map(time).sum::<Option<f64>>();
    let is_moved = links.moved.contains(&link) && share.count() != Crossings::Whole(0.0);
    share.share_ms = time
        .filter(|_| !is_moved && share.count() != Crossings::Unclear)
        .map(rounded);
    let bend = slopes
        .iter()
        .filter_map(|slope| slope.bend)
        .reduce(f64::min);
    share.note = match (share.count(), margin, bend) {
        (Crossings::Unclear, None, Some(step)) => Some(format!(
            "{name} is unclear: a step of as little as {step} ms changes the critical path"
        )),
        (Crossings::Unclear, None, None) => {
            Some(format!("{name} is unclear: too few pairs of trials count"))
        }
        (Crossings::Unclear, Some(margin), _) => Some(format!(
            "{name} is unclear: {value:.1} ±{margin:.1} crossings"
        )),
        _ if is_moved => Some(format!(
            "an event changes the delay of {name}, so its share is unknown"
        )),
        (.., Some(step)) => Some(format!(
            "{step} ms more on {name} changes the critical path"
        )),
        _ => None,
    };
    share
}

/// Why the shares are no account of the whole, if they are not.
fn doubt(links: &Links, shares: &[Share], rest: Option<f64>) -> Option<String> {
    let counts = shares
        .iter()
        .map(|share| share.count().known())
        .collect::<Option<Vec<_>>>()?;
    let (sum, margin) = counts
        .iter()
        .fold((0.0, 0.0), |all, one| (all.0 + one.0, all.1 + one.1));
    let first = shares.first()?;
    let together = links.probes.iter().find(|probe| probe.link.is_none());
    if let Some(together) = together.and_then(|probe| probe.slopes.get(&first.measure))
        && together.margin.is_some_and(|own| {
            (together.value - sum).abs() > (own + margin).max(Crossings::widest_margin(0.0))
        })
    {
        return Some(format!(
            "one by one the links are crossed {sum:.1} times, and all together {:.1}, as when two paths take equally long",
            together.value
        ));
    }
    if counts.iter().any(|(value, margin)| value + margin < 0.0) {
        return Some("more delay made it faster, as when a timer sets the pace".into());
    }
    let uncertain = |(share, (value, margin)): (&Share, &(f64, f64))| {
        (share.share_ms.unwrap_or(0.0) * margin / value.abs().max(*margin)).max(0.0)
    };
    let slack = shares.iter().zip(&counts).map(uncertain).sum::<f64>()
        + SLACK_MS.max(first.total_ms / 50.0);
    rest.filter(|&rest| rest < -slack)
        .map(|rest| format!("they are {:.1} ms more than the whole", -rest))
}

/// Names the hosts that have nothing to do with the measure, or failing that the links.
fn bystanders(links: &Links, off_path: &BTreeSet<LinkId>) -> Option<String> {
    let network = links.network;
    let ends = |link: &LinkId| network.link(*link).ends;
    let probed = links.probes.iter().filter_map(|probe| probe.link.as_ref());
    let others = Vec::from_iter(
        probed
            .chain(links.unprobed)
            .filter(|link| !off_path.contains(link)),
    );
    if others.is_empty() {
        return Some("no link is on the critical path".into());
    }
    let involved: BTreeSet<HostId> = others.into_iter().flat_map(ends).collect();
    let hosts: BTreeSet<HostId> = off_path
        .iter()
        .flat_map(ends)
        .filter(|host| !involved.contains(host))
        .collect();
    let mut names = Vec::from_iter(hosts.into_iter().map(|host| network.name(host).to_owned()));
    let inner = off_path
        .iter()
        .filter(|link| ends(link).iter().all(|end| involved.contains(end)));
    names.extend(inner.map(|link| ends(link).map(|end| network.name(end)).join("-")));
    let more = names.split_off(names.len().min(MOST_NAMED)).len();
    names.extend((more > 0).then(|| format!("{more} more")));
    let last = names.pop()?;
    Some(match names.is_empty() {
        true => format!("{last} is not on the critical path"),
        false => format!(
            "{} and {last} are not on the critical path",
            names.join(", ")
        ),
    })
}

fn rounded(value: f64) -> f64 {
    (value * 1e3).round() / 1e3 + 0.0
}
