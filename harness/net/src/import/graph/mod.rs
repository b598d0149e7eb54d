//! Real networks from GraphML, GML, node-link JSON and edge lists.

#[cfg(test)]
mod attribute_tests;
mod drawing;
mod edge;
mod edge_list;
mod format;
#[cfg(test)]
mod format_tests;
mod geography;
mod glossary;
mod gml;
mod graphml;
mod links;
mod node_link;
mod placement;
mod reading;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::drawing::Node;
use self::edge::Access;
use self::placement::Backbone;
use self::reading::Reader;
use super::names::{Namer, find_sites, tidy, words};
use super::source::Source;
use super::table::Column;
use super::table::cell::Decimal;
use super::{Imported, MAX_HOSTS, some_of, tally};
use crate::network::{Host, HostId, Link, Network, Role};
use crate::shape::{Loss, Shape};
use crate::units::Span;
use crate::{Problem, wording};

const KEY: &str = "topology.graph";
const CNS: &str = "topology.graph.cns";
const AUTO_CNS: usize = 4;

/// A network from GraphML, GML, node-link JSON or an edge list. Every node becomes a router.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Graph {
    /// The file, starting from the scenario's folder.
    pub file: PathBuf,
    /// Where CNs are attached, named cn1, cn2 and so on. There are none if this is left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cns: Option<Cns>,
    /// The delay of a link for which the file gives nothing to go by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_delay: Option<Span>,
    /// The one-way delay between a CN and its router.
    #[serde(default = "default_access_delay")]
    pub access_delay: Span,
    /// Whether the file's link speeds limit the links.
    #[serde(default = "yes")]
    pub rates: bool,
    /// What attributes of the file mean: for each, a plain name such as "delay_us", or "ignore".
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<String, String>,
    /// In an edge list, the column of sources, where its heading does not give it away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Column>,
    /// In an edge list, the column of destinations, where its heading does not give it away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<Column>,
    /// The decimal mark, where a number such as 1,234 leaves it open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decimal: Option<Decimal>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "cns is a count, a list of sites or \"auto\"")]
pub enum Cns {
    /// This many, spread over the largest component.
    Count(usize),
    /// One at each of these sites.
    Sites(Vec<String>),
    /// Four, or one at each router of a smaller network.
    Auto(Auto),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Auto {
    Auto,
}

fn default_access_delay() -> Span {
    Span(Duration::from_micros(100))
}

fn yes() -> bool {
    true
}

impl Graph {
    pub fn build(&self, base_dir: &Path, _seed: u64) -> Result<Imported, Problem> {
        self.import(&Source::read(KEY, self, base_dir)?)
    }

    fn import(&self, source: &Source) -> Result<Imported, Problem> {
        let drawing = format::parse(self, source)?;
        let cns = match &self.cns {
            None => 0,
            Some(Cns::Count(count)) => *count,
            Some(Cns::Sites(sites)) => sites.len(),
            Some(Cns::Auto(_)) => AUTO_CNS,
        };
        let hosts = drawing.nodes.len().saturating_add(cns);
        if hosts > MAX_HOSTS {
            return Err(source.problem(format!(
                "{hosts} nodes and CNs are more than the limit of {MAX_HOSTS} hosts"
            )));
        }
        if drawing.nodes.is_empty() {
            return Err(source.problem("the graph has no nodes"));
        }

        let mut imported = Imported::default();
        let mut namer = Namer::new((1..=cns).map(|number| format!("cn{number}")));
        imported.network.hosts = drawing
            .nodes
            .iter()
            .map(|node| router(node, &mut namer))
            .collect();
        let mut reader = Reader::new(self, source, &drawing)?;
        reader.reject_others(&drawing.attributes, &[], "the whole graph");
        let nodes = drawing.nodes.iter();
        let access = nodes.map(|node| Access::read(&mut reader, &node.attributes));
        let access = access.collect::<Result<Vec<_>, _>>()?;
        links::add(self, source, &drawing, &mut reader, &mut imported)?;
        imported.notes.extend(reader.notes());
        let backbone = Backbone::of(&imported.network);
        imported
            .notes
            .extend(describe_components(&imported.network, &backbone));
        let sites = match &self.cns {
            Some(Cns::Sites(wanted)) => named_sites(wanted, &imported.network, &backbone)?,
            _ => backbone.spread(cns),
        };
        if sites.len() < cns && !matches!(self.cns, Some(Cns::Auto(_))) {
            let routers = wording::count(sites.len(), "connected router");
            return Err(Problem::at(
                CNS,
                format!(
                    "{cns} CNs need a router each, but {} has {routers}",
                    source.name
                ),
            )
            .remedy(format!("write {} or fewer", sites.len())));
        }
        self.attach(&sites, &access, &mut imported);
        Ok(imported)
    }

    fn attach(&self, sites: &[HostId], access: &[Access], imported: &mut Imported) {
        let network = &mut imported.network;
        let mut placed = Vec::new();
        for (index, &site) in sites.iter().enumerate() {
            let cn = network.add_host(Host::new(format!("cn{}", index + 1), Role::Cn));
            let mut link = Link::new(cn, site, Shape::with_delay(self.access_delay.0));
            let Access { rates, loss } = access[site.0];
            for (shape, rate) in link.shapes.iter_mut().zip(rates) {
                (shape.rate, shape.loss) = (rate, Loss::Independent(loss));
            }
            network.add_link(link);
            imported.domains.insert(site, cn);
            placed.push(format!("{} at {}", network.name(cn), network.name(site)));
        }
        if !placed.is_empty() {
            imported
                .notes
                .push(some_of(placed.iter().map(String::as_str)));
        }
        let is_unused =
            |&node: &usize| access[node] != Access::default() && !sites.contains(&HostId(node));
        let unused = (0..access.len()).filter(is_unused).count();
        let fate = "with a bandwidth or a loss for hosts, which is not used: it applies only to the link of a CN";
        tally(&mut imported.notes, unused, "node", fate);
    }
}

fn router(node: &Node, namer: &mut Namer) -> Host {
    let label = node.attributes.value(&["label", "name"]).map(tidy);
    let telling = label
        .as_deref()
        .filter(|label| *label != "None" && !words(label).is_empty());
    let name = namer.name(telling.unwrap_or(&node.id));
    Host {
        label: label.or_else(|| Some(node.id.clone())),
        ..Host::new(name, Role::Router)
    }
}

fn describe_components(network: &Network, backbone: &Backbone) -> Option<String> {
    let (largest, others) = backbone
        .components
        .split_first()
        .filter(|(_, others)| !others.is_empty())?;
    let apart = some_of(others.iter().flatten().map(|&router| network.name(router)));
    Some(format!(
        "{} separate components, kept apart: the largest has {} and cannot reach {apart}",
        backbone.components.len(),
        wording::count(largest.len(), "router"),
    ))
}

fn named_sites(
    wanted: &[String],
    network: &Network,
    backbone: &Backbone,
) -> Result<Vec<HostId>, Problem> {
    let hosts = network.hosts.iter();
    let known = hosts.map(|host| (&*host.name, host.label.as_deref().unwrap_or_default()));
    let sites = find_sites(CNS, wanted, &Vec::from_iter(known))?;
    let sites = Vec::from_iter(sites.into_iter().map(HostId));
    let component = |site| backbone.components.iter().position(|it| it.contains(site));
    let Some(apart) = sites
        .iter()
        .position(|site| component(site) != component(&sites[0]))
    else {
        return Ok(sites);
    };
    let [first, other] = [0, apart].map(|index| network.name(sites[index]));
    let message = format!("no path leads from {first} to {other}");
    Err(Problem::at(format!("{CNS}[{apart}]"), message).remedy("choose sites in one component"))
}
