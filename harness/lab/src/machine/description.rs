//! What a result must record of the machine.

use std::os::unix::net::UnixDatagram;

use nix::sys::socket::{getsockopt, setsockopt, sockopt};
use serde::{Deserialize, Serialize};
use skewlab_net::network::Role;
use skewlab_net::tcp::Tcp;

use crate::choice::ShaperChoice;
use crate::error::Result;
use crate::limits::name_limit;
use crate::namespace::Namespace;
use crate::shaping::Shaper;
use crate::{monitor, settings};

/// The conditions under which labs run here.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    /// The kernel's release.
    pub kernel: String,
    /// How many cores a lab may use.
    pub cores: usize,
    /// What the choice of a shaper came to.
    pub shaper: Shaper,
    /// Whether the seed decides loss, jitter and the like. netem takes one from Linux 6.6.
    pub seeded: bool,
    /// The hosts' TCP congestion control.
    pub congestion_control: String,
    /// Whether a TCP connection that was idle starts slowly again.
    pub slow_start_after_idle: bool,
    /// The most that a TCP socket's buffers grow to.
    pub tcp_buffer_bytes: u64,
    /// What a verdict cannot read here, and what stands in.
    pub unknown: Vec<String>,
}

impl Machine {
    /// Settles the choice, and tries the TCP settings. Call it inside the sandbox.
    pub fn probe(choice: ShaperChoice, tcp: &Tcp) -> Result<Self> {
        let (shaper, seeded) = choice.settle()?;
        let host = Namespace::create(|| {
            settings::apply_to_host(Role::Host, Default::default(), tcp, &Default::default())
                .map(drop)
        })
        .map_err(name_limit)?;
        Ok(Self {
            kernel: nix::sys::utsname::uname()
                .map_err(std::io::Error::from)?
                .release()
                .to_string_lossy()
                .into_owned(),
            cores: std::thread::available_parallelism()?.get(),
            shaper,
            seeded,
            congestion_control: match &tcp.congestion_control {
                Some(name) => name.clone(),
                None => host.enter(|| settings::get("ipv4/tcp_congestion_control"))??,
            },
            slow_start_after_idle: tcp.restarts_slowly(),
            tcp_buffer_bytes: settings::TCP_BUFFER_BYTES,
            unknown: monitor::unknown()?,
        })
    }
}

/// The most bytes that a program gets for `SO_RCVBUF`, and for `SO_SNDBUF`.
pub fn buffer_limits() -> Option<(usize, usize)> {
    // It asks for too much, since older kernels do not show the settings inside a network namespace.
    let socket = UnixDatagram::unbound().ok()?;
    setsockopt(&socket, sockopt::RcvBuf, &(i32::MAX as usize)).ok()?;
    setsockopt(&socket, sockopt::SndBuf, &(i32::MAX as usize)).ok()?;
    let receive = getsockopt(&socket, sockopt::RcvBuf).ok()?;
    // The kernel doubles what it grants, to allow for its own bookkeeping.
    Some((receive / 2, getsockopt(&socket, sockopt::SndBuf).ok()? / 2))
}
