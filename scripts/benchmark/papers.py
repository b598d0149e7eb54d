"""skewlab's own node under overload, and under random faults on real sockets."""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from statistics import median

from tools import Skewlab, rows, settle

MOST_REQUESTS = 1_000_000
FLOOD_S = 6
# Afterwards each CN in turn asks, this often and for this long.
PROBE_MS, PROBES = 50, 100

STAR = """
retries = 0

[topology]
cns = ["cn{1..4}"]
routers = ["core"]
links = [{ between = ["cn*", "core"], delay = "2ms" }]
"""

# The timers are short, so that a trial of three seconds can hold several elections.
SCHEDULES = """
trials = 60
retries = 9

[topology]
cns = ["cn{1..3}"]
routers = ["r{1..3}"]
links = [
  { between = ["r*", "r*"], delay = "8ms" },
  { between = ["cn1", "r1"], delay = "1ms" },
  { between = ["cn2", "r2"], delay = "1ms" },
  { between = ["cn3", "r3"], delay = "1ms" },
]

[node.timers]
t2 = "250ms"
t3 = "40ms"
rt = "150ms"

[views]
rate = "10/s"
duration = "2500ms"

[faults]
flaps = { rate = "1/s", duration = "2s", lasting = "400ms" }
random = { rate = "2/s", duration = "2s", lasting = "600ms" }
"""
ALGORITHMS = "scvca", "direct", "push", "scm", "scm-raw"


def peak_mb(*command: str) -> float:
    """Of the largest process, which is the harness. A distorted trial is no failure here."""
    with tempfile.TemporaryFile("w+") as said:
        child = subprocess.Popen(command, stdout=said, stderr=said)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        said.seek(0)
        if child.returncode not in (0, 3):
            sys.exit(f"{command} failed:\n{said.read()}")
    return usage.ru_maxrss * 1024 / 1e6


def flood(skewlab: Skewlab, algorithm: str, offered: int, seconds: float) -> float:
    """Gives the answers a second while the requests came."""
    end_ms = round(seconds * 1000)
    probes = "".join(
        f'[[event]]\nat = "{end_ms + n * PROBE_MS}ms"\nrequest = "cn{n % 4 + 1}"\n'
        for n in range(PROBES)
    )
    views = f'[views]\nalgorithm = "{algorithm}"\nrate = "{offered / 4}/s"\nduration = "{end_ms}ms"\n'
    scenario = str(skewlab.write(STAR + views + probes))
    settle()
    with tempfile.TemporaryDirectory() as out:
        options = ["--shaper", skewlab.shaper, "--out", out]
        memory = peak_mb(skewlab.program, "run", scenario, *options)
        outcomes: Counter[str] = Counter()
        latencies, in_time, afterwards = [], 0, []
        for request in rows(Path(out, "requests.csv")):
            issued = float(request["issued_ms"])
            latency = float(request["latency_ms"] or "inf")
            if issued >= end_ms:
                afterwards.append(latency - float(request["floor_ms"] or 0))
                continue
            outcomes[request["outcome"]] += 1
            in_time += issued + latency <= end_ms
            if request["outcome"] == "ok":
                latencies.append(latency)
        reigns = sum(1 for _ in rows(Path(out, "leases.csv")))
    # It is back once ten requests in a row are within 10 ms of their floors.
    usual = "".join("y" if above <= 10 else "n" for above in afterwards)
    back = (usual + "y" * 10).index("y" * 10) * PROBE_MS
    print(
        f"{algorithm}, offered {offered}/s for {seconds:g} s: {in_time / seconds:.0f} answers/s, "
        f"median {median(latencies):.0f} ms; {outcomes['failed']} shed, {outcomes['timeout']} timed out; "
        f"{reigns} reign(s); back after {back:.0f} ms; {memory:.0f} MB",
        flush=True,
    )
    return in_time / seconds


def overload(skewlab: Skewlab) -> None:
    def at(algorithm: str, offered: int) -> float:
        seconds = min(FLOOD_S, (MOST_REQUESTS - PROBES) * 10 // offered / 10)
        return flood(skewlab, algorithm, offered, seconds)

    for algorithm in "scvca", "scm":
        offered, best = 5000, 0.0
        while (answered := at(algorithm, offered)) > best:
            offered, best = offered * 3 // 2 // 100 * 100, answered
        kept = at(algorithm, round(4 * best / 100) * 100)
        print(
            f"{algorithm} at four times its best of {best:.0f}/s keeps {kept / best:.0%}"
        )
    for algorithm, seconds in ("scvca", 12), ("scvca", 48), ("scm", 12):
        flood(skewlab, algorithm, 960_000 // seconds, seconds)


def schedules(skewlab: Skewlab) -> None:
    """Each algorithm gets schedules of its own. They mostly wait, so one runs for each core."""
    scenario = str(skewlab.write(SCHEDULES))

    def run(seed: int, algorithm: str) -> Counter[str]:
        out = skewlab.folder / algorithm
        options = ["--shaper", skewlab.shaper, "--out", str(out)]
        settings = ["--set", f"seed={seed}", "--set", f"views.algorithm={algorithm}"]
        # A violation, in a distorted trial too, ends the benchmark here.
        peak_mb(skewlab.program, "run", scenario, *options, *settings)
        trials = list(rows(out / "trials.csv"))
        valid = {trial["trial"] for trial in trials if trial["valid"] == "true"}

        def of_valid(name: str) -> list[dict[str, str]]:
            return [row for row in rows(out / name) if row["trial"] in valid]

        events = (row["event"] for row in of_valid("events.csv") if row["planned_ms"])
        return Counter(events) + Counter(
            attempts=len(trials),
            valid=len(valid),
            views=sum(row["outcome"] == "ok" for row in of_valid("requests.csv")),
            reigns=len(of_valid("leases.csv")),
        )

    settle()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        total = sum(pool.map(run, count(1), ALGORITHMS), Counter[str]())
    counts = ", ".join(f"{number} {what}" for what, number in total.most_common())
    print(f"no property was violated: {counts}")
