//! Changing links by the names of their ends.

use std::collections::BTreeSet;

use skewlab_net::link_words;
use skewlab_net::network::{Direction, HostId, LinkId};
use skewlab_net::{Problem, topology};

use super::Lab;
use super::changes::LinkChange;
use super::names::{self, ToHost};
use crate::error::{Error, Result};

/// Each of these returns once the change is in force.
impl Lab {
    /// Changes the settings that it names, and keeps the others. They are written as for
    /// [`Builder::link`](super::Builder::link).
    ///
    /// Packets in flight still arrive, and routes stay as they are.
    pub fn set(&self, a: impl ToHost, b: impl ToHost, settings: &str) -> Result<()> {
        self.set_from(names::direction(self.network(), a, b)?, settings)
    }

    pub(super) fn set_from(
        &self,
        Direction { link, side }: Direction,
        settings: &str,
    ) -> Result<()> {
        let (settings, both) = (
            link_words::parse(settings.split_whitespace())?,
            Direction::both(link),
        );
        if settings.name.is_some() {
            let problem = Problem::at("name", "a link keeps its name");
            return Err(problem.remedy("`Lab::link` finds a link by it").into());
        }
        let links = &mut self.links();
        let mut shapes = both.map(|direction| links.shapes[direction.index()]);
        topology::change("", &settings, &mut shapes, side).map_err(|problem| Problem {
            key: problem.key.trim_start_matches('.').into(),
            ..problem
        })?;
        self.apply_to(
            links,
            both.map(|way| LinkChange::Shape(way, shapes[way.side])),
        )?;
        Ok(())
    }

    /// Has the link silently drop all that enters it. Routes stay as they are.
    pub fn cut(&self, a: impl ToHost, b: impl ToHost) -> Result<()> {
        self.change(LinkChange::Cut(self.link_between(a, b)?))
    }

    /// Takes the link's carrier away. Both ends see that, and routes go round it.
    pub fn down(&self, a: impl ToHost, b: impl ToHost) -> Result<()> {
        self.change(LinkChange::Down(self.link_between(a, b)?))
    }

    /// Undoes [`cut`](Self::cut) and [`down`](Self::down).
    pub fn restore(&self, a: impl ToHost, b: impl ToHost) -> Result<()> {
        self.change(LinkChange::Restore(self.link_between(a, b)?))
    }

    /// Silently drops all between two groups of hosts, on top of earlier partitions.
    ///
    /// Hosts in neither group reach everyone, and what a router forwards for others still passes.
    pub fn partition(
        &self,
        some: impl IntoIterator<Item: ToHost>,
        others: impl IntoIterator<Item: ToHost>,
    ) -> Result<()> {
        self.block(self.group(some)?, self.group(others)?, false)
    }

    /// The same, but only what the first group sends to the second is lost.
    pub fn partition_one_way(
        &self,
        from: impl IntoIterator<Item: ToHost>,
        to: impl IntoIterator<Item: ToHost>,
    ) -> Result<()> {
        self.block(self.group(from)?, self.group(to)?, true)
    }

    /// Ends every partition.
    pub fn heal(&self) -> Result<()> {
        self.change(LinkChange::Unblock)
    }

    fn link_between(&self, a: impl ToHost, b: impl ToHost) -> Result<LinkId> {
        Ok(names::direction(self.network(), a, b)?.link)
    }

    fn block(&self, from: Vec<HostId>, to: Vec<HostId>, one_way: bool) -> Result<()> {
        let receivers = BTreeSet::from_iter(&to);
        if let Some(&host) = from.iter().find(|host| receivers.contains(host)) {
            let name = self.network().name(host);
            return Err(Error::invalid(format!(
                "{name} is on both sides of a partition"
            )));
        }
        let groups = vec![from, to];
        self.change(LinkChange::Block { groups, one_way })
    }

    fn group(&self, hosts: impl IntoIterator<Item: ToHost>) -> Result<Vec<HostId>> {
        let mut group = Vec::new();
        for host in hosts {
            let host = host.find_in(self.network())?;
            self.address(host)?;
            group.push(host);
        }
        if group.is_empty() {
            return Err(Error::invalid("a side of a partition has no hosts"));
        }
        Ok(group)
    }
}
