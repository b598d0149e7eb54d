//! `skewlab report` and `skewlab merge`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use skewlab_experiment::{Registry, Status, report, results};

use crate::shortfalls::{tell_failures, tell_requirements};

/// Print a result folder's summary, and write its report and figures again
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skewlab report out && xdg-open out/report.html")]
pub struct Report {
    /// A result folder
    #[arg(value_hint = clap::ValueHint::DirPath)]
    dir: PathBuf,
}

const MERGE_EXAMPLE: &str = "\
Example:
  skewlab run sweep.toml --shard 1/2 --out shards/1
  skewlab run sweep.toml --shard 2/2 --out shards/2
  skewlab merge shards/* --out all";

/// Join the shards of a sweep into one result folder
#[derive(clap::Args)]
#[command(after_help = MERGE_EXAMPLE)]
pub struct Merge {
    /// The shards' result folders, which are only read
    #[arg(required = true, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    dirs: Vec<PathBuf>,
    /// The new folder
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    out: PathBuf,
}

pub fn report(registry: &Registry, args: &Report) -> Result<Status> {
    summarise(registry, &args.dir)?;
    Ok(Status::Done)
}

pub fn merge(registry: &Registry, args: &Merge) -> Result<Status> {
    results::merge(&registry.layout, &args.dirs, &args.out)?;
    summarise(registry, &args.out)?;
    // No shard may have held enough of the sweep to judge a pattern or a requirement.
    let results = registry.results(&args.out)?;
    Ok(match tell_failures(registry, &results)? {
        true => Status::Failed,
        false => tell_requirements(registry, &results)?.status,
    })
}

fn summarise(registry: &Registry, dir: &Path) -> Result<()> {
    print!("{}", report::finish(registry, dir)?);
    eprintln!("Report: {}", dir.join(results::REPORT).display());
    Ok(())
}
