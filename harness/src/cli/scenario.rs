//! The arguments of every command that takes a scenario.

use crate::exit::BadInput;
use crate::plan::Experiment;
use crate::scenario::load::{Document, Setting};

#[derive(clap::Args)]
pub struct ScenarioArgs {
    /// A TOML file, the name of a built-in scenario, or a GraphML or GML file
    #[arg(value_hint = clap::ValueHint::FilePath)]
    pub scenario: String,
    #[command(flatten)]
    pub overrides: Overrides,
}

#[derive(clap::Args)]
pub struct Overrides {
    /// Set a dotted scenario key, such as views.algorithm=scm. A key that is set is not swept
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<Setting>,
    /// The seed of every random choice
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

impl ScenarioArgs {
    /// Reads a scenario, and validates none of its cells yet.
    pub fn open(&self) -> Result<Document, BadInput> {
        self.overrides.open(&self.scenario, [])
    }

    pub fn load(&self, more: impl IntoIterator<Item = Setting>) -> Result<Experiment, BadInput> {
        Experiment::new(self.overrides.open(&self.scenario, more)?)
    }
}

impl Overrides {
    /// `more` settings come last, and so win.
    pub fn open(
        &self,
        scenario: &str,
        more: impl IntoIterator<Item = Setting>,
    ) -> Result<Document, BadInput> {
        let seed = self.seed.map(|seed| Setting::number("seed", seed));
        Document::open(
            scenario,
            self.set.iter().cloned().chain(seed).chain(more).collect(),
        )
    }
}
