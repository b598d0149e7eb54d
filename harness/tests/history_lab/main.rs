//! The history service in a lab, on real sockets and files, driven as a user would.

mod clients;
mod workload;

use std::fmt::Write;
use std::fs;
use std::process::{Command, Output};

use tempfile::TempDir;

/// A scenario with CNs around one router, each 1 ms from it, and then `rest`.
fn star(cns: usize, rest: &str) -> TempDir {
    let names: Vec<String> = (1..=cns).map(|n| format!("cn{n}")).collect();
    let mut text =
        format!("retries = 0\n[topology]\ncns = {names:?}\nrouters = [\"r1\"]\nlinks = [\n");
    for name in &names {
        writeln!(text, "{{ between = [{name:?}, \"r1\"], delay = \"1ms\" }},").unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("star.toml"), text + "]\n" + rest).unwrap();
    folder
}

fn event(at: &str, fault: &str, target: &str) -> String {
    format!("[[event]]\nat = {at:?}\n{fault} = {target:?}\n")
}

fn skewlab(folder: &TempDir, arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_skewlab"));
    command
        .current_dir(folder)
        .args(arguments)
        .output()
        .unwrap()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
