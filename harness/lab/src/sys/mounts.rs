//! What the sandbox sees of the file system: the user's own, and a private folder under `/run`.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use nix::sys::statvfs::{FsFlags, statvfs};
use rustix::fs::{Mode, OFlags};

/// A folder in memory that only the sandbox sees.
pub const PRIVATE: &str = "/run/skewlab";

/// The sandbox's own pseudo-terminals.
pub const TERMINALS: &str = "/run/skewlab/pts";

const NONE: Option<&str> = None;

/// Shows only the sandbox's processes.
pub fn mount_proc() -> Result<()> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)
        .context("cannot keep mounts private")?;
    let machines = File::open("/proc")?;
    mount_anew("proc", "/proc", "/proc".as_ref(), MsFlags::empty())?;
    // Some kernels let nobody change a setting through a /proc that was mounted where root has no
    // id. The machine's serves as well, since any /proc shows the settings of the caller's network.
    let mut to_write = File::options();
    let setting = to_write.write(true).open("/proc/sys/net/ipv4/ip_forward");
    if setting.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
        let machines = path_to(&machines);
        // A lab inside this one needs a /proc of which no part is covered. It may be out of sight.
        mount_anew("proc", "/proc", &machines.join("fs"), MsFlags::empty())?;
        bind(&machines.join("sys"), "/proc/sys".as_ref())?;
    }
    Ok(())
}

/// Has the kernel forget the names that have been looked up in the sandbox's `/proc`. It keeps each
/// namespace's settings under the same names, and searches them all for the next one.
pub fn forget_proc() {
    let flags = MsFlags::MS_REMOUNT | MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    // Where that is refused, a large lab only takes longer to build.
    mount(NONE, "/proc", NONE, flags, NONE).ok();
}

pub fn prepare() -> Result<()> {
    // nscd would answer for host names from the machine's own /etc/hosts.
    shadow("/run".as_ref(), &["nscd", "skewlab"])?;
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
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC;
    let modes = Some("mode=666,ptmxmode=600");
    mount_kind("devpts", TERMINALS.as_ref(), flags, modes)
        .context("cannot mount the lab's terminals")
}

/// Mounts a folder in memory that has the same entries as `folder`, so that the sandbox can add to
/// it without changing the machine.
pub fn shadow(folder: &Path, left_out: &[&str]) -> Result<()> {
    let old = File::open(folder)?;
    mount_memory(folder, "mode=755")?;
    for entry in fs::read_dir(path_to(&old))? {
        let entry = entry?;
        if left_out.iter().any(|&name| entry.file_name() == name) {
            continue;
        }
        let new = folder.join(entry.file_name());
        let carried = carry_over(&entry.path(), &new);
        // Services make and remove entries at any time.
        if entry.path().exists() {
            carried.with_context(|| format!("cannot show {} in the lab", new.display()))?;
        }
    }
    Ok(())
}

fn carry_over(old: &Path, new: &Path) -> Result<()> {
    let found = fs::symlink_metadata(old)?;
    if found.is_symlink() {
        return Ok(std::os::unix::fs::symlink(fs::read_link(old)?, new)?);
    }
    if found.is_dir() {
        fs::create_dir(new)?;
    } else if found.is_file() && found.nlink() == 0 {
        // A mount whose source has been deleted cannot be mounted again.
        return Ok(fs::copy(old, new).map(drop)?);
    } else {
        File::create(new)?;
    }
    bind(old, new)
}

/// A handle on a folder or a socket that needs no right to read it.
pub fn handle_on(path: impl rustix::path::Arg) -> std::io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?)
}

/// A path to an open file or folder, which still leads there once something is mounted over it.
pub fn path_to(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

pub fn mount_memory(target: &Path, options: &str) -> Result<()> {
    mount_kind("tmpfs", target, MsFlags::MS_NOSUID, Some(options))
        .with_context(|| format!("cannot mount over {}", target.display()))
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
    mount_kind(kind, target, flags, NONE).with_context(|| format!("cannot mount {original}"))
}

/// Mounts a file system that has no device, and so is named after its kind.
pub fn mount_kind(kind: &str, at: &Path, flags: MsFlags, options: Option<&str>) -> nix::Result<()> {
    mount(Some(kind), at, Some(kind), flags, options)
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
