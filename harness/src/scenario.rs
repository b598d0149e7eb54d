//! The arguments of every command that takes a scenario.

use skewlab_experiment::run::Runner;
use skewlab_experiment::scenario::load::{Document, Setting};
use skewlab_experiment::scenario::tables::Parallel;
use skewlab_experiment::{Experiment, Registry};
use skewlab_lab::ShaperChoice;
use skewlab_net::BadInput;

#[derive(clap::Args)]
pub struct ScenarioArgs {
    /// A TOML file, the name of a built-in scenario, or a graph file
    #[arg(value_hint = clap::ValueHint::FilePath)]
    pub scenario: String,
    #[command(flatten)]
    pub overrides: Overrides,
}

#[derive(clap::Args)]
pub struct Overrides {
    /// Set a dotted scenario key, such as vars.delay=20ms. A key that is set is not swept
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<Setting>,
    /// The seed of every random choice
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

/// The options of every command that repeats trials.
#[derive(clap::Args)]
pub struct LabArgs {
    /// How many trials may run at once [default: the scenario's `parallel`, or 1]
    #[arg(long, value_name = "N|auto")]
    pub parallel: Option<Parallel>,
    /// What shapes the links
    #[arg(long, value_enum, default_value_t)]
    pub shaper: ShaperChoice,
}

impl LabArgs {
    /// What a command that repeats this one must add, to run under the same shaper.
    pub fn shaper_option(&self, shaper: &dyn std::fmt::Display) -> Option<String> {
        (self.shaper != ShaperChoice::Auto).then(|| format!("--shaper={shaper}"))
    }

    pub fn runner(&self, mut experiment: Experiment) -> anyhow::Result<Runner> {
        let parallel = &mut experiment.scenario.parallel;
        *parallel = self.parallel.or(*parallel);
        Runner::new(experiment, self.shaper)
    }
}

impl ScenarioArgs {
    pub fn load(
        &self,
        registry: &Registry,
        more: impl IntoIterator<Item = Setting>,
    ) -> Result<Experiment, BadInput> {
        Experiment::new(
            registry,
            self.overrides.open(registry, &self.scenario, more)?,
        )
    }
}

impl Overrides {
    /// `more` settings come last, and so win.
    pub fn open(
        &self,
        registry: &Registry,
        scenario: &str,
        more: impl IntoIterator<Item = Setting>,
    ) -> Result<Document, BadInput> {
        let seed = self.seed.map(|seed| Setting::number("seed", seed));
        Document::open(
            &registry.syntax,
            scenario,
            self.set.iter().cloned().chain(seed).chain(more).collect(),
        )
    }
}
