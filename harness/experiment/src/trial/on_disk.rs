//! A trial's own folder on the user's disk. Its name is new, and nothing outside it is touched.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result};

/// A process that has just been killed may still finish a write, and so make another file.
const ATTEMPTS: u32 = 10;
const PAUSE: Duration = Duration::from_millis(50);

/// Dropping it removes it.
pub struct OnDisk(PathBuf);

impl OnDisk {
    /// It is closed to the machine's other users, however open the folders in it are.
    pub fn within(folder: &Path) -> Result<Self> {
        let own = tempfile::Builder::new()
            .prefix("skewlab-trial-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(folder)
            .with_context(|| format!("cannot make a folder in {}", folder.display()))?;
        Ok(Self(own.keep()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for OnDisk {
    fn drop(&mut self) {
        for attempt in 1..=ATTEMPTS {
            let Err(error) = fs::remove_dir_all(&self.0) else {
                return;
            };
            if attempt == ATTEMPTS {
                tracing::warn!("cannot remove {}: {error}", self.0.display());
            } else if error.kind() == io::ErrorKind::PermissionDenied {
                reopen(&self.0);
            } else {
                thread::sleep(PAUSE);
            }
        }
    }
}

/// Without root, a folder that a program has made read-only cannot be emptied. No link is followed.
fn reopen(top: &Path) {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        // What fails here fails the removal, which says so.
        fs::set_permissions(&folder, Permissions::from_mode(0o700)).ok();
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(below.map(|entry| entry.path()));
    }
}
