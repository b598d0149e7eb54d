//! What a process used, as the kernel tells it to whoever reaps it.

use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::time::Duration;

use anyhow::Result;
use nix::errno::Errno;

/// The figures include the descendants that the process waited for.
pub struct Exit {
    pub status: ExitStatus,
    pub cpu: Duration,
    /// In bytes. It is never less than what the process had before `exec`.
    pub peak_memory: u64,
}

pub fn wait(child: Child) -> Result<Exit> {
    let mut status = 0;
    let mut usage = MaybeUninit::<libc::rusage>::uninit();
    loop {
        // SAFETY: both pointers lead to memory of the right type that outlives the call.
        let reaped = unsafe { libc::wait4(child.id() as i32, &mut status, 0, usage.as_mut_ptr()) };
        match Errno::result(reaped) {
            Ok(_) => break,
            Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    // SAFETY: wait4 succeeded, so it filled the structure in.
    let usage = unsafe { usage.assume_init() };
    let duration =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Ok(Exit {
        status: ExitStatus::from_raw(status),
        cpu: duration(usage.ru_utime) + duration(usage.ru_stime),
        peak_memory: usage.ru_maxrss as u64 * 1024,
    })
}
