//! Waits until the wire has seen the packets that were sent before now.
//!
//! A veth pair leaves each packet in the backlog of a core, which may get to it only after `send` has
//! returned. A change of the links could overtake it there. A backlog keeps its order, so a datagram
//! that has passed through the same one shows that all earlier packets have too.

use std::net::{Ipv4Addr, UdpSocket};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::socket::{setsockopt, sockopt};

use crate::shaper::in_order::Steering;
use crate::sys::interface::Interface;
use crate::sys::netlink::Netlink;
use crate::sys::wire_ends::WIRE_MTU;

/// The loopback interface is not steered as the links are, so the datagrams need one of their own.
const NAME: &str = "fence";

/// Every interface is a member of this group.
const ALL_HOSTS: Ipv4Addr = Ipv4Addr::new(224, 0, 0, 1);

/// A full backlog drops the datagram, so it is sent again after this time.
const PATIENCE: Duration = Duration::from_millis(10);
const MOST_TRIES: usize = 2_000;

pub struct Fence {
    socket: UdpSocket,
    passes: u64,
}

impl Fence {
    /// Opens one in the calling thread's namespace, which is that of `netlink`.
    pub fn open(netlink: &mut Netlink, steering: Option<&Steering>) -> Result<Self> {
        // The kernel picks the indexes, since it may have put tunnel devices at the first ones.
        let end = |name: &str| Interface::end(0, name.into(), WIRE_MTU);
        netlink.execute([end(NAME).up(true).create_veth(end("unused"))])?;
        steering.iter().try_for_each(|it| it.apply(NAME))?;
        let socket = UdpSocket::bind((ALL_HOSTS, 0))?;
        setsockopt(&socket, sockopt::BindToDevice, &NAME.into())?;
        // The datagrams do not leave. The kernel only hands the interface a copy, as if it had arrived.
        socket.set_multicast_ttl_v4(0)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(Self { socket, passes: 0 })
    }

    pub fn pass(&mut self) -> Result<()> {
        self.passes += 1;
        let (sent, mut received) = (self.passes.to_ne_bytes(), [0; 8]);
        for _ in 0..MOST_TRIES {
            (self.socket.send_to(&sent, self.socket.local_addr()?))
                .context("cannot wait for the packets that were sent before a change")?;
            while self.socket.recv(&mut received).is_ok() {
                if received == sent {
                    return Ok(());
                }
            }
        }
        bail!("the machine is too busy to take packets onto the links")
    }
}
