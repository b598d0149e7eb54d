//! What every trial says of its network.

use crate::results::measure::{Kind, column, derived};

crate::measures! {
    FAULTS: f64 = derived("faults", "");
    /// The faults other than links going down and coming back, which routes go round.
    OUTAGES: f64 = derived("outages", "");
    PACKETS: f64 = derived("link_packets", "").lower("packets on links", Kind::Context);
    BYTES: f64 = derived("link_bytes", "bytes").lower("bytes on links", Kind::Context);
    DROPS: f64 = derived("link_drops", "");
    /// These count a packet once, however long its path.
    WIRE_PACKETS: u64 = column("wire_packets", "").lower("packets sent", Kind::Context);
    WIRE_BYTES: u64 = column("wire_bytes", "bytes").lower("bytes sent", Kind::Context);
    WIRE_PAYLOAD_BYTES: u64 = column("wire_payload_bytes", "bytes").lower("payload bytes", Kind::Context);
    WIRE_RETRANSMITTED_BYTES: u64 = column("wire_retransmitted_bytes", "bytes")
        .lower("retransmitted bytes", Kind::Context);
    WIRE_CONNECTIONS: u64 = column("wire_connections", "").lower("TCP connections", Kind::Context);
}
