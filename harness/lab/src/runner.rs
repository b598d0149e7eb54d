//! For a program that runs trials, as `skewlab` does. A test needs none of this.
//!
//! Such a program plans its networks with the crate `skewlab-net`, whose types appear here. It then:
//!
//! 1. calls [`enter_sandbox`] from `main`, and [`Machine::detect`] to choose a shaper;
//! 2. builds a [`TrialLab`] from a [`LabSpec`] for each trial;
//! 3. starts its servers with [`TrialLab::launch`], and then calls [`TrialLab::start_clock`];
//! 4. makes its events with [`TrialLab::apply`], and notes in [`Samples`] when it measures;
//! 5. takes [`TrialLab::health`], whose [`verdict`](Health::verdict) judges the trial, and calls
//!    [`TrialLab::finish`].
//!
//! To have several labs at once, it takes those steps in a [`Worker`] for each.

// Building and changing a lab, and what it has seen.
pub use crate::api::{Changed, LabSpec, TrialLab, Watch};
pub use crate::host::private::Shared;
pub use crate::observe::capture::MAX_CAPTURES;
pub use crate::observe::{
    Addressee, Flow, Interval, Load, Observation, Protocol, Route, Sighting, Traffic,
};
pub use crate::sys::moment::Moment;
pub use crate::sys::priority::{Priority, RaisedPriority, forgo_real_time, is_real_time_allowed};

// The sandbox and the machine.
pub use crate::doctor::checks::{Finding, doctor};
pub use crate::doctor::machine::{Machine, buffer_limits};
pub use crate::health::load::{LoadGauge, MachineLoad};
pub use crate::sandbox::worker::Worker;
pub use crate::sandbox::{enter as enter_sandbox, interrupted};
pub use crate::shaper::choice::Demands;
pub use crate::storage::check_storage;
pub use crate::sys::limits::limit_behind;
pub use crate::sys::mounts::PRIVATE as SANDBOX_FOLDER;

// Reaching a lab from outside its sandbox.
pub use crate::process::environment::LAB_VARIABLE;
pub use crate::process::from_outside::run as run_from_outside;
pub use crate::sys::ipc::{Received, receive_whole, send_whole};
pub use crate::sys::mounts::{handle_on, path_to};

// Programs.
pub use crate::api::Session;
pub use crate::process::exec_in_host::on as exec_in_host;
pub use crate::process::output::{pipe, terminal};
pub use crate::process::supervised::{Barrier, Launch, NotRun, Supervised};
pub use crate::process::supervisor::{Exit, Order, Remains, Usage, User};

// The verdict.
pub use crate::health::{
    Exposure, Health, MOST_SOURCES, READING, REPORT, Samples, can_watch_disk, harms, tolerance,
    waits_that_count,
};
pub use crate::observe::stall::{SHORTEST as SHORTEST_STALL, Stall};
