//! What the name in a fault stands for.

use crate::plan::names::Directory;
use crate::plan::network::{HostId, Role};
use crate::plan::processes::Instance;
use crate::scenario::Problem;

const PCN: &str = "pcn";

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Pcn,
    /// The control node of a CN, or the agent of a router.
    Node(HostId),
    /// Positions in the plan's processes.
    Processes(Vec<usize>),
}

/// A host in a partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Member {
    Pcn,
    Host(HostId),
}

pub struct Names<'a> {
    pub directory: Directory<'a>,
    pub processes: &'a [Instance],
}

impl Names<'_> {
    pub fn has_cns(&self) -> bool {
        self.directory.network.with_role(Role::Cn).next().is_some()
    }

    fn is_pcn(&self, key: &str, name: &str) -> Result<bool, Problem> {
        match name.eq_ignore_ascii_case(PCN) {
            true if !self.has_cns() => Err(Problem::at(
                key,
                "there is no PCN, because the topology has no CNs",
            )),
            is_pcn => Ok(is_pcn),
        }
    }

    pub fn member(&self, key: &str, name: &str) -> Result<Member, Problem> {
        if self.is_pcn(key, name)? {
            return Ok(Member::Pcn);
        }
        self.directory.addressed(key, name).map(Member::Host)
    }

    /// A process goes before a host of the same name.
    pub fn target(&self, key: &str, name: &str) -> Result<Target, Problem> {
        if self.is_pcn(key, name)? {
            return Ok(Target::Pcn);
        }
        let (process, host) = match name.split_once('@') {
            Some((process, host)) => (process, Some(self.directory.host(key, host)?)),
            None => (name, None),
        };
        if let Some(target) = self.processes(|instance| {
            instance.spec.name == process && host.is_none_or(|host| host == instance.host)
        }) {
            return Ok(target);
        }
        let Some(host) = self.directory.find(name) else {
            let processes = self
                .processes
                .iter()
                .flat_map(|instance| [instance.spec.name.as_str(), &instance.label]);
            return Err(Problem::unknown(
                key,
                "node or process",
                name,
                self.directory.names().chain(processes).chain([PCN]),
            ));
        };
        if matches!(
            self.directory.network.host(host).role,
            Role::Cn | Role::Router
        ) && self.has_cns()
        {
            return Ok(Target::Node(host));
        }
        self.processes(|instance| instance.host == host)
            .ok_or_else(|| Problem::at(key, format!("nothing runs on {name}")))
    }

    fn processes(&self, matches: impl Fn(&Instance) -> bool) -> Option<Target> {
        let found: Vec<_> = (0..self.processes.len())
            .filter(|&index| matches(&self.processes[index]))
            .collect();
        (!found.is_empty()).then_some(Target::Processes(found))
    }
}
