//! How late each event of a timeline may be.

use std::collections::HashMap;
use std::time::Duration;

use skewlab_lab::runner::tolerance;
use skewlab_net::change::{AliasId, Change, ProgramId, Target};
use skewlab_net::network::{HostId, LinkId};

use crate::timeline::Timed;

/// What an event acts on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subject {
    Link(LinkId),
    Partitions,
    Alias(AliasId),
    Host(HostId),
    Program(ProgramId),
}

/// An event ends one state of its subject and begins another, and may change the length of neither
/// by more than the tolerance.
pub fn allowances(timeline: &[Timed]) -> Vec<Duration> {
    let mut instants = HashMap::<_, Vec<_>>::new();
    for timed in timeline {
        for subject in subjects(&timed.change) {
            instants.entry(subject).or_default().push(timed.at);
        }
    }
    let allowance = |timed: &Timed| {
        let shorter_state = |subject| {
            let all = &instants[&subject];
            let earlier = all[..all.partition_point(|&at| at < timed.at)].last();
            let later = all.get(all.partition_point(|&at| at <= timed.at));
            let before = timed.at - earlier.copied().unwrap_or_default();
            later.map_or(before, |&later| before.min(later - timed.at))
        };
        let shortest = subjects(&timed.change).into_iter().map(shorter_state).min();
        shortest.map_or(Duration::MAX, tolerance)
    };
    timeline.iter().map(allowance).collect()
}

pub fn subjects(change: &Change) -> Vec<Subject> {
    vec![match change {
        Change::Set(link, _) | Change::Link(_, link) => Subject::Link(link.link),
        Change::Partition { .. } | Change::Heal => Subject::Partitions,
        Change::Program(_, Target::Alias(alias)) => Subject::Alias(*alias),
        Change::Program(_, Target::Programs(group)) => {
            return group.iter().copied().map(Subject::Program).collect();
        }
        Change::Program(_, Target::Host(host)) => Subject::Host(*host),
        Change::Power { hosts, .. } | Change::Limit(hosts, _) => {
            return hosts.iter().copied().map(Subject::Host).collect();
        }
        Change::Note {
            host: Some(host),
            is_sent_ahead: false,
            ..
        } => Subject::Host(*host),
        Change::Note { .. } => return Vec::new(),
    }]
}

#[cfg(test)]
mod tests {
    use super::*;
    use skewlab_net::change::LinkFault;
    use skewlab_net::network::Direction;

    #[test]
    fn an_event_may_be_late_by_5_percent_of_the_shorter_state_beside_it() {
        let link = |index: usize| Direction::from_index(2 * index);
        let timeline = [
            (10, Change::Heal),
            (10_000, Change::Link(LinkFault::Down, link(0))),
            (10_001, Change::Link(LinkFault::Down, link(1))),
            (10_200, Change::Link(LinkFault::Restore, link(0))),
        ];
        let timeline = timeline.map(|(ms, change)| Timed {
            at: Duration::from_millis(ms),
            change,
        });
        let allowed = Vec::from_iter(allowances(&timeline).iter().map(Duration::as_millis));
        assert_eq!(allowed, [2, 10, 500, 10]);
    }
}
