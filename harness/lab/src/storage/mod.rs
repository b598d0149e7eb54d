//! Modelled storage: a disk in memory for a host, whose syncs take a set time, and which loses what
//! was not synced when the host crashes.
//!
//! The lab mounts each disk through FUSE (`disks`), and one process serves them all (`server`).
//! There, a `drive` joins the file system (`model`) to the timing of its syncs (`journal`), and
//! `fuse` translates the kernel's requests. FUSE does not pass on `sync` and `syncfs`, so a child of
//! the server gets those from seccomp (`catch`).
//!
//! A process that holds a mount's device must never wait for that mount. Such a wait cannot be
//! killed, and would keep open the very device whose closing ends it. So the server leaves to other
//! processes all that touches a mount, including the invalidation of its caches.

mod catch;
mod device;
mod disks;
mod drive;
mod fuse;
mod journal;
mod model;
mod protocol;
mod server;

pub use self::catch::catch_syncs;
pub use self::disks::{Disks, check_storage};
pub use self::protocol::{Disk, folder};
pub use self::server::serve;
