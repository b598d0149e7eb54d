//! The commands, run as a user runs them.
//!
//! Counts, order and lower bounds are always checked. Upper bounds on time are checked where the
//! clock is exact, as in `scripts/guest`.

mod descendants;
mod disk;
mod example;
mod explain;
mod faults;
mod gate;
mod history;
mod hosts;
mod jobs;
mod live;
mod manual;
mod networks;
mod on_netem;
mod postgres;
mod processes;
mod queues;
mod runs;
mod samples;
mod shell;
mod silence;
mod sweeps;
mod timing;
mod users;
mod verdict;
mod views;
mod wire;

use std::process::ExitCode;
use std::sync::RwLock;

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
    example::CASES,
    explain::CASES,
    faults::CASES,
    gate::CASES,
    jobs::CASES,
    history::CASES,
    manual::CASES,
    networks::CASES,
    postgres::CASES,
    queues::CASES,
    processes::CASES,
    runs::CASES,
    samples::CASES,
    silence::CASES,
    sweeps::CASES,
    users::CASES,
    verdict::CASES,
    views::CASES,
    wire::CASES,
];

/// Those of them that root runs once more as an ordinary user.
const FOR_BOTH_USERS: &[&[Case]] = &[descendants::CASES, disk::CASES, hosts::CASES, live::CASES];

/// `scripts/test` installs every program that a case needs, so there no case is skipped for want of one.
fn is_promised(probe: &str) -> bool {
    let asks_for_a_program = ["command -v", "--version", "/usr/"]
        .iter()
        .any(|sign| probe.contains(sign));
    asks_for_a_program && std::env::var_os("SKEWLAB_TEST_INSTALLED").is_some()
}

static CORES: RwLock<()> = RwLock::new(());

fn main() -> ExitCode {
    if std::env::var_os(example::PLAY).is_some() {
        return example::handshake::main();
    }
    let trial = |case: &'static Case, suffix: &str, shell: fn() -> Shell| {
        let run = move || {
            // The cases of the verdict fill the cores, which would distort every trial of the others.
            // Those that explain need trials that count.
            let is_greedy = ["::verdict::", "::explain::", "::the_tutorial_"]
                .iter()
                .any(|sign| case.name.contains(sign));
            let _alone = is_greedy.then(|| CORES.write());
            let _beside_others = (!is_greedy).then(|| CORES.read());
            (case.run)(&shell());
            Ok(())
        };
        let can_run = case
            .needs
            .iter()
            .all(|probe| is_promised(probe) || shell::succeeds(probe));
        let name = case.name.trim_start_matches("commands::").to_owned() + suffix;
        Trial::test(name, run).with_ignored_flag(!can_run)
    };
    let mut trials = Vec::from_iter(timing::CASES.iter().map(|case| trial(case, "", Shell::new)));
    if shell::chosen_shaper().as_deref() != Some("builtin") {
        trials.extend(
            on_netem::CASES
                .iter()
                .map(|case| trial(case, "", Shell::new)),
        );
    }
    if shell::chosen_shaper().is_none() {
        let others = OTHERS.iter().chain(FOR_BOTH_USERS).copied().flatten();
        trials.extend(others.map(|case| trial(case, "", Shell::new)));
        let again = FOR_BOTH_USERS
            .iter()
            .copied()
            .flatten()
            .filter(|_| shell::is_root());
        trials.extend(again.map(|case| trial(case, "_without_root", Shell::of_nobody)));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
