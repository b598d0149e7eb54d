"""What a lab costs a pytest test, and what a published port adds to a round trip."""

import os
import re
import socket
import subprocess
import sys
import time
from statistics import median

from tools import HERE, Skewlab, settle

PACKAGE = str(HERE.parent.parent / "harness" / "python")
TESTS = 50

SCENARIO = """
[topology]
hosts = ["client", "db1", "db2"]
links = [
  { between = ["client", "db1"], delay = "1ms" },
  { between = ["client", "db2"], delay = "1ms" },
  { between = ["db1", "db2"], delay = "1ms" },
]
[[process]]
name = "redis"
host = "db*"
background = true
ready = { port = 6379 }
command = ["redis-server", "--protected-mode", "no", "--save", ""]
"""


def seconds_for_a_test(skewlab: Skewlab, scenario: str) -> float:
    skewlab.write(scenario)
    (skewlab.folder / "test_cost.py").write_text(f"""
import pytest
@pytest.mark.parametrize("turn", range({TESTS}))
def test_cost(skewlab, turn):
    skewlab.up("scenario.toml", shaper="{skewlab.shaper}").partition(["db1"])
""")
    settle()
    text = subprocess.check_output(
        [sys.executable, "-B", "-m", "pytest", "-q", "-p", "skewlab.pytest_plugin"],
        cwd=skewlab.folder,
        env={**os.environ, "PYTHONPATH": PACKAGE},
        text=True,
    )
    return float(re.findall(r"passed in ([0-9.]+)s", text)[0]) / TESTS


def round_trip(connection: socket.socket) -> float:
    time.sleep(0.005)
    start = time.perf_counter()
    connection.sendall(b"PING\r\n")
    connection.recv(16)
    return time.perf_counter() - start


def outside(skewlab: Skewlab) -> None:
    os.environ["SKEWLAB_BINARY"] = skewlab.program
    for what, scenario in (
        ("three hosts", SCENARIO.split("[[process]]")[0]),
        ("three hosts and two Redis servers", SCENARIO),
    ):
        cost = seconds_for_a_test(skewlab, scenario)
        print(f"A lab of {what} costs a pytest test {cost * 1e3:.0f} ms")

    sys.path.append(PACKAGE)
    from skewlab import up

    with up(skewlab.write(SCENARIO), shaper=skewlab.shaper) as lab:
        direct = lab.socket("client")
        direct.connect((lab.address("db1"), 6379))
        published = socket.create_connection(lab.forward("db1", 6379, origin="client"))
        pairs = [(round_trip(direct), round_trip(published)) for _ in range(500)]
    own, forwarded = (median(times) * 1e3 for times in zip(*pairs))
    print(
        f"A round trip takes {own:.3f} ms from the host's own socket, "
        f"and {forwarded - own:.3f} ms more through a published port"
    )
