//! Reading `/proc`.

use std::fs;
use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Context, Result};
use procfs::FromRead;

/// A file below `/proc`, or `None` if it is that of a process that has gone.
///
/// Names there are any bytes, and the kernel cuts a program's in the middle of a character.
pub fn read<T: FromRead>(path: &str) -> Result<Option<T>> {
    let context = || format!("cannot read /proc/{path}");
    let bytes = match fs::read(format!("/proc/{path}")) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => return Ok(None),
        read => read.with_context(context)?,
    };
    T::from_read(String::from_utf8_lossy(&bytes).as_bytes())
        .map(Some)
        .with_context(context)
}

/// `/proc` gives times in whole ticks.
pub fn ticks(count: u64) -> Duration {
    Duration::from_secs_f64(count as f64 / procfs::ticks_per_second() as f64)
}

/// This reads `status`, because reading `stat` waits for a thread that is within `exec`.
pub fn is_killed(thread: u32) -> bool {
    let status = std::fs::read(format!("/proc/{thread}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let pending = status.lines().find_map(|it| it.strip_prefix("SigPnd:"));
    let pending = pending.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    pending.is_some_and(|mask| mask & 1 << (libc::SIGKILL - 1) != 0)
}
