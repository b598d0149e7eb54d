//! Limits of CPU and memory, and modelled storage.

use crate::live::inside;
use crate::shell::{PAIR, Shell, assert_takes, column, rows_of};

skewlab_suite::cases![
    a_host_that_waits_for_its_cpu_limit_is_slow_and_its_trial_valid needs [Succeeds("test $(id -u) = 0 || test -d \"$XDG_RUNTIME_DIR\""), IdleCores, EachSystem],
    a_kill_for_memory_fails_the_trial_and_says_so needs [Succeeds("test $(id -u) = 0 || test -d \"$XDG_RUNTIME_DIR\""), EachSystem],
    a_sync_takes_its_time_and_a_full_disk_refuses_data needs [Succeeds("test -w /dev/fuse"), Program("python3"), ExactClock],
    a_live_limit_must_have_been_listed,
    a_stuck_disk_can_be_mended_and_keeps_no_killed_program_alive needs [Succeeds("test -w /dev/fuse")],
    kill_9_leaves_no_mount_and_the_next_lab_removes_the_cgroup needs [Succeeds("test $(id -u) = 0 || test -d \"$XDG_RUNTIME_DIR\""), Succeeds("test -w /dev/fuse"), IdleCores, EachSystem],
    a_limit_that_cannot_be_enforced_exits_3_and_doctor_says_so needs [Root],
    explain_counts_syncs needs [Succeeds("test -w /dev/fuse"), Program("python3"), IdleCores],
];

fn a_host_that_waits_for_its_cpu_limit_is_slow_and_its_trial_valid(shell: &Shell) {
    let tables = r#"limit = [{ host = "a", cpu = 0.25 }]
        process = [{ name = "p", host = "a", command = ["sh", "-c", "(ulimit -t 1; while :; do :; done); true"] }]"#;
    shell.try_tables(tables).measured();
    let [took, used] = ["duration_ms", "cpu_ms"].map(|it| shell.process("p").number(it));
    assert!(
        used > 300.0 && took >= 3.6 * used,
        "{took} ms for {used} ms"
    );
}

fn a_kill_for_memory_fails_the_trial_and_says_so(shell: &Shell) {
    let tables = |limit: &str, script: &str| {
        format!(
            "limit = [{{ host = 'a', memory = '{limit}' }}]
            process = [{{ name = 'p', host = 'a', command = ['sh', '-c', '{script}'] }}]"
        )
    };
    let hog = "dd if=/dev/zero of=/dev/null bs=64M count=1";
    // The second hides the death of its child.
    for script in [format!("exec {hog}"), format!("{hog}; true")] {
        shell.try_tables(&tables("32MiB", &script)).exits(1);
        let failure = shell.rows("trials.csv")[0].text("failure").to_owned();
        assert!(failure.contains("memory limit of 32MiB"), "{failure}");
    }
    let lowered =
        "dd if=/dev/zero bs=64M count=1 | (head -c1; skewlab do limit a memory=32MiB; sleep 5)";
    shell
        .try_tables(&tables("1GB", lowered))
        .exits(1)
        .says("memory limit of 32MiB");
    let elsewhere = format!("skewlab on b -- {hog}");
    shell.try_tables(&tables("32MiB", &elsewhere)).measured();
}

/// Prints the time of each of so many commits, which make so many syncs.
const COMMITS: &str = "import os, sys, time
file = os.open(os.environ['SKEWLAB_SCRATCH'] + '/log', os.O_CREAT | os.O_WRONLY)
for _ in range(int(sys.argv[1])):
    start = time.perf_counter()
    for _ in range(int(sys.argv[2])):
        os.write(file, b'x')
        os.fdatasync(file)
    print((time.perf_counter() - start) * 1e3)";

fn commits(name: &str, commits: u32, syncs: u32, more: &str) -> String {
    format!(
        "[[process]]\nname = '{name}'\nhost = 'a'\n{more}
        command = ['python3', 'commits.py', {commits}, {syncs}]
        samples = [{{ metric = '{name}_ms', pattern = '^([0-9.]+)$' }}]\n"
    )
}

fn a_sync_takes_its_time_and_a_full_disk_refuses_data(shell: &Shell) {
    shell.write("commits.py", COMMITS);
    let fill = "skewlab do limit a storage.sync=50ms; cd $SKEWLAB_SCRATCH
        if head -c 2000000 /dev/zero >big; then exit 9; fi; rm big; head -c 500000 /dev/zero >small";
    let tables = format!(
        "limit = [{{ host = 'a', storage = {{ sync = '20ms', size = '1MB' }} }}]\n{}
        [[process]]\nname = 'fill'\nhost = 'a'\nafter = 'quick'\ncommand = ['sh', '-ec', '''{fill}''']\n{}",
        commits("quick", 5, 1, ""),
        commits("slow", 5, 1, "after = 'fill'"),
    );
    shell.try_tables(&tables).measured();
    for (metric, planned) in [("quick_ms", 20.0), ("slow_ms", 50.0)] {
        let least = shell.values(metric).into_iter().reduce(f64::min);
        assert_takes(least.unwrap(), planned, 2.0);
    }
    assert!(
        shell
            .read("out/logs/trial-1/fill@a.log")
            .contains("No space left")
    );
}

fn a_stuck_disk_can_be_mended_and_keeps_no_killed_program_alive(shell: &Shell) {
    let tables = "limit = [{ host = 'b', storage.sync = '1h' }]
        process = [{ name = 'p', host = 'b', background = true, command = ['sh', '-c', 'echo >>starts; sync $SKEWLAB_SCRATCH; touch synced'] }]";
    let script = r#"await() { timeout 60 sh -c "until $1; do sleep 0.01; done; sleep 0.2"; }
        await 'test -e starts'; timeout 60 skewlab do restart p
        await 'test $(wc -l <starts) = 2'; test ! -e synced
        skewlab do limit b storage.sync=1ms; await 'test -e synced'"#;
    inside(shell, tables, script).exits(0);
}

fn a_live_limit_must_have_been_listed(shell: &Shell) {
    let script = "for it in cpu=0.5 memory=1GB storage.sync=1ms cpu=lots; do skewlab do limit a $it || echo $?; done";
    let outcome = inside(shell, "", script).exits(0);
    let outcome = outcome.says(r#"cpu = "unlimited""#).says("storage = {}");
    assert_eq!(outcome.says("not a number of cores").out, "2\n".repeat(4));
    assert!(shell.rows("events.csv").is_empty());
}

fn kill_9_leaves_no_mount_and_the_next_lab_removes_the_cgroup(shell: &Shell) {
    let scenario = "topology.hosts = ['left-behind']
        limit = [{ host = '*', cpu = 0.5, memory = '1GB', storage = { sync = '600s' } }]
        process = [{ name = 'p', host = '*', background = true, command = ['sh', '-c', 'touch up; flock lock sync'] }]";
    shell.write("test.toml", scenario);
    let script = "groups() { find /sys/fs/cgroup -name host-left-behind 2>/dev/null || true; }
        skewlab up test.toml --name $(basename $PWD) >/dev/null &
        timeout 120 sh -c 'until test -e up; do sleep 0.01; done; sleep 0.3'
        test -n \"$(groups)\"; kill -9 $!; flock --wait 60 lock true; sleep 1
        if grep skewlab /proc/self/mounts; then exit 9; fi
        for group in $(groups); do test -z \"$(cat $group/cgroup.procs)\"; done
        skewlab exec test.toml left-behind -- true; sleep 1; groups";
    assert_eq!(shell.sh(script).exits(0).out, "");
}

fn a_limit_that_cannot_be_enforced_exits_3_and_doctor_says_so(shell: &Shell) {
    let hidden = |command: &str| {
        let hide = "mount -t tmpfs none /sys/fs/cgroup; ! test -e /dev/fuse || mount --bind /dev/null /dev/fuse";
        shell.sh(&format!("unshare -m sh -ec '{hide}; skewlab {command}'"))
    };
    for (limit, remedy) in [
        ("cpu = 1", "cgroup v2"),
        ("memory = '1GB'", "as root"),
        ("storage = {}", "FUSE"),
    ] {
        let tables = format!("{PAIR}\nduration = '1s'\nlimit = [{{ host = 'a', {limit} }}]");
        shell.write("test.toml", &tables);
        hidden("exec test.toml a -- true").exits(3).says(remedy);
    }
    let doctor = hidden("doctor").exits(0);
    doctor
        .says("storage    no")
        .says("cpu        no")
        .says("memory     no");
}

fn explain_counts_syncs(shell: &Shell) {
    shell.write("commits.py", COMMITS);
    let limit = "limit = [{ host = 'a', storage.sync = '5ms' }]";
    shell.write(
        "test.toml",
        &format!("{PAIR}\n{limit}\n{}", commits("commit", 15, 2, "")),
    );
    let outcome = shell.sh("skewlab explain test.toml --out out");
    if outcome.status == 3 {
        outcome.begin_again();
    }
    outcome.exits(0).says("2 syncs to the disk of a");
    assert_eq!(
        column(&rows_of(&shell.read("out/explain.csv")), "a"),
        ["a", ""]
    );
}
