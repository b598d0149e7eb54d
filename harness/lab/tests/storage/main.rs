//! Modelled storage, mounted. Each case runs in a process and a sandbox of its own.
//!
//! Only counts, order and lower bounds on time are checked. Where FUSE cannot be opened, every case
//! is reported as ignored.

mod crashes;
mod differential;
mod files;
mod operations;
mod rig;
mod syncs;
mod tree;

use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Completion, Failed};
use skewlab_suite::Need;

use rig::Rig;

/// Makes the test program run one case in place of the suite.
const CASE: &str = "SKEWLAB_STORAGE_CASE";

/// Every case has these without saying so.
const NEEDS: &[Need] = &[
    Need::Succeeds("test -c /dev/fuse && true <>/dev/fuse"),
    Need::EachSystem,
];

type Case = skewlab_suite::Case<Rig>;

const GROUPS: &[&[Case]] = &[
    syncs::CASES,
    crashes::CASES,
    files::CASES,
    differential::CASES,
];

fn main() -> ExitCode {
    let mut cases = GROUPS.iter().copied().flatten();
    if let Ok(name) = std::env::var(CASE) {
        let case = cases.find(|case| case.name == name).unwrap();
        case.play(&Rig::enter());
        return ExitCode::SUCCESS;
    }
    let trial = |case: &'static Case| {
        let name = format!("{}::{}", case.module, case.name);
        skewlab_suite::trial(name, &[NEEDS, case.needs].concat(), || run_apart(case.name))
    };
    libtest_mimic::run(&Arguments::from_args(), cases.map(trial).collect()).exit_code()
}

fn run_apart(name: &str) -> Result<Completion, Failed> {
    let output = Command::new(std::env::current_exe()?)
        .env(CASE, name)
        .output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    match output.status.success() {
        true => Ok(Completion::Completed),
        false => Err(format!("{}\n{errors}", output.status).into()),
    }
}
