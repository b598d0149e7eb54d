//! Makes the calling thread's network namespace forget its connections.

use anyhow::{Context, Result};
use nix::errno::Errno;
use rtnetlink::packet_core::{NLM_F_ACK, NLM_F_DUMP};
use rtnetlink::sys::protocols::{NETLINK_NETFILTER, NETLINK_SOCK_DIAG};

use super::netlink::Netlink;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const SOCK_DESTROY: u16 = 21;
const CONNTRACK_DELETE: u16 = 1 << 8 | 2;

/// Where a `struct inet_diag_msg` has the socket's timer and its identity.
const TIMER: usize = 2;
const IDENTITY: std::ops::Range<usize> = 4..52;
const TIME_WAIT_TIMER: u8 = 3;

/// Closes every TCP socket, and empties the table of NAT and of stateful firewalls. It sends resets,
/// so the links must be silent meanwhile.
pub fn forget() -> Result<()> {
    let mut netlink = Netlink::open_for(NETLINK_SOCK_DIAG)?;
    for family in [libc::AF_INET, libc::AF_INET6] {
        // A `struct inet_diag_req_v2` for every state.
        let start = [
            family as u8,
            libc::IPPROTO_TCP as u8,
            0,
            0,
            255,
            255,
            255,
            255,
        ];
        let request = |identity: &[u8]| [&start, identity].concat();
        let (mut sockets, all) = (Vec::new(), request(&[0; 48]));
        let listing = (
            "list the sockets (the kernel needs tcp_diag)",
            SOCK_DIAG_BY_FAMILY,
            NLM_F_DUMP,
        );
        netlink.send_raw(listing, &all, &[], |found| sockets.push(found.to_vec()))?;
        for socket in sockets {
            // An older kernel cannot end a TIME_WAIT, which has no connection behind it anyway.
            let excuses = [Errno::ENOENT, Errno::ESTALE, Errno::EOPNOTSUPP];
            let excuses = &excuses[..2 + usize::from(socket[TIMER] == TIME_WAIT_TIMER)];
            let purpose = "close a socket (the kernel needs CONFIG_INET_DIAG_DESTROY)";
            let identity = socket.get(IDENTITY).context("a socket has no identity")?;
            netlink.send_raw(
                (purpose, SOCK_DESTROY, NLM_F_ACK),
                &request(identity),
                excuses,
                |_| {},
            )?;
        }
    }
    // Asking without need would load the kernel's modules for it.
    let tracked = std::fs::read_to_string("/proc/sys/net/netfilter/nf_conntrack_count");
    if tracked.is_ok_and(|count| count.trim() != "0") {
        let flush = (
            "forget the tracked connections",
            CONNTRACK_DELETE,
            NLM_F_ACK,
        );
        Netlink::open_for(NETLINK_NETFILTER)?.send_raw(flush, &[0; 4], &[], |_| {})?;
    }
    Ok(())
}
