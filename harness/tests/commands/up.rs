//! A lab that stays up, and is reached from outside.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use crate::shell::{AS_NOBODY, Shell, column};

skewlab_suite::cases![
    another_terminal_controls_a_lab_and_a_published_port_crosses_its_links
        needs [Program("python3"), Program("curl")],
    a_name_and_a_port_are_taken_until_the_lab_is_killed needs [Program("python3")],
    the_only_lab_needs_no_name needs [Succeeds("unshare -rn true")],
    a_command_from_outside_gets_a_terminal_and_may_leave_a_daemon
        needs [Program("python3"), Program("script")],
    a_failed_process_leaves_the_lab_up_and_is_on_record needs [Program("python3"), Program("pkill")],
    only_the_owner_and_root_reach_a_lab needs [Root, Program("python3"), Program("curl")],
];

const APP: &str = include_str!("../../python/tests/app.toml");

/// Dropping it is a `kill -9`.
struct Up {
    child: Child,
    name: String,
    /// Of the server's published port.
    address: String,
}

impl Up {
    /// Cases run side by side, so each lab is named after its folder.
    fn start(shell: &Shell, scenario: &str, options: &str) -> Self {
        shell.write("app.toml", scenario);
        let name = shell.sh("basename $PWD").out.trim().to_owned();
        let script = format!("exec skewlab up app.toml --name {name} {options}");
        let mut command = shell.command("sh");
        command.args(["-c", &script]).stdout(Stdio::piped());
        command
            .env("HOME", "/nowhere")
            .env_remove("XDG_RUNTIME_DIR");
        let mut child = command.stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut line = || lines.next().unwrap().unwrap();
        assert!(line().starts_with(&format!("The lab {name} is up")));
        let address = line().split_whitespace().next().unwrap_or_default().into();
        Self {
            child,
            name,
            address,
        }
    }

    fn script(&self, script: &str) -> String {
        let Self { name, address, .. } = self;
        format!("export SKEWLAB_LAB={name} ADDRESS={address} no_proxy='*'\n{script}")
    }
}

impl Drop for Up {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

fn another_terminal_controls_a_lab_and_a_published_port_crosses_its_links(shell: &Shell) {
    let mut up = Up::start(
        shell,
        APP,
        "--publish 0:server:8000 --from client --out out",
    );
    let script = "skewlab do set client server delay=100ms
        curl -sSo /dev/null -w '%{time_total}' $ADDRESS
        skewlab on client -- skewlab do cut client server
        if curl -sm 0.5 $ADDRESS; then exit 9; fi
        skewlab status | grep -q 'client  *server  *cut'
        skewlab status --logs | grep -q 'GET / '
        skewlab down";
    let seconds: f64 = shell.sh(&up.script(script)).exits(0).out.parse().unwrap();
    assert!(seconds >= 0.4);
    assert!(up.address.starts_with("127.0.0.1:") && TcpStream::connect(&up.address).is_err());
    assert_eq!(up.child.wait().unwrap().code(), Some(0));
    assert_eq!(column(&shell.rows("events.csv"), "event"), ["set", "cut"]);
    let flows = shell.rows_where("flows.csv", "from", "client");
    assert_eq!(column(&flows, "port"), ["8000"]);
    shell
        .sh(&up.script("skewlab status"))
        .exits(2)
        .says("no lab");
}

fn a_name_and_a_port_are_taken_until_the_lab_is_killed(shell: &Shell) {
    let up = Up::start(shell, APP, "--publish 0:server:8000");
    let publish = format!(
        "--publish {}:server:8000",
        up.address.replace("127.0.0.1:", "")
    );
    for (options, why) in [
        ("--name $SKEWLAB_LAB", "is in use"),
        (
            &format!("--name $SKEWLAB_LAB.2 {publish}"),
            "cannot listen on 127.0.0.1",
        ),
        ("--name $SKEWLAB_LAB.2 --publish 0:sever:80", "server"),
        ("--name a/b", "cannot name a lab"),
    ] {
        let again = up.script(&format!("skewlab up app.toml {options}"));
        shell.sh(&again).exits(2).says(why);
    }
    // Only 127.0.0.1 listens.
    assert!(TcpStream::connect(up.address.replace(".1:", ".2:")).is_err());
    let mut open = TcpStream::connect(&up.address).unwrap();
    let hold = up.script(
        "skewlab on client -- sh -c 'flock lock sh -c \"touch held; sleep 600\" >/dev/null 2>&1 &'
        timeout 60 sh -c 'until test -e held; do sleep 0.01; done'",
    );
    shell.sh(&hold).exits(0);
    drop(up);
    assert_eq!(open.read(&mut [0]).unwrap_or(0), 0);
    let _again = Up::start(shell, APP, &publish);
    shell.sh("flock --wait 60 lock true").exits(0);
}

fn the_only_lab_needs_no_name(shell: &Shell) {
    shell.write("my app.toml", "topology.hosts = ['a']");
    // Names belong to a network namespace, so this one shows no other case's lab.
    let script = "start() { skewlab up 'my app.toml' --name \"$@\" | head -n 1 >$1 & }
        await() { timeout 60 sh -c \"until test -s $1; do sleep 0.01; done\"; }
        skewlab up 'my app.toml' >first & await first
        skewlab on a -- printenv SKEWLAB_HOST
        start second; await second
        skewlab down || echo refused
        skewlab down --lab my-app; skewlab down; wait; skewlab down";
    shell.write("script", script);
    let outcome = shell.sh("unshare -rn sh -e script").exits(2);
    let outcome = outcome.says("several labs are up: my-app, second");
    assert_eq!(outcome.says("no lab is up").out, "a\nrefused\n");
}

fn a_command_from_outside_gets_a_terminal_and_may_leave_a_daemon(shell: &Shell) {
    let up = Up::start(shell, APP, "");
    shell.write("inside", "read word </dev/tty; echo got-$word; exit 4");
    let typed = "(sleep 1; echo typed) | script -qec 'skewlab on client -- sh inside' /dev/null";
    shell.sh(&up.script(typed)).exits(4).says("got-typed");
    let script = "skewlab on client -- sh -c 'sleep 600 >/dev/null 2>&1 & echo $! >pid'
        sleep 0.2; skewlab on server -- cat /proc/$(cat pid)/comm; skewlab on client -- missing";
    assert_eq!(shell.sh(&up.script(script)).exits(127).out, "sleep\n");
}

fn a_failed_process_leaves_the_lab_up_and_is_on_record(shell: &Shell) {
    let mut up = Up::start(shell, APP, "--out out");
    let script = "skewlab on server -- pkill -KILL -f 'http[.]server'
        timeout 60 sh -c 'until skewlab status | grep -q failed; do sleep 0.01; done'
        skewlab down";
    shell.sh(&up.script(script)).exits(0);
    assert_eq!(up.child.wait().unwrap().code(), Some(1));
    assert!(
        shell.rows("trials.csv")[0]
            .text("failure")
            .contains("SIGKILL")
    );
}

fn only_the_owner_and_root_reach_a_lab(root: &Shell) {
    let (nobody, stranger) = (
        Shell::of_nobody(),
        "setpriv --reuid=65533 --regid=65533 --clear-groups",
    );
    nobody.open_to_all();
    root.open_to_all();
    let ask = "import socket, sys
s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1].replace('@', '\\0'))
s.sendall(b'\"Status\"'); s.shutdown(socket.SHUT_WR); print(s.recv(99))";
    nobody.write("ask.py", ask);
    let folder = nobody.path("");
    let as_user = |up: &Up, user: &str, command: &str| {
        let setting = format!("cd {}; PATH=$PWD/bin:/usr/bin:/bin", folder.display());
        root.sh(&up.script(&format!("{setting}; {user} {command}")))
    };

    let up = Up::start(&nobody, APP, "--publish 0:server:8000");
    as_user(&up, "", "skewlab on client -- id -u")
        .exits(0)
        .says("65534");
    as_user(&up, stranger, "curl -sS $ADDRESS").exits(0);
    for command in ["status", "do heal", "on client -- true", "down"] {
        let refused = as_user(&up, stranger, &format!("skewlab {command}"));
        refused.exits(2).says("no lab");
    }
    let direct = as_user(&up, stranger, "python3 ask.py @skewlab/65534/$SKEWLAB_LAB");
    assert!(!direct.out.contains("hosts"), "{direct:?}");
    // A lab has no route to the machine, and holds none of its sockets.
    let back = "skewlab on server -- curl -sS $ADDRESS";
    as_user(&up, AS_NOBODY, back).exits(7);
    let held = "sh -c 'ss -Htlnp src $ADDRESS | grep -o pid= | wc -l'";
    assert_eq!(as_user(&up, "", held).out, "1\n");

    // In root's lab, a server runs as the other user, who can therefore see its files.
    let up = Up::start(
        root,
        &format!("{APP}user = 'nobody'\nenv.PATH = '/usr/bin'"),
        "",
    );
    let find = "for p in $(pgrep -u nobody -f 'http[.]server'); do
        test $(readlink /proc/$p/cwd) != $PWD || echo $p; done";
    let socket = format!(
        "/proc/{}/root/run/skewlab/control",
        root.sh(find).out.trim()
    );
    as_user(&up, "", &format!("python3 ask.py {socket}")).says("hosts");
    for user in [AS_NOBODY, stranger] {
        let by_proc = as_user(&up, user, &format!("python3 ask.py {socket}"));
        assert!(!by_proc.out.contains("hosts"), "{by_proc:?}");
    }
}
