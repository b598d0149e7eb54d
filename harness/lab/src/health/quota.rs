//! The CPU quotas of the lab's cgroup and of those above it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::sys::cgroup::OwnCgroup;

#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    pub cores: f64,
    pub folder: PathBuf,
}

impl Quota {
    /// The tightest first. It fails if the lab's cgroup is out of sight.
    pub fn all() -> Result<Vec<Self>> {
        let is_limitable = |own: &OwnCgroup| own.path != Path::new("/") || !is_outermost();
        let Some(own) = OwnCgroup::of("cpu")?.filter(is_limitable) else {
            return Ok(Vec::new());
        };
        let mut quotas = Vec::from_iter(own.folders()?.iter().filter_map(|it| Self::of(it)));
        quotas.sort_by(|a, b| a.cores.total_cmp(&b.cores));
        Ok(quotas)
    }

    fn of(folder: &Path) -> Option<Self> {
        let files = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"];
        let text = String::from_iter(
            files
                .iter()
                .filter_map(|file| fs::read_to_string(folder.join(file)).ok()),
        );
        // Without a quota the first is `max` or -1.
        let mut numbers = text.split_whitespace().map(str::parse::<u64>);
        let (quota, period) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
        Some(Self {
            cores: quota as f64 / period as f64,
            folder: folder.to_owned(),
        })
    }
}

/// For how long a cgroup's quota has held processes back, summed over the cores.
pub fn throttled(cgroup: &Path) -> Result<Duration> {
    let file = cgroup.join("cpu.stat");
    let text =
        fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
    let time = text.lines().find_map(|line| match line.split_once(' ')? {
        ("throttled_usec", micros) => micros.parse().ok().map(Duration::from_micros),
        ("throttled_time", nanos) => nanos.parse().ok().map(Duration::from_nanos),
        _ => None,
    });
    time.with_context(|| format!("{} does not give the throttled time", file.display()))
}

/// Whether `/` is the machine's root cgroup, which has no quota, and not a container's.
fn is_outermost() -> bool {
    const INITIAL_NAMESPACE: &str = "cgroup:[4026531835]";
    fs::read_link("/proc/self/ns/cgroup").is_ok_and(|name| name == Path::new(INITIAL_NAMESPACE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_versions_of_cgroups_are_read() {
        let read = |files: &[(&str, &str)]| {
            let folder = tempfile::tempdir().unwrap();
            for (name, text) in files {
                fs::write(folder.path().join(name), text).unwrap();
            }
            Quota::of(folder.path()).map(|it| {
                (
                    it.cores,
                    throttled(&it.folder).ok().map(|time| time.as_millis()),
                )
            })
        };
        let period = ("cpu.cfs_period_us", "100000\n");
        let old = [
            ("cpu.cfs_quota_us", "50000\n"),
            period,
            ("cpu.stat", "nr_throttled 2\nthrottled_time 7000000\n"),
        ];
        assert_eq!(read(&old), Some((0.5, Some(7))));
        let new = [
            ("cpu.max", "150000 100000\n"),
            ("cpu.stat", "throttled_usec 9000\n"),
        ];
        assert_eq!(read(&new), Some((1.5, Some(9))));
        assert_eq!(read(&new[..1]), Some((1.5, None)));
        assert_eq!(read(&[("cpu.max", "max 100000\n")]), None);
        assert_eq!(read(&[("cpu.cfs_quota_us", "-1\n"), period]), None);
    }
}
