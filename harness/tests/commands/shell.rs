//! An empty folder in which to run `skewlab`, and what it left there.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use skewlab_suite::Place;
pub use skewlab_suite::{chosen_shaper, has_exact_clock};
use tempfile::TempDir;

pub const SKEWLAB: &str = env!("CARGO_BIN_EXE_skewlab");

pub const NOBODY: u32 = 65_534;

/// Goes before a command.
pub const AS_NOBODY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";

pub const PAIR: &str =
    r#"topology = { hosts = ["a", "b"], links = [{ between = ["a", "b"], delay = "1ms" }] }"#;

pub struct Shell {
    dir: TempDir,
    program: PathBuf,
    user: Option<u32>,
}

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub out: String,
    pub err: String,
}

/// What a case unwinds with when the machine has distorted its run. It holds skewlab's messages.
pub struct Distorted(pub String);

/// A row of a CSV file.
#[derive(Clone, Debug)]
pub struct Row(BTreeMap<String, String>);

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// A file of the repository.
pub fn project_file(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)).unwrap()
}

/// A time in ms is never below `planned`, and on an exact clock at most `slack` above it.
#[track_caller]
pub fn assert_takes(measured: f64, planned: f64, slack: f64) {
    assert!(measured >= planned, "{measured} ms is below {planned} ms");
    assert!(
        !has_exact_clock() || measured <= planned + slack,
        "{measured} ms is far above {planned} ms"
    );
}

impl Shell {
    pub fn new() -> Self {
        Self {
            dir: tempfile::tempdir().unwrap(),
            program: SKEWLAB.into(),
            user: None,
        }
    }

    /// For root: a shell whose commands run as an ordinary user.
    pub fn of_nobody() -> Self {
        let mut shell = Self::new();
        std::os::unix::fs::chown(shell.dir.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        // That user may be unable to reach the build folder. A copy that this process wrote could be
        // held open by a child of another test, and then not run.
        shell
            .sh(&format!("mkdir -m 755 bin && cp '{SKEWLAB}' bin/"))
            .exits(0);
        (shell.program, shell.user) = (shell.path("bin/skewlab"), Some(NOBODY));
        shell
    }

    /// Lets every user into the folder.
    pub fn open_to_all(&self) {
        fs::set_permissions(self.dir.path(), PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// Lets this shell's Python find the package and its plug-in, as if its wheel were installed.
    pub fn install_python_package(&self) {
        let script = format!(
            "cp -R '{}/python' .; cd python; mkdir bin skewlab-0.dist-info
            ln -s '{}' bin/
            printf '[pytest11]\\nskewlab = skewlab.pytest_plugin' >skewlab-0.dist-info/entry_points.txt
            echo 'Name: skewlab' >skewlab-0.dist-info/METADATA",
            env!("CARGO_MANIFEST_DIR"),
            self.program.display(),
        );
        self.sh(&script).exits(0);
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.path().join(file)
    }

    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.path(file), text).unwrap();
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
    }

    /// A program, with `skewlab` on its PATH.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let path = format!(
            "{}:{}",
            self.program.parent().unwrap().display(),
            self.user
                .map_or(std::env::var("PATH").unwrap(), |_| "/usr/bin:/bin".into())
        );
        let mut command = Command::new(program);
        command
            .current_dir(self.dir.path())
            .env("PATH", path)
            .env("PYTHONPATH", self.path("python"))
            .env_remove("SKEWLAB_LAB")
            .stdin(Stdio::null());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    pub fn skewlab(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(self.command(&self.program).args(arguments))
    }

    pub fn sh(&self, script: &str) -> Outcome {
        Outcome::of(self.command("sh").args(["-ec", script]))
    }

    /// Runs one trial of each cell into `out/`.
    pub fn try_run(&self, scenario: &str, settings: &[&str]) -> Outcome {
        let mut command = self.command(&self.program);
        command.args([
            "run",
            scenario,
            "--out",
            "out",
            "--set",
            "trials=1",
            "--set",
            "retries=0",
        ]);
        command.args(settings.iter().flat_map(|setting| ["--set", setting]));
        command.args(
            chosen_shaper()
                .iter()
                .flat_map(|shaper| ["--shaper", shaper]),
        );
        Outcome::of(&mut command)
    }

    #[track_caller]
    pub fn run(&self, scenario: &str, settings: &[&str]) -> Outcome {
        self.try_run(scenario, settings).measured()
    }

    /// Tries a scenario of these tables, on the hosts `a` and `b`.
    pub fn try_tables(&self, tables: &str) -> Outcome {
        fs::remove_dir_all(self.path("out")).ok();
        self.write("test.toml", &format!("{PAIR}\n{tables}"));
        self.try_run("test.toml", &[])
    }

    /// A column of a metric's samples.
    pub fn samples(&self, metric: &str, column: &str) -> Vec<f64> {
        let samples = self.rows_where("metrics.csv", "metric", metric);
        samples.iter().map(|sample| sample.number(column)).collect()
    }

    pub fn values(&self, metric: &str) -> Vec<f64> {
        self.samples(metric, "value")
    }

    /// The first run of a process.
    pub fn process(&self, name: &str) -> Row {
        self.rows_where("processes.csv", "process", name).remove(0)
    }

    /// Makes a folder of one trial in `out/` look as if that trial had never written a file's last row.
    pub fn unwrite_last_row(&self, file: &str) {
        let (path, rows) = (format!("out/{file}"), self.rows(file).len());
        let all = self.read(&path);
        let (kept, _) = all.trim_end().rsplit_once('\n').unwrap();
        self.write(&path, &format!("{kept}\n"));
        self.skewlab(&["check", "out"]).exits(2).says(file);
        let [before, after] = [rows, rows - 1].map(|rows| format!(",{file},{rows}\n"));
        self.write(
            "out/written.csv",
            &self.read("out/written.csv").replace(&before, &after),
        );
    }

    /// The rows of a file in `out/`.
    pub fn rows(&self, file: &str) -> Vec<Row> {
        rows_of(&self.read(&format!("out/{file}")))
    }

    pub fn rows_where(&self, file: &str, column: &str, value: &str) -> Vec<Row> {
        self.rows(file)
            .into_iter()
            .filter(|row| row.text(column) == value)
            .collect()
    }
}

pub fn column<'a>(rows: &'a [Row], name: &str) -> Vec<&'a str> {
    rows.iter().map(|row| row.text(name)).collect()
}

pub fn rows_of(csv: &str) -> Vec<Row> {
    csv::Reader::from_reader(csv.as_bytes())
        .deserialize()
        .map(|row| Row(row.unwrap()))
        .collect()
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code().unwrap_or(-1),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    /// If a busy machine has left the command without an answer, the case begins again.
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        if status != 3 && self.blames_the_machine() && Place::current() == Place::Machine {
            self.begin_again();
        }
        assert_eq!(self.status, status, "{}{}", self.out, self.err);
        self
    }

    /// A run that gave valid trials. If a busy machine has distorted them, the case begins again.
    ///
    /// A guest is no quieter the next time. The exact guest has one core, for which hosts may queue,
    /// and the other guests are too slow for any trial. So there a case goes on to check the rows.
    #[track_caller]
    pub fn measured(self) -> Self {
        self.measured_and_exits(0)
    }

    /// A run that is meant to strain the machine. Its case checks rows that hold however late they are.
    #[track_caller]
    pub fn strained(self) -> Self {
        let status = if self.is_distorted() { 3 } else { 0 };
        self.exits(status)
    }

    /// Ends the case, which is then begun again with the cores to itself.
    pub fn begin_again(&self) -> ! {
        std::panic::resume_unwind(Box::new(Distorted(format!("{}{}", self.out, self.err))))
    }

    fn blames_the_machine(&self) -> bool {
        let says = |word| self.out.contains(word) || self.err.contains(word);
        self.status == 3 && (says("distorted") || says("uncertain"))
    }

    fn is_distorted(&self) -> bool {
        self.status == 3 && self.err.contains("distorted every trial")
    }

    #[track_caller]
    pub fn measured_and_exits(self, status: i32) -> Self {
        match Place::current() {
            place if place == Place::Machine || !self.is_distorted() => self.exits(status),
            Place::Exact => self.says("hosts waited for each other"),
            _ => self,
        }
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "no {text:?} in:\n{}{}",
            self.out,
            self.err
        );
        self
    }
}

impl Row {
    #[track_caller]
    pub fn text(&self, column: &str) -> &str {
        &self.0[column]
    }

    #[track_caller]
    pub fn number(&self, column: &str) -> f64 {
        self.text(column)
            .parse()
            .unwrap_or_else(|_| panic!("{column} is no number in {self:?}"))
    }
}
