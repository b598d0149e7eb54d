//! Limits of CPU and memory, by a cgroup for each host that has any.

mod home;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use skewlab_net::host_limits::{HostLimits, Limits};
use skewlab_net::network::{HostId, Network};

use self::home::{Home, write};
use super::private::cover::write_public;

/// Has a file for each limited host, which lists the cgroups that its programs join.
const LISTS: &str = "/run/skewlab/cgroups";
/// The list for a program that comes from a limited host into another.
const UNLIMITED: &str = ".unlimited";

/// A host that has used up its share waits for at most this long. The kernel takes no shorter quota.
const PERIOD_US: f64 = 10_000.0;
const LEAST_QUOTA_US: f64 = 1_000.0;

const REMEDY: &str = "Run skewlab as root, with cgroups that can be written, as in a container that is \
    `--privileged`. An ordinary user needs cgroup v2 and a login session of systemd 252 or later";

/// Drop it once the programs have been killed.
#[derive(Default)]
pub struct Cgroups {
    cpu: BTreeMap<HostId, Cgroup>,
    memory: BTreeMap<HostId, Cgroup>,
    /// How many kills for memory have been told.
    kills: Mutex<BTreeMap<HostId, u64>>,
    homes: BTreeMap<PathBuf, Home>,
}

struct Cgroup {
    folder: PathBuf,
    is_unified: bool,
    /// The kills for memory that were not the kernel's.
    own_kills: AtomicU64,
}

/// What a process writes to in order to join a host's cgroups.
pub struct Membership(Vec<File>);

impl Cgroups {
    pub fn make(network: &Network, limits: &Limits) -> Result<Self> {
        let (mut all, mut lists) = (Self::default(), BTreeMap::<_, String>::new());
        let hosts = |has: fn(&HostLimits) -> bool| {
            Vec::from_iter(limits.iter().filter(|it| has(it.1)).map(|it| *it.0))
        };
        let controllers = [
            ("cpu", hosts(|it| it.cpu.is_some())),
            ("memory", hosts(|it| it.memory.is_some())),
        ];
        for (controller, hosts) in controllers.into_iter().filter(|it| !it.1.is_empty()) {
            let refuse = |error| {
                anyhow!("this machine cannot limit a host's {controller}: {error:#}\n{REMEDY}")
            };
            let (own, made) = all.add(controller, network, &hosts).map_err(refuse)?;
            let mut note = |host, cgroup: &Path| {
                *lists.entry(host).or_default() += &format!("{}\n", cgroup.display());
            };
            note(UNLIMITED, &own);
            made.iter()
                .for_each(|(&host, it)| note(network.name(host), &it.folder));
        }
        for (&host, limits) in limits {
            all.set(host, limits)?;
        }
        for (host, list) in lists {
            fs::create_dir_all(LISTS)?;
            write_public(&Path::new(LISTS).join(host), &list)?;
        }
        Ok(all)
    }

    /// Also gives the cgroup that this process is in.
    fn add(
        &mut self,
        controller: &'static str,
        network: &Network,
        hosts: &[HostId],
    ) -> Result<(PathBuf, &BTreeMap<HostId, Cgroup>)> {
        let ([parent, own], is_unified) = home::find(controller)?;
        if !self.homes.contains_key(&parent) {
            self.homes
                .insert(parent.clone(), Home::make(&parent, is_unified)?);
        }
        let home = &self.homes[&parent];
        if home.is_unified {
            write(
                &home.folder,
                "cgroup.subtree_control",
                format!("+{controller}"),
            )?;
        }
        let made = if controller == "cpu" {
            &mut self.cpu
        } else {
            &mut self.memory
        };
        for &host in hosts {
            let folder = home.folder.join(format!("host-{}", network.name(host)));
            fs::create_dir_all(&folder)?;
            made.insert(
                host,
                Cgroup {
                    folder,
                    is_unified,
                    own_kills: 0.into(),
                },
            );
        }
        Ok((own, made))
    }

    pub fn set(&self, host: HostId, limits: &HostLimits) -> Result<()> {
        let (cpu, memory) = (self.cpu.get(&host), self.memory.get(&host));
        cpu.map_or(Ok(()), |it| it.limit_cpu(limits.cores()))?;
        memory.map_or(Ok(()), |it| it.limit_memory(limits.memory_bytes()))
    }

    /// Lifts the CPU limits of these hosts, or puts them back. A process that waits for its next
    /// share does not stop or die until it gets that.
    pub fn throttle(&self, hosts: &BTreeSet<HostId>, limits: Option<&Limits>) -> Result<()> {
        let mut limited = self.cpu.iter().filter(|it| hosts.contains(it.0));
        limited.try_for_each(|(host, it)| it.limit_cpu(limits.and_then(|all| all[host].cores())))
    }

    /// The cgroup of each host that may be held back by a CPU limit.
    pub fn of_cpu(&self) -> impl Iterator<Item = (HostId, &Path)> {
        self.cpu.iter().map(|(&host, it)| (host, &*it.folder))
    }

    /// The hosts in which a process has been killed for memory since the last call.
    pub fn take_kills(&self) -> Result<Vec<HostId>> {
        let (mut told, mut hosts) = (
            self.kills.lock().expect("counting does not panic"),
            Vec::new(),
        );
        for (&host, cgroup) in &self.memory {
            let kills = cgroup.kills()?;
            hosts.extend((told.insert(host, kills).unwrap_or(0) < kills).then_some(host));
        }
        Ok(hosts)
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        // Most labs have none.
        fs::remove_dir_all(LISTS).ok();
    }
}

impl Cgroup {
    fn limit_cpu(&self, cores: Option<f64>) -> Result<()> {
        let period = cores
            .map_or(PERIOD_US, |it| PERIOD_US.max(LEAST_QUOTA_US / it))
            .ceil();
        let quota = cores.map(|cores| (cores * period).round().to_string());
        if self.is_unified {
            let quota = quota.as_deref().unwrap_or("max");
            return write(&self.folder, "cpu.max", format!("{quota} {period}"));
        }
        write(&self.folder, "cpu.cfs_period_us", period)?;
        write(
            &self.folder,
            "cpu.cfs_quota_us",
            quota.as_deref().unwrap_or("-1"),
        )
    }

    fn limit_memory(&self, bytes: Option<u64>) -> Result<()> {
        let (limit, unlimited, swap) = match self.is_unified {
            true => ("memory.max", "max", "memory.swap.max"),
            false => ("memory.limit_in_bytes", "-1", "memory.swappiness"),
        };
        if self.folder.join(swap).exists() {
            write(&self.folder, swap, 0)?;
        } else {
            let devices = fs::read_to_string("/proc/swaps").unwrap_or_default();
            let why = "a limited host must not swap; boot with swapaccount=1, or run `swapoff -a`";
            ensure!(devices.lines().count() <= 1, why);
        }
        let (value, deadline) = (
            bytes.map_or(unlimited.into(), |it| it.to_string()),
            Instant::now() + home::PATIENCE,
        );
        // Version 2 kills for a limit that is below the use, where version 1 only refuses it.
        while let Err(error) = write(&self.folder, limit, &value) {
            let is_busy = error
                .downcast_ref::<io::Error>()
                .is_some_and(|it| it.kind() == ErrorKind::ResourceBusy);
            ensure!(is_busy && Instant::now() < deadline, error);
            for id in fs::read_to_string(self.folder.join("cgroup.procs"))?.lines() {
                let id = Some(id.parse()?).filter(|&id| id > 1).map(Pid::from_raw);
                let is_killed = id.is_some_and(|id| kill(id, Signal::SIGKILL).is_ok());
                self.own_kills
                    .fetch_add(is_killed.into(), Ordering::Relaxed);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    fn kills(&self) -> Result<u64> {
        let file = if self.is_unified {
            "memory.events"
        } else {
            "memory.oom_control"
        };
        let text = fs::read_to_string(self.folder.join(file))?;
        let count = text
            .lines()
            .find_map(|it| it.strip_prefix("oom_kill ")?.parse().ok());
        let count: u64 =
            count.with_context(|| format!("{file} does not count the kills for memory"))?;
        Ok(count + self.own_kills.load(Ordering::Relaxed))
    }
}

impl Membership {
    pub fn of(host: &str) -> io::Result<Self> {
        let list = match fs::read_to_string(Path::new(LISTS).join(host)) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            list => list?,
        };
        let open = |cgroup| {
            File::options()
                .write(true)
                .open(Path::new(cgroup).join("cgroup.procs"))
        };
        list.lines().map(open).collect::<Result<_, _>>().map(Self)
    }

    /// Leaves the limits of any other host.
    pub fn unlimited() -> io::Result<Self> {
        Self::of(UNLIMITED)
    }

    /// Moves the calling process. It allocates nothing.
    pub fn join(&self) -> io::Result<()> {
        self.0.iter().try_for_each(|mut file| file.write_all(b"0"))
    }
}
