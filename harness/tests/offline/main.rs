//! All that needs no lab, with every workload: plans, stored folders, summaries and the gate.

mod alarms;
mod flaws;
mod gate;
mod manual;
mod operations;
mod plans;
mod regressions;
mod released;
mod requirements;
mod sample;
mod series;
mod service;
mod sizes;
mod summaries;
mod uncertain;

use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use skewlab_experiment::{Registry, report};

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| skewlab::registry(&[]));

fn summary(dir: &Path) -> Result<String> {
    report::summary(&REGISTRY, dir)
}

fn finish(dir: &Path) -> Result<String> {
    report::finish(&REGISTRY, dir)
}
