//! The scenarios that are embedded in the binary.

use skewlab_experiment::scenario::Builtin;

macro_rules! embed {
    ($($name:literal,)*) => {
        &[$(Builtin {
            name: $name,
            text: include_str!(concat!("../topologies/", $name, ".toml")),
        }),*]
    };
}

pub const ALL: &[Builtin] = embed![
    "ping",
    "figure1",
    "paper",
    "failover",
    "split-brain",
    "crossover",
    "thin-links",
    "churn",
    "etcd",
    "redis-sentinel",
    "redis-crash",
    "etcd-reads",
    "iperf3",
    "bufferbloat",
    "cellular",
    "ospf",
    "nat",
    "two-paths",
    "gate",
    "jobs",
    "views-and-jobs",
    "history",
];
