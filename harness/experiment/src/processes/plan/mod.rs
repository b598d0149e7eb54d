//! The user's programs: which runs where, with what arguments, after what.

mod addresses;
mod spec;
mod template;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skewlab_net::addresses::Addresses;
use skewlab_net::names::Directory;
use skewlab_net::network::{HostId, Network, Role};
use skewlab_net::{Problem, names};

use self::addresses::Wiring;
pub use self::spec::{Pattern, Spec};
pub use self::template::TrialValues;
use self::template::{Context, Groups, Template};
use super::keys::{METRICS, Metric, PROCESS, Process};
use crate::plan::{Plan, Program, ProgramId};

const MAX_INSTANCES: usize = 4_000;

/// The plan's part.
pub struct Planned {
    pub instances: Vec<Instance>,
    /// The id of the first instance. The others follow it.
    pub first: ProgramId,
}

/// A process on one host.
pub struct Instance {
    pub spec: Arc<Spec>,
    pub host: HostId,
    /// `NAME@HOST`.
    pub label: String,
    member: Member,
}

/// A host as templates see it.
#[derive(Clone, Debug)]
struct Member {
    name: String,
    host: HostId,
    /// Its position in its process's group.
    index: usize,
}

/// What to start, with every template filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Invocation {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub env: Vec<(String, String)>,
    pub dir: PathBuf,
}

impl Planned {
    pub fn of(plan: &Plan) -> &Self {
        plan.parts.get().expect("every plan has this part")
    }

    pub(super) fn add_to(plan: &mut Plan) -> Result<(), Problem> {
        let instances = instances(
            &plan.scenario.get(&PROCESS)[..],
            plan.scenario.get(&METRICS),
            &plan.network,
            &plan.addresses,
            &plan.base_dir,
        )?;
        for group in instances.chunk_by(|a, b| a.spec.order == b.spec.order) {
            let first = &group[0];
            plan.has_foreground |= first.spec.is_foreground();
            plan.shares_logs |= first.knows_logs();
            let found = which::which(first.invocation(&TrialValues::default()).program);
            plan.binaries
                .extend(found.map(|path| (first.spec.table.command[0].0.clone(), path)));
        }
        if !instances.is_empty() {
            plan.endpoints.extend(
                instances
                    .iter()
                    .map(|it| it.host)
                    .chain(plan.network.with_role(Role::Host)),
            );
        }
        let first = plan.add_programs(instances.iter().map(|it| Program {
            host: it.host,
            name: Some(it.spec.name.clone()),
            is_usual_target: it.spec.background,
            is_foreground: it.spec.is_foreground(),
        }));
        plan.parts.insert(Self { instances, first });
        Ok(())
    }
}

fn instances(
    tables: &[Process],
    metrics: &BTreeMap<String, Metric>,
    network: &Network,
    addresses: &Addresses,
    base_dir: &Path,
) -> Result<Vec<Instance>, Problem> {
    let directory = Directory::new(network);
    let mut groups = Groups::new();
    let mut hosts = Vec::new();
    for (order, table) in tables.iter().enumerate() {
        let key = format!("process[{order}]");
        names::validate(&format!("{key}.name"), &table.name)?;
        let group = group(&format!("{key}.host"), table.host.as_slice(), &directory)?;
        let members = group.iter().enumerate().map(|(index, &host)| Member {
            name: network.name(host).to_owned(),
            host,
            index,
        });
        if groups
            .insert(table.name.clone(), members.collect())
            .is_some()
        {
            return Err(Problem::at(
                format!("{key}.name"),
                format!("two processes are named {:?}", table.name),
            ));
        }
        hosts.push(group);
    }
    let count: usize = hosts.iter().map(Vec::len).sum();
    if count > MAX_INSTANCES {
        return Err(Problem::at(
            "process",
            format!("this makes {count} processes, and the limit is {MAX_INSTANCES}"),
        ));
    }
    let wiring = Wiring {
        network,
        addresses,
        exits: network.exits(),
    };
    let (mut instances, mut specs) = (Vec::new(), Vec::new());
    for (order, table) in tables.iter().enumerate() {
        let context = Context {
            process: table,
            metrics,
            groups: &groups,
            directory: &directory,
            wiring: &wiring,
            base_dir,
        };
        let spec = Arc::new(Spec::new(&specs, &context)?);
        specs.push(spec.clone());
        instances.extend(hosts[order].iter().zip(groups[&table.name].iter()).map(
            |(&host, member)| Instance {
                spec: spec.clone(),
                host,
                label: format!("{}@{}", table.name, member.name),
                member: member.clone(),
            },
        ));
    }
    Ok(instances)
}

fn group(key: &str, names: &[String], directory: &Directory) -> Result<Vec<HostId>, Problem> {
    let mut group = Vec::new();
    for (index, name) in names.iter().enumerate() {
        let key = if names.len() == 1 {
            key.to_owned()
        } else {
            format!("{key}[{index}]")
        };
        let mut found = directory.addressed_group(&key, name)?;
        found.retain(|host| !group.contains(host));
        group.extend(found);
    }
    if group.is_empty() {
        return Err(Problem::at(key, "a process needs a host"));
    }
    Ok(group)
}

impl Instance {
    /// Whether it is told where the trial's logs are.
    fn knows_logs(&self) -> bool {
        let with = |logs: &str| TrialValues {
            logs: logs.into(),
            ..TrialValues::default()
        };
        self.invocation(&with("here")) != self.invocation(&with("there"))
    }

    pub fn invocation(&self, trial: &TrialValues) -> Invocation {
        let fill = |template: &Template| template.fill(&self.member, trial);
        let spec = &self.spec;
        let program = fill(&spec.command[0]);
        Invocation {
            // A bare name is looked up on PATH.
            program: if program.contains('/') {
                spec.base_dir.join(program)
            } else {
                program.into()
            },
            arguments: spec.command[1..].iter().map(fill).collect(),
            env: spec
                .env
                .iter()
                .map(|(name, value)| (name.clone(), fill(value)))
                .collect(),
            dir: spec.base_dir.join(fill(&spec.dir)),
        }
    }
}
