//! Programs that become other users, which only root can test.

use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;

use crate::runs::signal_when_it_hangs;
use crate::shell::{AS_NOBODY, PAIR, Shell};

skewlab_suite::cases![
    a_program_that_drops_its_privileges_can_still_write needs [Root, Program("setpriv")],
    other_users_cannot_write_in_the_logs_even_after_kill_9 needs [Root, Program("setpriv")],
    user_starts_a_process_as_that_user needs [Root, Succeeds("id nobody")],
    a_user_that_cannot_be_had_exits_3 needs [Root],
];

/// Writes to every place that a program is given. `$1` is the folder of the logs.
const WRITE_EVERYWHERE: &str = r#"touch "$SKEWLAB_SCRATCH/data" "$1/kept-$SKEWLAB_HOST"
echo '{"metric": "written", "value": 1}' >>"$SKEWLAB_METRICS"
echo "uid $(id -u)" >/dev/stdout
test ! -x /run/skewlab/bin/skewlab || skewlab on "$SKEWLAB_HOST" -- true"#;

fn a_program_that_drops_its_privileges_can_still_write(shell: &Shell) {
    let words = AS_NOBODY.replace(' ', "', '");
    let process = |name: &str, keys: &str| {
        format!(
            "[[process]]\nname = '{name}'\nhost = '{name}'\n{keys}
            command = ['{words}', 'sh', '-ec', '''{WRITE_EVERYWHERE}''', 'sh', '{{trial.logs}}']\n"
        )
    };
    let tables = process("a", "terminal = true") + &process("b", "terminal = false");
    shell.write("test.toml", &format!("{PAIR}\n{tables}"));
    // First in a folder that is closed to that user, with a mask that closes every new file.
    for mask in ["077", "022"] {
        let run = "skewlab run test.toml --out out --set retries=0";
        shell
            .sh(&format!("rm -rf out; umask {mask}; {run}"))
            .measured();
        assert_eq!(shell.values("written"), [1.0, 1.0]);
        for host in ["a", "b"] {
            assert_eq!(
                shell.read(&format!("out/logs/trial-1/{host}@{host}.log")),
                "uid 65534\n"
            );
            assert!(
                shell
                    .path(&format!("out/logs/trial-1/kept-{host}"))
                    .exists()
            );
        }
        let mode = shell
            .path("out/logs/trial-1")
            .metadata()
            .unwrap()
            .permissions()
            .mode();
        assert_eq!(mode & 0o022, 0, "the logs stay open to all");
        shell.open_to_all();
    }
}

fn other_users_cannot_write_in_the_logs_even_after_kill_9(shell: &Shell) {
    shell.open_to_all();
    let script = "test -e resumed || { touch {trial.logs}/kept hangs; sleep 600; }";
    let process = format!("{{ name = 'p', host = 'a', command = ['sh', '-c', '{script}'] }}");
    shell.write("test.toml", &format!("{PAIR}\nprocess = [{process}]"));
    signal_when_it_hangs(shell, Signal::SIGKILL);
    assert!(shell.path("out/logs/trial-1/kept").exists());
    shell
        .sh(&format!("{AS_NOBODY} touch out/logs/trial-1/intruder"))
        .exits(1);

    shell
        .sh("touch resumed; skewlab run test.toml --out out --resume")
        .measured();
    let modes = shell.sh("stat -c %a out out/logs out/logs/*").exits(0).out;
    assert!(modes.lines().all(|mode| modes.starts_with(mode)), "{modes}");
}

fn user_starts_a_process_as_that_user(shell: &Shell) {
    let script =
        format!("{WRITE_EVERYWHERE}\nchmod 700 $SKEWLAB_SCRATCH; echo $USER $(id -G); sleep 60");
    let tables = format!(
        "event = [{{ at = '0s', kill = 'p' }}]
        [[process]]\nname = 'p'\nhost = 'a'\nuser = 'nobody'\nbackground = true\nready.log = 'nobody'
        command = ['sh', '-ec', '''{script}''', 'sh', '{{trial.logs}}']"
    );
    shell.try_tables(&tables).measured();
    assert_eq!(
        shell.read("out/logs/trial-1/p@a.log"),
        "uid 65534\nnobody 65534\n"
    );
    assert_eq!(shell.process("p").text("ending"), "killed");
}

fn a_user_that_cannot_be_had_exits_3(shell: &Shell) {
    let tables = |user: &str| {
        format!("process = [{{ name = 'p', host = 'a', user = {user}, command = ['true'] }}]")
    };
    shell
        .try_tables(&tables("'no-such-account'"))
        .exits(3)
        .says("no such user");
    assert!(!shell.path("out").exists());
    let ordinary = Shell::of_nobody();
    ordinary
        .try_tables(&tables("'root'"))
        .exits(3)
        .says("only root can");
    ordinary.try_tables(&tables("65534")).measured();
    // Root in a user namespace has no other user to become.
    shell.write("test.toml", &format!("{PAIR}\n{}", tables("65534")));
    shell
        .sh("unshare -r skewlab run test.toml")
        .exits(3)
        .says("user namespace");
}
