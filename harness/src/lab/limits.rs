//! The limits of a lab, and the names of the system's limits.

use anyhow::{Error, Result};
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};

use super::Shaper;
use super::forwarding::Segments;
use crate::exit::BadInput;
use crate::plan::duplication::netem_obstacle;
use crate::plan::network::{Direction, MAX_HOSTS, MAX_LINKS, Network, Role};
use crate::plan::shape::Shape;

/// A Linux bridge has 1,023 ports, and each host on a segment has an entry for every other.
const MAX_ON_SWITCH: usize = 1_000;

/// Descriptors for all that is not a host's namespace.
const OTHER_FILES: usize = 64;

/// Refuses a network that no machine could build. It needs no namespace.
pub fn check(network: &Network) -> Result<(), BadInput> {
    let within = |count: usize, limit: usize, what: &str| match count <= limit {
        true => Ok(()),
        false => Err(BadInput(format!(
            "{count} {what} are beyond the limit of {limit}"
        ))),
    };
    within(network.hosts.len(), MAX_HOSTS, "hosts")?;
    within(network.links.len(), MAX_LINKS, "links")?;
    let exits = network.exits();
    let neighbours = Segments::new(network, &Default::default()).neighbours(network);
    for switch in network.with_role(Role::Switch) {
        let name = network.name(switch);
        within(
            exits[switch.0].len(),
            MAX_ON_SWITCH,
            &format!("links at the switch {name}"),
        )?;
        let what = format!("hosts on {name} and the switches joined to it");
        within(neighbours(switch).len(), MAX_ON_SWITCH, &what)?;
    }
    network
        .directions()
        .try_for_each(|d| check_shape(network, d, network.shape(d)))
}

/// Refuses a shape that a direction of the network cannot have, at the start or later.
pub fn check_shape(network: &Network, direction: Direction, shape: &Shape) -> Result<(), BadInput> {
    let (from, to) = network.ends(direction);
    let refuse = |why: &dyn std::fmt::Display| {
        let (from, to) = (network.name(from), network.name(to));
        BadInput(format!("the link from {from} to {to}: {why}"))
    };
    shape.validate().map_err(|error| refuse(&error))?;
    let at_switch = [from, to]
        .iter()
        .any(|&end| network.host(end).role == Role::Switch);
    if at_switch
        && network
            .link(direction.link)
            .shapes
            .iter()
            .any(|s| s.mtu != shape.mtu)
    {
        return Err(refuse(
            &"a link at a switch has one MTU, in both directions and for the whole trial",
        ));
    }
    Ok(())
}

/// Refuses shapes to which the shaper would give another meaning than the link model's.
pub fn check_shaper(
    shaper: Shaper,
    network: &Network,
    shape: impl Fn(Direction) -> Shape,
) -> Result<()> {
    match netem_obstacle(network, network.directions().map(|d| (d, shape(d)))) {
        Some(obstacle) if shaper == Shaper::Netem => Err(Error::msg(obstacle)),
        _ => Ok(()),
    }
}

/// Refuses at once what would run out of descriptors halfway.
pub fn check_open_files(network: &Network) -> Result<()> {
    let needed = network.hosts.len() + OTHER_FILES;
    let (allowed, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
    anyhow::ensure!(
        needed as u64 <= allowed,
        "this lab needs {needed} open files, and the limit (`ulimit -n`) is {allowed}"
    );
    Ok(())
}

/// Names the system's limit behind an error, if there is one.
pub fn name_limit(error: Error) -> Error {
    let errno = error.chain().find_map(|cause| {
        let of_io = cause
            .downcast_ref::<std::io::Error>()
            .and_then(|e| e.raw_os_error());
        of_io.map(Errno::from_raw).or(cause.downcast_ref().copied())
    });
    let limit = match errno {
        Some(Errno::ENOSPC) if format!("{error:#}").contains("namespace") => {
            "namespaces (sysctl user.max_net_namespaces, max_mnt_namespaces, max_uts_namespaces)"
        }
        Some(Errno::EMFILE) => "open files (`ulimit -n`)",
        Some(Errno::ENFILE) => "open files (sysctl fs.file-max)",
        Some(Errno::EAGAIN) => "processes (`ulimit -u`, or the cgroup's pids.max)",
        Some(Errno::ENOMEM | Errno::ENOBUFS) => {
            "memory (the machine's, or the cgroup's memory.max)"
        }
        _ => return error,
    };
    error.context(format!("the lab hit this machine's limit on {limit}"))
}
