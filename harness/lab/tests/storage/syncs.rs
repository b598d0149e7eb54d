//! What each way of syncing makes durable, and how long it takes.

use std::fs::{self, File};
use std::time::{Duration, Instant};

use crate::rig::{ENDLESS, Rig, wait_until_in};

skewlab_suite::cases![
    each_way_of_syncing_takes_its_time_and_keeps_the_data needs [Program("python3")],
    each_way_of_syncing_takes_its_time_only_once needs [Program("python3")],
    nothing_else_keeps_the_data needs [Program("python3")],
    sync_includes_every_dirty_page_of_a_large_mapping needs [Program("python3")],
    a_pending_sync_holds_up_no_other_file needs [Program("python3")],
    a_sync_takes_its_time_even_if_nothing_is_dirty,
];

const OPEN: &str = "f = os.open('d/f', os.O_RDWR | flags)";
const WRITE: &str = "os.write(f, b'new')";
const STORE: &str = "m = mmap.mmap(f, 3); m[:] = b'new'";

/// The flags of `open`, how the file is changed, and how it is synced.
type Way = (&'static str, &'static str, &'static str);

const SYNCING: &[Way] = &[
    ("0", WRITE, "os.fsync(f)"),
    ("0", WRITE, "os.fdatasync(f)"),
    ("0", WRITE, "os.sync()"),
    ("0", WRITE, "assert libc.syncfs(f) == 0"),
    ("0", STORE, "m.flush()"),
    ("0", STORE, "os.fsync(f)"),
    ("0", STORE, "os.sync()"),
    ("0", STORE, "assert libc.syncfs(f) == 0"),
    ("os.O_SYNC", "", WRITE),
    ("os.O_DSYNC", "", WRITE),
    ("os.O_DSYNC | os.O_DIRECT", "", WRITE),
    ("0", "", "os.pwritev(f, [b'new'], 0, os.RWF_DSYNC)"),
];

const NOT_SYNCING: &[Way] = &[
    ("0", WRITE, "os.close(f)"),
    ("0", WRITE, "os.fsync(os.open('d', os.O_RDONLY))"),
    (
        "0",
        WRITE,
        "n = ctypes.c_long(0); assert libc.sync_file_range(f, n, n, 7) == 0",
    ),
    (
        "0",
        WRITE,
        "assert libc.syncfs(os.open('/proc', os.O_RDONLY)) == 0",
    ),
    ("0", WRITE, "assert libc.syncfs(-1) == -1"),
    ("0", STORE, "m.close(); os.close(f)"),
    ("0", STORE, ""),
    ("os.O_DIRECT", WRITE, ""),
];

/// Gives what a crash leaves of a file that held `old`.
fn outcome(rig: &Rig, (flags, change, sync): Way, time: Duration, check: &str) -> String {
    let host = rig.host();
    fs::create_dir(host.path("d")).unwrap();
    host.write_durably("d/f", "old");
    host.set(time, None);
    let program = host.python(&format!(
        "from time import monotonic\nflags = {flags}\n{OPEN}\n{change}\n\
         began = monotonic()\n{sync}\ntook = monotonic() - began\n{check}\nready()\nsignal.pause()"
    ));
    assert_eq!(host.read("d/f").unwrap(), "new");
    host.crash(&mut [program]);
    assert!(host.is_sound());
    host.read("d/f").unwrap()
}

fn each_way_of_syncing_takes_its_time_and_keeps_the_data(rig: &Rig) {
    for &way in SYNCING {
        let left = outcome(rig, way, Duration::from_millis(20), "assert took >= 0.02");
        assert_eq!(left, "new", "{way:?}");
    }
}

/// Once a sync has begun, the time is made endless. A call that went on to a second would never end.
fn each_way_of_syncing_takes_its_time_only_once(rig: &Rig) {
    let host = rig.host();
    fs::create_dir(host.path("d")).unwrap();
    for way @ (flags, change, sync) in SYNCING {
        // A busy machine may let the call begin only after the change, so it gets longer chances.
        let mut times = [50, 500, 5000].map(Duration::from_millis).into_iter();
        let ends = times.any(|time| {
            host.set(Duration::ZERO, None);
            host.write_durably("d/f", "old");
            host.set(time, None);
            let mut program = host.python(&format!(
                "flags = {flags}\n{OPEN}\n{change}\nready()\n{sync}\nos._exit(0)"
            ));
            std::thread::sleep(time / 2);
            host.set(ENDLESS, None);
            let began = Instant::now();
            while program.try_wait().unwrap().is_none() && began.elapsed() < 2 * time {
                std::thread::sleep(time / 20);
            }
            let status = program.try_wait().unwrap();
            host.crash(&mut [program]);
            status.is_some_and(|status| status.success())
        });
        assert!(ends, "{way:?}");
    }
}

fn nothing_else_keeps_the_data(rig: &Rig) {
    for &way in NOT_SYNCING {
        assert_eq!(outcome(rig, way, Duration::ZERO, ""), "old", "{way:?}");
    }
}

fn sync_includes_every_dirty_page_of_a_large_mapping(rig: &Rig) {
    let host = rig.host();
    // Pages that are not neighbours each take a request.
    let program = host.python(
        "f = os.open('f', os.O_RDWR | os.O_CREAT); os.ftruncate(f, 2000 * 8192)\n\
         m = mmap.mmap(f, 0); m[::8192] = b'x' * 2000; os.sync(); ready(); signal.pause()",
    );
    host.crash(&mut [program]);
    assert_eq!(host.read("f").unwrap().matches('x').count(), 2000);
}

fn a_pending_sync_holds_up_no_other_file(rig: &Rig) {
    let host = rig.host();
    host.set(ENDLESS, None);
    let program = host.python("f = os.open('slow', os.O_CREAT); ready(); os.fsync(f)");
    let mut programs = [program];
    // Requests are served in order, so once this one is answered the sync has begun.
    wait_until_in(&programs[0], &[libc::SYS_fsync]);
    fs::create_dir(host.path("d")).unwrap();
    host.set(Duration::from_millis(1), None);
    host.write_durably("d/quick", "text");
    assert!(programs[0].try_wait().unwrap().is_none());
    host.crash(&mut programs);
    assert_eq!(host.read("d/quick").unwrap(), "text");
}

fn a_sync_takes_its_time_even_if_nothing_is_dirty(rig: &Rig) {
    let host = rig.host();
    let files = [File::create(host.path("f")), File::open(&host.root)].map(Result::unwrap);
    for time in [1, 30, 5].map(Duration::from_millis) {
        host.set(time, None);
        for file in &files {
            let began = Instant::now();
            file.sync_all().unwrap();
            assert!(began.elapsed() >= time);
        }
    }
}
