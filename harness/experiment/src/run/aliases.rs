//! Who stands behind an alias when a change names it.

use std::collections::{HashMap, HashSet, VecDeque};

use anyhow::Result;
use skewlab_net::change::{AliasId, Change, Member, ProgramFault, Target};
use skewlab_net::network::HostId;

use super::drivers::Drivers;
use crate::timeline::Declarations;
use crate::trial::{State, Trial};

#[derive(Default)]
pub struct Aliases {
    /// By alias and by the fault that undoes it: whom each fault has hit that still holds, oldest first.
    hit: HashMap<(AliasId, ProgramFault), VecDeque<Option<HostId>>>,
    /// Those whose holders have been found for the changes that wait.
    found: HashSet<AliasId>,
}

impl Aliases {
    /// Says whether the holders are known that these changes need. Call it until they are.
    pub fn find<'a>(
        &mut self,
        declared: &Declarations,
        (trial, drivers): (&Trial, &mut Drivers),
        changes: impl Iterator<Item = &'a Change>,
    ) -> Result<bool> {
        self.forget_undone(declared, drivers);
        let mut needed = HashSet::new();
        for change in changes {
            let is_remembered = |key| self.hit.get(&key).is_some_and(|hit| !hit.is_empty());
            match *change {
                Change::Program(fault, Target::Alias(alias)) if is_remembered((alias, fault)) => {}
                _ => needed.extend(named_in(change)),
            }
        }
        for &alias in &(&needed - &self.found) {
            let mut is_found = true;
            for driver in drivers.each() {
                is_found &= driver.find_holder(trial, &declared.alias(alias).name)?;
            }
            self.found.extend(is_found.then_some(alias));
        }
        let are_known = needed.is_subset(&self.found);
        self.found
            .retain(|alias| !are_known || !needed.contains(alias));
        Ok(are_known)
    }

    /// Whom a fault hits, or else a partition. A restart or a resume undoes the alias's oldest fault,
    /// although the role has moved on by then.
    pub fn holder(
        &mut self,
        (declared, drivers): (&Declarations, &Drivers),
        alias: AliasId,
        fault: Option<ProgramFault>,
    ) -> Option<HostId> {
        let holder = drivers.holder(&declared.alias(alias).name);
        let holder = holder.filter(|host| declared.alias(alias).hosts.contains(host));
        let undo = match fault {
            None => return holder,
            Some(ProgramFault::Kill | ProgramFault::Crash) => ProgramFault::Restart,
            Some(ProgramFault::Pause) => ProgramFault::Resume,
            Some(undo) => {
                return self
                    .hit
                    .entry((alias, undo))
                    .or_default()
                    .pop_front()
                    .unwrap_or(holder);
            }
        };
        self.hit.entry((alias, undo)).or_default().push_back(holder);
        holder
    }

    /// A fault may have been undone under the host's own name.
    fn forget_undone(&mut self, declared: &Declarations, drivers: &Drivers) {
        for (&(alias, undo), hit) in &mut self.hit {
            let still = if undo == ProgramFault::Resume {
                State::Paused
            } else {
                State::Ended
            };
            let holds = |host| {
                declared
                    .behind(alias, host)
                    .into_iter()
                    .any(|id| drivers.state(id) == still)
            };
            hit.retain(|&host| host.is_none() || holds(host));
        }
    }
}

fn named_in(change: &Change) -> Vec<AliasId> {
    let alias = |member: &Member| match *member {
        Member::Alias(alias) => Some(alias),
        Member::Host(_) => None,
    };
    match change {
        Change::Program(_, Target::Alias(alias)) => vec![*alias],
        Change::Partition { groups, .. } => groups.iter().flatten().filter_map(alias).collect(),
        _ => Vec::new(),
    }
}
