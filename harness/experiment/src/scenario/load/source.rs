//! Finding the text of a scenario.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use skewlab_net::keys::to_tree;
use skewlab_net::{BadInput, nearest};

use super::diagnostic;
use crate::scenario::Syntax;

const MAX_BYTES: u64 = 16 << 20;
/// How much of a file tells a scenario from a graph.
const HEAD_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub struct Source {
    pub name: String,
    /// What an error calls the text.
    pub origin: String,
    pub text: String,
    pub base_dir: PathBuf,
}

impl Source {
    pub fn open(syntax: &Syntax, name: &str) -> Result<Self, BadInput> {
        let path = Path::new(name);
        if let Some(builtin) = syntax.builtin(name).filter(|_| !path.is_file()) {
            return Ok(Self::from_text(name, builtin.text));
        }
        if !path.exists() {
            let hint = match nearest(name, syntax.builtins.iter().map(|builtin| builtin.name)) {
                Some(near) => format!("did you mean {near:?}?"),
                None => "`skewlab list` shows the built-in ones".to_owned(),
            };
            return Err(BadInput(format!(
                "{name:?} is neither a file nor a built-in scenario; {hint}"
            )));
        }
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        if is_graph(path) {
            return Ok(Self {
                origin: "command line".to_owned(),
                ..Self::from_text(&stem, &graph_scenario(name))
            });
        }
        let base_dir = path
            .parent()
            .filter(|dir| !dir.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        Ok(Self {
            name: stem.into_owned(),
            origin: name.to_owned(),
            text: read(path).map_err(|error| BadInput(format!("cannot read {name}: {error}")))?,
            base_dir: base_dir.to_owned(),
        })
    }

    pub fn from_text(name: &str, text: &str) -> Self {
        Self {
            name: name.to_owned(),
            origin: format!("{name}.toml"),
            text: text.to_owned(),
            base_dir: PathBuf::from("."),
        }
    }

    pub fn tree(&self) -> Result<Value, BadInput> {
        let table = self.text.parse::<toml::Table>().map_err(|error| {
            let span = error.span().unwrap_or_default();
            BadInput(diagnostic::render(
                error.message(),
                None,
                &self.origin,
                &self.text,
                span,
            ))
        })?;
        Ok(to_tree(table.into()))
    }
}

fn read(path: &Path) -> std::io::Result<String> {
    let mut text = String::new();
    File::open(path)?
        .take(MAX_BYTES + 1)
        .read_to_string(&mut text)?;
    if text.len() as u64 > MAX_BYTES {
        return Err(std::io::Error::other(
            "it is larger than the limit of 16 MiB for a scenario",
        ));
    }
    Ok(text)
}

/// Whether the file is to go to the importer, which tells the formats apart and names them.
fn is_graph(path: &Path) -> bool {
    // The first line of TOML that is no comment opens a table, or gives a key its value.
    static TOML: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"^\x{feff}?(\s*#.*\n)*\s*(\[+\s*[\w"']|[\w."' \t-]+=|(#.*)?$)"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    match extension.to_str() {
        Some("toml") => false,
        Some("graphml" | "gml" | "json") => true,
        // A pipe can be read only once.
        _ if !path.is_file() => false,
        _ => {
            let mut head = Vec::new();
            let read =
                File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
            read.is_ok() && !TOML.is_match(&String::from_utf8_lossy(&head))
        }
    }
}

/// The scenario that a bare graph file stands for.
fn graph_scenario(file: &str) -> String {
    let file = toml::Value::from(file);
    format!("trials = 3\n[topology]\ngraph = {{ file = {file}, cns = \"auto\" }}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_without_a_known_extension_is_told_by_its_first_line() {
        let folder = tempfile::tempdir().unwrap();
        let is_graph = |text| {
            let path = folder.path().join("network.txt");
            std::fs::write(&path, text).unwrap();
            is_graph(&path)
        };
        for graph in [
            "a b 3\n",
            "# x = 1\na,+b c 3",
            "{\"nodes\": []}",
            "graph [\n",
        ] {
            assert!(is_graph(graph), "{graph}");
        }
        for scenario in [
            "",
            "# a b 3",
            "# a b 3\n\n[topology]",
            "[[process]]",
            "trials = oops",
        ] {
            assert!(!is_graph(scenario), "{scenario}");
        }
    }
}
