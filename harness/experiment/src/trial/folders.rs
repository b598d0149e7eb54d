//! Where a trial's programs may write: their scratch folders, and the trial's logs.
//!
//! Under root, a program may become any user, so all of these must be open to every user in
//! the lab, and to no other user of the machine.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::unistd::geteuid;
use skewlab_lab::runner;
use skewlab_lab::runner::{Shared, User};
use tempfile::TempDir;

use super::on_disk::OnDisk;
use crate::results::OPEN_TO_ALL;

const SCRATCH: &str = "scratch";
const OPERATIONS: &str = "operations.jsonl";

pub struct Folders {
    /// In memory, and only the sandbox sees it.
    private: TempDir,
    /// If the scratch folders are here, the hosts still find them in `private`. So they have the same
    /// paths as in memory, and a program needs no right to pass the folders above the disk's.
    on_disk: Option<OnDisk>,
    logs: PathBuf,
    /// Another way to the logs, for users who may not pass the folders above them.
    side_door: Option<PathBuf>,
}

impl Folders {
    /// Without `logs`, they go with the trial. Programs may write there only if `are_logs_used`.
    pub(crate) fn new(
        logs: Option<&Path>,
        are_logs_used: bool,
        disk: Option<&Path>,
    ) -> Result<Self> {
        let private = tempfile::Builder::new()
            .prefix("trial-")
            .tempdir_in(runner::SANDBOX_FOLDER)
            .context("cannot make a scratch folder")?;
        set_mode(private.path(), 0o755)?;
        let on_disk = disk.map(OnDisk::within).transpose()?;
        let [scratch, door] = [SCRATCH, "logs"].map(|name| private.path().join(name));
        let lasting = on_disk.as_ref().map(|own| own.path().join(SCRATCH));
        for folder in [&scratch, &door].into_iter().chain(&lasting) {
            fs::create_dir(folder)?;
            set_mode(folder, 0o755)?;
        }
        File::create(private.path().join(OPERATIONS))?;
        set_mode(&private.path().join(OPERATIONS), 0o666)?;
        let mut side_door = None;
        match logs {
            _ if !are_logs_used || !geteuid().is_root() => {}
            None => set_mode(&door, OPEN_TO_ALL)?,
            Some(_) => side_door = Some(door.clone()),
        }
        Ok(Self {
            logs: logs.unwrap_or(&door).to_owned(),
            private,
            on_disk,
            side_door,
        })
    }

    pub fn logs(&self) -> &Path {
        &self.logs
    }

    /// The log of one node or process.
    pub fn log_of(&self, owner: &str) -> PathBuf {
        self.logs.join(format!("{owner}.log"))
    }

    /// Opens it to be added to, since it lasts across restarts.
    pub fn open_log(&self, owner: &str) -> Result<File> {
        let path = self.log_of(owner);
        let opened = File::options().create(true).append(true).open(&path);
        opened.with_context(|| format!("cannot write {}", path.display()))
    }

    /// The path by which programs reach the logs.
    pub fn logs_inside(&self) -> &Path {
        self.side_door.as_deref().unwrap_or(&self.logs)
    }

    /// What the hosts need in order to find the logs and the disk.
    pub(crate) fn shared(&self) -> impl Iterator<Item = Shared> {
        let door = self.side_door.clone().map(|at| Shared {
            folder: self.logs.clone(),
            at,
        });
        let disk = self.on_disk.as_ref().map(|own| Shared {
            folder: own.path().join(SCRATCH),
            at: self.private.path().join(SCRATCH),
        });
        [door, Shared::if_hidden(&self.logs), disk]
            .into_iter()
            .flatten()
    }

    /// The folder of one node or process, as its host sees it. It lasts for the trial, across restarts.
    /// It is on the host's modelled `disk`, if that has one.
    pub(super) fn scratch(
        &self,
        owner: &str,
        disk: Option<PathBuf>,
        user: Option<&User>,
    ) -> Result<PathBuf> {
        let below = |top: &Path| {
            disk.clone()
                .unwrap_or_else(|| top.join(SCRATCH))
                .join(owner)
        };
        let dir = below(
            self.on_disk
                .as_ref()
                .map_or(self.private.path(), OnDisk::path),
        );
        if !dir.exists() {
            fs::create_dir(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
            match user.filter(|user| !user.is_current()) {
                Some(user) => chown(&dir, Some(user.id), Some(user.group))?,
                None if geteuid().is_root() => set_mode(&dir, 0o777)?,
                None => {}
            }
        }
        Ok(below(self.private.path()))
    }

    /// The file in which all programs log their operations.
    pub fn operations(&self) -> PathBuf {
        self.private_file(OPERATIONS)
    }

    /// A path for one of the harness's own files, apart from those of the nodes and processes.
    pub fn private_file(&self, name: &str) -> PathBuf {
        self.private.path().join(name)
    }
}

fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
        .with_context(|| format!("cannot set the mode of {}", path.display()))
}
