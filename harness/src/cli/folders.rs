//! `skewlab report` and `skewlab merge`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::tell_unmatched;
use crate::exit::Status;
use crate::{report, results};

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
  parallel skewlab run paper --shard {}/2 --out shards/{} ::: 1 2
  skewlab merge shards/* --out paper";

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

pub fn report(args: &Report) -> Result<Status> {
    summarise(&args.dir)?;
    Ok(Status::Done)
}

pub fn merge(args: &Merge) -> Result<Status> {
    results::merge(&args.dirs, &args.out)?;
    summarise(&args.out)?;
    // No shard may have held enough of the sweep to judge a pattern.
    Ok(match tell_unmatched(&results::Results::open(&args.out)?)? {
        true => Status::Failed,
        false => Status::Done,
    })
}

fn summarise(dir: &Path) -> Result<()> {
    print!("{}", report::finish(dir)?);
    eprintln!("Report: {}", dir.join(results::REPORT).display());
    Ok(())
}
