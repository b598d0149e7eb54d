//! The kernel settings of a namespace. A new one copies many from the machine, so all that matter
//! are set here, before it has any link.

use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};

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
    set(
        "ipv4/ip_forward",
        if role == Role::Router { "1" } else { "0" },
    )?;
    for scope in ["all", "default"] {
        // The two directions between a pair of hosts may take different paths.
        set(&format!("ipv4/conf/{scope}/rp_filter"), "0")?;
        if role == Role::Router {
            set(&format!("ipv4/conf/{scope}/send_redirects"), "0")?;
        }
    }
    set("ipv4/ip_default_ttl", "255")?;
    // Otherwise traceroute shows gaps.
    set("ipv4/icmp_ratemask", "0")?;
    set("ipv4/tcp_rmem", &format!("4096 131072 {TCP_BUFFER_BYTES}"))?;
    set("ipv4/tcp_wmem", &format!("4096 16384 {TCP_BUFFER_BYTES}"))?;
    let restarts = if tcp.slow_start_after_idle { "1" } else { "0" };
    set("ipv4/tcp_slow_start_after_idle", restarts)?;
    match &tcp.congestion_control {
        Some(name) => set("ipv4/tcp_congestion_control", name).with_context(|| {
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
    match write("ipv6/conf/default/disable_ipv6", "1") {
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

fn set(name: &str, value: &str) -> Result<()> {
    write(name, value).with_context(|| format!("cannot set net/{name}"))
}

fn write(name: &str, value: &str) -> std::io::Result<()> {
    let mut file = OpenOptions::new()
        .write(true)
        .open(format!("/proc/sys/net/{name}"))?;
    file.write_all(value.as_bytes())
}
