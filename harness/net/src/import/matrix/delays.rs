//! One value for each ordered pair of the picked sites.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::json;

use super::Matrix;
use super::pairs::Pairs;
use crate::import::quantity::Quantity::Delay;
use crate::import::source::Source;
use crate::import::table::cell::{self, Decimal};
use crate::import::tally;
use crate::{Problem, wording};

const MILLISECOND: f64 = 1e6;

/// Two positions among the picked sites.
type Pair = (usize, usize);

pub struct Delays {
    values: BTreeMap<Pair, Duration>,
    mirrored: BTreeSet<Pair>,
    pub notes: Vec<String>,
}

impl Delays {
    pub fn among(
        picked: &[usize],
        table: &Pairs,
        settings: &Matrix,
        source: &Source,
    ) -> Result<Self, Problem> {
        let mut positions = vec![None; table.sites.len()];
        for (position, &site) in picked.iter().enumerate() {
            positions[site] = Some(position);
        }
        let cells = table.entries.iter().map(|entry| (entry.offset, entry.cell));
        let decimal = Decimal::among(settings.decimal, source, cells)?;
        let given = settings.unit.map(|unit| format!("{unit:?}"));
        let unit = given.as_ref().or(table.unit.as_ref());
        let size = unit
            .and_then(|unit| Delay.unit(unit))
            .unwrap_or(MILLISECOND);
        let mut values: BTreeMap<Pair, Duration> = BTreeMap::new();
        let (mut repeated, mut diagonal) = (BTreeSet::new(), BTreeSet::new());
        let mut unmeasured = BTreeSet::new();
        for entry in &table.entries {
            let Some(pair) = positions[entry.from].zip(positions[entry.to]) else {
                continue;
            };
            let value = duration(entry.cell, decimal, size);
            if entry.from == entry.to {
                diagonal.extend(
                    value
                        .is_ok_and(|value| !value.is_zero())
                        .then_some(entry.from),
                );
                continue;
            }
            let value = value.map_err(|why| {
                let [from, to] = [entry.from, entry.to].map(|site| &table.sites[site]);
                source.problem_at(
                    entry.offset,
                    format!("from {from:?} to {to:?}, {:?} {why}", entry.cell),
                )
            })?;
            if value.is_zero() && !settings.allow_zero {
                unmeasured.insert(pair);
                continue;
            }
            if let Some(earlier) = values.insert(pair, value) {
                values.insert(pair, earlier.min(value));
                repeated.insert(pair);
            }
        }

        let pairs = (0..picked.len()).flat_map(|from| (0..picked.len()).map(move |to| (from, to)));
        let absent = pairs.filter(|pair| pair.0 != pair.1 && !values.contains_key(pair));
        let (mirrored, missing): (BTreeSet<Pair>, BTreeSet<Pair>) =
            absent.partition(|&(from, to)| settings.mirror && values.contains_key(&(to, from)));
        if let Some(&(from, to)) = missing.first() {
            let label = |position: usize| table.sites[picked[position]].as_str();
            let mut message = format!(
                "there is no value from {:?} to {:?}",
                label(from),
                label(to)
            );
            if missing.len() > 1 {
                message += &format!(
                    ", nor for {}",
                    wording::count(missing.len() - 1, "other pair")
                );
            }
            let lacks = |end: fn(&Pair) -> usize| {
                (0..picked.len()).find(|&site| !values.keys().any(|pair| end(pair) == site))
            };
            for (site, end) in [
                (lacks(|pair| pair.0), "source"),
                (lacks(|pair| pair.1), "destination"),
            ] {
                if let Some(site) = site.filter(|_| picked.len() > 2) {
                    message += &format!(
                        "; {:?} is never a {end}, so check its spelling",
                        label(site)
                    );
                }
            }
            let mut remedies = Vec::new();
            let more = to_skip(&missing);
            if picked.len() - more.len() > 1 {
                let skip = settings.skip.iter().map(String::as_str);
                let skip = Vec::from_iter(skip.chain(more.into_iter().map(label)));
                remedies.push(("leave sites out", json!({ "skip": skip })));
            }
            if (missing.iter()).all(|&(from, to)| values.contains_key(&(to, from))) {
                remedies.push(("use the opposite direction", json!({ "mirror": true })));
            }
            if !missing.is_disjoint(&unmeasured) {
                message += "; a zero marks a pair that was not measured";
                remedies.push(("take zero as a latency", json!({ "allow_zero": true })));
            }
            let remedy = |(what, keys)| format!("{what} with {}", source.line(keys));
            let remedies = remedies.into_iter().map(remedy);
            let remedy = remedies.reduce(|all, next| format!("{all}, or {next}"));
            return Err(Problem {
                remedy,
                ..source.problem(message)
            });
        }

        let zero = values.values().filter(|value| value.is_zero()).count();
        let mut notes = Vec::new();
        let mut note = |number, noun, fate| tally(&mut notes, number, noun, fate);
        note(
            repeated.len(),
            "repeated pair",
            "given the smallest of the values",
        );
        note(
            mirrored.len(),
            "pair",
            "without a value, given that of the opposite direction",
        );
        note(
            diagonal.len(),
            "site",
            "with a latency to itself, which is ignored",
        );
        note(
            unmeasured.len(),
            "pair",
            "with a zero, which is taken as not measured",
        );
        note(zero, "pair", "of different sites with a latency of zero");
        if let Some(unit) = unit.filter(|_| given.is_none() && size != MILLISECOND) {
            notes.push(format!("values are read as {unit}, as the file says"));
        }
        Ok(Self {
            values,
            mirrored,
            notes,
        })
    }

    pub fn between(&self, from: usize, to: usize) -> Duration {
        let pair = if self.mirrored.contains(&(from, to)) {
            (to, from)
        } else {
            (from, to)
        };
        self.values[&pair]
    }

    pub fn is_mirrored(&self, a: usize, b: usize) -> bool {
        self.mirrored.contains(&(a, b)) || self.mirrored.contains(&(b, a))
    }
}

fn duration(cell: &str, decimal: Option<Decimal>, size: f64) -> Result<Duration, String> {
    let (number, size) = cell::amount(cell, decimal, Delay, size)?;
    if size > 1e9 {
        return Err("is not in seconds or a part of a second".into());
    }
    let nanos = Delay.within_limits(number * size)?;
    Ok(Duration::from_nanos(nanos.round() as u64))
}

/// Few sites without which no pair is missing: each time the one that lacks the most.
fn to_skip(missing: &BTreeSet<Pair>) -> Vec<usize> {
    let mut missing = missing.clone();
    let mut skipped = Vec::new();
    loop {
        let mut gaps: BTreeMap<usize, usize> = BTreeMap::new();
        for site in missing.iter().flat_map(|&(from, to)| [from, to]) {
            *gaps.entry(site).or_default() += 1;
        }
        let Some((worst, _)) = gaps.into_iter().max_by_key(|(_, gaps)| *gaps) else {
            return skipped;
        };
        missing.retain(|&(from, to)| from != worst && to != worst);
        skipped.push(worst);
    }
}
