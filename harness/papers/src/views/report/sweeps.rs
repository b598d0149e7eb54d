//! Latency and messages over a sweep, beside what theory gives.

use anyhow::Result;
use skewlab_experiment::figure::Figure;
use skewlab_experiment::figure::sweep::Sweep;
use skewlab_experiment::study::Study;

use super::factors::{ALGORITHM, RATE, REQUESTERS};
use crate::views::measures::{
    FLOOR_MEDIAN_MS, LATENCY_MEDIAN_MS, PREDICTED_VIEW_MESSAGES, VIEW_MESSAGES,
};

pub fn latency(study: &Study) -> Result<Vec<Figure>> {
    let sweep = Sweep {
        measure: &LATENCY_MEDIAN_MS,
        reference: Some(&FLOOR_MEDIAN_MS),
        y_title: "median latency (ms)",
        along: study.size_factor().or(study.factor(RATE)),
        lines: study.factor(ALGORITHM),
    };
    let caption = "The time from a request to its view. Dashes are the \
        floor that the links' delays and rates force; they hide under a line that reaches it.";
    let figure = sweep.figure(study, "latency", "Construction time", caption)?;
    Ok(figure.into_iter().collect())
}

pub fn messages(study: &Study) -> Result<Vec<Figure>> {
    let sweep = |along| Sweep {
        measure: &VIEW_MESSAGES,
        reference: Some(&PREDICTED_VIEW_MESSAGES),
        y_title: "view messages per trial",
        along,
        lines: study.factor(ALGORITHM),
    };
    let caption = "Counted messages, without the background traffic. \
        Dashes are the formula's value; they hide under a line that equals it.";
    let first = study.size_factor().or(study.factor(RATE));
    let mut figures = Vec::new();
    figures.extend(sweep(first).figure(study, "messages", "View messages", caption)?);
    if let Some(share) = first.and(study.factor(REQUESTERS)) {
        let title = "View messages by the share of CNs that ask";
        figures.extend(sweep(Some(share)).figure(study, "messages-by-share", title, caption)?);
    }
    Ok(figures)
}
