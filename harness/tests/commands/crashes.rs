//! Hosts that lose their power.

use crate::live::inside;
use crate::shell::{Shell, column};

skewlab_suite::cases![
    a_crashed_host_is_silent_and_then_resets_its_old_connections
        needs [Program("python3"), Succeeds("test -w /dev/fuse"), EachShaper, EachSystem],
    a_restart_brings_back_what_ran_with_only_the_synced_data needs [Succeeds("test -w /dev/fuse"), EachSystem],
    a_live_crash_needs_storage_only_where_a_program_has_a_folder needs [Program("ping")],
    work_that_is_due_on_a_crashed_host_waits_for_it_or_fails needs [Succeeds("test -w /dev/fuse")],
    random_crashes_come_only_when_asked_for needs [Succeeds("test -w /dev/fuse")],
];

fn a_crashed_host_is_silent_and_then_resets_its_old_connections(shell: &Shell) {
    shell.write("server.py", "import socket, time\ns = socket.create_server(('', 7000))\nc = s.accept()\ntime.sleep(600)");
    let client = "import os, select, socket
c = socket.create_connection(('b', 7000))
assert os.system('skewlab do crash b') == 0
try: socket.create_connection(('b', 7000), timeout=0.3)
except TimeoutError: print('silent')
assert os.system('skewlab do restart b') == 0
print('heard', len(select.select([c], [], [], 1.5)[0]))
c.send(b'x')
try: c.recv(1)
except ConnectionResetError: print('reset')";
    shell.write("client.py", client);
    let tables = "limit = [{ host = 'b', storage = {} }]
        process = [{ name = 's', host = 'b', background = true, ready = { port = 7000, timeout = '120s' }, command = ['python3', 'server.py'] }]";
    let outcome = inside(shell, tables, "python3 client.py").exits(0);
    assert_eq!(outcome.out, "silent\nheard 0\nreset\n");
    assert_eq!(
        column(&shell.rows("events.csv"), "event"),
        ["crash", "restart"]
    );
    assert_eq!(
        column(&shell.rows("processes.csv"), "ending"),
        ["killed", "stopped"]
    );
}

fn a_restart_brings_back_what_ran_with_only_the_synced_data(shell: &Shell) {
    let server = r#"cd $SKEWLAB_SCRATCH
        if test -e synced; then
            grep . * >"$1/found"; ls /dev/shm /run/own >>"$1/found" 2>/dev/null || true
        else
            touch /dev/shm/own /run/own
            echo 1 >all; unshare -n sync; echo 2 >of-folder; sync -f .; echo 3 >synced; sync synced
            echo 4 | dd of=dsync oflag=dsync; echo lost >>synced; echo lost >unsynced
        fi
        echo up; sleep 600"#;
    shell.write("server.sh", server);
    let tables = r#"limit = [{ host = "b", storage = {} }]
        [[process]]
        name = "setup"
        host = "b"
        setup = true
        command = ["sh", "-c", "echo >>setups"]
        [[process]]
        name = "server"
        host = "b"
        background = true
        ready = { log = "^up", timeout = "120s" }
        command = ["sh", "-ec", "exec sh -e server.sh $PWD"]"#;
    let script = "skewlab on b -- setsid -f flock lock sh -c 'touch held; sleep 600'
        timeout 60 sh -c 'until test -e held; do sleep 0.01; done'
        skewlab do crash server; flock --wait 60 lock true
        skewlab status | grep -q crashed
        if skewlab on b -- true; then exit 9; fi
        skewlab do restart b
        timeout 60 sh -c 'until grep -qs shm found; do sleep 0.01; done'";
    inside(shell, tables, script).exits(0).says("b has crashed");
    assert_eq!(
        shell.read("found"),
        "all:1\ndsync:4\nof-folder:2\nsynced:3\n/dev/shm:\n"
    );
    assert_eq!(shell.read("setups"), "\n");
}

fn a_live_crash_needs_storage_only_where_a_program_has_a_folder(shell: &Shell) {
    let tables =
        "process = [{ name = 's', host = 'a', background = true, command = ['sleep', '600'] }]";
    let script = "answers() { ping -c 1 -W 1 b >/dev/null; }
        skewlab do crash a || echo $?
        skewlab do restart b || echo $?
        skewlab do crash b; answers || echo silent
        skewlab do restart b; answers";
    let outcome = inside(shell, tables, script).exits(0);
    assert_eq!(
        outcome.says(r#"host = "a" and storage = {}"#).out,
        "2\n2\nsilent\n"
    );
}

fn work_that_is_due_on_a_crashed_host_waits_for_it_or_fails(shell: &Shell) {
    let tables = |more: &str| {
        format!(
            "event = [{{ at = '1s', crash = 'b' }}{more}]
            process = [{{ name = 'p', host = 'b', at = '1200ms', command = ['true'] }}]"
        )
    };
    shell
        .try_tables(&tables(", { at = '2s', restart = 'b' }"))
        .measured();
    assert!(shell.process("p").number("started_ms") >= 2000.0);
    let failed = shell.try_tables(&tables("")).exits(1);
    failed.says("cannot start, because its host has crashed");
}

fn random_crashes_come_only_when_asked_for(shell: &Shell) {
    let run = |kinds: &str| {
        let tables = format!(
            "faults.random = {{ rate = '40/s', duration = '1s', lasting = '20ms'{kinds} }}
            process = [{{ name = 'p', host = '*', background = true, command = ['sleep', '600'] }}]"
        );
        shell.try_tables(&tables).strained();
        let hosts = shell.rows_where("events.csv", "event", "crash");
        hosts.len()
    };
    assert_eq!(run(""), 0);
    let crashes = run(", kinds = ['crash']");
    assert!(crashes >= 10);
    assert_eq!(
        shell.rows_where("events.csv", "event", "restart").len(),
        crashes
    );
}
