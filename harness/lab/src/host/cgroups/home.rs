//! Where a lab may make cgroups, and a folder there that is its own.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::geteuid;

use crate::sys::IDS_FOR_SYSTEMD;
use crate::sys::cgroup::OwnCgroup;

const PREFIX: &str = "skewlab-";

/// Under version 2, a cgroup with controllers for its children can hold no process itself.
const LEAF: &str = "harness";

/// How long systemd may take to move the lab, and killed programs to leave their cgroups.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// A lab's cgroup in one hierarchy. It is locked while the lab lives, and removed with it.
pub struct Home {
    pub folder: PathBuf,
    pub is_unified: bool,
    _lock: File,
}

/// The cgroup below which a lab's go, and then the one that this process is in.
pub fn find(controller: &'static str) -> Result<([PathBuf; 2], bool)> {
    let own = OwnCgroup::of(controller)?.context("the kernel has no cgroups")?;
    let folders = own.folders()?;
    let here = folders[0].clone();
    if !own.is_unified {
        return Ok(([here.clone(), here], false));
    }
    let lists = |folder: &Path, file| {
        let listed = fs::read_to_string(folder.join(file)).unwrap_or_default();
        listed.split_whitespace().any(|it| it == controller)
    };
    let Some(ids) = IDS_FOR_SYSTEMD.get() else {
        let mut above = folders.into_iter();
        let parent = above.find(|it| lists(it, "cgroup.subtree_control"));
        return Ok((
            [
                parent.context("no cgroup in sight hands that controller down")?,
                here,
            ],
            true,
        ));
    };
    let scope = match folders.get(1).filter(|_| here.ends_with(LEAF)) {
        Some(scope) => scope.clone(),
        None => ask_systemd(ids)?,
    };
    ensure!(
        lists(&scope, "cgroup.controllers"),
        "systemd does not delegate that controller"
    );
    write(&scope, "cgroup.subtree_control", format!("+{controller}"))?;
    Ok(([scope.clone(), scope.join(LEAF)], true))
}

/// Has systemd move the sandbox into a new scope whose cgroup is ours to divide. systemd removes
/// that once it is empty.
fn ask_systemd(ids: &[String; 2]) -> Result<PathBuf> {
    let unit = format!("{PREFIX}{}.scope", ids[1]);
    let manager = "org.freedesktop.systemd1";
    let called = Command::new("busctl")
        .arg(if geteuid().is_root() {
            "--system"
        } else {
            "--user"
        })
        .args(["call", manager, "/org/freedesktop/systemd1"])
        .args([
            &format!("{manager}.Manager"),
            "StartTransientUnit",
            "ssa(sv)a(sa(sv))",
        ])
        .args([&unit, "fail", "3", "Delegate", "b", "true"])
        .args(["CollectMode", "s", "inactive-or-failed", "PIDs", "au", "2"])
        .args(ids)
        .arg("0")
        .stdin(Stdio::null())
        .output()
        .context("cannot run busctl")?;
    let errors = String::from_utf8_lossy(&called.stderr);
    ensure!(
        called.status.success(),
        "systemd gave no cgroup: {}",
        errors.trim()
    );
    let deadline = Instant::now() + PATIENCE;
    let scope = loop {
        let own = OwnCgroup::of("cpu")?.context("the kernel has no cgroups")?;
        let has_moved = |id| {
            fs::read_to_string(format!("/proc/{id}/cgroup")).is_ok_and(|it| it.contains(&unit))
        };
        if own.path.ends_with(&unit) && has_moved(1) {
            break own.folders()?.remove(0);
        }
        ensure!(Instant::now() < deadline, "systemd did not start {unit}");
        std::thread::sleep(Duration::from_millis(1));
    };
    fs::create_dir(scope.join(LEAF))?;
    for id in [1, std::process::id()] {
        write(&scope.join(LEAF), "cgroup.procs", id)?;
    }
    Ok(scope)
}

pub fn write(cgroup: &Path, file: &str, value: impl ToString) -> Result<()> {
    let (path, value) = (cgroup.join(file), value.to_string());
    fs::write(&path, &value).with_context(|| format!("cannot write {value} to {}", path.display()))
}

impl Home {
    /// It first removes what killed labs have left there.
    pub fn make(parent: &Path, is_unified: bool) -> Result<Self> {
        // No other lab may find the new folder before it is locked.
        let turn = File::open(parent)?;
        turn.lock()?;
        for entry in fs::read_dir(parent)?.flatten() {
            let is_of_lab = entry.file_name().to_string_lossy().starts_with(PREFIX);
            if is_of_lab && File::open(entry.path()).is_ok_and(|it| it.try_lock().is_ok()) {
                // It may be another user's, or its programs may still be dying.
                remove(&entry.path()).ok();
            }
        }
        for number in 1.. {
            let folder = parent.join(format!("{PREFIX}{number}"));
            match fs::create_dir(&folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                made => made.with_context(|| format!("cannot make {}", folder.display()))?,
            }
            let lock = File::open(&folder)?;
            lock.lock()?;
            return Ok(Self {
                folder,
                is_unified,
                _lock: lock,
            });
        }
        bail!("there are too many labs")
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        let deadline = Instant::now() + PATIENCE;
        // What is left then goes with the next lab.
        while remove(&self.folder).is_err_and(|it| it.kind() == ErrorKind::ResourceBusy)
            && Instant::now() < deadline
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

fn remove(cgroup: &Path) -> std::io::Result<()> {
    for entry in fs::read_dir(cgroup)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove(&entry.path())?;
        }
    }
    fs::remove_dir(cgroup)
}
