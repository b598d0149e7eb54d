//! A full disk, and the kinds of file that the random operations do not make.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::time::Duration;

use rustix::fs::{FallocateFlags, fallocate, statvfs};

use crate::rig::Rig;

skewlab_suite::cases![
    a_full_disk_refuses_more_and_keeps_what_it_has,
    a_mapping_that_does_not_fit_fails_its_sync needs [Program("python3")],
    a_disk_holds_sockets_and_programs,
    a_listing_shows_each_name_once_while_names_change,
];

const SIZE: usize = 1 << 20;

fn a_full_disk_refuses_more_and_keeps_what_it_has(rig: &Rig) {
    let host = rig.host();
    host.set(Duration::ZERO, Some(SIZE as u64));
    let free = || {
        statvfs(&host.root)
            .map(|it| it.f_bavail * it.f_frsize)
            .unwrap() as usize
    };
    let data = "0123456".repeat(SIZE / 4);
    for _ in 0..3 {
        assert_eq!(free(), SIZE);
        let mut file = File::create(host.path("f")).unwrap();
        let refusal = file.write_all(data.as_bytes()).unwrap_err();
        assert_eq!((refusal.kind(), free()), (ErrorKind::StorageFull, 0));
        let reserved = fallocate(&file, FallocateFlags::empty(), 0, SIZE as u64 + 1);
        assert_eq!(reserved, Err(rustix::io::Errno::NOSPC));
        file.sync_all().unwrap();
        host.crash(&mut []);
        assert!(host.read("f").unwrap() == data[..SIZE]);

        let still_open = File::open(host.path("f")).unwrap();
        fs::remove_file(host.path("f")).unwrap();
        assert_eq!(free(), 0);
        drop(still_open);
    }
    host.set(Duration::ZERO, Some(2 * SIZE as u64));
    host.write_durably("f", &data);
}

fn a_mapping_that_does_not_fit_fails_its_sync(rig: &Rig) {
    let host = rig.host();
    host.set(Duration::ZERO, Some(4096));
    let program = host.python(
        "f = os.open('f', os.O_RDWR | os.O_CREAT); os.ftruncate(f, 8192)\n\
         m = mmap.mmap(f, 0); m[:] = b'x' * 8192\n\
         try: m.flush()\n\
         except OSError as error: assert 'No space' in str(error); ready()",
    );
    host.crash(&mut [program]);
}

fn a_disk_holds_sockets_and_programs(rig: &Rig) {
    let host = rig.host();
    let _listener = UnixListener::bind(host.path("socket")).unwrap();
    UnixStream::connect(host.path("socket")).unwrap();
    fs::copy("/bin/sh", host.path("sh")).unwrap();
    let status = Command::new(host.path("sh"))
        .args(["-c", "exit 7"])
        .status();
    assert_eq!(status.unwrap().code(), Some(7));
}

fn a_listing_shows_each_name_once_while_names_change(rig: &Rig) {
    let host = rig.host();
    for number in 0..500 {
        File::create(host.path(&format!("{number:0200}"))).unwrap();
    }
    let mut count = 0;
    for entry in fs::read_dir(&host.root).unwrap() {
        let path = entry.unwrap().path();
        fs::rename(&path, path.with_extension("seen")).unwrap();
        count += 1;
        assert!(count <= 500);
    }
    assert_eq!(count, 500);
}
