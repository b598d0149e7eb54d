//! The user's programs: which runs where, with what arguments, after what.

mod addresses;
mod roles;
mod spec;
mod template;

use std::path::PathBuf;
use std::sync::Arc;

use skewlab_net::change::ProgramId;
use skewlab_net::names::Directory;
use skewlab_net::network::{HostId, Role};
use skewlab_net::{Problem, names};

use self::addresses::Wiring;
pub use self::spec::{Pattern, Spec};
pub use self::template::TrialValues;
use self::template::{Context, Groups, Template};
use super::keys::{METRICS, PROCESS, ROLES};
use crate::inputs::Inputs;
use crate::timeline::{Declarations, Program, Timeline};
use crate::workload::Needs;

const MAX_INSTANCES: usize = 4_000;

/// The plan's part.
pub struct Planned {
    pub instances: Vec<Arc<Instance>>,
    /// The commands that find the roles, each named as its role.
    pub roles: Vec<Arc<Instance>>,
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

/// Makes each process on each of its hosts a program that events can name.
pub(super) fn declare(inputs: &Inputs, declared: &mut Declarations) -> Result<(), Problem> {
    let groups = groups(inputs, &Directory::new(&inputs.network))?;
    for table in inputs.scenario.get(&PROCESS) {
        declared.has_foreground |= table.is_foreground();
        declared
            .programs
            .extend(groups[&table.name].iter().map(|member| Program {
                host: member.host,
                name: Some(table.name.clone()),
                is_usual_target: table.background,
                is_foreground: table.is_foreground(),
            }));
    }
    roles::declare(inputs, declared)
}

impl Planned {
    pub fn new(inputs: &Inputs, timeline: &Timeline, needs: &mut Needs) -> Result<Self, Problem> {
        let mut instances = instances(inputs)?;
        let roles = instances.split_off(instances.len() - inputs.scenario.get(&ROLES).len());
        for group in instances.chunk_by(|a, b| a.spec.order == b.spec.order) {
            let first = &group[0];
            needs.shares_logs |= first.knows_logs();
            let found = which::which(first.invocation(&TrialValues::default()).program);
            needs
                .binaries
                .extend(found.map(|path| (first.spec.table.command[0].0.clone(), path)));
        }
        if !instances.is_empty() {
            needs.endpoints.extend(instances.iter().map(|it| it.host));
            needs.endpoints.extend(inputs.network.with_role(Role::Host));
        }
        // The user's processes are the last workload, and so were declared last.
        let first = ProgramId(timeline.declared.programs.len() - instances.len());
        Ok(Self {
            instances,
            roles,
            first,
        })
    }
}

/// The hosts of each process.
fn groups(
    Inputs {
        scenario, network, ..
    }: &Inputs,
    directory: &Directory,
) -> Result<Groups, Problem> {
    let mut groups = Groups::new();
    let mut count = 0;
    for (order, table) in scenario.get(&PROCESS).iter().enumerate() {
        let key = format!("process[{order}]");
        let reserved = &scenario.topology.reserved_names;
        names::validate(&format!("{key}.name"), &table.name, reserved)?;
        let group = group(&format!("{key}.host"), table.host.as_slice(), directory)?;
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
        count += group.len();
    }
    if count > MAX_INSTANCES {
        return Err(Problem::at(
            "process",
            format!("this makes {count} processes, and the limit is {MAX_INSTANCES}"),
        ));
    }
    Ok(groups)
}

/// Those of the roles come last.
fn instances(inputs: &Inputs) -> Result<Vec<Arc<Instance>>, Problem> {
    let Inputs {
        scenario,
        network,
        addresses,
        base_dir,
        ..
    } = inputs;
    let directory = Directory::new(network);
    let (mut groups, mut roles) = (groups(inputs, &directory)?, Vec::new());
    for (name, role) in scenario.get(&ROLES) {
        let host = directory.addressed(&format!("roles.{name}.host"), &role.host)?;
        let member = Member {
            name: network.name(host).into(),
            host,
            index: 0,
        };
        groups.insert(name.clone(), [member].into());
        roles.push(roles::as_process(name, role)?);
    }
    let wiring = Wiring {
        network,
        addresses,
        exits: network.exits(),
    };
    let (mut instances, mut specs) = (Vec::new(), Vec::new());
    let processes = scenario.get(&PROCESS);
    for table in processes.iter().chain(&roles) {
        let context = Context {
            process: table,
            metrics: scenario.get(&METRICS),
            groups: &groups,
            directory: &directory,
            wiring: &wiring,
            base_dir,
        };
        let (own, role) = (
            format!("process[{}]", specs.len()),
            format!("roles.{}", table.name),
        );
        let spec = Arc::new(Spec::new(&specs, &context).map_err(|problem| {
            match specs.len() < processes.len() {
                true => problem,
                false => problem.map_key(|key| key.replace(&own, &role)),
            }
        })?);
        specs.push(spec.clone());
        instances.extend(groups[&table.name].iter().map(|member| {
            Arc::new(Instance {
                spec: spec.clone(),
                host: member.host,
                label: format!("{}@{}", table.name, member.name),
                member: member.clone(),
            })
        }));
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
    pub fn host_name(&self) -> &str {
        &self.member.name
    }

    /// Whether it is told where the trial's logs are.
    fn knows_logs(&self) -> bool {
        let with = |logs: &str| TrialValues {
            logs: logs.into(),
            ..TrialValues::default()
        };
        self.invocation(&with("here")) != self.invocation(&with("there"))
    }

    pub fn invocation(&self, trial: &TrialValues) -> Invocation {
        self.invocation_of(&self.spec.command, trial)
    }

    pub fn has_ready_check(&self) -> bool {
        !self.spec.ready_command.is_empty()
    }

    /// The command that tells whether it is ready. It must have one.
    pub fn ready_check(&self, trial: &TrialValues) -> Invocation {
        self.invocation_of(&self.spec.ready_command, trial)
    }

    fn invocation_of(&self, command: &[Template], trial: &TrialValues) -> Invocation {
        let fill = |template: &Template| template.fill(&self.member, trial);
        let spec = &self.spec;
        let program = fill(&command[0]);
        Invocation {
            // A bare name is looked up on PATH.
            program: if program.contains('/') {
                spec.base_dir.join(program)
            } else {
                program.into()
            },
            arguments: command[1..].iter().map(fill).collect(),
            env: spec
                .env
                .iter()
                .map(|(name, value)| (name.clone(), fill(value)))
                .collect(),
            dir: spec.base_dir.join(fill(&spec.dir)),
        }
    }
}
