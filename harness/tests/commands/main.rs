//! The commands, run as a user runs them.
//!
//! Counts, order and lower bounds are always checked. Upper bounds on time are checked where the
//! clock is exact, as in `scripts/guest`.

mod faults;
mod history;
mod jobs;
mod manual;
mod processes;
mod runs;
mod shell;
mod sweeps;
mod timing;
mod views;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

use shell::Shell;

pub struct Case {
    name: &'static str,
    run: fn(&Shell),
    /// Shell commands that must succeed, or the case is skipped.
    needs: &'static [&'static str],
}

#[macro_export]
macro_rules! cases {
    ($($case:ident $(needs [$($probe:literal),*])?),* $(,)?) => {
        pub const CASES: &[$crate::Case] = &[$($crate::Case {
            name: concat!(module_path!(), "::", stringify!($case)),
            run: $case,
            needs: &[$($($probe),*)?],
        }),*];
    };
}

/// The cases that a shaper has no bearing on.
const OTHERS: &[&[Case]] = &[
    faults::CASES,
    jobs::CASES,
    history::CASES,
    manual::CASES,
    processes::CASES,
    runs::CASES,
    sweeps::CASES,
    views::CASES,
];

fn main() -> ExitCode {
    let others = if shell::chosen_shaper().is_some() {
        &[]
    } else {
        OTHERS
    };
    let trials = timing::CASES
        .iter()
        .chain(others.iter().copied().flatten())
        .map(|case| {
            let run = || {
                (case.run)(&Shell::new());
                Ok(())
            };
            let can_run = case.needs.iter().all(|probe| shell::succeeds(probe));
            Trial::test(case.name.trim_start_matches("commands::"), run).with_ignored_flag(!can_run)
        });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}
