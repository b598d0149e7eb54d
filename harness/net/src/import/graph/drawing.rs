//! What a graph file says, whichever format it is in.

use std::collections::HashMap;

use crate::Problem;
use crate::import::source::Source;
use crate::import::table::Column;

#[derive(Debug, Default)]
pub struct Drawing {
    pub is_gml: bool,
    /// Those of the graph as a whole.
    pub attributes: Attributes,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// Only an edge list has them.
    pub columns: Option<Columns>,
}

#[derive(Debug)]
pub struct Columns {
    pub all: Vec<Column>,
    /// The name of the attribute in each column.
    pub names: Vec<String>,
    pub ends: [usize; 2],
}

#[derive(Debug)]
pub struct Node {
    pub id: String,
    pub attributes: Attributes,
}

#[derive(Debug)]
pub struct Edge {
    pub ends: [String; 2],
    pub directed: bool,
    pub attributes: Attributes,
}

#[derive(Debug, Default)]
pub struct Attributes {
    /// Where the node or edge starts in the file.
    pub offset: usize,
    pub values: Vec<(String, String)>,
}

impl Attributes {
    pub fn at(offset: usize) -> Self {
        let values = Vec::new();
        Self { offset, values }
    }

    pub fn add(&mut self, source: &Source, name: &str, value: &str) -> Result<(), Problem> {
        source.unfold(self.offset, name.len() + value.len())?;
        self.values.push((name.into(), value.into()));
        Ok(())
    }

    /// The value of the first of `names` that has one, in any letter case.
    pub fn value(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| {
            let (_, value) = self
                .values
                .iter()
                .find(|it| it.0.eq_ignore_ascii_case(name))?;
            Some(value.trim()).filter(|value| !value.is_empty())
        })
    }
}

impl Drawing {
    pub fn all_attributes(&self) -> impl Iterator<Item = &Attributes> {
        let nodes = self.nodes.iter().map(|node| &node.attributes);
        let edges = self.edges.iter().map(|edge| &edge.attributes);
        nodes.chain(edges).chain([&self.attributes])
    }

    /// The positions in `nodes` of each edge's ends.
    pub fn resolve(&self, source: &Source) -> Result<Vec<[usize; 2]>, Problem> {
        let mut positions = HashMap::new();
        for (position, node) in self.nodes.iter().enumerate() {
            if positions.insert(node.id.as_str(), position).is_some() {
                let message = format!("a second node has the id {:?}", node.id);
                return Err(source.problem_at(node.attributes.offset, message));
            }
        }
        let ends = |edge: &Edge| {
            let [a, b] = edge.ends.each_ref().map(|id| {
                positions.get(id.as_str()).copied().ok_or_else(|| {
                    let message = format!("an edge ends at {id:?}, which is the id of no node");
                    source.problem_at(edge.attributes.offset, message)
                })
            });
            Ok([a?, b?])
        };
        self.edges.iter().map(ends).collect()
    }
}
