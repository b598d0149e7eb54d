//! What the name in a fault stands for.

use skewlab_net::Problem;
use skewlab_net::change::{AliasId, Member, ProgramFault, Target};
use skewlab_net::names::Directory;

use super::declarations::{Alias, Declarations, Program};
use crate::inputs::Inputs;

/// All that an event can name.
pub struct Names<'a> {
    pub directory: Directory<'a>,
    pub declared: &'a Declarations,
}

impl<'a> Names<'a> {
    pub fn new(inputs: &'a Inputs, declared: &'a Declarations) -> Self {
        Self {
            directory: Directory::new(&inputs.network),
            declared,
        }
    }

    fn alias(&self, name: &str) -> Option<AliasId> {
        let is_named = |alias: &Alias| alias.name.eq_ignore_ascii_case(name);
        self.declared.aliases.iter().position(is_named).map(AliasId)
    }

    pub(super) fn member(&self, key: &str, name: &str) -> Result<Member, Problem> {
        match self.alias(name) {
            Some(alias) => Ok(Member::Alias(alias)),
            None => self.directory.addressed(key, name).map(Member::Host),
        }
    }

    /// The target of this fault, for which a host need not run anything if its power is at stake.
    pub(super) fn target_of(
        &self,
        fault: ProgramFault,
        key: &str,
        name: &str,
    ) -> Result<Target, Problem> {
        let is_of_power = matches!(fault, ProgramFault::Crash | ProgramFault::Restart);
        let bare = self.directory.find(name).filter(|_| is_of_power);
        (self.target(key, name)).or_else(|problem| bare.map(Target::Host).ok_or(problem))
    }

    /// A process goes before a host of the same name.
    pub(super) fn target(&self, key: &str, name: &str) -> Result<Target, Problem> {
        if let Some(alias) = self.alias(name) {
            return Ok(Target::Alias(alias));
        }
        let (process, host) = match name.split_once('@') {
            Some((process, host)) => (process, Some(self.directory.host(key, host)?)),
            None => (name, None),
        };
        let is_named = |it: &Program| {
            it.name.as_deref() == Some(process) && host.is_none_or(|host| host == it.host)
        };
        if let Some(target) = self.matching(is_named) {
            return Ok(target);
        }
        let Some(host) = self.directory.find(name) else {
            let names = self
                .declared
                .programs
                .iter()
                .flat_map(|it| [it.name.clone(), it.label(self.directory.network)]);
            let names = Vec::from_iter(names.flatten());
            let aliases = self
                .declared
                .aliases
                .iter()
                .map(|alias| alias.name.as_str());
            let known = self
                .directory
                .names()
                .chain(names.iter().map(String::as_str))
                .chain(aliases);
            return Err(Problem::unknown(key, "node or process", name, known));
        };
        self.matching(|it| it.host == host && it.name.is_none())
            .or_else(|| self.matching(|it| it.host == host))
            .ok_or_else(|| Problem::at(key, format!("nothing runs on {name}")))
    }

    fn matching(&self, matches: impl Fn(&Program) -> bool) -> Option<Target> {
        let found = self.declared.each_program().filter(|it| matches(it.1));
        let found = Vec::from_iter(found.map(|it| it.0));
        (!found.is_empty()).then_some(Target::Programs(found))
    }
}

/// The refusal to restart a host that runs nothing and is up.
pub fn nothing_to_restart(key: &str, host: &str) -> Problem {
    Problem::at(
        key,
        format!("nothing runs on {host}, and it has not crashed"),
    )
}
