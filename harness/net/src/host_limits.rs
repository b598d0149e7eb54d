//! What a host may use of the cores and the memory, and the disk that it has.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Problem;
use crate::either::Names;
use crate::names::Directory;
use crate::network::HostId;
use crate::shape::Shape;
use crate::units::{OrUnlimited, Size, Span};

const CORES: (f64, f64) = (0.01, 4096.0);

/// No program can start in less.
const LEAST_MEMORY: Size = Size(1 << 20);

/// Limits of some hosts. A key that is left out keeps its value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HostLimits {
    /// The host, or a list of them. A name may be a pattern such as `db*` or a range such as `db{1..3}`.
    #[serde(alias = "hosts", skip_serializing_if = "Option::is_none")]
    pub host: Option<Names>,
    /// How many cores each host's programs may keep busy together, such as `0.5`, or `"unlimited"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("type" = ["number", "string"]), with = "Option<f64>")]
    pub cpu: Option<OrUnlimited<Cores>>,
    /// How much memory each host's programs may use together, such as `"256MiB"`, or `"unlimited"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<OrUnlimited<Size>>,
    /// Gives each host a modelled disk for its scratch folders.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<Storage>,
}

/// A modelled disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Storage {
    /// How long each sync takes. The default is no time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync: Option<Span>,
    /// How much the disk holds. The default is half of the machine's memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cores(pub f64);

/// The limits of each host that has any. A limit can be changed only if it is listed, if only as unlimited.
pub type Limits = BTreeMap<HostId, HostLimits>;

impl HostLimits {
    /// Reads words such as `cpu=0.5`.
    pub fn parse<'a>(host: &str, words: impl Iterator<Item = &'a str>) -> Result<Self, Problem> {
        let host = format!("host={host}");
        crate::words::parse(words.map(|word| -> &str { word }).chain([&*host]))
    }

    /// The hosts that it names, and itself without them. `key` is where it was written.
    pub fn resolve(&self, key: &str, hosts: &Directory) -> Result<(Vec<HostId>, Self), Problem> {
        let mut limits = self.clone();
        let names = limits.host.take().filter(|it| !it.as_slice().is_empty());
        let names = names.ok_or_else(|| Problem::at(key, "a limit needs a `host`"))?;
        if limits == Self::default() {
            let problem = Problem::at(key, "this limits nothing");
            return Err(problem.remedy("give `cpu`, `memory` or `storage`"));
        }
        let at = |field| format!("{key}.{field}").trim_start_matches('.').to_owned();
        if self.memory_bytes().is_some_and(|it| it < LEAST_MEMORY.0) {
            return Err(Problem::at(
                at("memory"),
                format!("the least is {LEAST_MEMORY}"),
            ));
        }
        let mut found = Vec::new();
        for name in names.as_slice() {
            found.extend(hosts.addressed_group(&at("host"), name)?);
        }
        Ok((found, limits))
    }

    /// Takes the keys that `new` has.
    pub fn update(&mut self, new: &Self) {
        (self.cpu, self.memory) = (new.cpu.or(self.cpu), new.memory.or(self.memory));
        if let Some(new) = new.storage {
            let old = self.storage.get_or_insert_default();
            (old.sync, old.size) = (new.sync.or(old.sync), new.size.or(old.size));
        }
    }

    /// Lists each limit that `later` sets, so that it can be changed then.
    pub fn allow_for(&mut self, later: &Self) {
        self.cpu = self.cpu.or(later.cpu.map(|_| OrUnlimited(None)));
        self.memory = self.memory.or(later.memory.map(|_| OrUnlimited(None)));
        self.storage = self.storage.or(later.storage.map(|_| Storage::default()));
    }

    pub fn cores(&self) -> Option<f64> {
        Some(self.cpu?.0?.0)
    }

    pub fn memory_bytes(&self) -> Option<u64> {
        Some(self.memory?.0?.0)
    }

    /// The first line that a `[[limit]]` needs before `change` can be made, if it lacks any.
    pub fn lacks_for(&self, change: &Self) -> Option<&'static str> {
        let lacks = [
            (
                change.cpu.is_some() && self.cpu.is_none(),
                r#"cpu = "unlimited""#,
            ),
            (
                change.memory.is_some() && self.memory.is_none(),
                r#"memory = "unlimited""#,
            ),
            (
                change.storage.is_some() && self.storage.is_none(),
                "storage = {}",
            ),
        ];
        lacks
            .into_iter()
            .find_map(|(lacks, line)| lacks.then_some(line))
    }
}

impl Storage {
    /// A link that takes as long as a sync.
    pub fn as_link(self) -> Shape {
        Shape::with_delay(self.sync.unwrap_or_default().0)
    }
}

/// Reads the `[[limit]]` tables. A later one overrides an earlier one.
pub fn read(tables: &[HostLimits], hosts: &Directory) -> Result<Limits, Problem> {
    let mut all = Limits::new();
    for (index, table) in tables.iter().enumerate() {
        let (hosts, limits) = table.resolve(&format!("limit[{index}]"), hosts)?;
        (hosts.into_iter()).for_each(|host| all.entry(host).or_default().update(&limits));
    }
    Ok(all)
}

/// The refusal of a change that a host has not been built for. It lacks that `line`.
pub fn unprepared(why: &str, host: &str, line: &str) -> Problem {
    let remedy = format!("add a [[limit]] with host = {host:?} and {line}");
    Problem::at("", format!("{host} {why}")).remedy(remedy)
}

impl FromStr for Cores {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (least, most) = CORES;
        let cores = text
            .trim()
            .parse()
            .ok()
            .filter(|it| (least..=most).contains(it));
        cores.map(Self).ok_or_else(|| {
            format!("{text:?} is not a number of cores\nwrite a number from {least} to {most}, such as 0.5")
        })
    }
}

impl fmt::Display for Cores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
