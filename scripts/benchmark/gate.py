"""The error rates of `skewlab compare`, on real runs. docs/compare.md gives the figures."""

import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from tools import Skewlab, settle

UNCHANGED_RUNS = 20
SLOWER_RUNS = 8
FLAW_RUNS = {"none": 20, "sometimes": 40, "silent": 10, "slower": 10}

# The built-in scenario mostly waits, so several fit side by side. The flawed one computes.
BUILT_IN_AT_ONCE = 4

# A flaw that has struck can no longer pass, so a longer run would only turn undecided into regression.
FLAW_TRIALS = 20

# The links of topologies/gate.toml.
DELAYS_MS = [1, 1, 1, 10, 10, 10]

OUTCOMES = {1: "regression", 0: "pass", 3: "undecided"}

FLAWED = """
vars.flaw = "none"
metrics.ops.unit = "1/s"

[topology]
hosts = ["a", "b"]
links = [{ between = ["a", "b"], delay = "1ms" }]

[[process]]
name = "load"
host = "a"
samples = [{ metric = "op_ms", pattern = 'op (\\S+)' }, { metric = "ops", pattern = 'rate (\\S+)' }]
command = ["python3", "-ISc", '''
from random import gauss, randrange
from sys import argv
mean_ms = 40 if argv[1] == "sometimes" and randrange(5) == 0 else 20
for _ in range(20 if argv[1] == "silent" else 40):
    print("op", mean_ms * gauss(1, 0.005))
print("rate", (500 if argv[1] == "slower" else 1000) * gauss(1, 0.002))
''', "{vars.flaw}"]
"""


def measure(
    skewlab: Skewlab, name: str, arguments: list[str], runs: int, at_once: int
) -> None:
    def compare(seed: int) -> tuple[int, float]:
        out = skewlab.folder / f"compare-{seed}"
        options = ["--shaper", skewlab.shaper, "--seed", str(seed), "--out", str(out)]
        command = [skewlab.program, "compare", *arguments, *options]
        start = time.monotonic()
        done = subprocess.run(command, capture_output=True, text=True)
        seconds = time.monotonic() - start
        # A failure exits 1 as well, and must not count as a flaw that was caught.
        if done.returncode not in OUTCOMES or "error:" in done.stderr:
            sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
        shutil.rmtree(out)
        return done.returncode, seconds

    settle()
    with ThreadPoolExecutor(at_once) as pool:
        statuses, times = zip(*pool.map(compare, range(1, runs + 1)))
    counts = (f"{word} {statuses.count(status)}" for status, word in OUTCOMES.items())
    print(
        f"{name}: {runs} runs, {', '.join(counts)}; "
        f"median {median(times):.1f} s, longest {max(times):.1f} s",
        flush=True,
    )


def gate(skewlab: Skewlab) -> None:
    same = ["gate", "--head", "views.rounds=10"]
    measure(skewlab, "gate, unchanged", same, UNCHANGED_RUNS, BUILT_IN_AT_ONCE)
    slower = ["gate"]
    for link, ms in enumerate(DELAYS_MS):
        slower += ["--head", f"topology.links.{link}.delay={ms * 1050}us"]
    measure(skewlab, "gate, delays 5% longer", slower, SLOWER_RUNS, BUILT_IN_AT_ONCE)
    scenario = str(skewlab.write(FLAWED))
    for flaw, runs in FLAW_RUNS.items():
        flawed = [scenario, "--head", f"vars.flaw={flaw}", f"--trials={FLAW_TRIALS}"]
        measure(skewlab, f"a program, flaw {flaw}", flawed, runs, 1)
