//! The scenarios that are embedded in the binary.

pub struct Builtin {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! embed {
    ($($name:literal,)*) => {
        &[$(Builtin {
            name: $name,
            text: include_str!(concat!("../../topologies/", $name, ".toml")),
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
    "churn",
    "etcd",
    "iperf3",
    "gate",
    "jobs",
    "views-and-jobs",
    "history",
];

pub fn find(name: &str) -> Option<&'static Builtin> {
    ALL.iter().find(|builtin| builtin.name == name)
}

impl Builtin {
    /// The first line of the opening comment.
    pub fn headline(&self) -> &'static str {
        self.text
            .lines()
            .next()
            .unwrap_or_default()
            .trim_start_matches("# ")
    }
}
