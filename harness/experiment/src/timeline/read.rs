//! From a scenario's `[[event]]`, or from the words of `skewlab do`, to a change.

use std::collections::HashSet;

use serde_json::Value;
use skewlab_net::change::{Change, Form, KINDS, Kind, Member};
use skewlab_net::either::Either;
use skewlab_net::host_limits::HostLimits;
use skewlab_net::keys::decode;
use skewlab_net::link::{LinkSettings, Pair};
use skewlab_net::name_patterns::is_pattern;
use skewlab_net::names::LinkName;
use skewlab_net::{Problem, words};

use super::Names;
use crate::scenario::tables::event::Event;

impl Names<'_> {
    /// Gives none for an event that a workload puts on the timeline itself.
    pub(super) fn read_event(&self, table: &str, event: &Event) -> Result<Option<Change>, Problem> {
        let at = |key: &str| format!("{table}.{key}");
        let does_nothing = |(kind, value): &&(Kind, Value)| {
            kind.form == Form::Heal && decode("", value.clone()) == Ok(false)
        };
        let mut actions = event.actions.iter().filter(|it| !does_nothing(it));
        let Some((kind, value)) = actions.next() else {
            let keys = Vec::from_iter(KINDS.iter().map(|kind| kind.key)).join(", ");
            let problem = Problem::at(table, "this event does nothing");
            return Err(problem.remedy(format!(
                "add `heal = true`, or another of these keys: {keys}"
            )));
        };
        if let Some((second, _)) = actions.next() {
            let problem = Problem::at(at(second.key), "an event can do only one thing");
            return Err(problem.remedy("give this an [[event]] of its own, at the same time"));
        }
        if event.one_way && kind.form != Form::Partition {
            return Err(Problem::at(
                at("one_way"),
                "one_way applies only to a partition",
            ));
        }
        let (key, value) = (&at(kind.key), value.clone());
        Ok(Some(match kind.form {
            Form::Set => self.set(key, decode(key, value)?)?,
            Form::Link(fault) => {
                Change::Link(fault, self.directory.link(key, &decode(key, value)?)?)
            }
            Form::Partition => {
                self.partition(key, &decode::<Vec<_>>(key, value)?, event.one_way)?
            }
            Form::Heal => decode::<bool>(key, value).map(|_| Change::Heal)?,
            Form::Program(fault) => Change::Program(
                fault,
                self.target_of(fault, key, &decode::<String>(key, value)?)?,
            ),
            Form::Limit => self.limit(key, &decode(key, value)?)?,
            Form::Note => return Ok(None),
        }))
    }

    /// `words` are those that follow the kind's own on the command line.
    pub fn read_words(
        &self,
        kind: Kind,
        words: &[String],
        one_way: bool,
    ) -> Result<Change, Problem> {
        let groups = words.iter().map(|group| {
            let names = group.split(',').map(str::trim);
            Vec::from_iter(names.filter(|name| !name.is_empty()).map(String::from))
        });
        Ok(match kind.form {
            Form::Set => self.set("", settings(words)?)?,
            Form::Link(fault) => Change::Link(fault, self.directory.link("", &link_name(words)?)?),
            Form::Partition => self.partition("", &Vec::from_iter(groups), one_way)?,
            Form::Heal => Change::Heal,
            Form::Program(fault) => {
                Change::Program(fault, self.target_of(fault, "", &words.concat())?)
            }
            Form::Limit => {
                let (host, limits) = words
                    .split_first()
                    .ok_or_else(|| Problem::at("", "give a host"))?;
                // The caller wrote the key, so it stays in the message.
                let keep_key = |problem: Problem| Problem::at("", problem.to_string());
                HostLimits::parse(host, limits.iter().map(String::as_str))
                    .and_then(|it| self.limit("", &it))
                    .map_err(keep_key)?
            }
            Form::Note => Change::Note {
                key: kind.key,
                host: None,
                detail: words.concat(),
                is_sent_ahead: false,
            },
        })
    }

    fn set(&self, key: &str, settings: LinkSettings) -> Result<Change, Problem> {
        let link = self.directory.link_to_set(key, &settings)?;
        Ok(Change::Set(link, settings.into()))
    }

    fn limit(&self, key: &str, written: &HostLimits) -> Result<Change, Problem> {
        let (hosts, limits) = written.resolve(key, &self.directory)?;
        Ok(Change::Limit(hosts, limits.into()))
    }

    fn partition(
        &self,
        key: &str,
        written: &[Vec<String>],
        one_way: bool,
    ) -> Result<Change, Problem> {
        if written.is_empty() || written.iter().any(Vec::is_empty) {
            return Err(
                Problem::at(key, "a partition needs groups, each with a host")
                    .remedy("write [[\"a\", \"b\"], [\"c\"]]"),
            );
        }
        let mut groups: Vec<Vec<Member>> = vec![Vec::new(); written.len()];
        let mut seen = HashSet::new();
        for (group, members) in written.iter().enumerate() {
            for (index, name) in members.iter().enumerate() {
                let key = format!("{key}[{group}][{index}]");
                let hosts = match is_pattern(name) {
                    true => self
                        .directory
                        .addressed_group(&key, name)?
                        .into_iter()
                        .map(Member::Host)
                        .collect(),
                    false => vec![self.member(&key, name)?],
                };
                for member in hosts {
                    if !seen.insert(member) {
                        return Err(Problem::at(
                            key,
                            format!("{name} is in the partition twice"),
                        ));
                    }
                    groups[group].push(member);
                }
            }
        }
        Ok(Change::Partition { groups, one_way })
    }
}

fn link_name(words: &[String]) -> Result<LinkName, Problem> {
    match words {
        [name] => Ok(Either::Short(name.clone())),
        [a, b] => Ok(Either::Long(Pair([a.clone(), b.clone()]))),
        _ => Err(Problem::at("", "give a link's two ends or its name")),
    }
}

/// A link's ends or its name, and then its settings.
fn settings(words: &[String]) -> Result<LinkSettings, Problem> {
    let (link, settings) = words.split_at(
        words
            .iter()
            .take_while(|it| !it.contains('='))
            .count()
            .min(2),
    );
    let Some(link) = link_name(link).ok().filter(|_| !settings.is_empty()) else {
        let usage = "give a link's two ends or its name, and then settings such as delay=50ms";
        return Err(Problem::at("", usage));
    };
    let parsed = words::parse::<LinkSettings>(settings.iter().map(String::as_str));
    // The caller wrote this key, so it stays in the message.
    let mut settings = parsed.map_err(|problem| Problem::at("", problem.to_string()))?;
    if settings.name.is_some() {
        return Err(Problem::at(
            "",
            "give the link's name as the first argument, not as a setting",
        ));
    }
    match link {
        Either::Short(name) => settings.name = Some(name),
        Either::Long(ends) => settings.between = Some(ends),
    }
    Ok(settings)
}
