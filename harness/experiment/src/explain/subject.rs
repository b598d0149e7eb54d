//! One cell that is being explained.

use std::collections::BTreeSet;
use std::time::Duration;

use skewlab_net::change::Delay;
use skewlab_net::network::LinkId;
use skewlab_net::units::millis;

use super::far::{FACTORS, Far};
use super::probe::{Probe, busy_links, probes, timed_disks, traced_links};
use super::slope::Slope;
use crate::aggregate::{Aggregate, MeasureInfo, Origin, Part, Statistic};
use crate::plan::Plan;
use crate::results::rows::LinkRow;

/// A measure that is a latency, with the length of its unit in ms.
pub type Latency = (String, f64);

pub struct Subject {
    pub cell: u32,
    pub plan: Plan,
    pub probes: Vec<Probe>,
    pub fars: Vec<Far>,
    /// The delays that an event changes.
    pub moved: BTreeSet<Delay>,
    pub longest_trial: Duration,
    /// The links that carried traffic, and were not probed.
    pub unprobed: Vec<LinkId>,
}

/// The medians that workloads declare, and those of each metric with a unit of time.
pub fn latencies(aggregate: &Aggregate) -> Vec<Latency> {
    let unit_ms = |info: &MeasureInfo| match &info.origin {
        Origin::Declared(about) => about.is_explained.then_some(1.0),
        Origin::Series(series, Statistic::Median) if !matches!(series.part, Part::Source(_)) => {
            aggregate.nature(series).time_unit
        }
        Origin::Series(..) => None,
    };
    let is_there = |info: &&MeasureInfo| {
        info.is_shown && aggregate.cells.iter().any(|cell| cell.has(&info.name))
    };
    let all = aggregate.measures.iter().filter(is_there);
    all.filter_map(|info| Some((info.name.clone(), unit_ms(info)?)))
        .collect()
}

impl Subject {
    pub fn new(cell: u32, plan: Plan) -> Self {
        Self {
            cell,
            plan,
            probes: Vec::new(),
            fars: Vec::new(),
            moved: BTreeSet::new(),
            longest_trial: Duration::ZERO,
            unprobed: Vec::new(),
        }
    }

    /// Takes the busiest links of a trial, at most `most`.
    pub fn choose_probes(&mut self, rows: &[LinkRow], most: usize, step: Option<Duration>) {
        let (network, traced) = (&self.plan.inputs.network, traced_links(&self.plan));
        let (mut links, fixed): (Vec<_>, Vec<_>) = busy_links(network, rows)
            .into_iter()
            .partition(|link| !traced.contains(link));
        self.unprobed = [links.split_off(links.len().min(most)), fixed].concat();
        links.sort();
        self.probes = probes(network, (&links, &timed_disks(&self.plan)), step);
        let far = |factor| Far {
            factor,
            ..Far::default()
        };
        if !self.probes.is_empty() {
            self.fars = FACTORS.map(far).into();
        }
    }

    /// Pairs each trial that had other delays with the plain one of its repeat, which had the same
    /// seed. A pair counts only if both values are known.
    pub fn learn(&mut self, plain: &Aggregate, varied: &Aggregate) {
        for (measure, unit_ms) in latencies(plain) {
            let rise = |number, repeat| {
                let value = |side: &Aggregate, number| side.cell(number)?.value(&measure, repeat);
                Some((value(varied, number)? - value(plain, self.cell)?) * unit_ms)
            };
            for probe in &mut self.probes {
                let pair = |(&repeat, &step)| Some((millis(step), rise(probe.number, repeat)?));
                let slope = Slope::of(&Vec::from_iter(probe.steps.iter().filter_map(pair)));
                probe
                    .slopes
                    .extend(slope.map(|slope| (measure.clone(), slope)));
            }
            for far in &mut self.fars {
                let rises = (1..=far.repeats).filter_map(|repeat| rise(far.number, repeat));
                far.rises.insert(measure.clone(), rises.collect());
            }
        }
    }
}
