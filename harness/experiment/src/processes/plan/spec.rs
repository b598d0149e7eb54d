//! One `[[process]]`, with its keys checked and compiled.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use regex::bytes::Regex;
use skewlab_net::Problem;
use skewlab_net::either::Word;

use super::template::{Context, Template};
use crate::processes::keys::{Metric, Process, Sample};
use crate::scenario::read_each;

/// One `[[process]]`, validated.
pub struct Spec {
    pub name: String,
    pub background: bool,
    /// Its position in the scenario.
    pub order: usize,
    /// The positions of the processes that must have ended first.
    pub after: Vec<usize>,
    /// None for one that starts before the trial.
    pub at: Option<Duration>,
    pub ready_log: Option<Regex>,
    pub samples: Vec<Pattern>,
    pub table: Process,
    pub(super) command: Vec<Template>,
    /// Empty if it has none.
    pub(super) ready_command: Vec<Template>,
    pub(super) env: Vec<(String, Template)>,
    pub(super) dir: Template,
    pub(super) base_dir: PathBuf,
}

pub struct Pattern {
    pub metric: String,
    pub regex: Regex,
    /// Whether each match is one event of a counter, because no group catches a number.
    pub counts_matches: bool,
    pub scale: f64,
    pub labels: BTreeMap<String, Word>,
}

impl Spec {
    pub(super) fn new(earlier: &[Arc<Self>], context: &Context) -> Result<Self, Problem> {
        let (table, order) = (context.process, earlier.len());
        let key = |name: &str| format!("process[{order}].{name}");
        let refuse = |name, why: &str| Err(Problem::at(key(name), why));
        if table
            .command
            .first()
            .is_none_or(|program| program.0.is_empty())
        {
            return refuse("command", "a command needs a program");
        }
        if let Some(name) = table
            .env
            .keys()
            .find(|name| name.is_empty() || name.contains(['=', '\0']))
        {
            return refuse(
                "env",
                &format!("{name:?} cannot name an environment variable"),
            );
        }
        if table.ready.as_ref().is_some_and(|ready| {
            ready.port.is_none() && ready.log.is_none() && ready.command.is_none()
        }) {
            return refuse("ready", "ready needs a port, a log line or a command");
        }
        let ready_command = table.ready.as_ref().and_then(|it| it.command.as_deref());
        if ready_command.is_some_and(<[_]>::is_empty) {
            return refuse("ready.command", "a command needs a program");
        }
        let after = table
            .after
            .iter()
            .flat_map(|names| names.as_slice())
            .map(|name| {
                let known = earlier.iter().map(|process| process.name.as_str());
                let found = earlier.iter().position(|process| process.name == *name);
                found.ok_or_else(|| Problem::unknown(key("after"), "earlier process", name, known))
            });
        let mut after: Vec<usize> = after.collect::<Result<_, _>>()?;
        let in_trial =
            after.iter().any(|&order| earlier[order].at.is_some()) || table.is_foreground();
        let conflicts = [
            ("background", table.background),
            ("at", table.at.is_some()),
            ("after", in_trial),
        ];
        if let Some((name, _)) = conflicts
            .into_iter()
            .find(|conflict| table.setup && conflict.1)
        {
            return refuse(
                name,
                "this key cannot be combined with `setup`, because a setup process runs to \
                 its end before the trial starts",
            );
        }
        // A background process never ends by itself, and every later process waits for its readiness anyway.
        after.retain(|&order| !earlier[order].background);

        let template = |key: &str, word: &Word| Template::parse(key, &word.0, context);
        let env = table.env.iter().map(|(name, word)| {
            Ok((
                name.clone(),
                template(&key(&format!("env.\"{name}\"")), word)?,
            ))
        });
        let pattern = |key: &str, sample: &Sample| pattern(key, sample, context);
        let ready_log = table
            .ready
            .as_ref()
            .and_then(|ready| ready.log.as_ref())
            .map(|line| {
                let literal = regex::escape(line);
                compile("", &format!("{literal}|(?:{line})"))
                    .or_else(|_| compile(&key("ready.log"), &literal))
            });
        Ok(Self {
            name: table.name.clone(),
            background: table.background,
            order,
            after,
            at: table
                .at
                .map(|span| span.0)
                .or(in_trial.then_some(Duration::ZERO)),
            ready_log: ready_log.transpose()?,
            samples: read_each(&key("samples"), &table.samples, pattern)?,
            command: read_each(&key("command"), &table.command, template)?,
            ready_command: read_each(
                &key("ready.command"),
                ready_command.unwrap_or_default(),
                template,
            )?,
            env: env.collect::<Result<_, Problem>>()?,
            dir: Template::parse(&key("dir"), table.dir.as_deref().unwrap_or("."), context)?,
            base_dir: context.base_dir.to_owned(),
            table: table.clone(),
        })
    }
}

fn pattern(key: &str, sample: &Sample, context: &Context) -> Result<Pattern, Problem> {
    let key = format!("{key}.pattern");
    let regex = compile(&key, &sample.pattern)?;
    let is_counter = (context.metrics.get(&sample.metric)).is_some_and(Metric::is_counter);
    let mut groups = regex.capture_names().skip(1);
    let counts_matches = is_counter && groups.all(|name| name.is_some_and(|it| it != "value"));
    if counts_matches && regex.is_match(b"") {
        return Err(Problem::at(
            key,
            "this pattern matches everywhere, even in an empty line",
        ));
    } else if !counts_matches && regex.captures_len() < 2 {
        return Err(
            Problem::at(key, "the pattern must capture the number in a group")
                .remedy("put it in parentheses, as in 'time=([0-9.]+)', or count the matches with `kind = \"counter\"` under [metrics]"),
        );
    }
    Ok(Pattern {
        metric: sample.metric.clone(),
        regex,
        counts_matches,
        labels: sample.labels.clone(),
        scale: sample.scale.unwrap_or(1.0),
    })
}

fn compile(key: &str, pattern: &str) -> Result<Regex, Problem> {
    Regex::new(pattern).map_err(|error| {
        let reason = error
            .to_string()
            .lines()
            .last()
            .unwrap_or_default()
            .trim_start_matches("error: ")
            .to_owned();
        Problem::at(
            key,
            format!("this is not a valid regular expression: {reason}"),
        )
    })
}
