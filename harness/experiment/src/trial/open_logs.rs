//! A trial's logs while programs that have dropped their privileges may write in them.
//!
//! Such a program can be any user, so the folder must be open to all. The folder above it is closed
//! first, and the hosts get a mount of their own. The machine's other users therefore never reach
//! the open folder, not even if skewlab is killed and cannot give the modes back.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub const OPEN: u32 = 0o1777;

/// The sticky bit means nothing on a closed folder. It tells a later run that skewlab closed it.
const CLOSED: u32 = 0o1700;

/// Dropping it gives both folders their modes back.
pub struct OpenLogs {
    logs: PathBuf,
    /// The mode of a new folder here.
    usual: u32,
    /// The mode of the folder above.
    above: u32,
}

impl OpenLogs {
    /// `logs` must be a new folder. Returns nothing where the file system has no modes.
    pub fn new(logs: &Path) -> io::Result<Option<Self>> {
        let parent = logs.with_file_name("");
        let (usual, mut above) = (mode_of(logs)?, mode_of(&parent)?);
        if above == CLOSED {
            // A killed run left it so, with one of its trials open.
            for entry in fs::read_dir(&parent)? {
                let earlier = entry?.path();
                if earlier.is_dir() && mode_of(&earlier)? == OPEN {
                    set_mode(&earlier, usual)?;
                }
            }
            above = usual;
        }
        if set_mode(&parent, CLOSED).is_err() {
            return Ok(None);
        }
        let opened = Self {
            logs: logs.to_owned(),
            usual,
            above,
        };
        set_mode(logs, OPEN)?;
        Ok(Some(opened))
    }
}

impl Drop for OpenLogs {
    fn drop(&mut self) {
        let parent = self.logs.with_file_name("");
        let restored =
            set_mode(&self.logs, self.usual).and_then(|()| set_mode(&parent, self.above));
        if let Err(error) = restored {
            tracing::warn!("{} stays closed to other users: {error}", parent.display());
        }
    }
}

fn mode_of(path: &Path) -> io::Result<u32> {
    Ok(path.symlink_metadata()?.permissions().mode() & 0o7777)
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}
