//! The filters that pass packets from one of the wire's interfaces to the next, or drop them.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use rtnetlink::packet_route::RouteNetlinkMessage as Message;
use rtnetlink::packet_route::tc::{
    TcAction, TcActionAttribute, TcActionMirror, TcActionMirrorOption, TcActionOption,
    TcActionType, TcAttribute, TcFilterU32, TcFilterU32Option, TcMessage, TcMirror,
    TcMirrorActionType, TcOption, TcU32Key, TcU32Selector, TcU32SelectorFlags,
};

use super::qdisc::Place;
use crate::lab::interface::LOOPBACK;
use crate::lab::netlink::{CREATE, EXISTING, Request};
use crate::plan::addresses::Prefix;

/// The filters of an interface, in the order in which they are tried.
#[derive(Clone, Copy)]
pub enum Rank {
    /// New blocks go in beside the old ones, which are then removed, so that no packet slips by.
    Block = 1,
    OtherBlock,
    ToBuffer,
    ToExit,
}

pub fn redirect(interface: u32, rank: Rank, to: u32) -> Request {
    let action = mirror(to, TcMirrorActionType::EgressRedir, TcActionType::Stolen);
    filter(interface, rank, vec![TcU32Key::default()], action)
}

/// Drops the packets from `source` to any of `barred`. The ingress qdisc counts them.
pub fn block(
    interface: u32,
    rank: Rank,
    source: Ipv4Addr,
    barred: &BTreeSet<Ipv4Addr>,
) -> impl Iterator<Item = Request> + use<> {
    let key = |offset, prefix: Prefix| {
        let mut key = TcU32Key::default();
        key.off = offset;
        key.mask = prefix.mask();
        key.val = prefix.first.to_bits();
        key
    };
    let source = Prefix {
        first: source,
        length: 32,
    };
    cover(barred).into_iter().map(move |prefix| {
        // Mirroring to where nobody listens drops a packet without one more kernel module.
        let action = mirror(
            LOOPBACK,
            TcMirrorActionType::IngressMirror,
            TcActionType::Shot,
        );
        filter(
            interface,
            rank,
            vec![key(12, source), key(16, prefix)],
            action,
        )
    })
}

pub fn remove(interface: u32, rank: Rank) -> Request {
    Request {
        purpose: "remove a filter",
        flags: EXISTING,
        message: Message::DelTrafficFilter(message(interface, rank)),
    }
}

/// Prefixes that hold exactly these addresses.
fn cover(addresses: &BTreeSet<Ipv4Addr>) -> Vec<Prefix> {
    let mut prefixes: Vec<Prefix> = Vec::new();
    for &first in addresses {
        let mut new = Prefix { first, length: 32 };
        while let Some(lower_half) = prefixes.pop_if(|last| {
            let both = Prefix {
                length: last.length - 1,
                ..*last
            };
            last.length == new.length && both.contains(new.first)
        }) {
            new = Prefix {
                length: new.length - 1,
                ..lower_half
            };
        }
        prefixes.push(new);
    }
    prefixes
}

fn mirror(to: u32, how: TcMirrorActionType, then: TcActionType) -> TcAction {
    let mut mirror = TcMirror::default();
    mirror.ifindex = to;
    mirror.eaction = how;
    mirror.generic.action = then;
    let mut action = TcAction::default();
    action.attributes = vec![
        TcActionAttribute::Kind(TcActionMirror::KIND.into()),
        TcActionAttribute::Options(vec![TcActionOption::Mirror(TcActionMirrorOption::Parms(
            mirror,
        ))]),
    ];
    action
}

fn filter(interface: u32, rank: Rank, keys: Vec<TcU32Key>, action: TcAction) -> Request {
    let mut selector = TcU32Selector::default();
    selector.flags = TcU32SelectorFlags::Terminal;
    selector.nkeys = keys.len() as u8;
    selector.keys = keys;
    let mut message = message(interface, rank);
    message.attributes = vec![
        TcAttribute::Kind(TcFilterU32::KIND.into()),
        TcAttribute::Options(vec![
            TcOption::U32(TcFilterU32Option::Selector(selector)),
            TcOption::U32(TcFilterU32Option::Action(vec![action])),
        ]),
    ];
    Request {
        purpose: "add a filter (the kernel needs cls_u32 and act_mirred)",
        flags: CREATE,
        message: Message::NewTrafficFilter(message),
    }
}

fn message(interface: u32, rank: Rank) -> TcMessage {
    let protocol = match rank {
        Rank::Block | Rank::OtherBlock => libc::ETH_P_IP,
        Rank::ToBuffer | Rank::ToExit => libc::ETH_P_ALL,
    };
    let mut message = TcMessage::with_index(interface as i32);
    message.header.parent = Place::Ingress.handle();
    message.header.info = (rank as u32) << 16 | u32::from((protocol as u16).to_be());
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_of_addresses_is_covered_by_aligned_prefixes_and_no_more() {
        let addresses = (3..=8).map(|last| Ipv4Addr::new(10, 0, 0, last)).collect();
        let prefixes: Vec<_> = cover(&addresses).iter().map(Prefix::to_string).collect();
        assert_eq!(prefixes, ["10.0.0.3/32", "10.0.0.4/30", "10.0.0.8/32"]);
    }
}
