//! From `[[expect]]` to what a result folder asks of a cell.

use serde_json::Value;
use skewlab_net::Problem;
use skewlab_net::units::{Span, millis};

use crate::Catalogue;
use crate::processes::is_timed;
use crate::results::{Cell, Manifest, Requirement, implied, label};
use crate::scenario::load::Document;
use crate::scenario::tables::Scenario;
use crate::scenario::tables::expect::Expect;
use crate::study::{LONGEST_GAP, Metric, OF_EVERY_TRIAL, STATISTICS};

/// Validates each entry, and adds those that apply to the cell. Cells count from 0 here.
pub fn add(
    catalogue: &Catalogue,
    (document, cell): (&Document, usize),
    scenario: &Scenario,
    described: &mut Cell,
) -> Result<(), Problem> {
    for (index, expect) in scenario.expect.iter().enumerate() {
        let key = format!("expect[{index}]");
        let violated = expect
            .violation
            .as_ref()
            .map_or(&[][..], |it| it.as_slice());
        check_properties(catalogue, &format!("{key}.violation"), violated)?;
        check_properties(catalogue, &format!("{key}.allow"), &expect.allow)?;
        let requirement = requirement(catalogue, scenario, &key, expect)?;
        let mut applies = true;
        for (condition, wanted) in conditions(expect) {
            if document.value(0, &condition).is_none() {
                let message = format!("the scenario neither sets nor sweeps {condition}");
                return Err(
                    Problem::at(format!("{key}.when"), message).remedy("name a key of [sweep]")
                );
            }
            // A variable from the command line is text.
            applies &= document
                .value(cell, &condition)
                .is_some_and(|it| label(&it) == label(wanted));
        }
        if applies {
            described.expect.extend_from_slice(violated);
            described.allow.extend_from_slice(&expect.allow);
            described.requirements.extend(requirement);
        }
    }
    Ok(())
}

fn check_properties(catalogue: &Catalogue, key: &str, names: &[String]) -> Result<(), Problem> {
    let known = Vec::from_iter(
        catalogue
            .workloads
            .iter()
            .flat_map(|it| it.properties())
            .copied(),
    );
    match names.iter().find(|name| !known.contains(&name.as_str())) {
        Some(name) => Err(
            Problem::at(key, format!("there is no property named {name:?}"))
                .remedy(format!("use one of: {}", known.join(", "))),
        ),
        None => Ok(()),
    }
}

fn requirement(
    catalogue: &Catalogue,
    scenario: &Scenario,
    key: &str,
    expect: &Expect,
) -> Result<Option<Requirement>, Problem> {
    let has_limit = expect.below.is_some() || expect.above.is_some();
    let measure = match (&expect.measure, has_limit, &expect.violation) {
        (Some(measure), true, None) => measure,
        (None, false, Some(_)) => return Ok(None),
        _ => {
            let problem = Problem::at(
                key,
                "this needs a `measure` with `below` or `above`, or else a `violation`",
            );
            return Err(
                problem.remedy("write for example: measure = \"metric.put_ms.p99\", below = 100")
            );
        }
    };
    let unit_ms = unit_of(catalogue, scenario, measure).ok_or_else(|| {
        let mut problem = Problem::unknown(format!("{key}.measure"), "measure", measure, known(catalogue));
        let statistics = STATISTICS.join(", ");
        problem.remedy.get_or_insert(format!(
            "name a column of summary.csv; a metric's are metric.NAME.STATISTIC, with one of {statistics}"
        ));
        problem
    })?;
    let limit = |side: &str, written: &Option<Value>| {
        let read = |written| {
            read_limit(written, unit_ms).map_err(|why| Problem::at(format!("{key}.{side}"), why))
        };
        written.as_ref().map(read).transpose()
    };
    let (below, above) = (
        limit("below", &expect.below)?,
        limit("above", &expect.above)?,
    );
    if below
        .zip(above)
        .is_some_and(|(below, above)| below <= above)
    {
        return Err(Problem::at(
            format!("{key}.below"),
            "nothing is both below this and above that",
        ));
    }
    Ok(Some(Requirement {
        measure: measure.clone(),
        below,
        above,
    }))
}

fn known(catalogue: &Catalogue) -> impl Iterator<Item = &'static str> {
    (catalogue.layout.measures.iter().map(|about| about.name)).chain(OF_EVERY_TRIAL)
}

/// None if no summary can have that measure. Otherwise its unit in ms, if it is a time.
fn unit_of(catalogue: &Catalogue, scenario: &Scenario, measure: &str) -> Option<Option<f64>> {
    let Some((name, statistic)) = Metric::of_measure(measure) else {
        let is_known = known(catalogue).any(|name| name == measure);
        return is_known.then(|| measure.ends_with("_ms").then_some(1.0));
    };
    let mut manifest = Manifest::default();
    for workload in &catalogue.workloads {
        workload.describe_run(scenario, &mut manifest);
    }
    Some(match statistic {
        "samples" => None,
        LONGEST_GAP => Some(1.0),
        _ if is_timed(scenario, name) => Some(1.0),
        _ => implied::time_unit(name, manifest.metrics.iter().find(|it| it.name == name)),
    })
}

fn read_limit(written: &Value, unit_ms: Option<f64>) -> Result<f64, String> {
    let text = label(written);
    match (text.trim().parse::<f64>(), text.parse::<Span>(), unit_ms) {
        (Ok(number), ..) if number.is_finite() => Ok(number),
        (_, Ok(span), Some(unit_ms)) => Ok(millis(span.0) / unit_ms),
        (.., Some(_)) => Err(format!("{text:?} is neither a number nor a time")),
        (.., None) => Err(format!(
            "{text:?} is no number, and the measure has no unit of time"
        )),
    }
}

/// Each dotted key of `when` with its value. An unquoted key arrives as nested tables.
fn conditions(expect: &Expect) -> impl Iterator<Item = (String, &Value)> {
    let mut pending: Vec<_> = expect
        .when
        .iter()
        .map(|(key, value)| (key.clone(), value))
        .collect();
    std::iter::from_fn(move || {
        loop {
            match pending.pop()? {
                (key, Value::Object(table)) => pending.extend(
                    table
                        .iter()
                        .map(|(step, value)| (format!("{key}.{step}"), value)),
                ),
                condition => return Some(condition),
            }
        }
    })
}
