//! Readiness by port. It asks the kernel, because a trial connection would disturb the server.

use std::fs;

const TCP_LISTENING: &str = "0A";
const UDP_UNCONNECTED: &str = "07";

/// Whether a socket of this thread's network waits for peers on the port.
pub fn is_bound(port: u16) -> bool {
    let suffix = format!(":{port:04X}");
    let tables = [
        ("tcp", TCP_LISTENING),
        ("tcp6", TCP_LISTENING),
        ("udp", UDP_UNCONNECTED),
        ("udp6", UDP_UNCONNECTED),
    ];
    tables.into_iter().any(|(table, waiting)| {
        // A kernel without IPv6 lacks two of the tables.
        let sockets = fs::read_to_string(format!("/proc/thread-self/net/{table}")).unwrap_or_default();
        sockets.lines().any(|socket| {
            let fields: Vec<_> = socket.split_whitespace().take(4).collect();
            matches!(fields[..], [_, local, _, state] if local.ends_with(&suffix) && state == waiting)
        })
    })
}
