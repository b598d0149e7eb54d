//! Finds the cgroup that this process is in.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use procfs::ProcessCGroups;
use procfs::process::{MountInfo, MountInfos};

use super::proc;

/// In the hierarchy that has some controller.
pub struct OwnCgroup {
    /// From the root of the cgroup namespace.
    pub path: PathBuf,
    /// Whether the hierarchy is of version 2.
    pub is_unified: bool,
    controller: &'static str,
}

impl OwnCgroup {
    /// A kernel without cgroups has none.
    pub fn of(controller: &'static str) -> Result<Option<Self>> {
        let groups = proc::read::<ProcessCGroups>("self/cgroup")?.map_or(Vec::new(), |it| it.0);
        // The controller is in a hierarchy of version 1, or else in the unified one.
        let first = (groups.iter()).find(|it| it.controllers.iter().any(|name| name == controller));
        let group = first.or(groups.iter().find(|group| group.hierarchy == 0));
        Ok(group.map(|group| Self {
            path: Path::new(&group.pathname).into(),
            is_unified: first.is_none(),
            controller,
        }))
    }

    /// Its folder, and then those of the cgroups above it that are in sight.
    pub fn folders(&self) -> Result<Vec<PathBuf>> {
        let locate = |mount: MountInfo| {
            let is_ours = match self.is_unified {
                true => mount.fs_type == "cgroup2",
                false => {
                    mount.fs_type == "cgroup" && mount.super_options.contains_key(self.controller)
                }
            };
            let folder = mount
                .mount_point
                .join(self.path.strip_prefix(&mount.root).ok()?);
            (is_ours && folder.join("cgroup.procs").exists()).then_some((folder, mount.mount_point))
        };
        let mut mounts = proc::read::<MountInfos>("self/mountinfo")?
            .into_iter()
            .flatten();
        let (folder, top) = mounts
            .find_map(locate)
            .context("its cgroup is not mounted")?;
        let above = folder.ancestors().take_while(|it| it.starts_with(&top));
        Ok(above.map(Into::into).collect())
    }
}
