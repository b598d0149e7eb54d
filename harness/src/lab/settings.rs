//! The kernel settings of a namespace. A new one copies many from the machine, so all that matter
//! are set here, before it has any link.

use std::fs::{self, File};
use std::io::ErrorKind;

use anyhow::{Context, Result};
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

use crate::plan::network::Role;
use crate::plan::tcp::Tcp;

/// The most that a TCP socket's buffers grow to. It fills 1 Gbit/s over a round trip of 500 ms.
pub const TCP_BUFFER_BYTES: u64 = 128 << 20;

/// Applies to the calling thread's namespace.
pub fn apply_to_host(role: Role, tcp: &Tcp) -> Result<()> {
    silence_ipv6()?;
    if role == Role::Switch {
        return Ok(());
    }
    // Finding this folder takes time in proportion to the number of namespaces, so it is done once.
    let folder = File::open("/proc/sys/net/ipv4")?;
    let set = |name: &str, value: &str| {
        let file = openat(
            &folder,
            name,
            OFlag::O_WRONLY | OFlag::O_CLOEXEC,
            Mode::empty(),
        );
        file.and_then(|file| nix::unistd::write(file, value.as_bytes()))
            .map(drop)
            .with_context(|| format!("cannot set net/ipv4/{name}"))
    };
    set("ip_forward", if role == Role::Router { "1" } else { "0" })?;
    for scope in ["all", "default"] {
        // The two directions between a pair of hosts may take different paths.
        set(&format!("conf/{scope}/rp_filter"), "0")?;
        if role == Role::Router {
            set(&format!("conf/{scope}/send_redirects"), "0")?;
        }
    }
    set("ip_default_ttl", "255")?;
    // Otherwise traceroute shows gaps.
    set("icmp_ratemask", "0")?;
    set("tcp_rmem", &format!("4096 131072 {TCP_BUFFER_BYTES}"))?;
    set("tcp_wmem", &format!("4096 16384 {TCP_BUFFER_BYTES}"))?;
    let restarts = if tcp.slow_start_after_idle { "1" } else { "0" };
    set("tcp_slow_start_after_idle", restarts)?;
    match &tcp.congestion_control {
        Some(name) => set("tcp_congestion_control", name).with_context(|| {
            let allowed = get("ipv4/tcp_allowed_congestion_control").unwrap_or_default();
            format!(
                "this machine does not allow the congestion control {name:?}, only: {allowed}. An \
                 administrator can add it to net.ipv4.tcp_allowed_congestion_control"
            )
        }),
        None => Ok(()),
    }
}

/// Keeps new interfaces from announcing themselves. The loopback keeps `::1`.
pub fn silence_ipv6() -> Result<()> {
    match fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1") {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        written => written.context("cannot switch IPv6 off"),
    }
}

pub fn get(name: &str) -> Result<String> {
    let value = fs::read_to_string(format!("/proc/sys/net/{name}"));
    Ok(value
        .with_context(|| format!("cannot read net/{name}"))?
        .trim()
        .to_owned())
}
