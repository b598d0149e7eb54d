//! `skewlab do`, `status` and `down`.

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Command};
use serde_json::Value;
use skewlab_experiment::Status as Exit;
use skewlab_experiment::aggregate::table::{Column, Table};
use skewlab_experiment::aggregate::wording::paragraph;
use skewlab_experiment::results::label;
use skewlab_experiment::run::live::{Request, ask, kinds};
use skewlab_lab::runner::{LAB_VARIABLE, Received};
use skewlab_net::change::{Form, Kind};

use crate::print;

#[derive(clap::Args)]
pub struct WhichLab {
    /// A lab that is up [default: $SKEWLAB_LAB, or the lab around this command, or your only one]
    #[arg(long, value_name = "NAME", global = true)]
    lab: Option<String>,
}

impl WhichLab {
    pub fn name(&self) -> Option<String> {
        let inherited = || std::env::var(LAB_VARIABLE).ok().filter(|it| !it.is_empty());
        self.lab.clone().or_else(inherited)
    }

    pub fn ask(&self, request: &Request) -> Result<Received<Value>> {
        ask(self.name().as_deref(), request)
    }
}

/// Change a link of a running lab, make a partition, or kill, pause, crash or limit what runs there
///
/// It returns when the change is in force, and events.csv records it like any event.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skewlab do set a b delay=50ms loss=1%
  skewlab do cut wifi
  skewlab do partition db1,db2 db3
  skewlab do kill db@db1
  skewlab do mark \"load begins\"")]
pub struct Do {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    lab: WhichLab,
}

/// There is one subcommand for each kind of change.
struct Action(Request);

impl clap::Subcommand for Action {
    fn augment_subcommands(command: Command) -> Command {
        command.subcommands(kinds().map(subcommand))
    }

    fn augment_subcommands_for_update(command: Command) -> Command {
        Self::augment_subcommands(command)
    }

    fn has_subcommand(name: &str) -> bool {
        kinds().any(|kind| kind.key == name)
    }
}

impl clap::FromArgMatches for Action {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let (key, given) = matches.subcommand().expect("clap requires a subcommand");
        let words = given.try_get_many("words").ok().flatten();
        Ok(Self(Request::Change {
            key: key.into(),
            words: words.into_iter().flatten().cloned().collect(),
            one_way: matches!(given.try_get_one("one-way"), Ok(Some(true))),
        }))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

fn subcommand(kind: Kind) -> Command {
    let command = Command::new(kind.key).about(kind.doc);
    let words = Arg::new("words").required(true);
    match kind.form {
        Form::Set => command.arg(
            words
                .num_args(2..)
                .value_names(["A B|NAME", "KEY=VALUE"])
                .help(
                    "The link's two ends or its name, and then settings such as delay=50ms, or \
             reverse.loss=1% for the way from B to A",
                ),
        ),
        Form::Link(_) => command.arg(
            words
                .num_args(1..=2)
                .value_names(["A", "B"])
                .help("The link's two ends, or its name alone"),
        ),
        Form::Partition => command.args([
            words
                .num_args(1..)
                .value_name("GROUP")
                .help("Hosts, separated by commas"),
            Arg::new("one-way")
                .long("one-way")
                .action(ArgAction::SetTrue)
                .help("Lose only what a group sends to a later one"),
        ]),
        Form::Limit => command.arg(words.num_args(2..).value_names(["HOST", "KEY=VALUE"]).help(
            "A host or a pattern, and then limits such as cpu=0.5, memory=256MiB or storage.sync=200ms",
        )),
        Form::Heal => command,
        Form::Program(_) => command.arg(
            words
                .value_name("TARGET")
                .help("A process, PROCESS@HOST, or a host for all that runs on it"),
        ),
        Form::Note => command.arg(words.value_name("TEXT")),
    }
}

/// Show the hosts, processes and links of a running lab
#[derive(clap::Args)]
pub struct Status {
    /// Print JSON, with every setting and counter
    #[arg(long)]
    json: bool,
    /// Print the events so far and the end of each process's log instead
    #[arg(long, conflicts_with = "json")]
    logs: bool,
    #[command(flatten)]
    lab: WhichLab,
}

pub fn make(Do { action, lab }: Do) -> Result<Exit> {
    lab.ask(&action.0).map(|_| Exit::Done)
}

pub fn down(lab: &WhichLab) -> Result<Exit> {
    lab.ask(&Request::Down).map(|_| Exit::Done)
}

pub fn status(args: &Status) -> Result<Exit> {
    if args.logs {
        print(label(&args.lab.ask(&Request::Report)?.0["text"]))?;
        return Ok(Exit::Done);
    }
    let (mut status, _) = args.lab.ask(&Request::Status)?;
    if args.json {
        print(format!("{status:#}\n"))?;
        return Ok(Exit::Done);
    }
    for host in status["hosts"].as_array_mut().into_iter().flatten() {
        let all = host["addresses"].as_array().into_iter().flatten();
        host["address"] = Vec::from_iter(all.map(label)).join(" ").into();
    }
    let links = "from to name state delay_ms loss_percent rate_bps packets dropped_loss dropped_queue dropped_host marked";
    let tables = [
        ("hosts", "name role address state"),
        ("processes", "name host state alias"),
        ("links", links),
    ];
    let tables = tables.map(|(key, columns)| table(key, columns, &status[key]));
    let partitions = status["partitions"].as_array().into_iter().flatten();
    let partitions = partitions.map(|groups| paragraph(&format!("Partition: {}", label(groups))));
    let shown = tables.iter().filter(|table| !table.rows.is_empty());
    print(Vec::from_iter(shown.map(Table::text).chain(partitions)).join("\n"))?;
    Ok(Exit::Done)
}

fn table(title: &str, columns: &str, rows: &Value) -> Table {
    let column = |name: &str| Column {
        heading: name.replace('_', "\n"),
        numeric: rows[0][name].is_number(),
    };
    let mut table = Table::new(title, columns.split(' ').map(column).collect());
    for row in rows.as_array().into_iter().flatten() {
        table
            .rows
            .push(columns.split(' ').map(|name| label(&row[name])).collect());
    }
    table.drop_empty_columns();
    table
}
