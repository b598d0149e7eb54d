//! The seccomp filter that holds `sync` and `syncfs`, and how a process takes it on.

use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, FromRawFd, OwnedFd, RawFd};

use anyhow::{Result, anyhow};
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter};
use nix::errno::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use crate::storage::protocol::LISTENERS;
use crate::sys::fork::apart;
use crate::sys::ipc;

/// The `AUDIT_ARCH_` values of our own ABI and of its 32-bit kin, and that one's number of `syncfs`.
/// Zero matches no ABI.
const ABIS: (u32, u32, u32) = cfg_select! {
    target_arch = "x86_64" => (0xc000_003e, 0x4000_0003, 344),
    target_arch = "aarch64" => (0xc000_00b7, 0x4000_0028, 373),
    _ => (0, 0, 0),
};

/// The numbers of `sync` in those two.
pub const SYNC: [u32; 2] = [libc::SYS_sync as u32, 36];

static PROGRAM: [sock_filter; 11] = [
    load(offset_of!(seccomp_data, arch)),
    skip_if(ABIS.0, 0, 3),
    load(offset_of!(seccomp_data, nr)),
    skip_if(SYNC[0], 6, 0),
    skip_if(libc::SYS_syncfs as u32, 5, 4),
    skip_if(ABIS.1, 0, 3),
    load(offset_of!(seccomp_data, nr)),
    skip_if(SYNC[1], 2, 0),
    skip_if(ABIS.2, 1, 0),
    give(libc::SECCOMP_RET_ALLOW),
    give(libc::SECCOMP_RET_USER_NOTIF),
];

/// Has `sync` and `syncfs` of this process and its descendants reach the lab's modelled disks, if
/// there are any. The process must have one thread and `CAP_SYS_ADMIN`.
///
/// It allocates nothing, so a child may call it between fork and exec.
pub fn catch_syncs() -> io::Result<()> {
    let (family, kind) = (AddressFamily::UNIX, SocketType::DGRAM);
    let socket = rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?;
    match rustix::net::connect(&socket, &SocketAddrUnix::new(LISTENERS)?) {
        Err(rustix::io::Errno::NOENT) => return Ok(()),
        connected => connected?,
    }
    match install() {
        // The process got the filter in another host.
        Err(Errno::EBUSY) => Ok(()),
        listener => ipc::send_files(socket, &[listener?.as_fd()]),
    }
}

/// Tries the filter on a thread that ends at once. An error names the remedy.
pub fn check() -> Result<()> {
    let explain = |errno| {
        let remedy = match errno {
            Errno::EBUSY => {
                "Another program already listens to this one's system calls, and Linux allows only \
                 one. Run outside the container or the lab that does so"
            }
            _ => "Use a kernel with CONFIG_SECCOMP_FILTER, outside any container that forbids it",
        };
        anyhow!(
            "modelled storage needs seccomp to learn of `sync`, and cannot use it: {errno}\n{remedy}"
        )
    };
    apart(|| install().map(drop).map_err(explain))
}

/// Filters the calling thread, and gives the listener.
fn install() -> nix::Result<OwnedFd> {
    // Without SPEC_ALLOW, some kernels slow a filtered program down to guard it against Spectre.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // From Linux 5.19, this flag keeps a signal's handler from cutting a sync short.
    match install_with(flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
        Err(Errno::EINVAL) => install_with(flags),
        installed => installed,
    }
}

fn install_with(flags: libc::c_ulong) -> nix::Result<OwnedFd> {
    let program = libc::sock_fprog {
        len: PROGRAM.len() as u16,
        filter: PROGRAM.as_ptr().cast_mut(),
    };
    let operation = libc::SECCOMP_SET_MODE_FILTER;
    // SAFETY: the kernel only reads the program, which has the given length.
    let listener =
        unsafe { libc::syscall(libc::SYS_seccomp, operation, flags, &raw const program) };
    let listener = Errno::result(listener)? as RawFd;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(listener) })
}

const fn load(offset: usize) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0)
}

/// Skips so many instructions, depending on whether the loaded word is `value`.
const fn skip_if(value: u32, equal: u8, unequal: u8) -> sock_filter {
    instruction(BPF_JMP | BPF_JEQ | BPF_K, value, equal, unequal)
}

const fn give(action: u32) -> sock_filter {
    instruction(BPF_RET | BPF_K, action, 0, 0)
}

const fn instruction(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    let code = code as u16;
    sock_filter { code, jt, jf, k }
}
