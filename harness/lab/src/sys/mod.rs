//! Thin wrappers of Linux: netlink, namespaces, interfaces, packet sockets, mounts, clocks and priorities.

pub mod cgroup;
pub mod connections;
pub mod fork;
pub mod interface;
pub mod ipc;
pub mod limits;
pub mod moment;
pub mod mounts;
pub mod namespace;
pub mod netlink;
pub mod notifications;
pub mod offload;
pub mod packet;
pub mod priority;
pub mod proc;
pub mod tc;
pub mod wall_clock;
pub mod wire_ends;

use std::sync::atomic::AtomicBool;
use std::sync::{LazyLock, OnceLock};

use procfs::KernelVersion;

/// Whether this process has entered the sandbox.
pub static IN_SANDBOX: AtomicBool = AtomicBool::new(false);

/// The ids that the sandbox's PID 1 and this process have for systemd, if that runs outside.
pub static IDS_FOR_SYSTEMD: OnceLock<[String; 2]> = OnceLock::new();

/// Whether the running kernel is older than this release.
pub fn is_before_linux(major: u8, minor: u8) -> bool {
    static RUNNING: LazyLock<Option<KernelVersion>> = LazyLock::new(|| {
        let system = nix::sys::utsname::uname().ok()?;
        system.release().to_str()?.parse().ok()
    });
    RUNNING.is_some_and(|running| running < KernelVersion::new(major, minor, 0))
}
