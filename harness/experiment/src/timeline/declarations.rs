//! What workloads declare before the timeline is read.

use std::collections::BTreeSet;

use skewlab_net::change::{AliasId, Member, ProgramId, Target};
use skewlab_net::network::{HostId, Network};

use super::Timed;

#[derive(Default)]
#[non_exhaustive]
pub struct Declarations {
    pub programs: Vec<Program>,
    pub aliases: Vec<Alias>,
    /// The events that workloads carry out themselves.
    pub events: Vec<Timed>,
    /// Whether some workload has work that a trial waits for.
    pub has_foreground: bool,
}

/// Something that can be killed, restarted, paused and resumed.
pub struct Program {
    pub host: HostId,
    /// One without a name is the host's own, and is what the host's name stands for.
    pub name: Option<String>,
    /// Whether random faults hit it where the scenario lists no targets. Those without a name go first.
    pub is_usual_target: bool,
    /// Whether the trial waits for its end.
    pub is_foreground: bool,
}

/// A name for whichever program has some role when an event names it.
pub struct Alias {
    pub name: String,
    /// As a sentence says it.
    pub title: String,
    /// The programs that may have the role.
    pub programs: Vec<ProgramId>,
    /// Their hosts.
    pub hosts: Vec<HostId>,
}

impl Declarations {
    /// Adds an alias that any of the chosen programs may stand behind.
    pub fn add_alias(&mut self, name: &str, title: &str, may_hold: impl Fn(&Program) -> bool) {
        let programs = Vec::from_iter(
            self.each_program()
                .filter(|it| may_hold(it.1))
                .map(|it| it.0),
        );
        self.aliases.push(Alias {
            name: name.into(),
            title: title.into(),
            hosts: self.hosts_of(&Target::Programs(programs.clone())),
            programs,
        });
    }

    /// The programs that an alias stands for while that host has its role.
    pub fn behind(&self, alias: AliasId, holder: Option<HostId>) -> Vec<ProgramId> {
        let programs = self.alias(alias).programs.iter().copied();
        programs
            .filter(|&id| Some(self.program(id).host) == holder)
            .collect()
    }

    pub fn program(&self, id: ProgramId) -> &Program {
        &self.programs[id.0]
    }

    /// The name by which an event hits just that program.
    pub fn name(&self, network: &Network, id: ProgramId) -> String {
        let program = self.program(id);
        program
            .label(network)
            .unwrap_or_else(|| network.name(program.host).into())
    }

    pub fn name_member<'a>(&'a self, network: &'a Network, member: &Member) -> &'a str {
        match *member {
            Member::Alias(alias) => &self.alias(alias).name,
            Member::Host(host) => network.name(host),
        }
    }

    pub fn alias(&self, id: AliasId) -> &Alias {
        &self.aliases[id.0]
    }

    /// The hosts on which a target is or may be.
    pub fn hosts_of(&self, target: &Target) -> Vec<HostId> {
        let hosts = match target {
            Target::Alias(alias) => BTreeSet::from_iter(self.alias(*alias).hosts.iter().copied()),
            Target::Programs(group) => group.iter().map(|&id| self.program(id).host).collect(),
            Target::Host(host) => [*host].into(),
        };
        hosts.into_iter().collect()
    }

    /// What random faults hit where the scenario lists no targets.
    pub fn usual_targets(&self) -> Vec<ProgramId> {
        let usual = || self.each_program().filter(|it| it.1.is_usual_target);
        let has_unnamed = usual().any(|it| it.1.name.is_none());
        usual()
            .filter(|it| it.1.name.is_none() == has_unnamed)
            .map(|it| it.0)
            .collect()
    }

    pub fn each_program(&self) -> impl Iterator<Item = (ProgramId, &Program)> {
        (0..).map(ProgramId).zip(&self.programs)
    }
}

impl Program {
    /// `NAME@HOST`, if it has a name.
    pub fn label(&self, network: &Network) -> Option<String> {
        Some(format!(
            "{}@{}",
            self.name.as_ref()?,
            network.name(self.host)
        ))
    }
}
