//! Whom a partition keeps apart.

use std::collections::{HashMap, HashSet};

use skewlab_net::network::HostId;

use crate::plan::timeline::Member;

/// The hosts of each group of a partition. A host that holds an alias counts as that even if another
/// group names it, so that `[[alias], [every candidate]]` isolates whichever it is.
pub fn hosts_of(
    groups: &[Vec<Member>],
    holders: &HashMap<usize, HostId>,
    all: impl Iterator<Item = HostId>,
) -> Vec<Vec<HostId>> {
    let resolve = |member: &Member| match *member {
        Member::Alias(alias) => holders.get(&alias).copied(),
        Member::Host(host) => {
            Some(host).filter(|host| holders.values().all(|holder| holder != host))
        }
    };
    let mut groups: Vec<Vec<HostId>> = groups
        .iter()
        .map(|group| group.iter().filter_map(resolve).collect())
        .collect();
    if let [lone] = groups.as_slice() {
        let lone: HashSet<_> = lone.iter().copied().collect();
        groups.push(all.filter(|host| !lone.contains(host)).collect());
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(groups: &[Vec<Member>]) -> Vec<Vec<usize>> {
        let groups = hosts_of(groups, &[(0, HostId(1))].into(), (0..3).map(HostId));
        let numbers = |group: &Vec<HostId>| group.iter().map(|host| host.0).collect();
        groups.iter().map(numbers).collect()
    }

    #[test]
    fn a_partition_of_several_groups_leaves_other_hosts_alone() {
        let groups = [vec![Member::Host(HostId(0))], vec![Member::Host(HostId(2))]];
        assert_eq!(hosts(&groups), [[0], [2]]);
    }

    #[test]
    fn the_holder_of_an_alias_is_isolated_alone_or_against_a_group_that_names_it() {
        let everyone = (0..3).map(|host| Member::Host(HostId(host))).collect();
        let isolated = [vec![1], vec![0, 2]];
        assert_eq!(hosts(&[vec![Member::Alias(0)]]), isolated);
        assert_eq!(hosts(&[vec![Member::Alias(0)], everyone]), isolated);
    }
}
