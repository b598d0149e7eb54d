//! A plan in words.

use std::collections::HashSet;
use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;

use crate::plan::control::Control;
use crate::plan::network::Role;
use crate::plan::processes::TrialValues;
use crate::plan::views::Pace;
use crate::plan::{Experiment, Plan};
use crate::report::wording::count;
use crate::units::{Span, millis};

/// How many networks, processes or events are listed.
const SHOWN: usize = 12;

pub fn of(experiment: &Experiment) -> Result<String> {
    let Experiment {
        document,
        scenario,
        cells,
        notes,
        ..
    } = experiment;
    let (cell_count, trials) = (
        count(cells.len(), "cell"),
        count(scenario.trials as usize, "trial"),
    );
    let mut text = format!(
        "{}: {cell_count} of {trials}, seed {}\n",
        document.name(),
        scenario.seed
    );
    for (column, key) in document.swept_keys().iter().enumerate() {
        let mut seen = HashSet::new();
        let values = cells.iter().map(|cell| cell.labels().swap_remove(column));
        let values: Vec<_> = values.filter(|value| seen.insert(value.clone())).collect();
        writeln!(text, "  {key}: {}", values.join(" | "))?;
    }
    let mut seen = HashSet::new();
    let networks: Vec<_> = (0..cells.len())
        .filter(|&cell| seen.insert(&cells[cell].topology))
        .collect();
    for &cell in networks.iter().take(SHOWN) {
        text += &network(&experiment.plan(cell)?)?;
    }
    if networks.len() > SHOWN {
        writeln!(
            text,
            "\nThere are {} more networks.",
            networks.len() - SHOWN
        )?;
    }
    text += &work(&experiment.plan(0)?, cells.len() > 1)?;
    for note in notes {
        writeln!(text, "\nNote: {note}")?;
    }
    Ok(text)
}

fn network(plan: &Plan) -> Result<String> {
    let network = &plan.network;
    let roles = [
        (Role::Cn, "CN"),
        (Role::Router, "router"),
        (Role::Host, "host"),
        (Role::Switch, "Linux bridge"),
    ];
    let counts = roles.map(|(role, noun)| (network.with_role(role).count(), noun));
    let mut parts: Vec<_> = counts
        .into_iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, noun)| count(number, noun))
        .collect();
    parts.extend([
        count(network.links.len(), "link"),
        count(plan.routes.count(&plan.addresses), "route"),
    ]);
    let mut text = format!("\nNetwork: {}\n", parts.join(", "));
    if let Some((least, most)) = range(
        network
            .links
            .iter()
            .flat_map(|link| link.shapes)
            .map(|shape| shape.delay),
    ) {
        writeln!(text, "  link delays: {least:.3} to {most:.3} ms, one way")?;
    }
    if let Some(control) = &plan.control {
        text += &self::control(control)?;
    }
    Ok(text)
}

fn control(control: &Control) -> Result<String> {
    let mut text = String::new();
    let cns = &control.cluster.cns;
    let round_trips =
        (0..cns.len()).flat_map(|a| (0..a).map(move |b| cns[a].delays[b] + cns[b].delays[a]));
    if let Some((least, most)) = range(round_trips) {
        writeln!(
            text,
            "  round trips between CNs: {least:.3} to {most:.3} ms"
        )?;
    }
    let size = |cn| {
        control
            .cluster
            .routers
            .iter()
            .filter(|router| router.owners[0] == cn)
            .count()
    };
    let domains: Vec<_> = control
        .cn_ids()
        .map(|cn| format!("{} {}", cns[cn.index()].name, size(cn)))
        .collect();
    writeln!(text, "  routers by domain: {}", domains.join(", "))?;
    let t = control.timers;
    let timers = [
        ("t1", t.t1),
        ("t2", t.t2),
        ("t3", t.t3),
        ("lease", t.lease),
        ("qt", t.qt),
        ("pt", t.pt),
        ("rt", t.rt),
    ];
    writeln!(
        text,
        "  timers in ms: {}",
        timers
            .map(|(name, timer)| format!("{name} {:.0}", millis(timer)))
            .join(", ")
    )?;
    Ok(text)
}

fn work(plan: &Plan, is_swept: bool) -> Result<String> {
    let mut lines = Vec::new();
    let requesters = count(plan.views.requesters(0).len(), "requester");
    match plan.views.pace {
        Pace::Rounds { count: 0, .. } => {}
        Pace::Rounds { count: rounds, .. } => lines.push(format!(
            "views: {requesters}, {}",
            count(rounds as usize, "round")
        )),
        Pace::OpenLoop {
            count: requests,
            duration,
        } => {
            lines.push(format!(
                "views: {requesters}, each with {} in {}",
                count(requests as usize, "request"),
                Span(duration)
            ));
        }
    }
    if let Some(load) = &plan.history {
        let (table, settings) = (&load.table, load.settings);
        lines.push(format!(
            "history: {} of {} in {}; blocks of {}, on {} with {} required",
            count(load.records() as usize, "record"),
            table.record_size,
            count(table.topics as usize, "topic"),
            table.block_size,
            count(settings.keep, "CN"),
            settings.required
        ));
    }
    let resolved = plan.scenario.resolved()?;
    for workload in ["jobs", "history"] {
        if let Some(table) = resolved.get(workload) {
            lines.push(format!("{workload}: {}", toml::Value::try_from(table)?).replace('"', ""));
        }
    }
    let trial = TrialValues {
        scratch: "{trial.scratch}".into(),
        logs: "{trial.logs}".into(),
        ..TrialValues::default()
    };
    let processes = plan.processes.iter().map(|instance| {
        let invocation = instance.invocation(&trial);
        format!(
            "{}: {} {:?}",
            instance.label,
            invocation.program.display(),
            invocation.arguments
        )
    });
    lines.extend(first_few(processes));
    lines.extend(first_few(plan.timeline.events.iter().map(|timed| {
        let (host, detail) = timed.change.describe(plan);
        let words = [
            Some(timed.change.key()),
            host.map(|host| plan.network.name(host))
                .filter(|_| detail.is_empty()),
            Some(&detail),
        ];
        format!(
            "at {}: {}",
            Span(timed.at),
            words
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(" ")
                .trim_end()
        )
    })));
    if plan.timeline.has_random_faults() {
        lines.push("random faults, drawn for each trial".to_owned());
    }
    let heading = if is_swept {
        "A trial of the first cell"
    } else {
        "A trial"
    };
    Ok(if lines.is_empty() {
        String::new()
    } else {
        format!("\n{heading}:\n  {}\n", lines.join("\n  "))
    })
}

fn first_few(lines: impl ExactSizeIterator<Item = String>) -> impl Iterator<Item = String> {
    let more = lines.len().checked_sub(SHOWN).filter(|&more| more > 0);
    lines
        .take(SHOWN)
        .chain(more.map(|more| format!("and {more} more")))
}

fn range(delays: impl Iterator<Item = Duration> + Clone) -> Option<(f64, f64)> {
    Some((millis(delays.clone().min()?), millis(delays.max()?)))
}
