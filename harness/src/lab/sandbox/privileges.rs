//! Gains the right to build networks, without root.

use std::fs;

use anyhow::{Context, Error, Result, anyhow};
use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{getegid, geteuid};

const NET_BIND_SERVICE: u32 = 10;
const NET_BROADCAST: u32 = 11;
const NET_ADMIN: u32 = 12;
const NET_RAW: u32 = 13;
const SYS_PTRACE: u32 = 19;
const SYS_ADMIN: u32 = 21;

/// What `ping`, `tcpdump`, `ss -p` and `skewlab on` need, and the lab itself to hear of changes in
/// its hosts. None of it counts outside the sandbox.
const KEPT: [u32; 6] = [
    NET_BIND_SERVICE,
    NET_BROADCAST,
    NET_ADMIN,
    NET_RAW,
    SYS_PTRACE,
    SYS_ADMIN,
];

/// Enough for the largest lab. Some programs walk through every possible descriptor.
const OPEN_FILES: u64 = 65_536;

pub fn unshare() -> Result<()> {
    let spaces = CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWNET;
    let (user, group) = (geteuid(), getegid());
    // Real root needs no user namespace, in which it would lose access to other users' files.
    if user.is_root() && may_administer_networks() && nix::sched::unshare(spaces).is_ok() {
        return Ok(());
    }
    let as_user = || {
        nix::sched::unshare(spaces | CloneFlags::CLONE_NEWUSER)
            .context("cannot make a user namespace")?;
        // The ids stay as they are: as user 0, tcpdump would try to become a user that is not mapped.
        fs::write("/proc/self/setgroups", "deny")
            .and_then(|()| fs::write("/proc/self/uid_map", format!("{user} {user} 1")))
            .and_then(|()| fs::write("/proc/self/gid_map", format!("{group} {group} 1")))
            .context("cannot map the user into a user namespace")
    };
    as_user().map_err(explain)
}

fn may_administer_networks() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let effective = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let bits = effective.and_then(|hex| u64::from_str_radix(hex.trim(), 16).ok());
    let needed = 1 << NET_ADMIN | 1 << NET_RAW;
    bits.is_some_and(|bits| bits & needed == needed)
}

/// Sets the limits and capabilities that programs in the lab inherit.
pub fn settle() -> Result<()> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(
        Resource::RLIMIT_NOFILE,
        soft.max(hard.min(OPEN_FILES)),
        hard,
    )?;
    if geteuid().is_root() {
        return Ok(());
    }
    keep_capabilities().context("cannot pass capabilities on to the lab's programs")
}

fn keep_capabilities() -> nix::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let kept = KEPT.iter().fold(0u32, |bits, number| bits | 1 << number);
    let mut header = [VERSION_3, 0];
    // Effective, permitted and inheritable, for capabilities 0 to 31 and then 32 to 63.
    let sets = [kept, kept, kept, 0, 0, 0];
    // SAFETY: both arrays have the layout that version 3 of the call asks for.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) })?;
    for number in KEPT.map(libc::c_ulong::from) {
        let (raise, zero) = (
            libc::PR_CAP_AMBIENT_RAISE as libc::c_ulong,
            0 as libc::c_ulong,
        );
        // SAFETY: the call takes only numbers.
        Errno::result(unsafe { libc::prctl(libc::PR_CAP_AMBIENT, raise, number, zero, zero) })?;
    }
    Ok(())
}

/// Adds the likely cause and its remedy to a refusal by the kernel.
pub fn explain(error: Error) -> Error {
    let remedy = remedy(|path| fs::read_to_string(path).ok());
    anyhow!("this machine does not let a lab be built: {error:#}\n{remedy}")
}

fn remedy(read: impl Fn(&str) -> Option<String>) -> String {
    let is = |setting: &str, value: &str| {
        read(&format!("/proc/sys/{}", setting.replace('.', "/"))).is_some_and(|v| v.trim() == value)
    };
    let exhausted = ["user", "net", "pid", "mnt"]
        .map(|kind| format!("user.max_{kind}_namespaces"))
        .into_iter()
        .find(|setting| is(setting, "0"));
    let filtered = read("/proc/self/status").is_some_and(|text| text.contains("Seccomp:\t2"));
    if let Some(setting) = exhausted {
        format!("{setting} is 0. An administrator can run `sysctl -w {setting}=15000`")
    } else if is("kernel.unprivileged_userns_clone", "0") {
        "User namespaces are switched off. Run as root, or have an administrator run \
         `sysctl -w kernel.unprivileged_userns_clone=1`"
            .into()
    } else if is("kernel.apparmor_restrict_unprivileged_userns", "1") {
        let program = std::env::current_exe().unwrap_or_else(|_| "/path/to/skewlab".into());
        format!(
            "AppArmor restricts user namespaces. Run as root, or have an administrator put\n  \
             abi <abi/4.0>,\n  profile skewlab {program:?} flags=(unconfined) {{ userns, }}\n\
             into /etc/apparmor.d/skewlab and run `apparmor_parser -r /etc/apparmor.d/skewlab`"
        )
    } else if filtered {
        "A seccomp filter, such as a container's, forbids namespaces. Start the container with \
         `--privileged`, or run outside it"
            .into()
    } else {
        "A lab needs user, mount, PID and network namespaces, which a chroot or a container can \
         withhold. Run outside it, or as root"
            .into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_known_obstacle_gets_its_own_remedy() {
        let apparmor = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
        for (file, content, expected) in [
            (
                "/proc/sys/user/max_user_namespaces",
                "0\n",
                "max_user_namespaces=",
            ),
            (
                "/proc/sys/kernel/unprivileged_userns_clone",
                "0\n",
                "userns_clone=1",
            ),
            (apparmor, "1\n", "apparmor_parser"),
            ("/proc/self/status", "Seccomp:\t2\n", "--privileged"),
            (apparmor, "0\n", "chroot"),
        ] {
            let text = remedy(|path| (path == file).then(|| content.to_owned()));
            assert!(text.contains(expected), "{file}: {text}");
        }
    }
}
