//! A host with a modelled disk. No other file of this suite knows how the lab provides one.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use skewlab_lab::{Lab, runner};

const HOST: &str = "db";

pub const PATIENCE: Duration = Duration::from_secs(60);

/// A sync that takes this long is still pending when its case ends.
pub const ENDLESS: Duration = Duration::from_secs(3600);

pub struct Rig(());

pub struct Host {
    lab: Lab,
    pub root: PathBuf,
}

impl Rig {
    pub fn enter() -> Self {
        runner::enter_sandbox().unwrap();
        Self(())
    }

    /// Its syncs take no time, and its disk has the default size.
    pub fn host(&self) -> Host {
        let lab = Lab::builder().hosts([HOST]).limit(HOST, "storage.sync=0ms");
        let lab = lab.build().unwrap();
        Host {
            root: lab.disk(HOST).unwrap(),
            lab,
        }
    }
}

impl Host {
    /// Without a size, the disk keeps its own.
    pub fn set(&self, sync: Duration, size: Option<u64>) {
        let size = size
            .map(|it| format!("storage.size={it}B"))
            .unwrap_or_default();
        let limits = format!("storage.sync={}ns {size}", sync.as_nanos());
        self.lab.limit(HOST, &limits).unwrap();
    }

    /// Crashes and restarts the host, and waits until these programs have ended.
    pub fn crash(&self, programs: &mut [Child]) {
        self.lab.crash(HOST).unwrap();
        self.lab.restart(HOST).unwrap();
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
        self.lab.verdict().is_ok()
    }

    /// Starts a Python script in the disk's root. `libc` is at hand, and `ready()` ends this call.
    pub fn python(&self, script: &str) -> Child {
        let prelude = "import ctypes, mmap, os, signal\n\
            libc = ctypes.CDLL(None)\n\
            def ready(): print(flush=True)\n";
        let mut command = self.lab.command(HOST, "python3").unwrap();
        command.args(["-S", "-c", &format!("{prelude}{script}")]);
        command.current_dir(&self.root).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        assert_eq!(output.read_line(&mut String::new()).unwrap(), 1, "{script}");
        child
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
