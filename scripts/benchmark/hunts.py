"""How quickly histories are checked, and what `skewlab hunt` finds in real systems."""

import json
import random
import subprocess
import time
from pathlib import Path

from papers import peak_mb
from tools import Skewlab, settle

OPERATIONS, CLIENTS = 100_000, 10

SPLIT_BRAIN = ["split-brain", "--set=event=[]", "--set=expect=[]", "--parallel=4"]
HUNTS = [
    ["redis-crash"],
    ["redis-sentinel"],
    ["etcd-reads"],
    ["etcd-reads", "--set=vars.serializable=false", "--trials=200", "--budget=1h"],
    [*SPLIT_BRAIN, "--set=node.election=as-published"],
    [*SPLIT_BRAIN, "--set=node.election=safe", "--trials=60"],
]


def write_history(path: Path, values: int, unknown: float) -> None:
    """Every client always has a call open, on one register. So many of the calls get no answer."""
    rng, register = random.Random(1), None
    calls: dict[int, dict] = {}
    begun = 0
    with open(path, "w") as log:
        while begun < OPERATIONS:
            process = rng.randrange(CLIENTS)
            call = calls.get(process)
            if call is None:
                f, value = rng.choice(["read", "write", "cas"]), rng.randrange(values)
                given = [register, value] if f == "cas" else value
                call = {"process": process, "type": "invoke", "f": f, "value": given}
                calls[process], begun = call, begun + 1
                print(json.dumps(call), file=log)
            elif call["type"] != "invoke":
                call["type"] = "info" if rng.random() < unknown else call["type"]
                print(json.dumps(calls.pop(process)), file=log)
            elif call["f"] == "read":
                call.update(type="ok", value=register)
            elif call["f"] == "write":
                call["type"], register = "ok", call["value"]
            elif call["value"][0] == register:
                call["type"], register = "ok", call["value"][1]
            else:
                call["type"] = "fail"


def checker(skewlab: Skewlab) -> None:
    path = skewlab.folder / "history.jsonl"
    for values, unknown in (10**9, 0), (10**9, 0.05), (5, 0), (5, 0.001), (5, 0.05):
        write_history(path, values, unknown)
        start = time.monotonic()
        memory = peak_mb(skewlab.program, "check", str(path), "--model", "register")
        print(
            f"{OPERATIONS} operations of {CLIENTS} clients on {values} values, {unknown:.1%} unanswered: "
            f"{time.monotonic() - start:.2f} s, {memory:.0f} MB",
            flush=True,
        )


def hunts(skewlab: Skewlab) -> None:
    for words in HUNTS:
        settle()
        start = time.monotonic()
        command = [skewlab.program, "hunt", *words, "--shaper", skewlab.shaper]
        done = subprocess.run(
            command, cwd=skewlab.folder, capture_output=True, text=True
        )
        seconds = time.monotonic() - start
        print(f"{' '.join(words)}: status {done.returncode} after {seconds:.0f} s")
        print(done.stdout or done.stderr, flush=True)
