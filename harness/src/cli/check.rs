//! `skewlab check`.

use std::path::PathBuf;

use anyhow::Result;

use crate::check;
use crate::exit::Status;
use crate::results::Results;

/// Check a result folder's consistency properties again, offline
#[derive(clap::Args)]
pub struct Args {
    /// A result folder
    dir: PathBuf,
}

pub fn run(args: &Args) -> Result<Status> {
    let tally = check::folder(&Results::open(&args.dir)?)?;
    print!("{tally}");
    Ok(if tally.holds() {
        Status::Done
    } else {
        Status::Failed
    })
}
