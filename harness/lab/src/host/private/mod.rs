//! What a host has to itself besides its network: its name and identity, `/run` and shared memory.

pub mod account;
pub mod cover;
pub mod run_folder;

use std::ffi::CStr;
use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use nix::mount::MsFlags;
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{chdir, chroot, fchdir};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use self::cover::{HOSTNAME, MACHINE_IDS};
use self::run_folder::{HOST_FILES, RunFolder};
use crate::sys::fork::apart;
use crate::sys::mounts;
use crate::sys::mounts::{PRIVATE, bind, handle_on};

const LONGEST_HOST_NAME: usize = 64;

const OWN_FOLDERS: [&str; 2] = ["/run", "/dev/shm"];

/// Where desktops mount the user's disks.
const MEDIA: &str = "/run/media";

/// The host's four namespaces, and its root folder, which in a chroot is not the namespace's.
pub struct PrivateNamespaces([OwnedFd; 5]);

/// A folder of the user's that every host sees at `at`, even if that is within one of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shared {
    /// Where it is on the machine.
    pub folder: PathBuf,
    /// Where the hosts see it.
    pub at: PathBuf,
}

impl Shared {
    /// What keeps `folder` in view, if a host's own folders would hide it.
    pub fn if_hidden(folder: &Path) -> Option<Self> {
        let folder = folder.canonicalize().ok()?;
        let hides = |own| folder != Path::new(own) && folder.starts_with(own);
        (OWN_FOLDERS.into_iter().any(hides) && !folder.starts_with(PRIVATE)).then(|| Self {
            at: folder.clone(),
            folder,
        })
    }
}

impl PrivateNamespaces {
    pub fn create(
        name: &str,
        network: OwnedFd,
        run: &RunFolder,
        shared: &[Shared],
    ) -> Result<Self> {
        let create = || {
            setns(&network, CloneFlags::CLONE_NEWNET)?;
            unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWUTS)
                .context("cannot make its namespaces")?;
            show_interfaces()?;
            mount_own_folders(run, shared)?;
            give_identity(name)?;
            let space =
                |kind| File::open(format!("/proc/thread-self/ns/{kind}")).map(OwnedFd::from);
            Ok(Self([
                network,
                space("ipc")?,
                space("uts")?,
                space("mnt")?,
                handle_on(c"/")?,
            ]))
        };
        apart(create)
    }

    pub fn network(&self) -> &OwnedFd {
        &self.0[0]
    }

    /// Has `getaddrinfo` ask the resolver too, through files that the host's programs may rewrite.
    pub fn use_resolver(&self) -> Result<()> {
        let [.., mounts, root] = &self.0;
        apart(|| {
            unshare(CloneFlags::CLONE_FS)?;
            setns(mounts, CloneFlags::CLONE_NEWNS)?;
            fchdir(root)?;
            chroot(".")?;
            cover::configure_names("files dns", HOST_FILES)
        })
    }

    pub fn files(&self) -> [BorrowedFd<'_>; 5] {
        self.0.each_ref().map(AsFd::as_fd)
    }

    pub fn from_files(files: Vec<OwnedFd>) -> Result<Self> {
        Ok(Self(
            files
                .try_into()
                .map_err(|_| anyhow!("a host's namespaces are missing"))?,
        ))
    }

    /// Moves a process that has one thread into the host. It allocates nothing.
    pub fn enter(&self) -> std::io::Result<()> {
        let mut path = [0u8; libc::PATH_MAX as usize];
        // SAFETY: the buffer has the given length.
        let has_path = unsafe { !libc::getcwd(path.as_mut_ptr().cast(), path.len()).is_null() };
        let folder = handle_on(c"/proc/self/cwd")?;
        let [spaces @ .., root] = &self.0;
        for space in spaces {
            setns(space, CloneFlags::empty())?;
        }
        fchdir(root)?;
        chroot(".")?;
        // The path may be closed to the user, or lead into another host's `/run`.
        let path = CStr::from_bytes_until_nul(&path).unwrap_or_default();
        if !has_path || chdir(path).is_err() {
            fchdir(folder).ok();
        }
        Ok(())
    }
}

/// A sysfs shows the interfaces of whoever mounted it. Only those parts are swapped, so that what
/// is mounted below `/sys`, such as the cgroups, stays in view.
fn show_interfaces() -> Result<()> {
    let fresh = Path::new(PRIVATE).join("sys");
    mounts::mount_anew("sysfs", "/sys", &fresh, MsFlags::MS_RDONLY)?;
    for part in ["class/net", "devices/virtual/net"] {
        bind(&fresh.join(part), &Path::new("/sys").join(part))?;
    }
    // It stays mounted. Without root, a lab inside this host may mount a sysfs only if the host
    // has one of which no part is covered.
    Ok(())
}

fn mount_own_folders(run: &RunFolder, shared: &[Shared]) -> Result<()> {
    let private = Shared {
        folder: PRIVATE.into(),
        at: PRIVATE.into(),
    };
    let all = [private]
        .into_iter()
        .chain(Shared::if_hidden(MEDIA.as_ref()));
    let held = all
        .chain(shared.iter().cloned())
        .map(|Shared { folder, at }| Ok((handle_on(folder)?, at)));
    let held = held.collect::<Result<Vec<_>>>()?;

    mounts::mount_memory("/run".as_ref(), "mode=755")?;
    run.copy()?;
    fs::create_dir(HOST_FILES)?;
    if Path::new("/dev/shm").exists() {
        mounts::mount_memory("/dev/shm".as_ref(), "mode=1777")?;
    }
    if Path::new("/dev/mqueue").exists() {
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
        mounts::mount_kind("mqueue", "/dev/mqueue".as_ref(), flags, None)
            .context("cannot mount /dev/mqueue")?;
    }
    for (folder, at) in held {
        fs::create_dir_all(&at)?;
        bind(&mounts::path_to(&folder), &at)?;
    }
    Ok(())
}

fn give_identity(name: &str) -> Result<()> {
    let short = &name[..name.floor_char_boundary(LONGEST_HOST_NAME)];
    nix::unistd::sethostname(short)?;
    // The same in every trial, and different for each host.
    let id: String = Sha256::digest(name)[..16]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    cover::cover(HOSTNAME, &format!("{short}\n"), HOST_FILES)?;
    MACHINE_IDS
        .into_iter()
        .try_for_each(|file| cover::cover(file, &format!("{id}\n"), HOST_FILES))
}
