//! From what the user typed to one typed [`Scenario`] per cell of the sweep.

mod diagnostic;
mod setting;
mod source;
mod sweep;

use std::path::Path;

use serde_json::Value;
use skewlab_net::keys::KeyPath;
use skewlab_net::{BadInput, Problem};

pub use self::setting::Setting;
use self::source::Source;
use self::sweep::Sweep;
use super::Syntax;
use super::tables::{Scenario, forget_nulls};

/// A scenario as it was written, with the command line's settings.
pub struct Document {
    source: Source,
    tree: Value,
    settings: Vec<Setting>,
    sweep: Sweep,
    syntax: Syntax,
}

impl Document {
    /// Opens a TOML file, a built-in scenario or a graph file.
    pub fn open(syntax: &Syntax, name: &str, settings: Vec<Setting>) -> Result<Self, BadInput> {
        Self::read(syntax, Source::open(syntax, name)?, settings)
    }

    /// Reads a scenario that is in no file.
    pub fn from_text(
        syntax: &Syntax,
        name: &str,
        text: &str,
        settings: Vec<Setting>,
    ) -> Result<Self, BadInput> {
        Self::read(syntax, Source::from_text(name, text), settings)
    }

    fn read(syntax: &Syntax, source: Source, settings: Vec<Setting>) -> Result<Self, BadInput> {
        let tree = source.tree()?;
        let mut document = Self {
            source,
            tree,
            settings,
            sweep: Sweep::default(),
            syntax: syntax.clone(),
        };
        let sweep = Sweep::new(&document.tree, &document.settings, syntax);
        document.sweep = sweep.map_err(|problem| document.explain(0, &problem))?;
        Ok(document)
    }

    /// The same without the command line's settings, if it can be read without them.
    pub fn as_written(&self) -> Option<Self> {
        Self::read(&self.syntax, self.source.clone(), Vec::new()).ok()
    }

    /// A cell as a scenario of its own, with these keys of its top level replaced or, if null, removed.
    pub fn rewrite(&self, cell: usize, keys: Value) -> anyhow::Result<Self> {
        let mut tree = self.cell_tree(cell)?;
        if let (Some(top), Value::Object(keys)) = (tree.as_object_mut(), keys) {
            top.extend(keys);
        }
        forget_nulls(&mut tree);
        let source = Source {
            text: toml::to_string(&tree)?,
            ..self.source.clone()
        };
        Ok(Self::read(&self.syntax, source, Vec::new())?)
    }

    /// As it was written, without the command line's settings.
    pub fn text(&self) -> &str {
        &self.source.text
    }

    /// Leaves each swept key only its first value.
    pub fn first_cell(mut self) -> Self {
        self.sweep.keep_first();
        self
    }

    /// The file's name without its extension.
    pub fn name(&self) -> &str {
        &self.source.name
    }

    /// Where relative paths start.
    pub fn base_dir(&self) -> &Path {
        &self.source.base_dir
    }

    pub fn cells(&self) -> usize {
        self.sweep.cells()
    }

    pub fn swept_keys(&self) -> Vec<String> {
        self.sweep
            .axes()
            .iter()
            .map(|axis| axis.key.clone())
            .collect()
    }

    /// The value of each swept key in a cell. Cells count from 0 here.
    pub fn swept_values(&self, cell: usize) -> Vec<&Value> {
        self.sweep
            .choices(cell)
            .map(|(axis, index)| &axis.values[index])
            .collect()
    }

    /// What a cell gives a dotted key, if anything does.
    pub fn value(&self, cell: usize, key: &str) -> Option<Value> {
        KeyPath::parse(key)
            .get(&self.cell_tree(cell).ok()?)
            .cloned()
    }

    pub fn scenario(&self, cell: usize) -> Result<Scenario, Problem> {
        let mut tree = self.cell_tree(cell)?;
        skewlab_net::keys::substitute(&mut tree)?;
        Scenario::decode(tree, &self.syntax)
    }

    fn cell_tree(&self, cell: usize) -> Result<Value, Problem> {
        let mut tree = self.tree.clone();
        if let Some(top) = tree.as_object_mut() {
            top.shift_remove("sweep");
        }
        let choices = self.sweep.choices(cell);
        let swept = choices.map(|(axis, index)| (&axis.path, &axis.values[index]));
        let pinned = self.settings.iter().filter(|it| it.swept_key().is_none());
        for (path, value) in swept.chain(pinned.map(|it| (&it.path, &it.value))) {
            setting::assign(&mut tree, path, value.clone(), &self.syntax)?;
        }
        Ok(tree)
    }

    /// Shows a problem of a cell at the place that caused it.
    pub fn explain(&self, cell: usize, problem: &Problem) -> BadInput {
        BadInput(diagnostic::explain(self, cell, problem))
    }
}
