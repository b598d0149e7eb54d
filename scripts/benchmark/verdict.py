"""Disturbs workloads of known latency, and sets each statistic that counts against the truth."""

import os
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean, median, quantiles

from tools import Skewlab, rows, settle

TRIALS = 5
UNDISTURBED_TRIALS = 20
TOLERANCE_MS = 2.0

NETWORK = """[topology]
hosts = ["a", "b", {others}]
routers = ["r1", "r2", "r3"]
defaults = {{ delay = "2.5ms", rate = "1gbit" }}
links = [
  {{ between = ["a", "r1"] }}, {{ between = ["r1", "r2"] }},
  {{ between = ["r2", "r3"] }}, {{ between = ["r3", "b"] }},
]
"""

PING = """[[process]]
name = "ping"
host = "a"
command = ["ping", "-n", "-c", "250", "-i", "0.004", "b"]
samples = [{ metric = "took_ms", pattern = 'time=([0-9.]+)' }]
"""

WORK = """[[process]]
name = "server"
host = "b"
background = true
ready = { port = 9000 }
command = ["/usr/bin/python3", "-Sc", '''
import socket, time
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("", 9000))
while True:
    _, client = server.recvfrom(1)
    start = time.process_time()
    while time.process_time() < start + 0.005: pass
    server.sendto(b"!", client)
''']
[[process]]
name = "client"
host = "a"
samples = [{ metric = "took_ms", pattern = 'took ([0-9.]+)' }]
command = ["/usr/bin/python3", "-Suc", '''
import socket, time
client = socket.socket(type=socket.SOCK_DGRAM)
client.connect(("b", 9000))
client.settimeout(1)
for _ in range(40):
    start = time.monotonic()
    client.send(b"?")
    try: client.recv(1)
    except TimeoutError: continue
    print("took", (time.monotonic() - start) * 1e3)
''']
"""

# Each with what it takes on machines of its own, in ms.
WORKLOADS = {"ping": (PING, 20.0), "work": (WORK, 25.0)}

CROWD = """[[process]]
name = "crowd"
host = "c*"
background = true
ready = { log = "up" }
command = ["/usr/bin/python3", "-Suc", '''
import random, time
print("up")
while True:
    time.sleep(random.uniform(0, 0.046))
    start = time.process_time()
    while time.process_time() < start + 0.010: pass
''']
"""

# In a lab, process 2 is the harness, and -1 is all but the caller.
STALLS = """[[process]]
name = "stall"
host = "r1"
command = ["sh", "-c", "for _ in $(seq {count}); do sleep 0.2; kill -STOP {whom}; sleep {seconds}; kill -CONT {whom}; done"]
"""

BURST = """[[process]]
name = "burst"
host = "a"
at = "400ms"
command = ["/usr/bin/python3", "-Sc", '''
import socket
sender = socket.socket(type=socket.SOCK_DGRAM)
for _ in range({packets}): sender.sendto(b"x", ("{{hosts.b.address}}", 9))
''']
"""

STARTS = """[[process]]
name = "many"
host = "c*"
at = "300ms"
command = ["sleep", "0.3"]
"""


@dataclass
class Disturbance:
    name: str
    tables: str = ""
    hosts: int = 0
    loops: int = 0
    quota: float | None = None
    trials: int = TRIALS


@dataclass
class Tally:
    trials: int = 0
    valid: int = 0
    tails: int = 0
    # By how much each statistic that counts was off, in ms.
    errors: list[float] = field(default_factory=list)

    def __str__(self) -> str:
        wrong = sum(error > TOLERANCE_MS for error in self.errors)
        return (
            f"{self.trials} trials, {self.valid} valid, {self.tails} with their tail; "
            f"{wrong} of {len(self.errors)} statistics wrong, "
            f"at worst {max(self.errors, default=0):.2f} ms off"
        )


def disturbances() -> Iterator[Disturbance]:
    cores = len(os.sched_getaffinity(0))
    yield Disturbance("undisturbed", trials=UNDISTURBED_TRIALS)
    for loops in cores - 1, cores, 4 * cores:
        yield Disturbance(f"{loops} busy loops", loops=loops)
    for hosts in cores, 3 * cores, 8 * cores:
        yield Disturbance(f"{hosts} working hosts", CROWD, hosts)
    for quota in 0.6, 0.3, 0.15:
        yield Disturbance(f"a quota of {quota} cores", quota=quota)
    for whom, what in (2, "the shaper"), (-1, "the lab"):
        for count, ms in (1, 5), (3, 30), (2, 400):
            tables = STALLS.format(count=count, whom=whom, seconds=ms / 1e3)
            yield Disturbance(f"{what} stopped {count} times for {ms} ms", tables)
    for packets in 200, 2_000, 8_000:
        yield Disturbance(f"a burst of {packets}", BURST.format(packets=packets))
    for hosts in 10, 100:
        yield Disturbance(f"{hosts} starts", STARTS, hosts)


@contextmanager
def busy_loops(count: int) -> Iterator[None]:
    spin = ["timeout", "300", "sh", "-c", "while :; do :; done"]
    loops = [subprocess.Popen(spin) for _ in range(count)]
    try:
        yield
    finally:
        for loop in loops:
            loop.terminate()
            loop.wait()


@contextmanager
def cgroup(cores: float | None) -> Iterator[list[str]]:
    """Gives the words that run a command under that quota."""
    if cores is None:
        yield []
        return
    first = Path("/sys/fs/cgroup/cpu")
    folder = Path(tempfile.mkdtemp(dir=first if first.is_dir() else first.parent))
    try:
        setting = "cpu.cfs_quota_us" if first.is_dir() else "cpu.max"
        (folder / setting).write_text(str(round(cores * 100_000)))
        yield ["sh", "-c", f'echo $$ >{folder}/cgroup.procs && exec "$@"', "sh"]
    finally:
        time.sleep(0.5)
        folder.rmdir()


def run(skewlab: Skewlab, scenario: str, how: Disturbance, results: Path) -> None:
    options = ["--shaper", skewlab.shaper, "--out", str(results), "--set", "retries=0"]
    command = [skewlab.program, "run", *options, "--trials", str(how.trials)]
    settle()
    with cgroup(how.quota) as prefix, busy_loops(how.loops):
        subprocess.run(
            [*prefix, *command, skewlab.write(scenario)], capture_output=True
        )


def count(results: Path, truth_ms: float, tallies: list[Tally]) -> None:
    samples = defaultdict(list)
    for sample in rows(results / "metrics.csv"):
        samples[sample["trial"]].append(float(sample["value"]))
    for trial in rows(results / "trials.csv"):
        values, statistics = samples[trial["trial"]], []
        is_valid = trial["valid"] == "true" and not trial["failure"]
        has_tail = is_valid and trial["tail_valid"] == "true"
        if is_valid:
            statistics += [median(values), mean(values)]
        if has_tail:
            statistics.append(quantiles(values, n=100, method="inclusive")[-1])
        for tally in tallies:
            tally.trials += 1
            tally.valid += is_valid
            tally.tails += has_tail
            tally.errors += [abs(value - truth_ms) for value in statistics]


def verdict(skewlab: Skewlab) -> None:
    total = Tally()
    for number, how in enumerate(disturbances()):
        others = ", ".join(f'"c{host}"' for host in range(how.hosts))
        for name, (tables, truth_ms) in WORKLOADS.items():
            results, tally = skewlab.folder / f"verdict-{number}-{name}", Tally()
            run(
                skewlab,
                NETWORK.format(others=others) + tables + how.tables,
                how,
                results,
            )
            count(results, truth_ms, [tally, total])
            print(f"{name}, {how.name}: {tally}", flush=True)
    print(f"In all: {total}")


def builtins(skewlab: Skewlab) -> None:
    """Counts the first attempts of each built-in scenario that stay valid and keep their tail."""
    listing = subprocess.run([skewlab.program, "list"], capture_output=True, text=True)
    for name in (line.split()[0] for line in listing.stdout.splitlines() if line):
        trials: list[dict[str, str]] = []
        while len(trials) < 10:
            results = skewlab.folder / f"{name}-{len(trials)}"
            options = ["--shaper", skewlab.shaper, "--out", str(results)]
            settle()
            command = [skewlab.program, "run", name, *options, "--set", "retries=0"]
            done = subprocess.run(command, capture_output=True, text=True)
            if not (new := list(rows(results / "trials.csv"))):
                raise SystemExit(done.stderr)
            trials += new
        valid, tails = (
            sum(trial[column] == "true" for trial in trials)
            for column in ("valid", "tail_valid")
        )
        print(
            f"{name}: {valid} of {len(trials)} valid, {tails} with their tail",
            flush=True,
        )
