"""The measurements behind docs/design/performance.md. Start them with scripts/bench."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from forwarding import datagrams, observing, tcp
from from_outside import outside
from gate import gate
from graphs import access, backbone, line
from hunts import checker, hunts
from limits import limits
from papers import overload, schedules
from quic import quic
from side_by_side import parallel
from tools import (
    Skewlab,
    in_rattan,
    in_veth,
    in_wirefilter,
    mininet_seconds,
    output,
    rows,
    settle,
)
from verdict import builtins, verdict

REPEATS = 3

# Inside a lab, process 2 is the harness.
CPU_NS = "cut -d' ' -f1 /proc/2/task/*/schedstat | xargs"
FREE_KIB = "grep MemAvailable /proc/meminfo"


def build(skewlab: Skewlab) -> None:
    for size in 117, 500:
        graph = backbone(size)
        runs = [(skewlab.seconds(graph), mininet_seconds(size)) for _ in range(REPEATS)]
        ours, theirs = map(median, zip(*runs))
        print(
            f"{size} hosts, {len(graph.links)} links: skewlab {ours:.3f} s, "
            f"Mininet {theirs:.2f} s, {theirs / ours:.1f} times as fast"
        )


def delay(skewlab: Skewlab) -> None:
    # ping rounds the time of a reply to three digits, but not its summary. From the least, the
    # mean and the most of three pings, the middle one follows.
    script = "for _ in $(seq {}); do ping -nq -c3 -i0.03 $B; done"

    def report(name: str, text: str, planned_ms: float) -> float:
        errors = []
        for summary in re.findall(r"mdev = ([\d.]+)/([\d.]+)/([\d.]+)", text):
            least, mean, most = (float(ms) - planned_ms for ms in summary)
            errors += [least, 3 * mean - least - most, most]
        print(
            f"{name}: round-trip error of {len(errors)} pings, median {median(errors):.3f} ms, "
            f"least {min(errors):.3f} ms, most {max(errors):.3f} ms"
        )
        return median(errors)

    # The guest that measures netem has no peers.
    if "RATTAN" in os.environ:
        report("wirefilter, 1 x 1 ms", in_wirefilter(1, script.format(50)), 2)
        report("Rattan, 1 x 1 ms", in_rattan(1, "", script.format(50)), 2)
    plain = report("a plain veth pair", in_veth(script.format(70)), 0)
    for links, ms, calls in (1, 1, 70), (1, 50, 40), (1, 0.05, 70), (10, 1, 50):
        text, _ = skewlab.recorded(line(links, ms), script.format(calls))
        ours = report(f"skewlab, {links} x {ms} ms", text, 2 * links * ms)
        print(f"  that is {ours - plain:+.3f} ms against the plain pair")


def idle(skewlab: Skewlab) -> None:
    text = skewlab.shell(backbone(117), f"sleep 1; {CPU_NS}; sleep 10; {CPU_NS}")
    before, after = (sum(map(int, row.split())) for row in text.splitlines())
    print(f"an idle lab of 117 hosts: {(after - before) / 1e8:.2f}% of a core")


def scale(skewlab: Skewlab) -> None:
    for graph in backbone(117), backbone(1170), access(1_000), access(10_000):
        size = len(graph.hosts) + len(graph.routers)
        seconds = skewlab.seconds(graph)
        settle()
        free = int(output("sh", "-c", FREE_KIB).split()[1])
        reach = f"ping -c1 -w10 {graph.hosts[-1]} >/dev/null"
        text = skewlab.shell(
            graph, f"{reach} && grep VmHWM /proc/2/status && {FREE_KIB}"
        )
        peak, free_inside = map(int, re.findall(r"\d+", text))
        plan = output(skewlab.program, "plan", skewlab.write(graph.scenario()))
        routes = next(row for row in plan.splitlines() if "routes" in row.lower())
        print(
            f"{size} hosts: {seconds:.2f} s, {1e3 * seconds / size:.2f} ms each, harness {peak / 1024:.0f} MiB, "
            f"machine {(free - free_inside) / 1024:.0f} MiB; {routes.strip()}"
        )


def partition(skewlab: Skewlab) -> None:
    events = (
        f'{{ at = "{second}s", partition = [["a*"], ["b*"]] }}, {{ at = "{second}.5s", heal = true }}'
        for second in range(1, 6)
    )
    scenario = skewlab.write(f"""
        duration = "6s"
        retries = 0
        event = [{", ".join(events)}]
        process = [{{ name = "idle", host = "a1", command = ["true"] }}]
        vars.half = 1
        [topology]
        hosts = ["a{{1..{{vars.half}}}}", "b{{1..{{vars.half}}}}"]
        routers = ["r"]
        links = [{{ between = ["*", "r"], delay = "10ms" }}]
    """)
    for hosts in 500, 2_000, 5_000:
        settle()
        with tempfile.TemporaryDirectory() as out:
            options = ["--shaper", skewlab.shaper, "--set", f"vars.half={hosts // 2}"]
            command = [skewlab.program, "run", str(scenario), "--out", out, *options]
            # A late event distorts the trial, and that is what is measured.
            errors = subprocess.run(command, capture_output=True, text=True).stderr
            made = list(rows(Path(out, "events.csv")))[::2]
        if not made:
            sys.exit(errors)
        late = [float(row["at_ms"]) - float(row["planned_ms"]) for row in made]
        print(
            f"{hosts} hosts: a partition is in force after {median(late):.1f} ms, at most {max(late):.1f} ms"
        )


def main() -> None:
    program, shaper, *names = sys.argv[1:]
    parts = (
        build,
        delay,
        tcp,
        datagrams,
        quic,
        observing,
        idle,
        scale,
        partition,
        parallel,
        outside,
        limits,
        checker,
        hunts,
        verdict,
        builtins,
        gate,
        overload,
        schedules,
    )
    known = {part.__name__: part for part in parts}
    if unknown := set(names) - known.keys():
        sys.exit(f"unknown: {', '.join(unknown)}; choose from {', '.join(known)}")
    print(f"Linux {os.uname().release}, {os.cpu_count()} cores, shaper {shaper}")
    with tempfile.TemporaryDirectory() as folder:
        for name in names or known:
            known[name](Skewlab(program, shaper, Path(folder)))


main()
