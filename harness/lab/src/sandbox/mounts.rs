//! What the sandbox sees of the file system: the user's own, and a private folder under `/run`.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use nix::sys::statvfs::{FsFlags, statvfs};

use crate::resolver;

/// A folder in memory that only the sandbox sees.
pub const PRIVATE: &str = "/run/skewlab";

/// The sandbox's own pseudo-terminals.
pub const TERMINALS: &str = "/run/skewlab/pts";

const NONE: Option<&str> = None;

/// Shows only the sandbox's processes.
pub fn mount_proc() -> Result<()> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)
        .context("cannot keep mounts private")?;
    mount_anew("proc", "/proc", "/proc".as_ref(), MsFlags::empty())
}

/// Has the kernel forget the names that have been looked up in the sandbox's `/proc`. It keeps each
/// namespace's settings under the same names, and searches them all for the next one.
pub fn forget_proc() {
    let flags = MsFlags::MS_REMOUNT | MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    // Where that is refused, a large lab only takes longer to build.
    mount(NONE, "/proc", NONE, flags, NONE).ok();
}

pub fn prepare() -> Result<()> {
    overlay_run().context("cannot make a private folder in /run")?;
    for folder in [
        PRIVATE,
        TERMINALS,
        &format!("{PRIVATE}/bin"),
        &format!("{PRIVATE}/sys"),
    ] {
        fs::create_dir(folder)?;
        // Whatever the user's umask, a program that drops its privileges must find its way.
        fs::set_permissions(folder, PermissionsExt::from_mode(0o755))?;
    }
    let (flags, modes) = (
        MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC,
        "mode=666,ptmxmode=600",
    );
    mount(
        Some("devpts"),
        TERMINALS,
        Some("devpts"),
        flags,
        Some(modes),
    )
    .context("cannot mount the lab's terminals")?;
    replace("hosts", "")?;
    // A file that the machine lacks cannot be added without changing the machine.
    if Path::new("/etc/resolv.conf").exists() {
        replace("resolv.conf", &resolver::configuration())?;
    }
    if let Some(services) = name_services("files") {
        replace("nsswitch.conf", &services)?;
    }
    Ok(())
}

/// The text of `/etc/nsswitch.conf` with only these sources of host names. A service outside the
/// sandbox knows nothing of the lab's names.
pub fn name_services(sources: &str) -> Option<String> {
    let services = fs::read_to_string("/etc/nsswitch.conf").ok()?;
    let others = services.lines().filter(|line| !line.starts_with("hosts:"));
    let own = format!("hosts: {sources}\n");
    Some(Vec::from_iter(others.chain([own.as_str()])).join("\n"))
}

/// An ordinary user cannot add a folder to `/run`, so this mounts a new one with the old entries.
fn overlay_run() -> Result<()> {
    let old = File::open("/run")?;
    mount_memory("/run", "mode=755")?;
    for entry in fs::read_dir(path_to(&old))? {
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
    write_public(&private, content)?;
    bind(&private, &Path::new("/etc").join(name))
}

/// Writes a file that every user of the lab may read.
pub fn write_public(path: &Path, content: &str) -> Result<()> {
    fs::write(path, content)?;
    Ok(fs::set_permissions(path, PermissionsExt::from_mode(0o644))?)
}

/// A path to an open folder, which still leads there once something is mounted over it.
pub fn path_to(folder: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", folder.as_raw_fd()).into()
}

pub fn mount_memory(target: &str, options: &str) -> Result<()> {
    mount(
        Some("tmpfs"),
        target,
        Some("tmpfs"),
        MsFlags::MS_NOSUID,
        Some(options),
    )
    .with_context(|| format!("cannot mount over {target}"))
}

/// Mounts another instance of the kernel's file system that the machine has at `original`. A user
/// namespace may do that only if it keeps the original's treatment of access times.
pub fn mount_anew(kind: &str, original: &str, target: &Path, mut flags: MsFlags) -> Result<()> {
    let has = statvfs(original)?.flags();
    flags |= MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    flags.set(MsFlags::MS_NOATIME, has.contains(FsFlags::ST_NOATIME));
    flags.set(MsFlags::MS_NODIRATIME, has.contains(FsFlags::ST_NODIRATIME));
    flags.set(
        MsFlags::MS_STRICTATIME,
        !has.intersects(FsFlags::ST_NOATIME | FsFlags::ST_RELATIME),
    );
    mount(Some(kind), target, Some(kind), flags, NONE)
        .with_context(|| format!("cannot mount {original}"))
}

pub fn bind(source: &Path, target: &Path) -> Result<()> {
    mount(
        Some(source),
        target,
        NONE,
        MsFlags::MS_BIND | MsFlags::MS_REC,
        NONE,
    )
    .with_context(|| format!("cannot mount over {}", target.display()))
}
