//! `skewlab check`.

use std::path::PathBuf;

use anyhow::Result;
use skewlab_experiment::{Catalogue, Status, check};

/// Check a result folder's consistency properties and requirements again, offline
#[derive(clap::Args)]
pub struct Args {
    /// A result folder
    dir: PathBuf,
}

pub fn run(catalogue: &Catalogue, args: &Args) -> Result<Status> {
    let tally = check::folder(catalogue, &catalogue.results(&args.dir)?)?;
    print!("{tally}");
    let required = crate::tell_requirements(catalogue, &args.dir)?;
    Ok(if tally.holds() {
        required
    } else {
        Status::Failed
    })
}
