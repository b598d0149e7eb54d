"""How exact a CPU limit and a modelled sync are, and what a small write costs."""

import json
from statistics import median

from tools import Skewlab, output, settle

WRITES = """
import json, os, statistics, sys, time
file = os.open(sys.argv[1] + "/file", os.O_CREAT | os.O_WRONLY)
def timed(work, count):
    times = []
    for _ in range(count):
        os.write(file, b"x")
        start = time.perf_counter()
        work()
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.quantiles(times, n=100)[49::49]
print(json.dumps([timed(lambda: os.write(file, bytes(100)), 5000), timed(lambda: os.fsync(file), 500)]))
"""

WORK = """
import time
start, cpu = time.time(), time.process_time()
sum(range(50_000_000))
print(time.time() - start, time.process_time() - cpu)
"""


def in_host(skewlab: Skewlab, limit: str, *command: str) -> str:
    scenario = skewlab.write(
        f"topology.hosts = ['a']\nlimit = [{{ host = 'a', {limit} }}]"
    )
    settle()
    return output(skewlab.program, "exec", scenario, "a", "--", *command)


def limits(skewlab: Skewlab) -> None:
    def writes(limit: str, folder: str) -> list[list[float]]:
        return json.loads(in_host(skewlab, limit, "python3", "-c", WRITES, folder))

    plain, _ = writes("storage = {}", "/dev/shm")
    for setting in 1, 5:
        write, sync = writes(f"storage.sync = '{setting}ms'", "/run/skewlab/disks/a")
        print(
            f"A sync of {setting} ms takes {sync[0]:.3f} ms (p99 {sync[1]:.3f} ms). A write of 100 bytes "
            f"takes {write[0] * 1e3:.1f} µs, and {plain[0] * 1e3:.1f} µs in plain memory"
        )

    def seconds(cores: str) -> list[float]:
        text = in_host(skewlab, f"cpu = '{cores}'", "python3", "-c", WORK)
        return [float(it) for it in text.split()]

    pairs = [(seconds("unlimited"), seconds("0.25")) for _ in range(5)]
    ratio = median(limited[0] / free[0] for free, limited in pairs)
    own = median(limited[0] / limited[1] for _, limited in pairs)
    print(
        f"With cpu = 0.25, work takes {ratio:.2f} times as long as without, and {own:.2f} times its CPU time"
    )
