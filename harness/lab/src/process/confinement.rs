//! What makes a process a program of its host, besides the namespaces.

use std::io;

use crate::host::cgroups::Membership;
use crate::storage;

/// Gives what puts the calling process under the host's limits. That allocates nothing, so a child
/// may call it between fork and exec.
pub fn prepare(host: &str) -> io::Result<impl Fn() -> io::Result<()> + Send + Sync + use<>> {
    let membership = Membership::of(host)?;
    Ok(move || membership.join().and_then(|()| storage::catch_syncs()))
}
