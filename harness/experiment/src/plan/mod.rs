//! What one cell of a sweep would build and do. Nothing here needs a namespace.

mod disk;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use skewlab_lab::runner::{Demands, MAX_CAPTURES, Observation};
use skewlab_net::addresses::Addresses;
use skewlab_net::change::{Change, Variation};
use skewlab_net::names::Directory;
use skewlab_net::network::{Direction, HostId, LinkId, Network};
use skewlab_net::routes::Routes;
use skewlab_net::shape::Shape;
use skewlab_net::{Problem, topology};

use self::disk::Disk;
use crate::inputs::Inputs;
use crate::results::rows::{HostRow, TrialId};
use crate::scenario::read_each;
use crate::scenario::tables::Scenario;
use crate::timeline::{Declarations, Timeline};
use crate::workload::{Needs, Outline, Part, Workload};

/// The network and the timeline come from the scenario, and workloads add the rest.
pub struct Plan {
    pub inputs: Inputs,
    pub timeline: Timeline,
    pub needs: Needs,
    /// Of the workloads that it uses, in their order.
    pub(crate) parts: Vec<Box<dyn Part>>,
    /// The names of the outputs that those fill.
    pub(crate) outputs: Vec<&'static str>,
    pub(crate) disk: Option<Disk>,
    pub(crate) captures: Vec<LinkId>,
    pub(crate) observation: Option<Observation>,
    /// Only under `explain`.
    pub(crate) variation: Option<Variation>,
    /// A trial fails if it lasts longer. With the delays of a variation, a program may retry for ever.
    pub(crate) time_limit: Option<Duration>,
}

impl Plan {
    pub(crate) fn new(
        scenario: Scenario,
        base_dir: &Path,
        workloads: &[&dyn Workload],
    ) -> Result<Self, Problem> {
        let base_dir = std::path::absolute(PathBuf::from_iter(
            base_dir.join(&scenario.folder).components(),
        ))
        .map_err(|error| Problem::at("", format!("the working folder is gone: {error}")))?;
        let imported = topology::build(&scenario.topology, &base_dir, scenario.seed)?;
        let disk = Disk::named(&scenario.disk, &base_dir)?;
        let captures = captures(&scenario, &imported.network)?;
        let observation = scenario.wire.observation(scenario.warmup)?;
        let mut needs = Needs {
            commands: [("skewlab".to_owned(), None)].into(),
            notes: imported.notes,
            ..Needs::default()
        };
        needs.notes.extend(disk.as_ref().map(Disk::note));
        let mut inputs = Inputs {
            addresses: Addresses::assign(&imported.network),
            routes: Routes::new(&imported.network),
            network: imported.network,
            workload_hosts: imported.workload_hosts,
            scenario,
            base_dir,
        };

        let mut declared = Declarations::default();
        workloads
            .iter()
            .try_for_each(|it| it.declare(&inputs, &mut declared))?;
        let timeline = Timeline::new(&inputs, declared, &mut needs.notes)?;
        let (mut parts, mut outputs) = (Vec::new(), Vec::new());
        for workload in workloads {
            if let Some(part) = workload.plan(&inputs, &timeline, &mut needs)? {
                let filled = workload.outputs().iter().filter(|it| part.fills(it));
                outputs.extend(filled.map(|output| output.tables.name));
                parts.push(part);
            }
        }
        let slow_start = &mut inputs.scenario.tcp.slow_start_after_idle;
        *slow_start = slow_start.or(needs.slow_start_after_idle);
        Ok(Self {
            inputs,
            timeline,
            needs,
            parts,
            outputs,
            disk,
            captures,
            observation,
            variation: None,
            time_limit: None,
        })
    }

    /// Each direction's shape at the start, and after each event that sets it.
    pub(crate) fn shapes(&self) -> impl Iterator<Item = (Direction, Shape)> + Clone {
        let later = self.timeline.later_shapes.iter().copied();
        self.inputs.network.shapes().chain(later)
    }

    /// What its links ask of a shaper.
    pub fn demands(&self) -> Demands {
        Demands::of(&self.inputs.network, self.shapes())
    }

    /// What its workloads do, in words.
    pub fn outline(&self) -> anyhow::Result<Outline> {
        let (mut outline, scenario) = (Outline::default(), &self.inputs.scenario);
        self.parts
            .iter()
            .try_for_each(|it| it.outline(scenario, &mut outline))?;
        let limits = self.timeline.limits.iter().map(|(&host, limits)| {
            let change = Change::Limit(vec![host], limits.clone().into());
            format!(
                "limits of {}",
                self.timeline
                    .declared
                    .describe(&self.inputs.network, &change)
                    .1
            )
        });
        outline.list(limits);
        Ok(outline)
    }

    /// Each host as `hosts.csv` has it, but for the number of the trial.
    pub fn hosts(&self) -> impl Iterator<Item = HostRow> {
        let Inputs {
            network, addresses, ..
        } = &self.inputs;
        (0..).map(HostId).zip(&network.hosts).map(|(id, host)| {
            let mut row = HostRow {
                trial: TrialId::default(),
                name: host.name.clone(),
                role: host.role.name().into(),
                address: addresses.of(id).map(|address| address.to_string()),
                label: host.label.clone(),
                domain: None,
                latitude: host.place.map(|place| place.0),
                longitude: host.place.map(|place| place.1),
                addresses: addresses.listed(id),
            };
            self.parts
                .iter()
                .for_each(|it| it.describe_host(id, &mut row));
            row
        })
    }

    /// The hosts, the links and their shapes, as text that is equal for equal networks. Stored
    /// results are compared by its hash, so it must not change.
    pub(crate) fn fingerprint(&self) -> String {
        let (mut text, network) = (String::new(), &self.inputs.network);
        for HostRow { name, role, .. } in self.hosts() {
            let (initial, rest) = role.split_at(1);
            let _ = writeln!(text, "{name} {}{rest}", initial.to_uppercase());
        }
        for link in &network.links {
            let _ = writeln!(
                text,
                "{} {} {:?}",
                link.ends[0].0, link.ends[1].0, link.shapes
            );
        }
        // The scenario has only the names of the traces that events set.
        for traced in self
            .timeline
            .later_shapes
            .iter()
            .filter_map(|(_, shape)| shape.trace)
        {
            let _ = writeln!(text, "{traced:?}");
        }
        let Network {
            addressing,
            link_names,
            subnets,
            ..
        } = network;
        if *addressing != Default::default() || !link_names.is_empty() {
            let _ = writeln!(text, "{addressing:?} {link_names:?} {subnets:?}");
        }
        text
    }
}

fn captures(scenario: &Scenario, network: &Network) -> Result<Vec<LinkId>, Problem> {
    if scenario.capture.len() > MAX_CAPTURES {
        return Err(Problem::at(
            "capture",
            format!("the limit is {MAX_CAPTURES} captured links"),
        ));
    }
    let directory = Directory::new(network);
    read_each("capture", &scenario.capture, |key, pair| {
        Ok(directory.link(key, pair)?.link)
    })
}
