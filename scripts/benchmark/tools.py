"""Runs skewlab and its peers."""

import csv
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from graphs import Graph

HERE = Path(__file__).resolve().parent


def output(*command: str | Path, folder: str | None = None) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def rows(path: Path) -> Iterator[dict[str, str]]:
    """Of a result file, which appears only with its first row."""
    if path.exists():
        with open(path) as file:
            yield from csv.DictReader(file)


def settle() -> None:
    """Waits until the kernel has removed the namespaces of the last run."""

    def idle_ticks() -> int:
        return int(Path("/proc/stat").read_text().split()[4])

    cores = Path("/proc/stat").read_text().count("\ncpu")
    for _ in range(300):
        before = idle_ticks()
        time.sleep(0.2)
        if idle_ticks() - before >= 20 * (cores - 0.25):
            return


def contained(*command: str | Path) -> str:
    """Runs a peer in namespaces of its own, so that it leaves nothing behind."""
    spaces = ["--net", "--pid", "--mount-proc", "--kill-child"]
    with tempfile.TemporaryDirectory() as folder:
        return output("unshare", *spaces, *command, folder=folder)


def mininet_seconds(size: int) -> float:
    settle()
    return float(contained(sys.executable, "-B", HERE / "mininet_peer.py", str(size)))


def in_wirefilter(delay_ms: int, script: str) -> str:
    settle()
    return contained(HERE / "wirefilter_peer.sh", str(delay_ms), script)


def in_rattan(delay_ms: float, rate: str, script: str) -> str:
    settle()
    delay = f"{round(delay_ms * 1000)}us"
    return contained(HERE / "rattan_peer.sh", os.environ["RATTAN"], delay, rate, script)


def in_veth(script: str) -> str:
    settle()
    return contained(HERE / "veth_peer.sh", script)


@dataclass
class Skewlab:
    program: str
    shaper: str
    folder: Path

    def write(self, scenario: str) -> Path:
        path = self.folder / "scenario.toml"
        path.write_text(scenario)
        return path

    def command(self, graph: Graph, *words: str) -> list[str]:
        """Runs the words in the graph's first host."""
        scenario = str(self.write(graph.scenario()))
        options = ["--shaper", self.shaper, scenario, graph.hosts[0]]
        return [self.program, "exec", *options, "--", *words]

    def seconds(self, graph: Graph) -> float:
        """For the whole process: reading, planning, building, one command and the exit."""
        command = self.command(graph, "true")
        settle()
        start = time.monotonic()
        output(*command)
        return time.monotonic() - start

    def shell(self, graph: Graph, script: str, *options: str) -> str:
        settle()
        variables = ["IN_B=skewlab on b --", "B=b"]
        program, exec_, *rest = self.command(
            graph, "env", *variables, "sh", "-c", script
        )
        return output(program, exec_, *options, *rest)

    def recorded(self, graph: Graph, script: str, *options: str) -> tuple[str, str]:
        """As in a trial, with the wire observed. Also gives why the shaper did not keep up, if it did not."""
        with tempfile.TemporaryDirectory() as out:
            text = self.shell(graph, script, "--out", out, *options)
            trial = next(rows(Path(out, "trials.csv")))
        return text, trial["invalid_reason"] if trial["invalid_cause"] in (
            "shaper",
            "",
        ) else ""
