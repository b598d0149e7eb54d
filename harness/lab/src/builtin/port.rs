//! The shaper's sockets on the wire.

use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Context, Result, anyhow};
use libc::{BPF_JGT, BPF_JMP, BPF_K, BPF_LD, BPF_LEN, BPF_RET, BPF_W};
use nix::errno::Errno;
use nix::sys::socket::{setsockopt, sockopt};
use nix::sys::time::TimeVal;

use super::frame::Frame;
use crate::interface::LOOPBACK;
use crate::moment::Moment;
use crate::ring;
use crate::ring::{Layout, Ring, instruction};
use crate::wall_clock::WallClock;

/// A ring's slots have one size, so frames are sorted by length: the largest frame of each ring,
/// and its mebibytes. These hold about 10,000 packets, and 250 batches or jumbo frames.
const RINGS: [(u32, usize); 2] = [(1_568, 16), (65_600, 16)];

/// Before Linux 6.5 the kernel may leave sent frames to a thread of its own, and they fill the
/// socket's buffer meanwhile. A send then waits, which lets that thread run.
const SEND_TIMEOUT: TimeVal = TimeVal::new(0, 200_000);

const LARGE: usize = 16 * 1024;
const MOST_SPARES: usize = 256;

pub struct Port {
    rings: Vec<Ring>,
    clock: WallClock,
    /// The buffers of large frames, which are costly to get from the system anew.
    spare: Vec<Vec<u8>>,
}

pub struct Arrival {
    pub interface: u32,
    pub at: Moment,
    pub frame: Frame,
}

impl Port {
    pub fn open(tapped: bool) -> Result<Self> {
        // The kernel waits some milliseconds to make a ring, and can wait for both at once.
        let rings = std::thread::scope(|scope| {
            let large = std::thread::Builder::new().spawn_scoped(scope, || open_ring(1))?;
            let small = open_ring(0)?;
            let large = large.join().map_err(|_| anyhow!("a thread panicked"))??;
            anyhow::Ok(vec![small, large])
        })?;
        setsockopt(&rings[0], sockopt::SendTimeout, &SEND_TIMEOUT)?;
        if !tapped {
            rings[0].send_directly()?;
        }
        Ok(Self {
            rings,
            clock: WallClock::new(),
            spare: Vec::new(),
        })
    }

    pub fn rings(&self) -> &[Ring] {
        &self.rings
    }

    pub fn has_frames(&self) -> bool {
        self.rings.iter().any(|ring| ring.peek().is_some())
    }

    /// The frame that came first.
    pub fn receive(&mut self) -> Option<Arrival> {
        if !self.has_frames() {
            return None;
        }
        // This second look finds any older frame that entered another ring during the first.
        let stamps: [_; RINGS.len()] =
            std::array::from_fn(|ring| Some(self.rings[ring].peek()?.stamp));
        self.clock.check();
        let (at, oldest) = (0..RINGS.len())
            .filter_map(|ring| Some((self.clock.true_time(stamps[ring]?), ring)))
            .min()?;
        let frame = self.rings[oldest].peek()?;
        let mut bytes = self
            .spare
            .pop_if(|_| frame.bytes.len() > LARGE)
            .unwrap_or_default();
        bytes.extend_from_slice(frame.bytes);
        let arrival = Arrival {
            interface: frame.interface,
            at,
            frame: Frame(bytes),
        };
        self.rings[oldest].release();
        Some(arrival)
    }

    /// Says whether the receiving host took the frame.
    pub fn send(&self, interface: u32, frame: &Frame) -> Result<bool> {
        let address = ring::address(interface, frame.ether_type());
        // SAFETY: both pointers come with their lengths, and outlive the call.
        let sent = unsafe {
            libc::sendto(
                self.rings[0].as_fd().as_raw_fd(),
                frame.0.as_ptr().cast(),
                frame.0.len(),
                0,
                (&raw const address).cast(),
                size_of_val(&address) as libc::socklen_t,
            )
        };
        match Errno::result(sent) {
            Ok(_) => Ok(true),
            Err(error @ Errno::ENXIO) => Err(error).context("a link's interface is gone"),
            Err(_) => Ok(false),
        }
    }

    pub fn recycle(&mut self, Frame(mut bytes): Frame) {
        if bytes.capacity() > LARGE && self.spare.len() < MOST_SPARES {
            bytes.clear();
            self.spare.push(bytes);
        }
    }

    /// Sends a frame to nobody. After a sleep the kernel's code for that has left the processor's
    /// caches, and the next real packet would be late by the time that it takes to fetch.
    pub fn warm_up(&self) {
        self.send(LOOPBACK, &Frame::blank()).ok();
    }

    /// How many frames have found their ring full.
    pub fn overflowed(&mut self) -> Result<u64> {
        self.rings.iter_mut().map(Ring::dropped).sum()
    }
}

impl Drop for Port {
    /// Closing a ring takes as long as making one.
    fn drop(&mut self) {
        let large = self.rings.pop();
        // Without a thread, it is closed here.
        std::thread::Builder::new().spawn(move || drop(large)).ok();
    }
}

/// It takes the frames that are too long for the ring before it.
fn open_ring(index: usize) -> Result<Ring> {
    let (largest, mebibytes) = RINGS[index];
    let too_short = index.checked_sub(1).map_or(0, |before| RINGS[before].0);
    Ring::open(&Layout {
        largest_frame: largest as usize,
        mebibytes,
        has_offloads: true,
        sees_outgoing: false,
        filter: vec![
            instruction(BPF_LD | BPF_W | BPF_LEN, 0, 0, 0),
            instruction(BPF_JMP | BPF_JGT | BPF_K, too_short, 0, 2),
            instruction(BPF_JMP | BPF_JGT | BPF_K, largest, 1, 0),
            instruction(BPF_RET | BPF_K, u32::MAX, 0, 0),
            instruction(BPF_RET | BPF_K, 0, 0, 0),
        ],
    })
}
