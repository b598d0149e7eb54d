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
    /// Of each id among the nodes.
    pub positions: HashMap<String, usize>,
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
    /// Positions among the nodes.
    pub ends: [usize; 2],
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

    /// The names and values, without those that are blank.
    pub fn filled(&self) -> impl Iterator<Item = (&str, &str)> {
        let values = self.values.iter().map(|it| (it.0.as_str(), it.1.trim()));
        values.filter(|(_, text)| !text.is_empty())
    }
}

impl Drawing {
    pub fn all_attributes(&self) -> impl Iterator<Item = &Attributes> {
        let nodes = self.nodes.iter().map(|node| &node.attributes);
        let edges = self.edges.iter().map(|edge| &edge.attributes);
        nodes.chain(edges).chain([&self.attributes])
    }

    pub fn add_node(&mut self, source: &Source, node: Node) -> Result<(), Problem> {
        if (self.positions.insert(node.id.clone(), self.nodes.len())).is_some() {
            let message = format!("a second node has the id {:?}", node.id);
            return Err(source.problem_at(node.attributes.offset, message));
        }
        self.nodes.push(node);
        Ok(())
    }

    /// The position of the node at which the edge at `offset` ends.
    pub fn end(&self, source: &Source, offset: usize, id: &str) -> Result<usize, Problem> {
        let message = || format!("an edge ends at {id:?}, which is the id of no node");
        let position = self.positions.get(id).copied();
        position.ok_or_else(|| source.problem_at(offset, message()))
    }
}

pub fn second_graph(source: &Source, offset: usize) -> Problem {
    let problem = source.problem_at(offset, "a second graph starts here");
    problem.remedy("keep one graph in a file")
}
