//! An IP address in a router's state.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// No packet can be sent to this one.
const ESCAPE: Ipv4Addr = Ipv4Addr::new(0, 0, 0, 6);

/// Stored views hold an IPv4 address as its four bytes, with no tag. So one of IPv6 is written as
/// `ESCAPE` and then its sixteen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address(pub IpAddr);

impl<T: Into<IpAddr>> From<T> for Address {
    fn from(address: T) -> Self {
        Self(address.into())
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            IpAddr::V4(ESCAPE) => (ESCAPE, ESCAPE.to_ipv6_mapped()).serialize(serializer),
            IpAddr::V4(address) => (address,).serialize(serializer),
            IpAddr::V6(address) => (ESCAPE, address).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_tuple(2, Parts)
    }
}

struct Parts;

impl<'de> Visitor<'de> for Parts {
    type Value = Address;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an IP address")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Address, A::Error> {
        let missing = |count| A::Error::invalid_length(count, &Self);
        let first: Ipv4Addr = parts.next_element()?.ok_or_else(|| missing(0))?;
        if first != ESCAPE {
            return Ok(first.into());
        }
        Ok(
            match parts
                .next_element::<Ipv6Addr>()?
                .ok_or_else(|| missing(1))?
            {
                address if address == ESCAPE.to_ipv6_mapped() => ESCAPE.into(),
                address => address.into(),
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::encoded::Encoded;
    use crate::protocol::report::{Protocols, Route, Tables};

    fn protocols(routes: &[(&str, u8)], gateway: &str) -> Encoded<Protocols> {
        let parse = |text: &str| Address(text.parse().unwrap());
        let route = |&(destination, prefix): &(&str, u8)| Route {
            destination: parse(destination),
            prefix,
            gateway: Some(parse(gateway)),
            interface: 100,
        };
        Encoded::new(&Protocols::from(&Tables {
            routes: routes.iter().map(route).collect(),
            sockets: Vec::new(),
        }))
    }

    #[test]
    fn routes_of_ipv4_keep_the_bytes_that_stored_views_have() {
        let encoded = protocols(&[("10.0.0.4", 31), ("10.0.0.8", 31)], "10.0.0.2");
        let stored = [1, 1, 10, 0, 0, 2, 100, 31, 2, 0x84, 0x80, 0x80, 0x50, 4, 0];
        assert_eq!(encoded.bytes(), stored);
    }

    #[test]
    fn routes_of_either_version_read_back() {
        for (to, gateway) in [
            ("::", "fe80::1"),
            ("fd00::8", "fd00::1"),
            ("10.0.0.0", "0.0.0.6"),
        ] {
            let hop = &protocols(&[(to, 8)], gateway).decode().unwrap().forwarding[0];
            let found = Vec::from_iter(hop.destinations());
            assert_eq!(found, [(to.parse().unwrap(), 8)]);
            assert_eq!(hop.gateway, Some(Address(gateway.parse().unwrap())));
        }
    }
}
