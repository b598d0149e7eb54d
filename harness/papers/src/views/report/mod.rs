//! The views' part of the summary and the report.

mod claims;
mod contest;
mod crossover;
mod distribution;
mod factors;
mod headlines;
mod space_time;
mod sweeps;
mod tables;
mod timeline;

use anyhow::Result;
use skewlab_experiment::figure::Figure;
use skewlab_experiment::results::Results;
use skewlab_experiment::study::failures::alarm;
use skewlab_experiment::study::stats::Sorted;
use skewlab_experiment::study::{Reducer, Study};
use skewlab_experiment::workload::Sections;

pub use self::factors::annotate;
use super::keys::Finding;
use super::rows::RequestRow;
use crate::views::measures::{
    FLOOR_MEDIAN_MS, REQUESTS, REQUESTS_FAILED, REQUESTS_FAILED_PERCENT, STALENESS_MAX_MS,
    STALENESS_MEAN_MS,
};

pub fn reducer(results: &Results) -> Result<Reducer> {
    let mut requests = results.by_trial::<RequestRow>()?;
    let cells = results.manifest.cells.clone();
    Ok(Box::new(move |row, measured| {
        let (mut floors, mut staleness) = (Vec::new(), Vec::new());
        requests.each(row.trial, |request| {
            if cells[row.cell as usize - 1].is_warm(request.issued_ms) {
                floors.extend(request.latency_ms.and(request.floor_ms));
                staleness.extend(request.staleness_ms);
            }
        })?;
        let staleness = Sorted::new(staleness);
        measured.add(&FLOOR_MEDIAN_MS, Sorted::new(floors).median());
        measured.add(&STALENESS_MEAN_MS, staleness.mean());
        measured.add(&STALENESS_MAX_MS, staleness.max());
        let counts = row.get(&REQUESTS_FAILED).zip(row.get(&REQUESTS));
        measured.add(
            &REQUESTS_FAILED_PERCENT,
            counts.map(|(failed, all)| 100.0 * failed as f64 / all as f64),
        );
        Ok(())
    }))
}

pub fn summarise(study: &Study, summary: &mut Sections) {
    summary.alarms.extend(alarm(study, "requests", |_, row| {
        row.get(&REQUESTS_FAILED).zip(row.get(&REQUESTS))
    }));
    summary
        .tables
        .extend([tables::views(study), tables::faults(study)]);
    summary.headlines.extend(headlines::all(study));
    let asked = study.manifest().scenario["findings"]
        .as_array()
        .into_iter()
        .flatten();
    for finding in asked.filter_map(|name| serde_json::from_value(name.clone()).ok()) {
        summary.findings.extend(match finding {
            Finding::PaperClaims => vec![claims::of_the_paper(study), claims::of_push(study)],
            Finding::Crossover => vec![crossover::table(study)],
        });
    }
}

pub fn figures(study: &Study) -> Result<Vec<Figure>> {
    let mut figures = space_time::figures(study)?;
    for draw in [
        timeline::figures,
        sweeps::latency,
        sweeps::messages,
        distribution::latency,
        distribution::staleness,
    ] {
        figures.extend(draw(study)?);
    }
    Ok(figures)
}
