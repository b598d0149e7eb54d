//! What the ledger needs to know of the lab's links.

use std::time::Duration;

use skewlab_node::protocol::ids::RouterId;

use super::Setup;
use crate::lab::{Lab, jitter};
use crate::model::views::Delays;
use crate::plan::control::Control;
use crate::plan::network::{Direction, LinkId, Network};
use crate::plan::shape::Shape;
use crate::run::Stage;

pub fn setup(stage: &Stage, control: &Control) -> Setup {
    let network = &stage.plan.network;
    let neighbour = |direction: Direction| {
        (
            direction.interface_index(),
            network.name(network.ends(direction).1).to_owned(),
        )
    };
    Setup {
        trial: stage.trial,
        clock: stage.clock,
        algorithm: stage.plan.views.table.algorithm,
        election: stage.plan.scenario.node.election,
        cns: control
            .cluster
            .cns
            .iter()
            .map(|cn| cn.name.clone())
            .collect(),
        routers: control
            .cluster
            .routers
            .iter()
            .map(|router| router.name.clone())
            .collect(),
        neighbours: network.directions().map(neighbour).collect(),
    }
}

/// Between the CNs, by the routes and the shapes of this moment.
pub fn delays(lab: &Lab, control: &Control) -> Delays {
    let delay = |from, to| {
        Some(
            lab.path(from, to)?
                .into_iter()
                .map(|hop| least_delay(lab.shape(hop)))
                .sum(),
        )
    };
    Delays(
        control
            .cns
            .iter()
            .map(|&from| control.cns.iter().map(|&to| delay(from, to)).collect())
            .collect(),
    )
}

/// No packet crosses the link sooner, so no latency can be below a floor that is made of these.
fn least_delay(shape: &Shape) -> Duration {
    if shape.reorder.0 > 0.0 {
        Duration::ZERO
    } else {
        jitter::bounds(shape).0
    }
}

/// The ends of a link that are routers with an agent, each with its interface's index.
pub fn router_ends(network: &Network, control: &Control, link: LinkId) -> Vec<(RouterId, u32)> {
    let end = |direction: Direction| {
        Some((
            control.router(network.ends(direction).0)?,
            direction.interface_index(),
        ))
    };
    Direction::both(link).into_iter().filter_map(end).collect()
}
