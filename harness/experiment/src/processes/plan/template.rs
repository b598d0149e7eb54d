//! Templates such as `{host.address}` and `{peers.each:{host.name}:80}` in a process's strings.
//!
//! Only braces that open with a known table and a dot are templates, so JSON, awk and shell text
//! need no escapes.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use skewlab_net::names::Directory;
use skewlab_net::network::HostId;
use skewlab_net::{Problem, nearest};

use super::Member;
use super::addresses::{Question, Wiring};
use crate::processes::keys::{Metric, Process};

const TABLES: [&str; 7] = [
    "host", "hosts", "group", "peers", "process", "trial", "scenario",
];
const KNOWN: [&str; 18] = [
    "host.name",
    "host.address",
    "host.address4",
    "host.address6",
    "host.links.LINK.address",
    "host.links.LINK.interface",
    "host.index",
    "trial.id",
    "trial.seed",
    "trial.scratch",
    "trial.logs",
    "scenario.dir",
    "group.names",
    "group.addresses",
    "group.count",
    "peers.names",
    "peers.addresses",
    "peers.count",
];

/// A list repeats its item for each host, so a short string can stand for a very long one.
const MAX_BYTES: usize = 16 << 20;

/// The hosts of each process, by its name.
pub(super) type Groups = HashMap<String, Arc<[Member]>>;

pub(super) struct Context<'a> {
    pub process: &'a Process,
    pub metrics: &'a BTreeMap<String, Metric>,
    pub groups: &'a Groups,
    pub directory: &'a Directory<'a>,
    pub wiring: &'a Wiring<'a>,
    pub base_dir: &'a Path,
}

/// What templates cannot know until a trial starts.
#[derive(Clone, Debug, Default)]
pub struct TrialValues {
    pub id: u64,
    pub seed: u64,
    pub scratch: String,
    pub logs: String,
}

pub(super) struct Template(Vec<Piece>);

enum Piece {
    Text(String),
    Value(fn(&Member, &TrialValues) -> String),
    /// For each host that the template may be filled in for.
    OfHost(HashMap<HostId, String>),
    List {
        members: Arc<[Member]>,
        without_self: bool,
        item: Template,
        join: String,
    },
}

impl Template {
    pub fn parse(key: &str, text: &str, context: &Context) -> Result<Self, Problem> {
        Self::parse_at(key, text, context, None)
    }

    /// `listed` has the hosts of the list that the text is an item of.
    fn parse_at(
        key: &str,
        mut text: &str,
        context: &Context,
        listed: Option<&[Member]>,
    ) -> Result<Self, Problem> {
        let (mut pieces, mut bytes) = (Vec::new(), 0);
        while let Some(start) = opening(text) {
            let end = closing(&text[start..]).ok_or_else(|| {
                Problem::at(
                    key,
                    format!("the template at {:?} is never closed", &text[start..]),
                )
            })?;
            pieces.push(Piece::Text(text[..start].to_owned()));
            let piece = piece(key, &text[start + 1..start + end], context, listed)?;
            bytes += piece.least_bytes();
            if bytes > MAX_BYTES {
                let message = "with its templates, this string is past the limit of 16 MiB";
                return Err(Problem::at(key, message));
            }
            pieces.push(piece);
            text = &text[start + end + 1..];
        }
        pieces.push(Piece::Text(text.to_owned()));
        Ok(Self(pieces))
    }

    pub fn fill(&self, host: &Member, trial: &TrialValues) -> String {
        let fill = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Value(value) => value(host, trial),
            Piece::OfHost(texts) => texts[&host.host].clone(),
            Piece::List {
                members,
                without_self,
                item,
                join,
            } => {
                let listed = members
                    .iter()
                    .filter(|member| !(*without_self && member.name == host.name));
                listed
                    .map(|member| item.fill(member, trial))
                    .collect::<Vec<_>>()
                    .join(join)
            }
        };
        self.0.iter().map(fill).collect()
    }
}

impl Piece {
    fn least_bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Value(_) | Self::OfHost(_) => 1,
            Self::List {
                members,
                item,
                join,
                ..
            } => members.len() * (item.0.iter().map(Self::least_bytes).sum::<usize>() + join.len()),
        }
    }
}

fn opening(text: &str) -> Option<usize> {
    let is_template = |rest: &str| {
        TABLES.iter().any(|table| {
            rest.strip_prefix(table)
                .is_some_and(|rest| rest.starts_with('.'))
        })
    };
    // `${process.env.HOME}` belongs to another language.
    text.match_indices('{')
        .map(|(at, _)| at)
        .find(|&at| is_template(&text[at + 1..]) && !text[..at].ends_with('$'))
}

/// The position of the brace that closes the one with which `text` starts.
fn closing(text: &str) -> Option<usize> {
    let mut depth = 0;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })
}

fn piece(
    key: &str,
    body: &str,
    context: &Context,
    listed: Option<&[Member]>,
) -> Result<Piece, Problem> {
    let (name, item) = body
        .split_once(':')
        .map_or((body, None), |(name, item)| (name, Some(item)));
    let unknown = || {
        let problem = Problem::at(key, format!("there is no template {{{body}}}"));
        match nearest(name, KNOWN) {
            Some(near) => problem.remedy(format!("did you mean {{{near}}}?")),
            None => problem,
        }
    };
    if let Some((of, question)) = Question::parse(name).filter(|_| item.is_none()) {
        if let Some(host) = of {
            let host = context.directory.addressed(key, host)?;
            return question.answer(key, host, context.wiring).map(Piece::Text);
        }
        let members = listed.unwrap_or(&context.groups[&context.process.name]);
        let answer = |it: &Member| Ok((it.host, question.answer(key, it.host, context.wiring)?));
        return members
            .iter()
            .map(answer)
            .collect::<Result<_, _>>()
            .map(Piece::OfHost);
    }
    let (table, field) = name.rsplit_once('.').ok_or_else(unknown)?;
    let group = match table.split_once('.').unwrap_or((table, "")) {
        ("group" | "peers", "") => &context.process.name,
        ("process", process) => process,
        _ if item.is_some() => return Err(unknown()),
        _ => return value(name, context).ok_or_else(unknown),
    };
    let known = context.groups.keys().map(String::as_str);
    let members = context
        .groups
        .get(group)
        .ok_or_else(|| Problem::unknown(key, "process", group, known))?
        .clone();
    let without_self = table == "peers";
    let item = match (field, item) {
        ("count", None) => {
            return Ok(Piece::Text(
                (members.len() - usize::from(without_self)).to_string(),
            ));
        }
        _ if listed.is_some() => return Err(Problem::at(key, "a list cannot hold another list")),
        ("names", None) => "{host.name}",
        ("addresses", None) => "{host.address}",
        ("each", Some(item)) => item,
        _ => return Err(unknown()),
    };
    let join = context
        .process
        .join
        .clone()
        .unwrap_or_else(|| ",".to_owned());
    Ok(Piece::List {
        item: Template::parse_at(key, item, context, Some(&members))?,
        members,
        without_self,
        join,
    })
}

fn value(name: &str, context: &Context) -> Option<Piece> {
    Some(Piece::Value(match name {
        "host.name" => |host, _| host.name.clone(),
        "host.index" => |host, _| host.index.to_string(),
        "trial.id" => |_, trial| trial.id.to_string(),
        "trial.seed" => |_, trial| trial.seed.to_string(),
        "trial.scratch" => |_, trial| trial.scratch.clone(),
        "trial.logs" => |_, trial| trial.logs.clone(),
        "scenario.dir" => return Some(Piece::Text(context.base_dir.display().to_string())),
        _ => return None,
    }))
}
