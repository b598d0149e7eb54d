//! The commands, run as a user runs them.
//!
//! Counts, order and lower bounds are always checked. Upper bounds on time are checked where the
//! clock is exact, as in `scripts/guest`.

mod crashes;
mod descendants;
mod disk;
mod example;
mod explain;
mod faults;
mod gate;
mod history;
mod hosts;
mod hunt;
mod jobs;
mod limits;
mod live;
mod machines;
mod manual;
mod networks;
mod on_netem;
mod parallel;
mod postgres;
mod processes;
mod python;
mod queues;
mod runs;
mod samples;
mod shell;
mod silence;
mod sweeps;
mod system;
mod timing;
mod up;
mod users;
mod verdict;
mod views;
mod wire;

use std::panic::{catch_unwind, resume_unwind};
use std::process::ExitCode;
use std::sync::RwLock;

use libtest_mimic::{Arguments, Completion};
use skewlab_suite::Need;

use shell::{Distorted, Shell};

type Case = skewlab_suite::Case<Shell>;

const GROUPS: &[&[Case]] = &[
    crashes::CASES,
    example::CASES,
    explain::CASES,
    faults::CASES,
    gate::CASES,
    jobs::CASES,
    history::CASES,
    hunt::CASES,
    limits::CASES,
    machines::CASES,
    manual::CASES,
    networks::CASES,
    on_netem::CASES,
    postgres::CASES,
    python::CASES,
    queues::CASES,
    processes::CASES,
    runs::CASES,
    samples::CASES,
    silence::CASES,
    sweeps::CASES,
    system::CASES,
    timing::CASES,
    up::CASES,
    users::CASES,
    verdict::CASES,
    views::CASES,
    wire::CASES,
];

/// Further cases, which root runs once more as an ordinary user.
const FOR_BOTH_USERS: &[&[Case]] = &[
    descendants::CASES,
    disk::CASES,
    hosts::CASES,
    live::CASES,
    parallel::CASES,
];

/// How often a case is begun before the machine counts as too busy for it.
const ATTEMPTS: usize = 5;

static CORES: RwLock<()> = RwLock::new(());

/// Begins the case again if the machine distorts one of its runs, and then has the cores to itself.
fn attempt(case: &Case, shell: fn() -> Shell) -> Completion {
    for attempt in 0..ATTEMPTS {
        let is_alone = attempt > 0 || case.needs.contains(&Need::IdleCores);
        let _alone = is_alone.then(|| CORES.write());
        let _beside_others = (!is_alone).then(|| CORES.read());
        let Err(panic) = catch_unwind(|| case.play(&shell())) else {
            return Completion::Completed;
        };
        match panic.downcast::<Distorted>() {
            Ok(distorted) => eprint!("{} must begin again:\n{}", case.name, distorted.0),
            Err(other) => resume_unwind(other),
        }
    }
    Completion::ignored_with("the machine is too busy")
}

fn main() -> ExitCode {
    if std::env::var_os(example::PLAY).is_some() {
        return example::handshake::main();
    }
    let trial = |case: &'static Case, suffix: &str, more: &[Need], shell: fn() -> Shell| {
        let name = format!("{}::{}{suffix}", case.module, case.name);
        let needs = [case.needs, more].concat();
        skewlab_suite::trial(name, &needs, move || Ok(attempt(case, shell)))
    };
    let all = GROUPS.iter().chain(FOR_BOTH_USERS).copied().flatten();
    let again = FOR_BOTH_USERS.iter().copied().flatten();
    let trials = all
        .map(|case| trial(case, "", &[], Shell::new))
        .chain(again.map(|case| trial(case, "_without_root", &[Need::Root], Shell::of_nobody)));
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}
