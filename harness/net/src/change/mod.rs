//! What can happen to a lab while it runs.
//!
//! A scenario's event, the words of `skewlab do` and a call in Rust each become a [`Change`]. To add
//! a fault of a link or of a program, give it a variant and a row of [`KINDS`] here. Its effect then
//! goes into [`Links`], or into the drivers that run the programs.

mod links;
mod variation;

pub use self::links::Links;
pub use self::variation::{Delay, DelayChange, Variation};
use crate::host_limits::HostLimits;
use crate::link::LinkSettings;
use crate::network::{Direction, HostId};

/// A link is named by a direction, which keeps the order in which the user wrote its ends.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Changes the settings that it names, and keeps the others.
    Set(Direction, Box<LinkSettings>),
    Link(LinkFault, Direction),
    /// Comes on top of earlier partitions. A lone group is cut off from all other hosts.
    Partition {
        groups: Vec<Vec<Member>>,
        /// Whether only what a group sends to a later group is lost.
        one_way: bool,
    },
    Heal,
    Program(ProgramFault, Target),
    /// What a crash, and the restart after it, come to in a lab.
    Power {
        hosts: Vec<HostId>,
        is_on: bool,
    },
    /// Changes the limits that it names, and keeps the others.
    Limit(Vec<HostId>, Box<HostLimits>),
    /// It is only recorded. If it has an effect, a workload brings that about.
    Note {
        key: &'static str,
        host: Option<HostId>,
        detail: String,
        /// Whether the workload sends it ahead, for its exact instant, so that it is never late.
        is_sent_ahead: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkFault {
    Cut,
    Down,
    Restore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ProgramFault {
    Kill,
    Restart,
    Pause,
    Resume,
    /// It hits the hosts of its target.
    Crash,
}

/// Every kind of change. The keys of `[[event]]`, the schema and `skewlab do` all come from here.
pub const KINDS: &[Kind] = &[
    Kind::new(
        "set",
        Form::Set,
        "Change some settings of a link, and keep the others",
    ),
    Kind::new(
        "cut",
        Form::Link(LinkFault::Cut),
        "Make a link drop everything silently",
    ),
    Kind::new(
        "down",
        Form::Link(LinkFault::Down),
        "Take a link's carrier away, so that routes go round it",
    ),
    Kind::new(
        "restore",
        Form::Link(LinkFault::Restore),
        "Undo cut or down",
    )
    .undoing(),
    Kind::new(
        "partition",
        Form::Partition,
        "Keep groups of hosts apart. A lone group is cut off from all other hosts",
    ),
    Kind::new("heal", Form::Heal, "End every partition").undoing(),
    Kind::new(
        "kill",
        Form::Program(ProgramFault::Kill),
        "Kill a process with all its descendants",
    ),
    Kind::new(
        "restart",
        Form::Program(ProgramFault::Restart),
        "Kill a process if it runs, and start it again. After a crash, bring its host back",
    )
    .undoing(),
    Kind::new(
        "pause",
        Form::Program(ProgramFault::Pause),
        "Stop a process as SIGSTOP does",
    ),
    Kind::new("resume", Form::Program(ProgramFault::Resume), "Undo pause").undoing(),
    Kind::new(
        "crash",
        Form::Program(ProgramFault::Crash),
        "Cut a host's power, so that it falls silent and loses what it has not synced",
    ),
    Kind::new(
        "limit",
        Form::Limit,
        "Change a host's limits of CPU and memory, or its storage",
    ),
];

/// How a change is written and described.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// Its word in a scenario, on the command line and in `events.csv`.
    pub key: &'static str,
    pub form: Form,
    /// One line of help.
    pub doc: &'static str,
    /// Whether it ends a fault.
    pub undoes: bool,
}

/// What a kind of change acts on, and so which arguments it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Set,
    Link(LinkFault),
    Partition,
    Heal,
    Program(ProgramFault),
    Limit,
    /// It takes any text.
    Note,
}

/// A position among the programs of a trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProgramId(pub usize);

/// A position among the aliases of a trial. An alias names whichever program has some role, such as
/// a leader, at the time of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AliasId(pub usize);

/// The programs that a fault hits.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Alias(AliasId),
    Programs(Vec<ProgramId>),
    /// A host on which nothing runs, which can only crash and restart.
    Host(HostId),
}

/// A host in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Member {
    Alias(AliasId),
    Host(HostId),
}

impl Kind {
    pub const fn new(key: &'static str, form: Form, doc: &'static str) -> Self {
        Self {
            key,
            form,
            doc,
            undoes: false,
        }
    }

    const fn undoing(self) -> Self {
        Self {
            undoes: true,
            ..self
        }
    }
}

impl Change {
    pub fn kind(&self) -> Kind {
        let form = match *self {
            Self::Set(..) => Form::Set,
            Self::Link(fault, _) => Form::Link(fault),
            Self::Partition { .. } => Form::Partition,
            Self::Heal => Form::Heal,
            Self::Program(fault, _) => Form::Program(fault),
            Self::Power { is_on: true, .. } => Form::Program(ProgramFault::Restart),
            Self::Power { is_on: false, .. } => Form::Program(ProgramFault::Crash),
            Self::Limit(..) => Form::Limit,
            Self::Note { key, .. } => return Kind::new(key, Form::Note, ""),
        };
        let listed = KINDS.iter().find(|kind| kind.form == form);
        *listed.expect("every fault has a row in KINDS")
    }
}
