//! The kernel's FUSE device: mounting through it, and having the kernel distrust its caches.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::unistd::{getegid, geteuid};

use super::model::ROOT;

/// These are from `linux/fuse.h`.
const FUSE_DEV_IOC_CLONE: libc::Ioctl = libc::_IOR::<u32>(229, 0);
const FUSE_NOTIFY_INVAL_INODE: u32 = 2;
const FUSE_NOTIFY_INVAL_ENTRY: u32 = 3;
const FUSE_EXPIRE_ONLY: u32 = 1;
const OUT_HEADER_BYTES: usize = 16;

/// Once all devices of a mount are closed, every request to it fails at once.
pub struct Device(File);

impl Device {
    /// An error names the remedy.
    pub fn open() -> Result<Self> {
        let opened = File::options().read(true).write(true).open("/dev/fuse");
        opened.map(Self).map_err(|error| {
            let remedy = remedy(&error);
            anyhow!(
                "modelled storage needs FUSE, and /dev/fuse cannot be opened: {error}\n{remedy}"
            )
        })
    }

    /// Requests wait until a server reads from the device.
    pub fn mount(&self, at: &Path) -> Result<()> {
        let (fd, user, group) = (self.0.as_raw_fd(), geteuid(), getegid());
        let options = format!(
            "fd={fd},rootmode=40000,user_id={user},group_id={group},default_permissions,allow_other"
        );
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOATIME;
        mount(Some("skewlab"), at, Some("fuse"), flags, Some(&*options)).context(
            "modelled storage needs FUSE, and this machine refuses to mount it. Run as root, or \
             outside the container or security profile that forbids it",
        )
    }

    /// Another device for the same mount, which another process can hold safely. When the server
    /// dies, the requests that it has read fail even while the clone is open.
    pub fn open_clone(&self) -> Result<Self> {
        let clone = Self::open()?;
        let original = self.0.as_raw_fd() as u32;
        // SAFETY: the call reads one `u32`, which outlives it.
        let result = unsafe { libc::ioctl(clone.0.as_raw_fd(), FUSE_DEV_IOC_CLONE, &original) };
        Errno::result(result).context("cannot clone a FUSE device")?;
        Ok(clone)
    }

    /// Has the kernel look this name of the root up again. It waits for the root's lock.
    ///
    /// Before Linux 6.2, the kernel also frees all that it has cached below the name at once.
    pub fn expire_name(&self, name: &OsStr) -> io::Result<()> {
        let body: [&[u8]; _] = [
            &ROOT.0.to_ne_bytes(),
            &(name.len() as u32).to_ne_bytes(),
            &FUSE_EXPIRE_ONLY.to_ne_bytes(),
            name.as_bytes(),
            b"\0",
        ];
        self.notify(FUSE_NOTIFY_INVAL_ENTRY, &body.concat())
    }

    /// Has the kernel ask for the root's attributes again.
    pub fn expire_root(&self) -> io::Result<()> {
        let (no_pages, length) = (-1_i64, 0_i64);
        let body = [ROOT.0 as i64, no_pages, length].map(i64::to_ne_bytes);
        self.notify(FUSE_NOTIFY_INVAL_INODE, body.as_flattened())
    }

    /// `fuser` can send notifications too, but only through the server's own device.
    fn notify(&self, code: u32, body: &[u8]) -> io::Result<()> {
        let (length, no_request) = ((OUT_HEADER_BYTES + body.len()) as u32, 0_u64);
        let message: [&[u8]; _] = [
            &length.to_ne_bytes(),
            &code.to_ne_bytes(),
            &no_request.to_ne_bytes(),
            body,
        ];
        match (&self.0).write_all(&message.concat()) {
            // The kernel had not cached it.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            written => written,
        }
    }
}

fn remedy(error: &io::Error) -> &'static str {
    match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::EACCES) => {
            "This user may not use it. Run as root, or have an administrator run \
             `chmod 666 /dev/fuse`, which is how most systems come"
        }
        Some(Errno::EPERM) => {
            "A container or a security profile forbids it. Start the container with \
             `--device /dev/fuse`"
        }
        Some(Errno::ENOENT | Errno::ENODEV | Errno::ENXIO) => {
            "Have an administrator run `modprobe fuse`, or start the container with \
             `--device /dev/fuse`"
        }
        _ => "Check that the machine has FUSE, and descriptors to spare",
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl From<OwnedFd> for Device {
    fn from(file: OwnedFd) -> Self {
        Self(file.into())
    }
}

impl From<Device> for OwnedFd {
    fn from(device: Device) -> Self {
        device.0.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reason_for_lacking_fuse_gets_its_own_remedy() {
        for (errno, expected) in [
            (Errno::ENOENT, "modprobe fuse"),
            (Errno::EACCES, "chmod 666"),
            (Errno::EPERM, "--device /dev/fuse"),
        ] {
            assert!(remedy(&errno.into()).contains(expected), "{errno}");
        }
    }
}
