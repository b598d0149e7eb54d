//! What a loss of power does to programs, open files and the kernel's caches.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::rig::{ENDLESS, Rig, eventually, wait_until_in};

skewlab_suite::cases![
    a_crash_ends_pending_syncs_and_loses_their_data needs [Program("python3")],
    a_killed_program_changes_nothing_after_the_crash needs [Program("python3")],
    files_that_were_open_before_a_crash_cannot_change_the_disk,
    names_that_the_kernel_has_cached_go_back_too,
    a_file_keeps_its_inode_number,
    killing_the_server_frees_a_waiting_program_and_another_lab_can_follow needs [Program("python3")],
];

fn a_crash_ends_pending_syncs_and_loses_their_data(rig: &Rig) {
    let host = rig.host();
    host.write_durably("f", "old");
    host.set(ENDLESS, None);
    let mut programs = [
        ("os.fsync(f)", libc::SYS_fsync),
        ("os.sync()", libc::SYS_sync),
        // The kernel holds the root's lock meanwhile.
        ("os.fsync(root)", libc::SYS_fsync),
    ]
    .map(|(sync, call)| {
        let program = host.python(&format!(
            "root = os.open('.', os.O_RDONLY); f = os.open('f', os.O_RDWR)\n\
             if os.read(f, 3) == b'old': os.pwrite(f, b'new', 0)\nready()\n{sync}"
        ));
        wait_until_in(&program, &[call]);
        program
    });
    host.crash(&mut programs);
    assert_eq!(host.read("f").unwrap(), "old");
}

fn a_killed_program_changes_nothing_after_the_crash(rig: &Rig) {
    let host = rig.host();
    for _ in 0..3 {
        host.set(ENDLESS, None);
        let syncing = host.python("root = os.open('.', os.O_RDONLY); ready(); os.kill(os.getpid(), signal.SIGSTOP); os.fsync(root)");
        let creating =
            host.python("ready(); os.kill(os.getpid(), signal.SIGSTOP); os.mkdir('late')");
        // The second program waits for the root's lock, which it gets only through the crash.
        for (program, calls) in [(&syncing, &[libc::SYS_fsync][..]), (&creating, MKDIR)] {
            wait_until_in(program, &[libc::SYS_kill]);
            kill(Pid::from_raw(program.id() as i32), Signal::SIGCONT).unwrap();
            wait_until_in(program, calls);
        }
        host.crash(&mut [syncing, creating]);
        assert_eq!(fs::read_dir(&host.root).unwrap().count(), 0);
    }
}

const MKDIR: &[libc::c_long] = &[
    libc::SYS_mkdirat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_mkdir,
];

fn files_that_were_open_before_a_crash_cannot_change_the_disk(rig: &Rig) {
    let host = rig.host();
    host.write_durably("f", "old");
    let file = File::options().write(true).open(host.path("f")).unwrap();
    file.lock().unwrap();
    host.crash(&mut []);
    assert!(file.write_at(b"new", 0).is_err());
    assert!(file.set_len(0).is_err());
    assert!(file.sync_all().is_err());
    assert_eq!(host.read("f").unwrap(), "old");
    File::open(host.path("f")).unwrap().try_lock().unwrap();
}

fn names_that_the_kernel_has_cached_go_back_too(rig: &Rig) {
    let host = rig.host();
    fs::create_dir(host.path("d")).unwrap();
    for folder in ["", "d/", ""] {
        let [removed, added] = ["removed", "added"].map(|name| format!("{folder}{name}"));
        host.write_durably(&removed, "text");
        fs::rename(host.path(&removed), host.path(&added)).unwrap();
        assert!(host.read(&removed).is_none() && host.read(&added).is_some());
        host.crash(&mut []);
        assert!(host.read(&removed).is_some() && host.read(&added).is_none());
    }
}

fn a_file_keeps_its_inode_number(rig: &Rig) {
    let host = rig.host();
    host.write_durably("f", "text");
    let number = || fs::metadata(host.path("f")).unwrap().ino();
    let before = number();
    host.crash(&mut []);
    assert_eq!([number(), number()], [before; 2]);
}

fn killing_the_server_frees_a_waiting_program_and_another_lab_can_follow(rig: &Rig) {
    let host = rig.host();
    host.write_durably("f", "text");
    host.set(ENDLESS, None);
    let mut programs = [
        ("os.sync()", libc::SYS_sync),
        ("os.fsync(f)", libc::SYS_fsync),
    ]
    .map(|(sync, call)| {
        let program = host.python(&format!("f = os.open('f', os.O_RDWR); ready(); {sync}"));
        wait_until_in(&program, &[call]);
        program
    });
    host.kill_server();
    eventually(|| {
        programs
            .iter_mut()
            .all(|it| it.try_wait().unwrap().is_some())
    });
    assert!(!host.is_sound());
    let root = host.root.clone();
    drop(host);
    assert!(!root.exists());

    let host = rig.host();
    host.set(Duration::from_millis(1), None);
    assert_eq!(host.read("f"), None);
    host.write_durably("f", "text");
}
