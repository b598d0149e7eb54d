//! `skewlab run`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use skewlab_experiment::results::rows::{EventRow, TrialId};
use skewlab_experiment::results::{Folder, REPORT, Results, Shard};
use skewlab_experiment::run::sweep;
use skewlab_experiment::scenario::load::Setting;
use skewlab_experiment::{Experiment, Registry, Status, check, report};
use skewlab_net::wording::{count, printable};
use skewlab_net::{BadInput, Problem};

use crate::scenario::{LabArgs, ScenarioArgs};
use crate::shortfalls::{Required, tell_failures, tell_requirements};

const RESULTS: &str = "results";
const MOST_FAULTS_SHOWN: usize = 24;

/// Run an experiment, print a summary and write a result folder
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skewlab run ping
  skewlab run app.toml --set vars.delay=40ms --trials 5 --out results
  skewlab run sweep.toml --parallel auto
  skewlab run sweep.toml --shard 1/4 --out part1 --resume")]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// The result folder [default: results/NAME-N, with the first free N]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// How often to run each cell of the sweep
    #[arg(long, value_name = "N")]
    trials: Option<u32>,
    /// Run only this share of the trials, such as 2/4; `skewlab merge` joins the shares
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Run only the trial of this number again, with its settings and its seed
    #[arg(long, value_name = "TRIAL", conflicts_with = "shard", value_parser = clap::value_parser!(u64).range(1..))]
    only: Option<u64>,
    /// Run only the trials that the folder does not hold yet
    #[arg(long, requires = "out")]
    resume: bool,
    #[command(flatten)]
    labs: LabArgs,
}

pub fn run(registry: &Registry, args: &Args) -> Result<Status> {
    let experiment = args.scenario.load(
        registry,
        args.trials
            .map(|trials| Setting::number("trials", trials.into())),
    )?;
    refuse_idle(&experiment)?;
    let runner = args.labs.runner(experiment)?;
    let mut manifest = runner.manifest()?;
    manifest.shard = args.shard.or(args
        .only
        .map(|it| Shard::of_trial(it, manifest.cells.len() as u32, manifest.trials)));
    let dir = out_dir(args.out.as_deref(), &manifest.name)?;
    let (mut folder, earlier) = match args.resume {
        true => Folder::resume(&registry.layout, &dir, &manifest)?,
        false => (
            Folder::create(&registry.layout, &dir, manifest)?,
            Vec::new(),
        ),
    };
    eprintln!(
        "Running {} under the {} shaper, into {}",
        folder.manifest().name,
        runner.machine.shaper,
        dir.display()
    );
    let how_to_resume = format!(
        "The finished trials are kept. To continue, repeat the command with --out {} --resume",
        dir.display()
    );
    let ending =
        sweep::run(&runner, &mut folder, &earlier).inspect_err(|_| eprintln!("{how_to_resume}"))?;
    drop(folder);

    let results = registry.results(&dir)?;
    let tally = check::folder(registry, &results)?;
    print!("\n{}", report::finish(registry, &dir)?);
    if tally.has_news() {
        print!("\n{tally}");
    }
    tell_where(&dir);
    let has_failed = tell_failures(registry, &results)?;
    let Required {
        status: required,
        blamed,
    } = tell_requirements(registry, &results)?;
    tell_failed_trials(args, &results, &blamed)?;
    Ok(if ending.was_interrupted {
        eprintln!("Interrupted. {how_to_resume}");
        Status::Interrupted
    } else if ending.has_failures || !tally.holds() || has_failed || required == Status::Failed {
        Status::Failed
    } else if ending.distorted_cells > 0 {
        eprintln!(
            "error: the machine distorted every trial of {}",
            count(ending.distorted_cells, "cell")
        );
        Status::Inconclusive
    } else {
        required
    })
}

/// Shows the faults of each trial that failed, and how to repeat it.
fn tell_failed_trials(args: &Args, results: &Results, blamed: &BTreeSet<TrialId>) -> Result<()> {
    let (mut failed, mut events) = (results.trials()?, results.by_trial::<EventRow>()?);
    failed.retain(|row| {
        let cell = &results.manifest.cells[row.cell as usize - 1];
        row.failure.is_some()
            || row.valid && blamed.contains(&row.trial)
            || row.violated().any(|name| !cell.permits(name))
    });
    let mut command = vec![args.scenario.scenario.clone()];
    command.extend(
        args.scenario
            .overrides
            .set
            .iter()
            .flat_map(|it| ["--set".into(), it.text.clone()]),
    );
    command.extend(
        args.scenario
            .overrides
            .seed
            .map(|seed| format!("--seed={seed}")),
    );
    command.extend(args.trials.map(|trials| format!("--trials={trials}")));
    command.extend(args.labs.shaper_option(&results.manifest.shaper));
    let command = Vec::from_iter(command.iter().map(|word| quoted(word.as_ref()))).join(" ");
    for (index, row) in failed.iter().enumerate() {
        println!(
            "\nTo repeat trial {0}:  skewlab run {command} --only {0}",
            row.trial.0
        );
        let faults = events
            .rows(row.trial)?
            .into_iter()
            .filter(|it| index == 0 && it.is_fault());
        for fault in faults.take(MOST_FAULTS_SHOWN) {
            let subject = Some(&fault.detail)
                .filter(|it| !it.is_empty())
                .or(fault.host.as_ref());
            let words = format!("{} {}", fault.event, subject.map_or("", String::as_str));
            println!("  at {:.0} ms  {}", fault.at_ms, printable(words.trim()));
        }
    }
    Ok(())
}

/// As a shell reads it back.
pub fn quoted(word: &OsStr) -> String {
    let word = word.to_string_lossy();
    shlex::try_quote(&word).map_or_else(|_| printable(&word), Into::into)
}

pub fn refuse_idle(experiment: &Experiment) -> Result<()> {
    if experiment.plan(0)?.needs.endpoints.is_empty() {
        let problem = Problem::at("topology", "there is nothing to run");
        bail!(experiment.document.explain(
            0,
            &problem.remedy("add a [[process]], or look around with `skewlab exec`")
        ));
    }
    Ok(())
}

pub fn tell_where(dir: &Path) {
    println!("\nResults: {}", dir.display());
    println!("Report:  {}", dir.join(REPORT).display());
}

/// The folder that `--out` gives, or else a new one. Making the folder claims it, so that two runs at
/// once never pick the same.
pub fn out_dir(given: Option<&Path>, name: &str) -> Result<PathBuf, BadInput> {
    if let Some(dir) = given {
        return Ok(dir.to_owned());
    }
    let refuse = |error| {
        BadInput(format!(
            "cannot make a folder in {RESULTS}/: {error}; name one with --out"
        ))
    };
    std::fs::create_dir_all(RESULTS).map_err(refuse)?;
    let mut number = 0;
    loop {
        number += 1;
        let dir = Path::new(RESULTS).join(format!("{name}-{number}"));
        match std::fs::create_dir(&dir) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
            made => return made.map(|()| dir).map_err(refuse),
        }
    }
}
