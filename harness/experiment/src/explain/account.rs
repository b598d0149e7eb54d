//! From the slopes of one measure to its rows of `explain.csv`.

use skewlab_net::change::Delay;
use skewlab_net::units::millis;
use skewlab_net::wording::count;

use super::far::{Finding, Forecast, Term};
use super::probe::Probe;
use super::slope::Slope;
use super::subject::{Latency, Subject, latencies};
use crate::aggregate::Aggregate;
use crate::breakdown::{Crossings, Share, ms};

/// The parts may exceed the whole by this many ms, or by a fiftieth.
const EXCESS_MS: f64 = 0.5;
const MOST_NAMED: usize = 6;

pub struct Account {
    pub shares: Vec<Share>,
    /// The far trials that its check still needs, by their positions in `fars`.
    pub wanted: Vec<usize>,
    /// Whether it gives a number that no far trial has put in doubt.
    pub says_something: bool,
}

impl Subject {
    pub fn accounts(&self, plain: &Aggregate) -> Vec<Account> {
        let blank = |(measure, unit_ms): &Latency| {
            let cell = plain.cell(self.cell)?;
            // A measure that is never known has no pairs, and its row says so.
            let total = cell.mean(measure).or(cell.overall(measure).measured())?;
            Some(Share {
                measure: measure.clone(),
                total_ms: (total * unit_ms * 1e3).round() / 1e3,
                cell: self.cell,
                ..Share::default()
            })
        };
        latencies(plain)
            .iter()
            .filter_map(blank)
            .map(|blank| account(self, &blank))
            .collect()
    }
}

/// `blank` has the measure, its value and its cell. Times are given only for a whole breakdown that
/// the far trials confirm.
fn account(subject: &Subject, blank: &Share) -> Account {
    let (mut shares, mut terms) = (Vec::new(), Vec::new());
    for probes in subject.probes.chunk_by(|a, b| a.delay == b.delay) {
        shares.extend(
            (probes[0].delay).map(|delay| of_delay(subject, delay, probes, blank, &mut terms)),
        );
    }
    let parts: Option<f64> = shares.iter().map(|share| share.share_ms).sum();
    let mut rest = parts.map(|parts| blank.total_ms - parts);
    let (mut notes, mut wanted) = (Vec::new(), Vec::new());
    let mut says_something = shares.iter().any(|share| share.count().known().is_some());
    let is_noise =
        |share: &Share| share.count() == Crossings::Unclear && share.crossings_low.is_some();
    if !shares.is_empty() && shares.iter().all(is_noise) {
        shares.iter_mut().for_each(|share| share.note = None);
        notes.push("it varies too much between trials to be explained".to_owned());
    } else if let Some(doubt) = doubt(subject, &shares, rest) {
        notes.push(format!("the parts do not add up: {doubt}"));
        rest = None;
    } else if rest.is_some() {
        (notes, wanted) = check(subject, blank, terms);
        says_something = notes.is_empty();
        rest = rest.filter(|_| says_something);
    }
    if rest.is_none() {
        shares.iter_mut().for_each(|share| share.share_ms = None);
    }
    notes.extend(slack(&shares));
    if !subject.unprobed.is_empty() {
        notes.push(format!(
            "skewlab did not vary the delay of {} with traffic, so any time spent there \
             counts as other work",
            count(subject.unprobed.len(), "link")
        ));
    }
    shares.push(Share {
        share_ms: rest.map(rounded),
        note: (!notes.is_empty()).then(|| notes.join("; ")),
        ..blank.clone()
    });
    Account {
        shares,
        wanted,
        says_something,
    }
}

/// Gives what speaks against the breakdown, and the far trials that are still needed.
fn check(subject: &Subject, blank: &Share, terms: Vec<Term>) -> (Vec<String>, Vec<usize>) {
    let slopes = (subject.probes.iter()).filter_map(|probe| probe.slopes.get(&blank.measure));
    let noises = Vec::from_iter(slopes.map(|slope| slope.noise));
    let forecast = Forecast {
        measure: &blank.measure,
        total_ms: blank.total_ms,
        terms,
        noise: noises.iter().sum::<f64>() / noises.len().max(1) as f64,
    };
    let (mut notes, mut wanted) = (Vec::new(), Vec::new());
    for finding in forecast.check(&subject.fars) {
        match finding {
            Finding::Agrees => {}
            Finding::Disagrees(seen) => notes.push(format!("the parts do not add up: {seen}")),
            Finding::Unchecked(why) => notes.push(format!("the parts are unchecked: {why}")),
            Finding::Wants(at) => wanted.push(at),
        }
    }
    if !wanted.is_empty() {
        notes.push("the parts are unchecked: the run was cut short".into());
    }
    (notes, wanted)
}

/// Adds the known crossings of the link or the sync to `terms`.
fn of_delay(
    subject: &Subject,
    delay: Delay,
    probes: &[Probe],
    blank: &Share,
    terms: &mut Vec<Term>,
) -> Share {
    let (network, mut share) = (&subject.plan.inputs.network, blank.clone());
    let name = |host| Some(network.name(host).to_owned());
    match delay {
        Delay::Link(link) => {
            [share.a, share.b] = network.link(link).ends.map(name);
            share.name = network.link_name(link).map(str::to_owned);
        }
        Delay::Sync(host) => share.a = name(host),
    }
    let name = share.link().unwrap_or_default();
    let Some(slopes) = probes
        .iter()
        .map(|probe| probe.slopes.get(&blank.measure).copied())
        .collect::<Option<Vec<Slope>>>()
    else {
        share.note = Some(format!(
            "no usable pair of trials measured the effect of {name}"
        ));
        return share;
    };
    let value: f64 = slopes.iter().map(|slope| slope.value).sum();
    let margin: Option<f64> = slopes.iter().map(|slope| slope.margin).sum();
    share.crossings = Some(rounded(value));
    share.crossings_low = margin.map(|margin| rounded(value - margin));
    share.crossings_high = margin.map(|margin| rounded(value + margin));
    share.pairs = slopes.iter().map(|slope| slope.pairs).min();

    let term = |(probe, slope): (&Probe, &Slope)| {
        let count = if probes.len() == 1 {
            share.count()
        } else {
            Crossings::of(slope.value, slope.margin)
        };
        Some((probe.shape(&subject.plan), count.known()?))
    };
    let own: Option<Vec<Term>> = probes.iter().zip(&slopes).map(term).collect();
    let time = |(shape, (crossings, _)): &Term| crossings * millis(shape.delay);
    let time: Option<f64> = own.as_ref().map(|own| own.iter().map(time).sum());
    terms.extend(own.into_iter().flatten());
    let slack = slopes.iter().map(|slope| slope.slack).reduce(f64::min);
    share.slack_ms = slack
        .filter(|_| share.count() == Crossings::Whole(0.0))
        .map(|slack| (slack * 100.0).floor() / 100.0);
    let is_moved = subject.moved.contains(&delay) && share.count() != Crossings::Whole(0.0);
    share.share_ms = time
        .filter(|_| !is_moved && share.count() != Crossings::Unclear)
        .map(rounded);
    let bend = slopes
        .iter()
        .filter_map(|slope| slope.bend)
        .reduce(f64::min);
    share.note = match (share.count(), margin, bend) {
        (Crossings::Unclear, None, Some(step)) => Some(format!(
            "{name} is unclear: as little as {} of extra delay changes the critical path",
            ms(step)
        )),
        (Crossings::Unclear, None, None) => Some(format!(
            "{name} is unclear: too few pairs of trials were usable"
        )),
        (Crossings::Unclear, Some(margin), _) => Some(format!(
            "{name} is unclear: {}",
            share.counted(value, Some(margin))
        )),
        _ if is_moved => Some(format!(
            "an event changes the delay of {name}, so its share is unknown"
        )),
        (.., Some(step)) => Some(format!(
            "{} more delay on {name} changes the critical path",
            ms(step)
        )),
        _ => None,
    };
    share
}

/// Why the shares are no account of the whole, if they are not.
fn doubt(subject: &Subject, shares: &[Share], rest: Option<f64>) -> Option<String> {
    let counts = shares
        .iter()
        .map(|share| share.count().known())
        .collect::<Option<Vec<_>>>()?;
    let (sum, margin) = counts
        .iter()
        .fold((0.0, 0.0), |all, one| (all.0 + one.0, all.1 + one.1));
    let first = shares.first()?;
    let together = subject.probes.iter().find(|probe| probe.delay.is_none());
    if let Some(together) = together.and_then(|probe| probe.slopes.get(&first.measure))
        && together.margin.is_some_and(|own| {
            (together.value - sum).abs() > (own + margin).max(Crossings::widest_margin(0.0))
        })
    {
        let has_sync = shares.iter().any(Share::is_of_sync);
        let what = if has_sync { "links and syncs" } else { "links" };
        let [apart, together] = [sum, together.value].map(|count| match has_sync {
            true => format!("{count:.2} waits"),
            false => first.counted(count, None),
        });
        return Some(format!(
            "delaying the {what} one by one shows {apart}, but delaying them all together shows \
             {together}, which can happen when two paths take equally long"
        ));
    }
    if counts.iter().any(|(value, margin)| value + margin < 0.0) {
        return Some(
            "more delay made it faster, which can happen when a timer sets the pace".into(),
        );
    }
    let uncertain = |(share, (value, margin)): (&Share, &(f64, f64))| {
        (share.share_ms.unwrap_or(0.0) * margin / value.abs().max(*margin)).max(0.0)
    };
    let allowed = shares.iter().zip(&counts).map(uncertain).sum::<f64>()
        + EXCESS_MS.max(first.total_ms / 50.0);
    rest.filter(|&rest| rest < -allowed)
        .map(|rest| format!("they are {} more than the whole", ms(-rest)))
}

/// Names the links that the steps did not show in the measure. That holds for each link alone, and
/// only up to the step.
fn slack(shares: &[Share]) -> Option<String> {
    let idle = shares.iter().filter_map(|it| it.link().zip(it.slack_ms));
    let (mut names, slacks): (Vec<String>, Vec<f64>) = idle.unzip();
    let least = slacks.into_iter().reduce(f64::min)?;
    let least = ms((least * 10.0).floor() / 10.0);
    let more = names.split_off(names.len().min(MOST_NAMED)).len();
    names.extend((more > 0).then(|| format!("{more} more")));
    let last = names.pop()?;
    Some(match names.is_empty() {
        true => format!("{last} has at least {least} of slack"),
        false => format!(
            "{} and {last} each have at least {least} of slack",
            names.join(", ")
        ),
    })
}

fn rounded(value: f64) -> f64 {
    (value * 1e3).round() / 1e3 + 0.0
}
