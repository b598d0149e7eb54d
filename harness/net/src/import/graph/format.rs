//! Tells a graph file's format from its content.

use super::drawing::Drawing;
use super::{Graph, edge_list, gml, graphml, node_link};
use crate::Problem;
use crate::import::json::is_json;
use crate::import::names::regex;
use crate::import::source::Source;

const FORMATS: &str = "a graph can be GraphML, GML, node-link JSON, or an edge list with \
    `FROM TO DELAY` on each line; a table of latencies goes in topology.matrix";

const DOT: &str = r"(?im)^\s*(strict\s+)?(di)?graph(\s+[^\[{\n]*)?\s*\{";
const GML: &str = r"(?im)^[^#\n]*\bgraph\s*(#.*\s*)*\[";

pub fn parse(settings: &Graph, source: &Source) -> Result<Drawing, Problem> {
    let text = source.text.trim_start();
    let drawing = if text.starts_with('<') {
        graphml::parse(source)?
    } else if is_json(text) {
        node_link::parse(source)?
    } else if regex(DOT).is_match(text) {
        None
    } else if regex(GML).is_match(text) {
        gml::parse(source)?
    } else {
        edge_list::parse(settings, source)?
    };
    drawing.ok_or_else(|| {
        let message = "this is not a graph in a format that skewlab reads";
        let start = source.text.len() - text.len();
        source.problem_at(start, message).remedy(FORMATS)
    })
}
