//! Programs in hosts, and faults that hit them.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write, read_to_string};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;

use skewlab_lab::{Command, Error, Lab, Result, isolate};

use crate::{eventually, ms, pair};

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

#[test]
fn a_command_runs_in_its_host() -> Result<()> {
    isolate(|| {
        let lab = pair("")?;
        assert_eq!(
            lab.command("b", "uname")?.arg("-n").output()?.stdout,
            b"b\n"
        );
        let status = lab.command("a", "sh")?.args(["-c", "exit 3"]).status()?;
        assert_eq!(status.code(), Some(3));
        assert!(matches!(
            lab.command("c", "true"),
            Err(Error::UnknownHost { .. })
        ));
        Ok(())
    })
}

#[test]
fn a_process_has_its_commands_streams_variables_and_folder() -> Result<()> {
    isolate(|| {
        let lab = pair("")?;
        let mut command = shell("cat; uname -n; pwd -P; echo $WORD $SKEWLAB_HOST ${HOME-none} >&2");
        command
            .env("WORD", "in")
            .env_remove("HOME")
            .current_dir("/usr");
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        for host in ["a", "b"] {
            let mut process = lab.spawn(host, &mut command)?;
            process.stdin.as_mut().unwrap().write_all(b"hello\n")?;
            assert_eq!(process.try_wait()?, None);
            assert!(process.wait()?.success());
            let output = read_to_string(process.stdout.take().unwrap())?;
            assert_eq!(output, format!("hello\n{host}\n/usr\n"));
            let errors = read_to_string(process.stderr.take().unwrap())?;
            assert_eq!(errors, format!("in {host} none\n"));
        }
        Ok(())
    })
}

fn output_of(lab: &Lab, command: &mut Command) -> Result<String> {
    let mut process = lab.spawn("a", command.stdout(Stdio::piped()))?;
    Ok(read_to_string(process.stdout.take().unwrap())?)
}

#[test]
fn a_process_with_cleared_variables_gets_only_those_set_since() -> Result<()> {
    isolate(|| {
        let mut env = Command::new("/usr/bin/env");
        env.env("BEFORE", "1").env_clear().env("AFTER", "2");
        assert_eq!(output_of(&pair("")?, &mut env)?, "AFTER=2\n");
        Ok(())
    })
}

#[test]
fn a_process_gets_its_name_and_a_folder_that_only_its_host_has() -> Result<()> {
    isolate(|| {
        let lab = pair("")?;
        output_of(&lab, &mut shell("mkdir /run/own"))?;
        let mut command = shell("echo $0; pwd -P");
        command.arg0("other").current_dir("/run/own");
        assert_eq!(output_of(&lab, &mut command)?, "other\n/run/own\n");
        Ok(())
    })
}

#[test]
fn a_process_runs_as_the_user_that_is_asked_for_or_not_at_all() -> Result<()> {
    isolate(|| {
        let (lab, own) = (pair("")?, nix::unistd::geteuid());
        let as_itself = output_of(&lab, shell("id -u").uid(own.as_raw()))?;
        assert_eq!(as_itself, format!("{own}\n"));
        let mut command = shell("id -u; id -G; grep CapEff /proc/self/status");
        let as_other = output_of(&lab, command.uid(4321).gid(8765));
        match own.is_root() {
            true => assert_eq!(as_other?, "4321\n8765\nCapEff:\t0000000000000000\n"),
            false => assert!(matches!(as_other, Err(Error::Unsupported(_)))),
        }
        // A standard command changes its user before it enters the host, and then may not enter.
        let mut standard = lab.command("a", "true")?;
        assert!(standard.uid(4321).status().is_err());
        Ok(())
    })
}

#[test]
fn a_missing_program_is_an_error_that_can_be_matched() -> Result<()> {
    isolate(|| {
        let lab = pair("")?;
        for command in [
            &mut Command::new("no-such-program"),
            shell("").current_dir("/no/such"),
        ] {
            let Err(Error::NotRun { cause, .. }) = lab.spawn("a", command) else {
                panic!("{command:?} was run");
            };
            assert_eq!(cause.kind(), ErrorKind::NotFound);
        }
        Ok(())
    })
}

#[test]
fn pause_resume_and_kill_reach_a_daemon() -> Result<()> {
    isolate(|| {
        let (lab, trace) = (pair("")?, tempfile::tempfile()?);
        let marks = || trace.metadata().unwrap().len();
        let mut command =
            shell("(setsid sh -c 'while :; do echo >&2; sleep 0.01; done' &); sleep 600");
        let command = command.stdout(Stdio::piped()).stderr(trace.try_clone()?);
        let mut process = lab.spawn("a", command)?;
        eventually(|| marks() > 0);

        process.pause()?;
        let paused_at = marks();
        std::thread::sleep(ms(100));
        assert_eq!(marks(), paused_at);
        process.resume()?;
        eventually(|| marks() > paused_at);

        process.kill()?;
        assert_eq!(process.wait()?.signal(), Some(libc::SIGKILL));
        // The pipe ends only when all that hold it have gone.
        process
            .stdout
            .take()
            .unwrap()
            .read_to_end(&mut Vec::new())?;
        Ok(())
    })
}

#[test]
fn a_process_can_be_asked_to_end_and_is_killed_when_dropped() -> Result<()> {
    isolate(|| {
        let lab = pair("")?;
        let mut command = shell("trap 'exit 7' TERM; echo ready; while :; do sleep 0.01; done");
        let mut start = || -> Result<_> {
            let mut process = lab.spawn("a", command.stdout(Stdio::piped()))?;
            let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
            assert_eq!(lines.next().unwrap()?, "ready");
            Ok((process, lines))
        };
        let (mut process, _lines) = start()?;
        process.terminate()?;
        assert_eq!(process.wait()?.code(), Some(7));
        let (process, lines) = start()?;
        drop(process);
        assert_eq!(lines.count(), 0);
        Ok(())
    })
}

#[test]
fn a_thread_that_a_closure_starts_stays_in_the_host() -> Result<()> {
    isolate(|| {
        let lab = pair("")?;
        let bind = || std::net::UdpSocket::bind("b:0");
        lab.enter("b", || std::thread::spawn(bind))?
            .join()
            .unwrap()?;
        assert!(lab.enter("a", bind)?.is_err());
        Ok(())
    })
}
