//! GraphML.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use roxmltree::{Document, Node as Element, ParsingOptions};

use super::drawing::{Attributes, Drawing, Edge, Node};
use crate::Problem;
use crate::import::names::regex;
use crate::import::source::Source;

/// The XML parser recurses, so deeper files would overflow its stack.
const MAX_DEPTH: usize = 64;

/// `None` if the file is some other XML.
pub fn parse(source: &Source) -> Result<Option<Drawing>, Problem> {
    refuse_deep_nesting(source)?;
    // The parser would copy an entity's text to each place that names it, without a bound.
    if let Some(offset) = source.text.find("<!ENTITY") {
        let problem = source.problem_at(offset, "entities of a file's own are not read");
        return Err(problem.remedy("write them out, as `xmllint --noent --dropdtd` does"));
    }
    // A declaration must come first, but an editor may have left blank lines above it.
    let text = source.text.trim_start();
    let skipped = source.text.len() - text.len();
    let options = ParsingOptions {
        allow_dtd: true,
        ..ParsingOptions::default()
    };
    let document = Document::parse_with_options(text, options).map_err(|error| {
        let above = text
            .split_inclusive('\n')
            .take(error.pos().row as usize - 1);
        let offset = match error {
            roxmltree::Error::UnclosedRootNode | roxmltree::Error::UnexpectedEndOfStream => {
                text.len()
            }
            _ => above.map(str::len).sum(),
        };
        source.problem_at(
            skipped + offset,
            format!("this is not well-formed XML: {error}"),
        )
    })?;
    let problem = |element: Element, message: &str| {
        source.problem_at(skipped + element.range().start, message)
    };
    let required = |element: Element, name: &str| {
        let tag = element.tag_name().name();
        let missing = || problem(element, &format!("this <{tag}> has no {name}"));
        element
            .attribute(name)
            .map(|value| value.trim().to_owned())
            .ok_or_else(missing)
    };

    let root = document.root_element();
    let mut graphs = children(root, "graph");
    // GEXF has a <graph> too, but keeps its attributes elsewhere.
    let Some(graph) = graphs.next().filter(|_| root.tag_name().name() != "gexf") else {
        return Ok(None);
    };
    if let Some(second) = graphs.next() {
        return Err(
            problem(second, "a second <graph> starts here").remedy("keep one graph in a file")
        );
    }
    let keys = Keys::declared_in(root);
    let directed = graph.attribute("edgedefault") == Some("directed");
    let mut drawing = Drawing {
        attributes: keys.attributes(source, graph, skipped)?,
        ..Drawing::default()
    };
    for element in graph
        .descendants()
        .filter(|e| e.tag_name().namespace() == graph.tag_name().namespace())
    {
        match element.tag_name().name() {
            "node" => drawing.nodes.push(Node {
                id: required(element, "id")?,
                attributes: keys.attributes(source, element, skipped)?,
            }),
            "edge" => drawing.edges.push(Edge {
                ends: [required(element, "source")?, required(element, "target")?],
                directed: element
                    .attribute("directed")
                    .map_or(directed, |flag| matches!(flag, "true" | "1")),
                attributes: keys.attributes(source, element, skipped)?,
            }),
            "hyperedge" => {
                return Err(problem(element, "a <hyperedge> cannot be a link")
                    .remedy("draw it as a node with an edge to each end"));
            }
            _ => {}
        }
    }
    Ok(Some(drawing))
}

/// The `<key>` declarations, which give names and defaults to `<data>`.
struct Keys<'a> {
    names: HashMap<&'a str, &'a str>,
    /// The kind of element, the attribute and its value.
    defaults: Vec<(&'a str, &'a str, &'a str)>,
}

impl<'a> Keys<'a> {
    fn declared_in(root: Element<'a, '_>) -> Self {
        let mut keys = Self {
            names: HashMap::new(),
            defaults: Vec::new(),
        };
        for key in children(root, "key") {
            let id = key.attribute("id").unwrap_or_default();
            let name = key.attribute("attr.name").unwrap_or(id);
            keys.names.insert(id, name);
            if let Some(default) = children(key, "default").find_map(|default| default.text()) {
                keys.defaults
                    .push((key.attribute("for").unwrap_or("all"), name, default));
            }
        }
        keys
    }

    fn attributes(
        &self,
        source: &Source,
        element: Element,
        skipped: usize,
    ) -> Result<Attributes, Problem> {
        let mut attributes = Attributes::at(skipped + element.range().start);
        let mut add = |name: &str, value: &str| attributes.add(source, name, value);
        for data in children(element, "data") {
            let key = data.attribute("key").unwrap_or_default();
            let parts = data.children().filter(Element::is_text);
            let text = String::from_iter(parts.filter_map(|part| part.text()));
            add(self.names.get(key).unwrap_or(&key), &text)?;
            // yEd keeps a node's label among its graphics.
            let is_label = |inner: &Element| inner.tag_name().name() == "NodeLabel";
            if let Some(label) = data.descendants().find(is_label) {
                add("label", label.text().unwrap_or_default())?;
            }
        }
        let tag = element.tag_name().name();
        for inline in element.attributes().filter(|_| tag == "edge") {
            add(inline.name(), inline.value())?;
        }
        for &(kind, name, value) in &self.defaults {
            if kind == tag || kind == "all" && tag != "graph" {
                add(name, value)?;
            }
        }
        Ok(attributes)
    }
}

fn children<'a, 'i>(
    parent: Element<'a, 'i>,
    tag: &'static str,
) -> impl Iterator<Item = Element<'a, 'i>> {
    parent
        .children()
        .filter(move |child| child.tag_name().name() == tag)
}

fn refuse_deep_nesting(source: &Source) -> Result<(), Problem> {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r#"(?s)<!--.*?-->|<!\[CDATA\[.*?]]>|<\?.*?\?>|<[^!?<](?:[^<>"']|"[^<"]*"|'[^<']*')*>"#,
        )
    });
    let mut depth = 0_usize;
    for markup in MARKUP.find_iter(&source.text) {
        let tag = &markup.as_str()[1..];
        if tag.starts_with('/') {
            depth = depth.saturating_sub(1);
        } else if !tag.starts_with(['!', '?']) && !tag.ends_with("/>") {
            depth += 1;
        }
        if depth > MAX_DEPTH {
            let message = format!("elements are nested deeper than the limit of {MAX_DEPTH}");
            return Err(source.problem_at(markup.start(), message));
        }
    }
    Ok(())
}
