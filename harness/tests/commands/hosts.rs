//! Hosts share only their links and the user's files.

use std::path::Path;

use crate::shell::{Outcome, PAIR, Shell};

skewlab_suite::cases![
    shared_memory_and_run_are_a_hosts_own_for_one_trial needs [Program("ipcmk")],
    each_host_has_its_own_identity needs [Succeeds("test -e /etc/hostname -a -e /etc/machine-id"), EachSystem],
    a_program_can_mount_over_its_own_files needs [EachSystem],
    a_lab_starts_inside_a_lab needs [Program("ping"), EachSystem],
    a_program_inherits_no_file_of_skewlabs needs [EachSystem],
    on_enters_any_host_with_all_that_is_its_own,
    the_working_folder_is_shared_even_in_shared_memory,
    the_machines_proxy_stays_outside_unless_env_sets_it,
];

/// The output of a script in host `a`.
fn exec(shell: &Shell, script: &str) -> String {
    shell.write("pair.toml", PAIR);
    shell
        .skewlab(&["exec", "pair.toml", "a", "--", "sh", "-ec", script])
        .exits(0)
        .out
}

fn shared_memory_and_run_are_a_hosts_own_for_one_trial(shell: &Shell) {
    let name = format!("skewlab-test-{}", std::process::id());
    let files = ["/dev/shm", "/run", "/run/lock"].map(|folder| format!("{folder}/{name}"));
    let list = files.join(" ");
    let count = format!("echo seen $({{ ls {list}; ipcs | grep ^0x; }} 2>/dev/null | wc -l)");
    let look = |name: &str, host: &str, after: &str| {
        format!(
            "[[process]]\nname = '{name}'\nhost = '{host}'\nafter = [{after}]\ncommand = ['sh', '-c', '{count}']
            samples = [{{ metric = '{name}', pattern = 'seen (\\d+)' }}]\n"
        )
    };
    let write = format!(
        "[[process]]\nname = 'write'\nhost = 'a'\nafter = 'before'
        command = ['sh', '-ec', 'mkdir -p /run/lock; touch {list}; ipcmk -M 4096; ipcmk -Q; ipcmk -S 1']\n"
    );
    let tables = [
        look("before", "a", ""),
        write,
        look("same", "a", "'write'"),
        look("other", "b", "'write'"),
    ];
    shell.write("test.toml", &format!("{PAIR}\n{}", tables.concat()));
    shell.run("test.toml", &["trials=2"]);
    let seen = ["before", "same", "other"].map(|metric| shell.values(metric));
    assert_eq!(seen, [[0.0; 2], [6.0; 2], [0.0; 2]]);
    assert!(!files.iter().any(|file| Path::new(file).exists()));
}

fn each_host_has_its_own_identity(shell: &Shell) {
    let show = "cat /etc/hostname /etc/machine-id";
    let text = exec(shell, &format!("{show}; skewlab on b -- {show}"));
    let [a, a_id, b, b_id] = Vec::from_iter(text.lines())[..] else {
        panic!("{text}");
    };
    assert_eq!((a, b), ("a", "b"));
    let machines = std::fs::read_to_string("/etc/machine-id").unwrap();
    assert!(a_id != b_id && a_id != machines.trim());
    assert!(a_id.len() == 32 && u128::from_str_radix(a_id, 16).is_ok());
}

fn a_program_can_mount_over_its_own_files(shell: &Shell) {
    let script = "echo mine >/run/own
        for file in /etc/resolv.conf /etc/hosts; do unshare -rm sh -ec \"mount --bind /run/own $file; cat $file\"; done";
    assert_eq!(exec(shell, script), "mine\nmine\n");
}

fn a_lab_starts_inside_a_lab(shell: &Shell) {
    shell.write(
        "inner.toml",
        "topology = { hosts = ['x', 'y'], links = [{ between = ['x', 'y'], delay = '20ms' }] }",
    );
    let script =
        "skewlab exec inner.toml x -- sh -ec 'uname -n; skewlab on y -- uname -n; ping -c1 -W60 y'
        skewlab on b -- uname -n";
    let text = exec(shell, script);
    assert!(
        text.starts_with("x\ny\n") && text.ends_with("\nb\n"),
        "{text}"
    );
    let (_, time) = text.split_once("time=").expect(&text);
    let time: f64 = time.split(' ').next().unwrap().parse().unwrap();
    assert!(time >= 40.0, "{text}");
}

fn a_program_inherits_no_file_of_skewlabs(shell: &Shell) {
    let tables =
        "process = [{ name = 'p', host = 'a', command = ['sh', '-c', 'ls /proc/$$/fd; true'] }]";
    shell.try_tables(tables).measured();
    let log = shell.read("out/logs/trial-1/p@a.log");
    // Whatever started the tests may have left files open in them.
    assert_eq!(log, shell.sh("ls /proc/$$/fd; true").exits(0).out);
}

fn on_enters_any_host_with_all_that_is_its_own(shell: &Shell) {
    let script = "echo of-a >/run/mark
        skewlab on b -- sh -c 'echo of-b >/run/mark'
        skewlab on a -- cat /run/mark
        skewlab on b -- cat /run/mark
        skewlab on b -- skewlab on b -- skewlab on a -- sh -c 'cat /run/mark; hostname; ls pair.toml'";
    assert_eq!(exec(shell, script), "of-a\nof-b\nof-a\na\npair.toml\n");
}

fn the_working_folder_is_shared_even_in_shared_memory(shell: &Shell) {
    let tables = r#"process = [
          { name = "write", host = "a", command = ["sh", "-ec", "echo 7 >$PWD/note; touch {trial.logs}/kept"] },
          { name = "read", host = "b", after = "write", command = ["cp", "{scenario.dir}/note", "copy"] },
        ]"#;
    shell.write("test.toml", &format!("{PAIR}\n{tables}"));
    let script = "dir=$(mktemp -d -p /dev/shm); trap 'rm -r $dir' EXIT; cp test.toml $dir; cd $dir
        skewlab run test.toml --out out --set retries=0 >&2 || test $? = 3
        cat copy; ls out/logs/trial-1/kept";
    assert_eq!(shell.sh(script).exits(0).out, "7\nout/logs/trial-1/kept\n");
}

fn the_machines_proxy_stays_outside_unless_env_sets_it(shell: &Shell) {
    let tables = r#"process = [{ name = "env", host = "a", command = ["env"], env = { https_proxy = "b:3128" } }]"#;
    shell.write("test.toml", &format!("{PAIR}\n{tables}"));
    let run = |words: &str| {
        let mut command = shell.command("skewlab");
        for name in ["http_proxy", "https_proxy", "ALL_PROXY", "no_proxy"] {
            command.env(name, "of-the-machine");
        }
        Outcome::of(command.env("USE_PROXY", "mine").args(words.split(' '))).measured()
    };
    run("run test.toml --out out --set retries=0");
    let of_process = shell.read("out/logs/trial-1/env@a.log");
    assert!(of_process.contains("https_proxy=b:3128"));
    for env in [of_process, run("exec test.toml a -- env").out] {
        assert!(env.contains("USE_PROXY=mine") && !env.contains("of-the-machine"));
    }
}
