//! Whom a partition keeps apart.

use crate::plan::network::HostId;
use crate::plan::timeline::Member;

/// Each sender and receiver that a partition keeps apart. A CN that is the PCN counts as `"pcn"`
/// even if another group names it, so that `[["pcn"], [every CN]]` isolates whichever it is.
pub fn severed_pairs(
    groups: &[Vec<Member>],
    one_way: bool,
    pcn: Option<HostId>,
    all: impl Iterator<Item = HostId>,
) -> Vec<(HostId, HostId)> {
    let pcn = pcn.filter(|_| groups.iter().flatten().any(|member| *member == Member::Pcn));
    let resolve = |member: &Member| match *member {
        Member::Pcn => pcn,
        Member::Host(host) => Some(host).filter(|&host| Some(host) != pcn),
    };
    let mut groups: Vec<Vec<HostId>> = groups
        .iter()
        .map(|group| group.iter().filter_map(resolve).collect())
        .collect();
    if let [lone] = groups.as_slice() {
        groups.push(all.filter(|host| !lone.contains(host)).collect());
    }
    let mut pairs = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        for &from in group {
            for &to in groups[index + 1..].iter().flatten() {
                pairs.push((from, to));
                pairs.extend((!one_way).then_some((to, from)));
            }
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    fn severed(groups: &[Vec<Member>], one_way: bool) -> Vec<(usize, usize)> {
        let pairs = severed_pairs(groups, one_way, Some(HostId(1)), (0..3).map(HostId));
        pairs.into_iter().map(|(from, to)| (from.0, to.0)).collect()
    }

    #[test]
    fn a_partition_severs_groups_and_leaves_other_hosts_alone() {
        let groups = [vec![Member::Host(HostId(0))], vec![Member::Host(HostId(1))]];
        assert_eq!(severed(&groups, false), [(0, 1), (1, 0)]);
        assert_eq!(severed(&groups, true), [(0, 1)]);
    }

    #[test]
    fn the_pcn_is_isolated_alone_or_against_a_group_that_names_it() {
        let everyone = (0..3).map(|host| Member::Host(HostId(host))).collect();
        assert_eq!(severed(&[vec![Member::Pcn]], true), [(1, 0), (1, 2)]);
        assert_eq!(
            severed(&[vec![Member::Pcn], everyone], true),
            [(1, 0), (1, 2)]
        );
    }
}
