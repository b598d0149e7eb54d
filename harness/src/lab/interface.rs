//! Making, changing and reading network interfaces.

use std::collections::HashMap;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rtnetlink::packet_route::RouteNetlinkMessage as Message;
use rtnetlink::packet_route::link::{
    InfoBridge, InfoBridgePort, InfoData, InfoKind, InfoPortData, InfoPortKind, InfoVeth,
    LinkAttribute, LinkFlags, LinkInfo, LinkMessage,
};

use super::namespace::Namespace;
use super::netlink::{CREATE, EXISTING, Netlink, Request, attribute, u32_at, u64_at};
use crate::plan::network::HostId;

pub const LOOPBACK: u32 = 1;
pub const BRIDGE: u32 = 99;

/// The kernel may put off noticing a carrier for a second, and longer when it is busy.
const CARRIER_TIMEOUT: Duration = Duration::from_secs(20);

/// An interface to be made or changed.
pub struct Interface(LinkMessage);

/// What the kernel says of an interface.
#[derive(Clone, Copy, Debug, Default)]
pub struct Status {
    pub running: bool,
    pub received: u64,
    pub receive_drops: u64,
    pub transmit_drops: u64,
}

/// All of a host's interfaces share this address.
pub fn mac(host: HostId) -> Vec<u8> {
    [&[0x02, 0x00][..], &(host.0 as u32 + 1).to_be_bytes()].concat()
}

impl Interface {
    pub fn at(index: u32) -> Self {
        let mut message = LinkMessage::default();
        message.header.index = index;
        Self(message)
    }

    /// One end of a veth pair.
    pub fn end(index: u32, name: String, mtu: u32) -> Self {
        Self::at(index)
            .with(LinkAttribute::IfName(name))
            .with(LinkAttribute::NumTxQueues(1))
            .with(LinkAttribute::NumRxQueues(1))
            .mtu(mtu)
    }

    pub fn inside(self, host: HostId, namespace: &Namespace) -> Self {
        self.with(LinkAttribute::NetNsFd(namespace.file().as_raw_fd()))
            .with(LinkAttribute::Address(mac(host)))
    }

    pub fn mtu(self, mtu: u32) -> Self {
        self.with(LinkAttribute::Mtu(mtu))
    }

    pub fn alias(self, alias: &str) -> Self {
        self.with(LinkAttribute::IfAlias(alias.to_owned()))
    }

    pub fn up(mut self, up: bool) -> Self {
        self.0.header.flags.set(LinkFlags::Up, up);
        self.0.header.change_mask = LinkFlags::Up;
        self
    }

    pub fn on_bridge(self) -> Self {
        self.with(LinkAttribute::Controller(BRIDGE))
    }

    /// A port that sends a frame for one host only where the bridge was told to.
    pub fn port(self, floods: bool) -> Self {
        self.with(LinkAttribute::LinkInfo(vec![
            LinkInfo::PortKind(InfoPortKind::Bridge),
            LinkInfo::PortData(InfoPortData::BridgePort(vec![
                InfoBridgePort::Learning(false),
                InfoBridgePort::UnicastFlood(false),
                InfoBridgePort::MulticastFlood(floods),
                InfoBridgePort::BroadcastFlood(floods),
            ])),
        ]))
    }

    pub fn change(self) -> Request {
        Request {
            purpose: "change an interface",
            flags: EXISTING,
            message: Message::NewLink(self.0),
        }
    }

    pub fn create_veth(self, peer: Self) -> Request {
        let data = InfoData::Veth(InfoVeth::Peer(peer.0));
        self.create(
            InfoKind::Veth,
            data,
            "make a veth pair (the kernel needs CONFIG_VETH)",
        )
    }

    pub fn create_bridge() -> Request {
        // A bridge that snoops would send IGMP reports of its own.
        let data = InfoData::Bridge(vec![InfoBridge::MulticastSnooping(false)]);
        Self::at(BRIDGE)
            .with(LinkAttribute::IfName("br0".into()))
            .up(true)
            .create(
                InfoKind::Bridge,
                data,
                "make a switch (the kernel needs CONFIG_BRIDGE)",
            )
    }

    fn create(self, kind: InfoKind, data: InfoData, purpose: &'static str) -> Request {
        let info = vec![LinkInfo::Kind(kind), LinkInfo::Data(data)];
        Request {
            purpose,
            flags: CREATE,
            message: Message::NewLink(self.with(LinkAttribute::LinkInfo(info)).0),
        }
    }

    fn with(mut self, attribute: LinkAttribute) -> Self {
        self.0.attributes.push(attribute);
        self
    }
}

impl Status {
    pub fn of(netlink: &mut Netlink, index: u32) -> Result<Self> {
        let mut status = Self::default();
        let request = Message::GetLink(Interface::at(index).0);
        netlink.get(request, |reply| status = Self::parse(reply))?;
        Ok(status)
    }

    pub fn of_all(netlink: &mut Netlink) -> Result<HashMap<u32, Self>> {
        let mut all = HashMap::new();
        netlink.dump(Message::GetLink(LinkMessage::default()), |reply| {
            all.insert(u32_at(reply, 4), Self::parse(reply));
        })?;
        Ok(all)
    }

    /// Reads a `struct ifinfomsg` and the `struct rtnl_link_stats64` that follows it.
    fn parse(reply: &[u8]) -> Self {
        let counters = attribute(reply, 16, libc::IFLA_STATS64).unwrap_or_default();
        Self {
            // The flag IFF_RUNNING will not do: it is also set while the state is still unknown.
            running: attribute(reply, 16, libc::IFLA_OPERSTATE) == Some(&[libc::IF_OPER_UP as u8]),
            received: u64_at(counters, 0),
            receive_drops: u64_at(counters, 6 * 8),
            transmit_drops: u64_at(counters, 7 * 8),
        }
    }
}

/// Waits until the kernel has acted on the interfaces' carriers. Until then they drop packets.
pub fn await_running(netlink: &mut Netlink, indexes: impl IntoIterator<Item = u32>) -> Result<()> {
    let deadline = Instant::now() + CARRIER_TIMEOUT;
    for index in indexes {
        while !Status::of(netlink, index)?.running {
            ensure!(Instant::now() < deadline, "a link did not come up");
            std::thread::sleep(Duration::from_micros(200));
        }
    }
    Ok(())
}
