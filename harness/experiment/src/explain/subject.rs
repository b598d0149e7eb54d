//! One cell that is being explained.

use std::collections::BTreeSet;
use std::time::Duration;

use skewlab_net::network::LinkId;
use skewlab_net::units::millis;

use super::account::{Links, shares};
use super::probe::{Probe, busy_links, probes, traced_links};
use super::slope::Slope;
use crate::breakdown::Share;
use crate::plan::Plan;
use crate::results::rows::LinkRow;
use crate::study::{CellStudy, MeasureInfo, Origin, Part, Statistic, Study};

/// A measure that is a latency, with the length of its unit in ms.
pub type Latency = (String, f64);

pub struct Subject {
    pub cell: u32,
    pub plan: Plan,
    pub probes: Vec<Probe>,
    /// The links whose delay an event changes.
    pub moved: BTreeSet<LinkId>,
    unprobed: Vec<LinkId>,
}

/// The medians that workloads declare, and those of each metric with a unit of time.
pub fn latencies(study: &Study) -> Vec<Latency> {
    let unit_ms = |info: &MeasureInfo| match &info.origin {
        Origin::Declared(about) => about.is_explained.then_some(1.0),
        Origin::Series(series, Statistic::Median) if !matches!(series.part, Part::Source(_)) => {
            study.time_unit(series)
        }
        Origin::Series(..) => None,
    };
    let is_there =
        |info: &&MeasureInfo| info.is_shown && study.cells.iter().any(|cell| cell.has(&info.name));
    let all = study.measures.iter().filter(is_there);
    all.filter_map(|info| Some((info.name.clone(), unit_ms(info)?)))
        .collect()
}

fn cell_of(study: &Study, number: u32) -> Option<&CellStudy> {
    study.cells.iter().find(|cell| cell.number == number)
}

impl Subject {
    pub fn new(cell: u32, plan: Plan) -> Self {
        Self {
            cell,
            plan,
            probes: Vec::new(),
            moved: BTreeSet::new(),
            unprobed: Vec::new(),
        }
    }

    /// Takes the busiest links of a trial, at most `most`.
    pub fn choose_probes(&mut self, rows: &[LinkRow], most: usize, step: Option<Duration>) {
        let (network, traced) = (&self.plan.network, traced_links(&self.plan));
        let (mut links, fixed): (Vec<_>, Vec<_>) = busy_links(network, rows)
            .into_iter()
            .partition(|link| !traced.contains(link));
        self.unprobed = [links.split_off(links.len().min(most)), fixed].concat();
        links.sort();
        self.probes = probes(network, &links, step);
    }

    /// Pairs each raised trial with the plain one of its repeat, which had the same seed.
    pub fn learn(&mut self, plain: &Study, raised: &Study, latencies: &[Latency]) {
        for probe in &mut self.probes {
            let Some((plain, raised)) =
                cell_of(plain, self.cell).zip(cell_of(raised, probe.number))
            else {
                continue;
            };
            for (measure, unit_ms) in latencies {
                let pair = |(&repeat, &step)| {
                    let rise = raised.value(measure, repeat)? - plain.value(measure, repeat)?;
                    Some((millis(step), rise * unit_ms))
                };
                let slope = Slope::of(&Vec::from_iter(probe.steps.iter().filter_map(pair)));
                probe
                    .slopes
                    .extend(slope.map(|slope| (measure.clone(), slope)));
            }
        }
    }

    pub fn shares(&self, plain: &Study, latencies: &[Latency]) -> Vec<Share> {
        let links = Links {
            network: &self.plan.network,
            probes: &self.probes,
            unprobed: &self.unprobed,
            moved: &self.moved,
        };
        let blank = |(measure, unit_ms): &Latency| {
            Some(Share {
                measure: measure.clone(),
                total_ms: (cell_of(plain, self.cell)?.overall(measure).measured()? * unit_ms * 1e3)
                    .round()
                    / 1e3,
                cell: self.cell,
                ..Share::default()
            })
        };
        latencies
            .iter()
            .filter_map(blank)
            .flat_map(|blank| shares(&links, &blank))
            .collect()
    }
}
