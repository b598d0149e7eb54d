//! The conformance suite: traps that network emulators fall into, under both shapers.
//!
//! Each case runs in a process and a sandbox of its own. Counts, order and lower bounds are always
//! checked. Upper bounds on time are checked where the clock is exact, as in `scripts/guest`.

mod addresses;
mod batches;
mod checksums;
mod delay;
mod differential;
mod escape;
mod faults;
mod flow;
mod inside;
mod machine;
mod meddling;
mod mishaps;
mod observing;
mod order;
mod partitions;
mod queues;
mod rate;
mod resolver;
mod rig;
mod subnets;
mod tcp;
mod topology;
mod traces;
mod verdict;

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Failed, Trial};
use skewlab_lab::machine::Machine;
use skewlab_lab::{Ip, Shaper, ShaperChoice, sandbox};

use rig::Rig;

/// Makes the test program run one case or helper in place of running the suite.
const CASE: &str = "SKEWLAB_CONFORMANCE_CASE";

/// Chooses one shaper, which then must work. Without it, each that the kernel allows is tested.
const SHAPER: &str = "SKEWLAB_TEST_SHAPER";

/// `scripts/test` sets it, having installed every program. Then only a case that needs netem or the
/// guest may be skipped, and any other that cannot run fails.
const INSTALLED: &str = "SKEWLAB_TEST_INSTALLED";

pub struct Case {
    name: &'static str,
    run: fn(&Rig),
    /// The programs that it needs, or `guest` if it changes the machine.
    needs: &'static [&'static str],
}

#[macro_export]
macro_rules! cases {
    ($($case:ident $(needs [$($program:literal),*])?),* $(,)?) => {
        pub const CASES: &[$crate::Case] = &[$($crate::Case {
            name: stringify!($case),
            run: $case,
            needs: &[$($($program),*)?],
        }),*];
    };
}

const GROUPS: [&[Case]; 21] = [
    delay::CASES,
    mishaps::CASES,
    rate::CASES,
    tcp::CASES,
    topology::CASES,
    faults::CASES,
    partitions::CASES,
    addresses::CASES,
    subnets::CASES,
    meddling::CASES,
    order::CASES,
    machine::CASES,
    inside::CASES,
    escape::CASES,
    verdict::CASES,
    queues::CASES,
    traces::CASES,
    resolver::CASES,
    checksums::CASES,
    batches::CASES,
    observing::CASES,
];

/// Those that run once more in labs with IPv6 alone, with this before their names.
const OVER_IPV6: &str = "v6::";
const GROUPS_OVER_IPV6: [&[Case]; 10] = [
    delay::CASES,
    mishaps::CASES,
    rate::CASES,
    tcp::CASES,
    topology::CASES,
    faults::CASES,
    addresses::CASES,
    subnets::CASES,
    observing::CASES,
    batches::CASES,
];

fn main() -> ExitCode {
    if let Ok(name) = std::env::var(CASE) {
        return run_here(&name);
    }
    let chosen = std::env::var(SHAPER).ok();
    let mut trials = Vec::new();
    for shaper in [Shaper::Builtin, Shaper::Netem] {
        if chosen
            .as_ref()
            .is_some_and(|chosen| *chosen != shaper.to_string())
        {
            continue;
        }
        let is_installed = std::env::var_os(INSTALLED).is_some();
        let is_promised = chosen.is_some() || is_installed && shaper == Shaper::Builtin;
        let works = is_promised || run_apart("probe", shaper).is_ok();
        let over_ipv6 = GROUPS_OVER_IPV6.map(|group| (OVER_IPV6, group));
        let all = GROUPS.map(|group| ("", group)).into_iter().chain(over_ipv6);
        for (prefix, case) in
            all.flat_map(|(prefix, group)| group.iter().map(move |it| (prefix, it)))
        {
            let name = format!("{prefix}{}", case.name);
            let runs = works
                && case
                    .needs
                    .iter()
                    .all(|&need| is_installed && need != "guest" || rig::has(need));
            trials.push(trial(&format!("{shaper}::{name}"), name, shaper, runs));
        }
        if shaper == Shaper::Netem {
            for case in differential::CASES {
                trials.push(trial(
                    &format!("both::{}", case.name),
                    case.name.into(),
                    shaper,
                    works,
                ));
            }
        }
    }
    assert!(!trials.is_empty(), "{SHAPER} must be netem or builtin");
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn trial(name: &str, case: String, shaper: Shaper, runs: bool) -> Trial {
    Trial::test(name, move || run_apart(&case, shaper)).with_ignored_flag(!runs)
}

/// This program again, to run one case or helper.
fn program_for(name: &str, shaper: Shaper) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env(CASE, name).env(SHAPER, shaper.to_string());
    command
}

/// Runs a case again as an ordinary user, if this is root.
fn as_ordinary_user(name: &str, shaper: Shaper) {
    const NOBODY: u32 = 65_534;
    // A copy, because that user may not be able to reach the build folder.
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
    let program = folder.path().join("conformance");
    std::fs::copy(std::env::current_exe().unwrap(), &program).unwrap();
    let mut command = Command::new(program);
    command.env(CASE, name).env(SHAPER, shaper.to_string());
    if nix::unistd::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY).current_dir("/");
        command.env("PATH", "/usr/bin:/bin");
    }
    assert!(command.status().unwrap().success());
}

fn run_apart(name: &str, shaper: Shaper) -> Result<(), Failed> {
    let output = program_for(name, shaper).output()?;
    match output.status.success() {
        true => Ok(()),
        false => Err(format!(
            "{}\n{}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        )
        .into()),
    }
}

fn run_here(name: &str) -> ExitCode {
    let (shaper, choice) = match std::env::var(SHAPER).as_deref() {
        Ok("netem") => (Shaper::Netem, ShaperChoice::Netem),
        _ => (Shaper::Builtin, ShaperChoice::Builtin),
    };
    if name == "probe" {
        sandbox::enter().unwrap();
        Machine::probe(choice, &Default::default()).unwrap();
    } else {
        let others = [
            differential::CASES,
            escape::helpers::CASES,
            inside::helpers::CASES,
            verdict::helpers::CASES,
        ];
        let mut all = GROUPS.into_iter().chain(others).flatten();
        let (name, ip) = name
            .strip_prefix(OVER_IPV6)
            .map_or((name, Ip::V4), |name| (name, Ip::V6));
        let rig = Rig {
            ip,
            ..Rig::new(shaper)
        };
        (all.find(|case| case.name == name).unwrap().run)(&rig);
    }
    ExitCode::SUCCESS
}
