//! `skewlab compare`.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use skewlab_experiment::compare::{Budget, Comparison, Criteria, Format, Invocation, Trials};
use skewlab_experiment::results::{Folder, Manifest};
use skewlab_experiment::run::{Bar, Job, Labs, Runner};
use skewlab_experiment::scenario::load::{Document, Setting};
use skewlab_experiment::{Experiment, Registry, Status, compare, report};
use skewlab_net::BadInput;
use skewlab_net::units::{Share, Span};
use skewlab_net::wording::printable;

use crate::print;
use crate::run::{out_dir, refuse_idle};
use crate::scenario::{LabArgs, Overrides};
use crate::shortfalls::{tell_failures, tell_requirements};

const SIDES: [&str; 2] = ["base", "head"];

/// What rules out a pass besides the statistics: an exit status, and a sentence that says why.
type Obstacle = (Status, &'static str);

const EXAMPLES: &str = "\
Examples:
  skewlab compare app.toml --base vars.server=./v1 --head vars.server=./v2 --format markdown
  skewlab compare results/app-1 results/app-2

Exit status: 0 no regression; 1 a regression or a failed process; 2 bad input; 3 undecided.";

/// Decide whether a change made things worse
#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    override_usage = "skewlab compare [OPTIONS] SCENARIO --base KEY=VALUE --head KEY=VALUE\n       \
                      skewlab compare [OPTIONS] BASE_DIR HEAD_DIR"
)]
pub struct Args {
    /// A scenario to run, or the base's result folder
    #[arg(value_name = "SCENARIO|BASE_DIR", value_hint = clap::ValueHint::AnyPath)]
    first: String,
    /// The head's result folder
    #[arg(
        value_hint = clap::ValueHint::DirPath,
        conflicts_with_all = ["base", "head", "set", "seed", "trials", "budget", "parallel", "shaper", "out"]
    )]
    head_dir: Option<PathBuf>,
    /// Set a scenario key for the base, which is the side before the change
    #[arg(long, value_name = "KEY=VALUE")]
    base: Vec<Setting>,
    /// Set a scenario key for the head, which is the side after the change
    #[arg(long, value_name = "KEY=VALUE")]
    head: Vec<Setting>,
    #[command(flatten)]
    overrides: Overrides,
    /// The smallest change of interest
    #[arg(long, value_name = "PERCENT", default_value = "3%")]
    threshold: Share,
    /// Treat a higher value of this metric as better
    #[arg(long, value_name = "METRIC")]
    higher_is_better: Vec<String>,
    /// Treat a lower value of this metric as better
    #[arg(long, value_name = "METRIC")]
    lower_is_better: Vec<String>,
    /// Accept changes in the statistics that match, such as status=error or 'metric.op_ms.p99*'
    #[arg(long, value_name = "PATTERN")]
    ignore: Vec<String>,
    /// The most trials to run for each side, in each cell of the sweep
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(2..))]
    trials: u32,
    /// Start no new trials after this long, once there are five of each side
    #[arg(long, value_name = "DURATION", default_value = "5min")]
    budget: Span,
    /// How to print the comparison
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Where the result folders `base` and `head` go [default: results/NAME-compare-N]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    labs: LabArgs,
}

pub fn run(registry: &Registry, args: &Args) -> Result<Status> {
    if args.threshold.0 <= 0.0 {
        bail!(BadInput(
            "--threshold must be above 0%, or nothing could pass".into()
        ));
    }
    let is_both = |name: &&String| args.lower_is_better.contains(name);
    if let Some(name) = args.higher_is_better.iter().find(is_both) {
        bail!(BadInput(format!(
            "`{name}` is given to both --higher-is-better and --lower-is-better"
        )));
    }
    let criteria = Criteria {
        threshold: args.threshold.0,
        higher_is_better: args.higher_is_better.clone(),
        lower_is_better: args.lower_is_better.clone(),
        ignore: args.ignore.clone(),
    };
    let (mut comparison, obstacle) = match &args.head_dir {
        Some(head) => {
            let base = Path::new(&args.first);
            let comparison = compare::stored(registry, base, head, &criteria)?;
            let obstacle = obstacle(registry, [base, head], &comparison)?;
            (comparison, obstacle)
        }
        None => measure(registry, args, &criteria)?,
    };
    let (status, sentence) = obstacle.unzip();
    comparison.obstacle = sentence;
    comparison.invocation = Some(invocation(registry, args)?);
    print(comparison.render(args.format)?)?;
    if args.format == Format::Csv {
        for text in comparison
            .reach()
            .into_iter()
            .chain([comparison.headline()])
        {
            eprintln!("{}", printable(&text));
        }
    }
    Ok(match (status, comparison.decision().status()) {
        (Some(Status::Inconclusive), Status::Failed) => Status::Failed,
        (status, decided) => status.unwrap_or(decided),
    })
}

fn invocation(registry: &Registry, args: &Args) -> Result<Invocation> {
    let settings = |side: &[Setting]| match side {
        [] => "the scenario as it stands".to_owned(),
        _ => Vec::from_iter(side.iter().map(|setting| setting.text.as_str())).join(", "),
    };
    let (scenario, sides) = match &args.head_dir {
        Some(head) => (
            registry.results(head)?.manifest.name,
            [args.first.clone(), head.display().to_string()],
        ),
        None => (
            args.first.clone(),
            [settings(&args.base), settings(&args.head)],
        ),
    };
    let mut command =
        Vec::from_iter(std::env::args_os().map(|word| word.to_string_lossy().into_owned()));
    // The folder is taken now, so a repeat needs another.
    if let Some(at) = command.windows(2).position(|words| words[0] == "--out") {
        command.drain(at..at + 2);
    }
    command.retain(|word| !word.starts_with("--out="));
    Ok(Invocation {
        scenario,
        sides,
        command,
    })
}

fn measure(
    registry: &Registry,
    args: &Args,
    criteria: &Criteria,
) -> Result<(Comparison, Option<Obstacle>)> {
    if args.base.is_empty() && args.head.is_empty() {
        let remedy = "give --base KEY=VALUE and --head KEY=VALUE, or two result folders";
        bail!(BadInput(format!("there is nothing to compare; {remedy}")));
    }
    let (mut base, head) = (
        load(registry, args, &args.base, Experiment::as_base)?,
        load(registry, args, &args.head, Experiment::new)?,
    );
    // Both sides get the same shaper.
    base.demands.add(&head.demands);
    let base = args.labs.runner(base)?;
    let head = Runner::new(head, base.machine.shaper.into())?;
    let wanted = [&base, &head].map(|side| side.experiment.scenario.parallel);
    let mut labs = Labs::new(
        args.labs.parallel.or(wanted[0].min(wanted[1])),
        Bar::hidden(),
    );
    let runners = [base, head];
    let (out, mut folders) = create_folders(
        registry,
        args,
        [runners[0].manifest()?, runners[1].manifest()?],
    )?;
    eprintln!(
        "Comparing under the {} shaper, into {}",
        runners[0].machine.shaper,
        out.display()
    );
    let dirs = SIDES.map(|side| out.join(side));
    let budget = Budget {
        trials: args.trials,
        time: args.budget.0,
    };
    let mut cut_short = None;
    let mut announced = 0;
    let run = |trials: Trials| {
        let jobs = trials.map(|(sides, cell, repeat)| {
            if repeat > announced {
                eprintln!("Pair {repeat}");
                announced = repeat;
            }
            sides.map(|side| Job::new(&runners[side as usize], side as usize, cell, repeat))
        });
        let finished = labs.run(&mut folders.each_mut(), jobs, |_, job, attempt| {
            let (name, trial) = (SIDES[job.folder], attempt.row.trial.0);
            if let Some(failure) = attempt.failure {
                eprintln!("error: in the {name}'s trial {trial}, {failure}");
                cut_short = Some((Status::Failed, "A trial failed."));
                return ControlFlow::Break(());
            } else if let Some(reason) = attempt.row.invalid_reason {
                eprintln!("warning: the {name}'s trial {trial} is distorted: {reason}");
            }
            ControlFlow::Continue(())
        })?;
        if !finished {
            cut_short = Some((Status::Interrupted, "The comparison was interrupted."));
        }
        Ok(cut_short.is_none())
    };
    let comparison = compare::sequential(registry, [&dirs[0], &dirs[1]], criteria, budget, run)?;
    for dir in &dirs {
        report::finish(registry, dir)?;
    }
    if cut_short.is_none() {
        cut_short = obstacle(registry, [&dirs[0], &dirs[1]], &comparison)?;
    }
    Ok((comparison, cut_short))
}

fn obstacle(
    registry: &Registry,
    dirs: [&Path; 2],
    comparison: &Comparison,
) -> Result<Option<Obstacle>> {
    // What a pattern never took was never compared.
    for dir in dirs {
        let mut results = registry.results(dir)?;
        for cell in &mut results.manifest.cells {
            cell.patterns.retain(|it| !comparison.excuses(it));
        }
        if tell_failures(registry, &results)? {
            return Ok(Some((Status::Failed, "A sample pattern matched nothing.")));
        }
    }
    // A change may be what makes the head meet a requirement, so the base is not asked.
    let required = tell_requirements(registry, &registry.results(dirs[1])?)?;
    Ok(match required.status {
        Status::Done => None,
        Status::Failed => Some((Status::Failed, "The head missed a requirement.")),
        status => Some((status, "A requirement of the head could not be judged.")),
    })
}

fn load(
    registry: &Registry,
    args: &Args,
    side: &[Setting],
    plan: fn(&Registry, Document) -> Result<Experiment, BadInput>,
) -> Result<Experiment> {
    let trials = Setting::number("trials", args.trials.into());
    let settings = side.iter().cloned().chain([trials]);
    let experiment = plan(
        registry,
        args.overrides.open(registry, &args.first, settings)?,
    )?;
    refuse_idle(&experiment)?;
    Ok(experiment)
}

fn create_folders(
    registry: &Registry,
    args: &Args,
    manifests: [Manifest; 2],
) -> Result<(PathBuf, [Folder; 2])> {
    let [base, head] = manifests.map(|manifest| Manifest {
        open_ended: true,
        ..manifest
    });
    if !base.sweeps_like(&head) {
        bail!(BadInput(
            "the base and the head have different sweeps; set a swept key on both sides, or on neither".into()
        ));
    }
    let out = out_dir(args.out.as_deref(), &format!("{}-compare", base.name))?;
    let base = Folder::create(&registry.layout, &out.join(SIDES[0]), base)?;
    let head = Folder::create(&registry.layout, &out.join(SIDES[1]), head)?;
    Ok((out, [base, head]))
}
