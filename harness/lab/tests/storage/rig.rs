//! A host with a modelled disk. No other file of this suite knows how the lab provides one.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use skewlab_lab::runner::{self, Disk, Disks};

const HOST: &str = "db";

pub const PATIENCE: Duration = Duration::from_secs(60);

/// A sync that takes this long is still pending when its case ends.
pub const ENDLESS: Duration = Duration::from_secs(3600);

pub struct Rig(());

pub struct Host {
    disks: Disks,
    pub root: PathBuf,
}

impl Rig {
    pub fn enter() -> Self {
        runner::enter_sandbox().unwrap();
        Self(())
    }

    /// Its syncs take no time, and its disk has the default size.
    pub fn host(&self) -> Host {
        let network = File::open("/proc/self/ns/net").unwrap();
        let disk = Disk {
            sync: Duration::ZERO,
            size: None,
        };
        Host {
            disks: Disks::start(&[(HOST, &network, disk)]).unwrap(),
            root: runner::disk_folder(HOST),
        }
    }
}

impl Host {
    pub fn set(&self, sync: Duration, size: Option<u64>) {
        self.disks.set(HOST, Disk { sync, size }).unwrap();
    }

    /// Kills these programs, cuts the disk's power, and waits until they have ended.
    pub fn crash(&self, programs: &mut [Child]) {
        programs.iter_mut().for_each(|it| it.kill().unwrap());
        self.disks.crash(HOST).unwrap();
        for program in programs {
            program.wait().unwrap();
        }
    }

    /// Kills the processes that serve the disk. `/proc` shows only this case's own sandbox.
    pub fn kill_server(&self) {
        for process in procfs::process::all_processes().unwrap().flatten() {
            if process.stat().is_ok_and(|stat| stat.comm == "storage") {
                kill(Pid::from_raw(process.pid), Signal::SIGKILL).ok();
            }
        }
    }

    /// Whether the lab still trusts its storage.
    pub fn is_sound(&self) -> bool {
        self.disks.stalls().is_ok()
    }

    /// Starts a Python script in the disk's root. `libc` is at hand, and `ready()` ends this call.
    pub fn python(&self, script: &str) -> Child {
        // The child inherits the filter of a thread that ends. The second call finds it there already.
        std::thread::scope(|scope| {
            let start = scope.spawn(|| {
                runner::catch_syncs().unwrap();
                runner::catch_syncs().unwrap();
                let prelude = "import ctypes, mmap, os, signal\n\
                    libc = ctypes.CDLL(None)\n\
                    def ready(): print(flush=True)\n";
                let mut command = Command::new("python3");
                command.args(["-S", "-c", &format!("{prelude}{script}")]);
                command.current_dir(&self.root).stdout(Stdio::piped());
                let mut child = command.spawn().unwrap();
                let mut output = BufReader::new(child.stdout.take().unwrap());
                assert_eq!(output.read_line(&mut String::new()).unwrap(), 1, "{script}");
                child
            });
            start.join().unwrap()
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Nothing if the file does not exist.
    pub fn read(&self, name: &str) -> Option<String> {
        let path = self.path(name);
        let exists = fs::exists(&path).unwrap();
        exists.then(|| fs::read_to_string(path).unwrap())
    }

    pub fn write_durably(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
        File::open(self.path(name)).unwrap().sync_all().unwrap();
    }
}

#[track_caller]
pub fn eventually(mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Returns once the program sleeps in one of these system calls.
pub fn wait_until_in(program: &Child, calls: &[libc::c_long]) {
    eventually(|| {
        let state = fs::read_to_string(format!("/proc/{}/syscall", program.id())).unwrap();
        let number = state.split(' ').next().unwrap().parse();
        number.is_ok_and(|number| calls.contains(&number))
    });
}
