//! From `[[expect]]` to what a result folder asks of a cell.

use std::collections::BTreeSet;

use serde_json::Value;
use skewlab_net::Problem;
use skewlab_net::units::{Span, millis};
use skewlab_net::wording::clip;

use crate::aggregate::{Metric, Nature, OF_EVERY_TRIAL, Statistic};
use crate::results::{Cell, Manifest, Requirement, label};
use crate::scenario::load::Document;
use crate::scenario::tables::Scenario;
use crate::scenario::tables::expect::Expect;
use crate::{Registry, processes};

/// Validates each entry, and adds those that apply to the cell. Cells count from 0 here.
pub fn add(
    registry: &Registry,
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
        check_properties(registry, &format!("{key}.violation"), violated)?;
        check_properties(registry, &format!("{key}.allow"), &expect.allow)?;
        let requirement = requirement(registry, scenario, &key, expect)?;
        if let Some((condition, _)) =
            conditions(expect).find(|it| document.value(0, &it.0).is_none())
        {
            let message = format!("the scenario neither sets nor sweeps {condition}");
            return Err(Problem::at(format!("{key}.when"), message).remedy("name a key of [sweep]"));
        }
        if applies(document, cell, expect) {
            described.expect.extend_from_slice(violated);
            described.allow.extend_from_slice(&expect.allow);
            described.requirements.extend(requirement);
        }
    }
    Ok(())
}

pub fn applies(document: &Document, cell: usize, expect: &Expect) -> bool {
    // A variable from the command line is text.
    conditions(expect).all(|(key, wanted)| {
        let value = document.value(cell, &key);
        value.is_some_and(|it| label(&it) == label(wanted))
    })
}

/// Refuses a `when` that matches no cell. Where the command line has only narrowed the scenario to
/// other cells, that is no mistake, and this gives a note for the summary.
pub fn check_conditions(document: &Document, scenario: &Scenario) -> Result<Vec<String>, Problem> {
    let mut notes = Vec::new();
    for (index, expect) in scenario.expect.iter().enumerate() {
        let matches = |it: &Document| (0..it.cells()).any(|cell| applies(it, cell, expect));
        if matches(document) {
            continue;
        }
        let wanted = conditions(expect).map(|(key, value)| format!("{key} = {:?}", label(value)));
        let wanted = Vec::from_iter(wanted).join(" and ");
        if document.as_written().is_some_and(|it| matches(&it)) {
            notes.push(format!(
                "expect[{index}] is not checked, because no cell of this run has {wanted}."
            ));
            continue;
        }
        let offered = conditions(expect).map(|(key, _)| {
            let values = (0..document.cells()).filter_map(|cell| document.value(cell, &key));
            let values = BTreeSet::from_iter(values.map(|it| format!("{:?}", label(&it))));
            clip(
                &format!("{key} is {}", Vec::from_iter(values).join(" or ")),
                200,
            )
            .to_string()
        });
        let offered = Vec::from_iter(offered).join(", and ");
        let problem = Problem::at(
            format!("expect[{index}].when"),
            format!("no cell has {wanted}"),
        );
        return Err(problem.remedy(format!("write each value as the scenario does: {offered}")));
    }
    Ok(notes)
}

fn check_properties(registry: &Registry, key: &str, names: &[String]) -> Result<(), Problem> {
    let checks = registry.outputs.iter().flat_map(|output| &output.checks);
    let known = Vec::from_iter(checks.flat_map(|it| it.properties).copied());
    match names.iter().find(|name| !known.contains(&name.as_str())) {
        Some(name) => Err(
            Problem::at(key, format!("there is no property named {name:?}"))
                .remedy(format!("use one of: {}", known.join(", "))),
        ),
        None => Ok(()),
    }
}

fn requirement(
    registry: &Registry,
    scenario: &Scenario,
    key: &str,
    expect: &Expect,
) -> Result<Option<Requirement>, Problem> {
    let has_limit = expect.below.is_some() || expect.above.is_some();
    let measure = match (&expect.measure, has_limit, &expect.violation) {
        (Some(measure), true, None) => measure,
        (None, false, Some(_)) if !expect.every_trial => return Ok(None),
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
    let unit_ms = unit_of(registry, scenario, &format!("{key}.measure"), measure)?;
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
            "`below` must be greater than `above`, or no value could meet both",
        ));
    }
    Ok(Some(Requirement {
        measure: measure.clone(),
        below,
        above,
        every_trial: expect.every_trial,
    }))
}

/// A measure's unit in ms, if it is a time. It is a mistake if no summary can have the measure.
fn unit_of(
    registry: &Registry,
    scenario: &Scenario,
    key: &str,
    measure: &str,
) -> Result<Option<f64>, Problem> {
    let Some((name, statistic)) = Metric::of_measure(measure) else {
        let declared = registry.layout.measures().chain(&OF_EVERY_TRIAL);
        let known = declared.map(|about| about.name);
        if known.clone().any(|name| name == measure) {
            return Ok(measure.ends_with("_ms").then_some(1.0));
        }
        let mut problem = Problem::unknown(key, "measure", measure, known);
        let statistics = Statistic::ALL.map(Statistic::name).join(", ");
        problem.remedy.get_or_insert(format!(
            "name a column of summary.csv; for a metric, write metric.NAME.STATISTIC, where \
             STATISTIC is one of {statistics}"
        ));
        return Err(problem);
    };
    let manifest = Manifest {
        scenario: scenario.resolved().unwrap_or_default(),
        metrics: processes::declared_metrics(scenario),
        ..Manifest::default()
    };
    let nature = Nature::of(&manifest, name);
    match statistic {
        Statistic::Total | Statistic::Rate if !nature.is_counter => {
            let problem = Problem::at(key, format!("only a counter has a {}", statistic.name()));
            Err(problem.remedy(format!("give {name} `kind = \"counter\"` under [metrics]")))
        }
        _ if statistic.is_of_values() && nature.is_counter => {
            let problem = Problem::at(key, format!("a counter has no {}", statistic.name()));
            Err(problem.remedy("use its total or per_s"))
        }
        Statistic::LongestGap => Ok(Some(1.0)),
        _ => Ok(nature
            .time_unit
            .filter(|_| statistic.is_of_values() || statistic == Statistic::Total)),
    }
}

fn read_limit(written: &Value, unit_ms: Option<f64>) -> Result<f64, String> {
    let text = label(written);
    match (text.trim().parse::<f64>(), text.parse::<Span>(), unit_ms) {
        (Ok(number), ..) if number.is_finite() => Ok(number),
        (_, Ok(span), Some(unit_ms)) => Ok(millis(span.0) / unit_ms),
        (.., Some(_)) => Err(format!("{text:?} is neither a number nor a time")),
        (.., None) => Err(format!(
            "{text:?} is not a number, and the measure has no unit of time"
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
