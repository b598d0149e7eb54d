//! skewlab's own node, on every CN and router: `[node]`, its processes, their faults and their messages.

mod client;
mod clock;
mod control;
mod driver;
pub mod keys;
mod messages;
mod nodes;
mod outline;
mod plan;
mod roles;
pub mod rows;

use anyhow::Result;
use serde::Serialize;
use skewlab_experiment::Workload;
use skewlab_experiment::plan::Plan;
use skewlab_experiment::results::DataFile;
use skewlab_experiment::scenario::AnyKey;
use skewlab_experiment::trial::{Driver, Trial};
use skewlab_experiment::workload::Outline;
use skewlab_net::Problem;

pub use self::client::{Client, connect};
pub use self::clock::{Clock, moment, true_time};
pub use self::control::{Control, MAX_CNS, NodeSettings, listed_cns};
pub use self::driver::{LEAD, nodes};
pub use self::messages::MessageCounts;
pub use self::nodes::{NodeState, Nodes};
use self::rows::MessageRow;

pub struct Cluster;

impl Workload for Cluster {
    fn name(&self) -> &'static str {
        "cluster"
    }

    fn keys(&self) -> Vec<AnyKey> {
        vec![keys::NODE.any]
    }

    fn files(&self) -> Vec<DataFile> {
        vec![DataFile::of::<MessageRow>().always()]
    }

    fn plan(&self, plan: &mut Plan) -> Result<(), Problem> {
        plan::declare(plan)
    }

    fn complete_plan(&self, plan: &mut Plan) -> Result<(), Problem> {
        plan::complete(plan)
    }

    fn outline(&self, plan: &Plan, outline: &mut Outline) -> Result<()> {
        outline
            .of_network
            .extend(Control::of(plan).into_iter().flat_map(outline::lines));
        Ok(())
    }

    fn background(&self, trial: &mut Trial) -> Result<Option<Box<dyn Driver>>> {
        driver::start(trial)
    }
}

/// A choice as scenarios and results spell it.
pub fn label(choice: impl Serialize) -> Option<String> {
    Some(serde_json::to_value(choice).ok()?.as_str()?.to_owned())
}
