//! Says what this machine can do, by trying it, and how to fix what it cannot.

use std::fmt;
use std::net::TcpListener;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::resource::{Resource, getrlimit};
use skewlab_net::network::{Host, HostId, Link, MAX_HOSTS, Network, Role};
use skewlab_net::shape::Shape;
use skewlab_net::tcp::Tcp;
use skewlab_net::units::millis;
use skewlab_net::wording::roughly;

use super::capacity;
use super::machine::{Machine, buffer_limits};
use crate::api::{Lab, LabSpec, TrialLab, Watch};
use crate::health::Quota;
use crate::host::sysctl;
use crate::process::command::Command;
use crate::sandbox;
use crate::shaper::choice::ShaperChoice;
use crate::shaper::{Shaper, netem};

const DELAY: Duration = Duration::from_millis(5);
const WATCHED_FOR: Duration = Duration::from_millis(300);

/// What came of one check. It is displayed as a row of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What was checked.
    pub topic: &'static str,
    /// `ok`, or one word for what is wrong.
    pub mark: &'static str,
    /// The details, with the remedy if there is one. It may have several lines.
    pub text: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.text.replace('\n', &format!("\n{:19}", ""));
        write!(f, "{:<11}{:<8}{text}", self.topic, self.mark)
    }
}

/// Builds small labs, and gives `tell` each finding as it is made. If this machine can run labs,
/// it gives the shaper that they would use.
///
/// It enters the sandbox itself, so call it before any thread starts.
pub fn doctor(choice: ShaperChoice, mut tell: impl FnMut(Finding)) -> Option<Shaper> {
    // It says whether the news is good.
    let mut finding = |topic, otherwise, result: Result<String>| {
        let is_good = result.is_ok();
        let (mark, text) = match result {
            Ok(text) => ("ok", text),
            Err(error) => (otherwise, format!("{error:#}")),
        };
        tell(Finding { topic, mark, text });
        is_good
    };
    let namespaces_allowed = std::fs::read_to_string("/proc/sys/user/max_net_namespaces");
    let entered = sandbox::enter().map(|()| "a sandbox can be made".into());
    if !finding("namespaces", "FAILED", entered.map_err(Into::into)) {
        return None;
    }
    let machine = match Machine::detect(choice, &Default::default(), &Tcp::default()) {
        Ok(machine) => machine,
        Err(error) => {
            finding("shaper", "FAILED", Err(error.into()));
            return None;
        }
    };
    let shaper = machine.shaper;
    finding("machine", "unknown", describe_kernel());
    finding("netem", "no", describe_netem());
    let works = finding("links", "FAILED", try_lab(shaper, Role::Router));
    let works = finding("faults", "FAILED", try_faults(shaper)) && works;
    finding("switches", "no", try_lab(shaper, Role::Switch));
    finding("timing", "noisy", try_timing(shaper));
    finding("capacity", "unknown", describe_capacity(shaper));
    finding("verdict", "unknown", describe_signals(&machine));
    if let Ok(quotas) = Quota::all() {
        finding("quota", "limited", describe_quota(&quotas));
    }
    finding("TCP", "unknown", describe_tcp(&machine));
    finding("buffers", "unknown", describe_buffers());
    finding("size", "limited", describe_size(namespaces_allowed.ok()));
    finding("crashes", "no", try_crash(shaper));
    // Last, because systemd may move this process into another cgroup for them.
    for (topic, limit) in [
        ("storage", "storage.sync=1ms"),
        ("cpu", "cpu=0.5"),
        ("memory", "memory=1GiB"),
    ] {
        finding(topic, "no", try_limit(shaper, limit));
    }
    works.then_some(shaper)
}

fn describe_kernel() -> Result<String> {
    let (system, cores) = (
        nix::sys::utsname::uname()?,
        std::thread::available_parallelism()?,
    );
    Ok(format!(
        "Linux {}, {cores} cores",
        system.release().display()
    ))
}

fn describe_netem() -> Result<String> {
    match netem::check_support() {
        Ok(true) => Ok("available, and its random loss and jitter follow the seed".into()),
        Ok(false) => Ok(
            "available, but its random loss and jitter ignore the seed before Linux 6.6\nThe \
            builtin shaper follows the seed on any kernel"
                .into(),
        ),
        Err(error) => bail!(
            "{error:#}\nThe builtin shaper takes its place. If the kernel lacks netem, install its \
             extra modules and run `modprobe sch_netem`"
        ),
    }
}

/// Two hosts with something in between.
fn small_lab(shaper: Shaper, middle: Role) -> Result<TrialLab> {
    let mut network = Network::default();
    let hosts = [("a", Role::Host), ("middle", middle), ("b", Role::Host)];
    let [a, middle, b] = hosts.map(|(name, role)| network.add_host(Host::new(name, role)));
    for end in [a, b] {
        network.add_link(Link::new(end, middle, Shape::with_delay(DELAY)));
    }
    let mut spec = LabSpec::new(&network, shaper);
    spec.watch = Watch::Calibrated;
    let lab = TrialLab::build(&spec)?;
    let ran = lab
        .command(a, "true")?
        .status()
        .context("cannot run a program in a host")?;
    ensure!(ran.success(), "`true` failed in a host: {ran}");
    Ok(lab)
}

fn try_lab(shaper: Shaper, middle: Role) -> Result<String> {
    match small_lab(shaper, middle)?.health()?.broken_path {
        Some(defect) => bail!("{defect}"),
        None => Ok(format!("packets cross them, delayed by {shaper}")),
    }
}

fn try_faults(shaper: Shaper) -> Result<String> {
    let lab = small_lab(shaper, Role::Router)?;
    let mut tried = Vec::new();
    // AppArmor confines tcpdump on Debian and Ubuntu, and can keep signals from it.
    for (name, argument) in [("sleep", "60"), ("tcpdump", "-nilo")] {
        if which::which(name).is_err() {
            continue;
        }
        let mut command = Command::new(name);
        command.arg(argument).stdin(Stdio::null());
        let mut process = lab.spawn(
            HostId(0),
            command.stdout(Stdio::null()).stderr(Stdio::null()),
        )?;
        let done = process.pause().and_then(|()| process.kill());
        done.with_context(|| format!("{name} cannot be paused and killed"))?;
        let status = process.wait()?;
        // tcpdump can give up by itself, such as in a container that lacks its user.
        if status.signal() == Some(libc::SIGKILL) {
            tried.push(name);
        }
    }
    ensure!(tried.contains(&"sleep"), "`sleep` did not die of a kill");
    Ok(format!("{} can be paused and killed", tried.join(" and ")))
}

fn try_crash(shaper: Shaper) -> Result<String> {
    let lab = Lab::builder().shaper(shaper.into()).hosts(["a"]).build()?;
    let _listener = lab.enter("a", || TcpListener::bind("127.0.0.1:0"))??;
    lab.crash("a")?;
    Ok("a host can lose its power".into())
}

fn try_limit(shaper: Shaper, limit: &str) -> Result<String> {
    let lab = Lab::builder()
        .shaper(shaper.into())
        .hosts(["a"])
        .limit("a", limit)
        .build()?;
    let ran = lab.command("a", "true")?.status()?;
    ensure!(ran.success(), "`true` failed in a limited host: {ran}");
    Ok(format!("a host can be limited, as by {limit}"))
}

fn try_timing(shaper: Shaper) -> Result<String> {
    let mut lab = small_lab(shaper, Role::Router)?;
    lab.start_clock(Duration::ZERO)?;
    std::thread::sleep(WATCHED_FOR);
    let verdict = lab.verdict()?;
    if let Some(reason) = verdict.reason {
        bail!(
            "{reason}\nTrials would be marked as distorted. Stop other programs, or use more cores"
        );
    }
    Ok(format!(
        "the machine adds {:.2} ms to a round trip",
        millis(verdict.added_delay)
    ))
}

fn describe_capacity(shaper: Shaper) -> Result<String> {
    Ok(format!(
        "{shaper} can shape about {} packets a second, over all links together\n\
         A packet counts once for each link of its path, and a batch that travels whole as a few",
        roughly(capacity::measure(shaper)?)
    ))
}

fn describe_signals(machine: &Machine) -> Result<String> {
    ensure!(machine.unknown.is_empty(), machine.unknown.join("\n"));
    Ok(
        "skewlab can see when programs wait for a core, why they wait, and whether a CPU quota \
        throttles them"
            .into(),
    )
}

fn describe_quota(quotas: &[Quota]) -> Result<String> {
    if let Some(Quota { cores, folder }) = quotas.first() {
        bail!(
            "the cgroup {} has a CPU quota of {cores:.2} cores\nA trial that the quota \
             throttles is distorted. Raise the quota, or limit the container to a set of cores \
             instead",
            folder.display()
        );
    }
    Ok("no CPU quota".into())
}

fn describe_tcp(machine: &Machine) -> Result<String> {
    let available = sysctl::get("ipv4/tcp_available_congestion_control")?;
    Ok(format!(
        "{} by default; available: {available}",
        machine.tcp["tcp_congestion_control"]
    ))
}

fn describe_buffers() -> Result<String> {
    let limits = buffer_limits();
    let (receive, send) = limits.context("a socket does not tell the size of its buffers")?;
    Ok(format!(
        "a program gets up to {receive} bytes for SO_RCVBUF (sysctl net.core.rmem_max)\n\
         and {send} for SO_SNDBUF (net.core.wmem_max)"
    ))
}

fn describe_size(namespaces_allowed: Option<String>) -> Result<String> {
    let (files, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let namespaces = namespaces_allowed.and_then(|text| text.trim().parse().ok());
    for (allowed, limit) in [
        (files, "open files (`ulimit -n`)"),
        (
            namespaces.unwrap_or(u64::MAX),
            "namespaces (sysctl user.max_net_namespaces)",
        ),
    ] {
        ensure!(
            allowed > MAX_HOSTS as u64,
            "a lab must have fewer than {allowed} hosts. For more, raise the limit on {limit}"
        );
    }
    Ok(format!("up to {MAX_HOSTS} hosts"))
}
