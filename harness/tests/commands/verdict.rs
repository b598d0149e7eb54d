//! No number that the machine made wrong is called valid.

use std::fmt::Write;

use crate::shell::{PAIR, Row, Shell, column, is_root};

skewlab_suite::cases![
    hosts_that_queue_for_the_cores_are_distorted needs [Program("python3"), IdleCores],
    a_host_that_competes_with_itself_is_no_crowd needs [IdleCores],
    throttling_by_a_quota_distorts_and_doctor_names_it
        needs [Program("python3"), Succeeds("test -w /sys/fs/cgroup/cpu/cpu.cfs_quota_us -o -w /sys/fs/cgroup/cpu.stat"), IdleCores],
    long_stalls_are_recorded_and_cost_the_trial needs [Program("ping"), IdleCores],
    a_crowd_behind_a_rare_label_is_not_taken_for_its_latency needs [Program("python3"), IdleCores],
    a_samples_own_time_does_not_hide_a_crowd needs [Program("python3"), IdleCores],
    a_stall_is_not_taken_for_a_gap needs [Program("ping"), IdleCores],
    other_programs_that_keep_the_disk_busy_are_seen
        needs [Succeeds("test -e /sys/dev/block/$(stat -c %Hd:%Ld /var/tmp)"), IdleCores],
    a_program_that_waits_for_its_output_to_be_read_is_distorted needs [IdleCores],
    a_burst_that_outruns_the_shaper_is_not_blamed_on_a_queue needs [Program("python3"), IdleCores],
    processes_start_together_and_events_are_on_time_or_distort needs [IdleCores],
    a_late_event_distorts_the_trial needs [IdleCores],
    the_events_of_one_instant_are_one_change needs [IdleCores],
    ctrl_c_does_not_wait_for_thousands_of_starts needs [Succeeds("test $(ulimit -Hn) -ge 20000"), IdleCores],
    what_cannot_be_read_is_said_to_be_unknown needs [Succeeds("unshare -mC umount -R /sys/fs/cgroup"), IdleCores],
];

/// Sixty times 10 ms of work, for 30% of a core.
const WORKER: &str = r#"command = ["python3", "-c", '''
import time
for _ in range(60):
    wall, cpu = time.monotonic(), time.process_time()
    while time.process_time() < cpu + 0.010: pass
    print("took", (time.monotonic() - wall) * 1e3, flush=True)
    time.sleep(0.023)
''']
samples = [{ metric = "work_ms", pattern = 'took ([0-9.]+)' }]"#;

fn trial(shell: &Shell) -> Row {
    shell.rows("trials.csv").remove(0)
}

fn cores() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

fn hosts_that_queue_for_the_cores_are_distorted(shell: &Shell) {
    let hosts = Vec::from_iter((0..8 * cores()).map(|number| format!("h{number}")));
    shell.write(
        "test.toml",
        &format!("topology.hosts = {hosts:?}\n[[process]]\nname = 'w'\nhost = 'h*'\n{WORKER}"),
    );
    shell.try_run("test.toml", &[]).exits(3);
    // Other tests may be what fills the cores.
    let trial = trial(shell);
    let words = format!("cores and had {}", cores());
    assert!(
        trial.text("invalid_cause") == "outside" || trial.text("invalid_reason").contains(&words),
        "{trial:?}"
    );
}

fn a_host_that_competes_with_itself_is_no_crowd(shell: &Shell) {
    let script = format!(
        "for _ in $(seq {}); do timeout 1.5 sh -c 'while :; do :; done' & done; wait",
        4 * cores()
    );
    let tables = format!(
        "[[process]]\nname = 'p'\nhost = 'a'\ntimed = 'took_ms'\ncommand = ['sh', '-c', \"{script}\"]"
    );
    shell.try_tables(&tables).measured();
    assert_ne!(trial(shell).text("invalid_cause"), "crowd");
    assert!(shell.rows("trials.csv")[0].number("cpu_ms") > 100.0);
}

fn throttling_by_a_quota_distorts_and_doctor_names_it(shell: &Shell) {
    shell.write(
        "test.toml",
        &format!(
            "{PAIR}\n[[process]]\nname = 'w'\nhost = 'a'\n{}",
            WORKER.replace("60", "20")
        ),
    );
    let script = r#"top=/sys/fs/cgroup/cpu; test -d $top || top=/sys/fs/cgroup
        group=$(mktemp -d -p $top); trap 'for _ in 1 2 3; do rmdir $group && break; sleep 1; done' EXIT
        if test -e $group/cpu.max; then echo 15000 >$group/cpu.max; else echo 15000 >$group/cpu.cfs_quota_us; fi
        sh -c "echo \$\$ >$group/cgroup.procs; skewlab doctor; skewlab run test.toml --out out --set retries=0""#;
    shell
        .sh(script)
        .exits(3)
        .says("has a CPU quota of 0.15 cores");
    assert!(column(&shell.rows("stalls.csv"), "cause").contains(&"quota"));
    assert_eq!(trial(shell).text("valid"), "false");
}

fn long_stalls_are_recorded_and_cost_the_trial(shell: &Shell) {
    // In a lab, process 2 is the harness.
    let tables = r#"[[process]]
        name = "ping"
        host = "a"
        command = ["ping", "-c", "50", "-i", "0.05", "b"]
        samples = [{ metric = "rtt_ms", pattern = 'time=([0-9.]+)' }]
        [[process]]
        name = "stall"
        host = "b"
        command = ["sh", "-c", "for _ in 1 2 3; do sleep 0.3; kill -STOP 2; sleep 0.4; kill -CONT 2; done"]"#;
    shell.try_tables(tables).exits(3);
    let stalls = shell.rows("stalls.csv");
    let long = stalls
        .iter()
        .filter(|stall| stall.number("length_ms") > 300.0 && stall.number("at_ms") > 200.0);
    assert!(long.count() >= 3, "{stalls:?}");
    assert_eq!(trial(shell).text("tail_valid"), "false");
}

/// The least that the summary allows a measure to be, unless the trial is distorted.
fn least(shell: &Shell, measure: &str) -> Option<f64> {
    (trial(shell).text("valid") == "true").then(|| {
        let summary = shell.rows("summary.csv").remove(0);
        match summary.text(measure) {
            "" => summary.number(&format!("{measure}_least")),
            _ => summary.number(measure),
        }
    })
}

/// A client asks many servers for 3 ms of work each in a `scan`, and one for none in a `get`. On
/// machines of their own a scan takes 23 ms, and here over 40 ms. `each` is its loop's head.
fn scan(shell: &Shell, each: &str, stamp: &str) {
    let servers = 8 * cores();
    let scenario = format!(
        r#"topology.hosts = ["client", "s{{1..{servers}}}"]
topology.links = [{{ between = ["client", "s*"], delay = "10ms" }}]
[[process]]
name = "server"
host = "s*"
background = true
ready = {{ port = 7000 }}
command = ["python3", "-Sc", '''
import socket, time
s = socket.socket(2, 2); s.bind(("", 7000))
while True:
    op, client = s.recvfrom(9); start = time.thread_time()
    while op == b"scan" and time.thread_time() < start + 0.003: pass
    s.sendto(b"!", client)
''']
[[process]]
name = "client"
host = "client"
samples = [{{ metric = "op_ms", pattern = '(?<op>[a-z]+) (?<value>[0-9.]+) ?(?<ts>[0-9.]+)?' }}]
command = ["python3", "-Sc", '''
import socket, time
s = socket.socket(2, 2)
servers = [(socket.gethostbyname("s%d" % (n + 1)), 7000) for n in range({servers})]
{each}
    asked, start = servers if op == "scan" else servers[:1], time.time()
    for server in asked: s.sendto(op.encode(), server)
    for server in asked: s.recv(9)
    print(op, (time.time() - start) * 1e3, {stamp})
''']"#
    );
    shell.write("test.toml", &scenario);
    shell.sh("rm -rf out");
    shell.try_run("test.toml", &[]);
}

fn a_crowd_behind_a_rare_label_is_not_taken_for_its_latency(shell: &Shell) {
    scan(
        shell,
        "for op in ['get'] * 30 + ['scan'] + ['get'] * 20:",
        "''",
    );
    let least = least(shell, "metric.op_ms.median[op=scan]");
    assert!(least < Some(30.0), "{least:?}");
}

fn a_samples_own_time_does_not_hide_a_crowd(shell: &Shell) {
    for stamp in ["start", "int(time.time())"] {
        scan(
            shell,
            "for op in ['scan'] * 3:\n    time.sleep(0.15)",
            stamp,
        );
        let trial = trial(shell);
        assert_eq!(trial.text("valid"), "false");
        // Other tests may be what fills the cores.
        let is_named = trial.text("invalid_reason").contains("crowded by s");
        assert!(
            is_named || trial.text("invalid_cause") != "crowd",
            "{trial:?}"
        );
    }
}

fn a_stall_is_not_taken_for_a_gap(shell: &Shell) {
    let tables = r#"[[process]]
        name = "ping"
        host = "a"
        command = ["ping", "-c", "150", "-i", "0.025", "b"]
        samples = [{ metric = "rtt_ms", pattern = 'time=([0-9.]+)' }]
        [[process]]
        name = "stall"
        host = "b"
        command = ["sh", "-c", "sleep 0.5; kill -STOP 2; sleep 0.04; kill -CONT 2"]"#;
    shell.try_tables(tables);
    let least = least(shell, "metric.rtt_ms.longest_gap_ms");
    assert!(least < Some(38.0), "{least:?}");
}

fn other_programs_that_keep_the_disk_busy_are_seen(shell: &Shell) {
    let process = r#"[[process]]
        name = "log"
        host = "a"
        timed = "took_ms"
        command = ["sh", "-c", "for _ in $(seq 20); do dd if=/dev/zero of=$SKEWLAB_SCRATCH/log bs=4k count=1 conv=fsync; sleep 0.01; done"]"#;
    shell.write(
        "test.toml",
        &format!("disk = '/var/tmp'\n{PAIR}\n{process}"),
    );
    let script = r#"noise=$(mktemp -p /var/tmp); trap 'touch done; wait; rm $noise' EXIT
        for _ in $(seq 2000); do
          test -e done || dd if=/dev/zero of=$noise bs=4M count=8 oflag=direct conv=fsync,notrunc status=none
        done &
        skewlab run test.toml --out out --trials 1 --set retries=0"#;
    shell.sh(script).exits(3);
    assert!(column(&shell.rows("stalls.csv"), "cause").contains(&"disk"));
}

fn a_program_that_waits_for_its_output_to_be_read_is_distorted(shell: &Shell) {
    let tables = r#"[[process]]
        name = "load"
        host = "a"
        timed = "run_ms"
        command = ["seq", "100000"]
        samples = [{ metric = "x", pattern = '^(77777)\b' }]"#;
    shell.try_tables(tables).exits(3);
    let waits = shell.rows_where("stalls.csv", "cause", "output");
    assert_eq!(waits[0].text("process"), "load");
}

fn a_burst_that_outruns_the_shaper_is_not_blamed_on_a_queue(shell: &Shell) {
    let scenario = r#"[topology]
hosts = ["a", "b"]
routers = ["r1", "r2", "r3", "r4"]
defaults = { delay = "1ms", rate = "1gbit" }
links = [
  { between = ["a", "r1"] }, { between = ["r1", "r2"] }, { between = ["r2", "r3"] },
  { between = ["r3", "r4"] }, { between = ["r4", "b"] },
]
[[process]]
name = "receive"
host = "b"
background = true
ready = { port = 9000 }
samples = [{ metric = "one_way_ms", pattern = 'took ([0-9.]+)' }]
command = ["python3", "-uc", '''
import itertools, socket, struct, time
receiver = socket.socket(type=socket.SOCK_DGRAM)
receiver.bind(("", 9000))
for count in itertools.count():
    (sent,) = struct.unpack("d", receiver.recv(8))
    if count % 20 == 0: print("took", (time.monotonic() - sent) * 1e3)
''']
[[process]]
name = "send"
host = "a"
command = ["python3", "-c", '''
import socket, struct, time
sender = socket.socket(type=socket.SOCK_DGRAM)
sender.connect(("b", 9000))
for count in range(14000):
    sender.send(struct.pack("d", time.monotonic()))
    if count < 6000: time.sleep(0.0001)
time.sleep(1)
''']"#;
    shell.write("test.toml", scenario);
    shell.try_run("test.toml", &[]).strained();
    assert!(
        shell
            .rows("links.csv")
            .iter()
            .all(|link| link.text("dropped_queue") == "0")
    );
    let least = least(shell, "metric.one_way_ms.p99");
    assert!(least < Some(7.5), "{least:?}");
}

fn processes_start_together_and_events_are_on_time_or_distort(shell: &Shell) {
    start_a_crowd(shell);
    if is_root() {
        start_a_crowd(&Shell::of_nobody());
    }
}

fn start_a_crowd(shell: &Shell) {
    let scenario = r#"topology.generate = { routers = 100 }
        process = [
          { name = "first", host = "r*", command = ["sleep", "1"] },
          { name = "second", host = "r*", command = ["sleep", "1"] },
        ]
        event = [{ at = "100ms", partition = [["r1"]] }, { at = "200ms", heal = true }]"#;
    shell.write("test.toml", scenario);
    shell.run("test.toml", &[]);
    let processes = shell.rows("processes.csv");
    let mut starts = column(&processes, "started_ms");
    starts.dedup();
    // Without real-time priority they come in waves, to leave the timeline a core.
    let has_priority = shell.sh("chrt --fifo 1 true").status == 0;
    assert_eq!((processes.len(), starts.len() == 1), (200, has_priority));
    let events = shell.rows("events.csv");
    assert_eq!(column(&events, "planned_ms"), ["100.000", "200.000"]);
    let is_on_time =
        |event: &Row| (0.0..15.0).contains(&(event.number("at_ms") - event.number("planned_ms")));
    assert!(
        events.iter().all(is_on_time) || trial(shell).text("valid") == "false",
        "{events:?}"
    );
}

fn a_late_event_distorts_the_trial(shell: &Shell) {
    let tables = r#"event = [{ at = "1s", cut = ["a", "b"] }]
        process = [{ name = "p", host = "a", command = ["sh", "-c", "kill -STOP 2; sleep 1.3; kill -CONT 2"] }]"#;
    shell.try_tables(tables).exits(3);
    let event = &shell.rows("events.csv")[0];
    assert!(event.number("at_ms") >= event.number("planned_ms") + 300.0);
}

fn the_events_of_one_instant_are_one_change(shell: &Shell) {
    let (mut links, mut events) = (String::new(), String::new());
    for leaf in 0..100 {
        write!(links, "{{ between = ['hub', 'h{leaf}'], delay = '1ms' }},").unwrap();
        write!(events, "{{ at = '100ms', down = ['hub', 'h{leaf}'] }},").unwrap();
    }
    let hosts = Vec::from_iter((0..100).map(|leaf| format!("h{leaf}")));
    let scenario = format!(
        "topology = {{ routers = ['hub'], hosts = {hosts:?}, links = [{links}] }}\nevent = [{events}]
        process = [{{ name = 'p', host = 'hub', at = '101ms', command = ['sh', '-c', 'cat /sys/class/net/eth*/carrier'] }}]"
    );
    shell.write("test.toml", &scenario);
    shell.run("test.toml", &[]);
    let events = shell.rows("events.csv");
    let mut times = column(&events, "at_ms");
    times.dedup();
    assert_eq!((events.len(), times.len()), (100, 1));
    assert_eq!(shell.read("out/logs/trial-1/p@hub.log"), "0\n".repeat(100));
}

fn ctrl_c_does_not_wait_for_thousands_of_starts(shell: &Shell) {
    let process = |number| {
        format!("[[process]]\nname = 'p{number}'\nhost = 'r*'\ncommand = ['touch', 'started']\n")
    };
    shell.write(
        "test.toml",
        &format!(
            "topology.generate.routers = 20\n{}",
            String::from_iter((0..90).map(process))
        ),
    );
    let script = "skewlab run test.toml --out out &
        for _ in $(seq 6000); do test -e out/logs/trial-1/p0@r1.log && break; sleep 0.01; done
        kill -TERM $!; wait $!";
    shell.sh(script).exits(130);
    assert!(!shell.path("started").exists());
}

fn what_cannot_be_read_is_said_to_be_unknown(shell: &Shell) {
    shell.write(
        "test.toml",
        &format!("{PAIR}\nprocess = [{{ name = 'p', host = 'a', command = ['true'] }}]"),
    );
    let blind = |words: &str| {
        shell.sh(&format!(
            "unshare -mC sh -c 'umount -R /sys/fs/cgroup; skewlab {words}'"
        ))
    };
    let unknown = "It is unknown whether a CPU quota";
    blind("doctor").says(unknown);
    blind("run test.toml --out out").measured().says(unknown);
    assert!(shell.read("out/manifest.json").contains(unknown));
}
