//! What the sandbox sees of the file system: the user's own, and a private folder under `/run`.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};

/// A folder in memory that only the sandbox sees.
pub const PRIVATE: &str = "/run/skewlab";

const NONE: Option<&str> = None;

pub fn prepare() -> Result<()> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)
        .context("cannot keep mounts private")?;
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("proc"), "/proc", Some("proc"), flags, NONE).context("cannot mount /proc")?;
    overlay_run().context("cannot make a private folder in /run")?;
    fs::create_dir_all(format!("{PRIVATE}/bin"))?;
    fs::create_dir(format!("{PRIVATE}/sys"))?;
    replace("hosts", "")?;
    if let Ok(services) = fs::read_to_string("/etc/nsswitch.conf") {
        // A resolver outside the sandbox knows nothing of the lab's names.
        let others = services.lines().filter(|line| !line.starts_with("hosts:"));
        let lines: Vec<_> = others.chain(["hosts: files\n"]).collect();
        replace("nsswitch.conf", &lines.join("\n"))?;
    }
    Ok(())
}

/// An ordinary user cannot add a folder to `/run`, so this mounts a new one with the old entries.
fn overlay_run() -> Result<()> {
    let old = File::open("/run")?;
    mount(
        Some("tmpfs"),
        "/run",
        Some("tmpfs"),
        MsFlags::MS_NOSUID,
        Some("mode=755"),
    )?;
    for entry in fs::read_dir(format!("/proc/self/fd/{}", old.as_raw_fd()))? {
        let entry = entry?;
        // nscd would answer for host names from the machine's own /etc/hosts.
        if entry.file_name() == "nscd" || entry.file_name() == "skewlab" {
            continue;
        }
        let carried = carry_over(&entry, &Path::new("/run").join(entry.file_name()));
        // Services make and remove entries at any time.
        if entry.path().exists() {
            carried?;
        }
    }
    Ok(())
}

fn carry_over(entry: &fs::DirEntry, new: &Path) -> Result<()> {
    let kind = entry.file_type()?;
    if kind.is_symlink() {
        return Ok(std::os::unix::fs::symlink(
            fs::read_link(entry.path())?,
            new,
        )?);
    }
    if kind.is_dir() {
        fs::create_dir(new)?;
    } else {
        File::create(new)?;
    }
    bind(&entry.path(), new)
}

/// Shows a private file in place of the one of that name in `/etc`.
fn replace(name: &str, content: &str) -> Result<()> {
    let private = PathBuf::from(PRIVATE).join(name);
    fs::write(&private, content)?;
    bind(&private, &Path::new("/etc").join(name))
}

fn bind(source: &Path, target: &Path) -> Result<()> {
    mount(
        Some(source),
        target,
        NONE,
        MsFlags::MS_BIND | MsFlags::MS_REC,
        NONE,
    )
    .with_context(|| format!("cannot mount over {}", target.display()))
}
