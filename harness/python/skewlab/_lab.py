"""A lab that is up. Each method is one request to `skewlab up`, or one `skewlab on`."""

from __future__ import annotations

import os
import socket as sockets
import subprocess
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Union

from ._binary import binary
from ._session import LabError, Session

Word = Union[str, "os.PathLike[str]"]
Value = Union[str, int, float, bool]

# Each is called with every new lab. The pytest plug-in learns of labs this way.
observers: list[Callable[[Lab], None]] = []


@dataclass(frozen=True)
class Verdict:
    """Whether the lab has kept to its settings so far. It is true if it has."""

    valid: bool
    reason: str | None
    added_delay_ms: float

    def __bool__(self) -> bool:
        return self.valid


class Spawned(subprocess.Popen):
    """Remembers whether it had failed before it was first signalled."""

    was_signalled = False
    failed_unseen = False

    def look(self) -> None:
        if self.returncode is None and not self.was_signalled:
            self.failed_unseen = bool(self.poll())

    def send_signal(self, sig: int) -> None:
        self.look()
        self.was_signalled = True
        super().send_signal(sig)


def _assignments(settings: Mapping[str, Value]) -> list[str]:
    return [
        f"{key}={str(value).lower() if isinstance(value, bool) else value}"
        for key, value in settings.items()
    ]


def up(
    scenario: Word,
    *,
    set: Mapping[str, Value] | None = None,
    seed: int | None = None,
    shaper: str | None = None,
    out: Word | None = None,
    name: str | None = None,
) -> Lab:
    """Builds a lab, and returns once its background processes are ready.

    The arguments are the options of `skewlab up`.
    """
    name = name or f"python-{uuid.uuid4().hex[:12]}"
    given = {"name": name, "seed": seed, "shaper": shaper, "out": out}
    options = [f"--{key}={value}" for key, value in given.items() if value is not None]
    options += [f"--set={it}" for it in _assignments(set or {})]
    command = [str(binary()), "up", "--attached", *options, "--", os.fspath(scenario)]
    lab = Lab(name, Session(command))
    for observer in observers:
        observer(lab)
    return lab


class Lab:
    """A running lab, as `up` gives it. Each fault returns once it is in force."""

    def __init__(self, name: str, session: Session) -> None:
        self.name = name
        self._session = session
        self._spawned: list[Spawned] = []
        self._failures_told = 0

    def _change(self, key: str, *words: str, one_way: bool = False) -> None:
        self._session.ask({"Change": {"key": key, "words": words, "one_way": one_way}})

    def set(self, *link: str, **settings: Value) -> None:
        """Changes settings of a link, as in `set("a", "b", "reverse.loss=1%", delay="50ms")`."""
        self._change("set", *link, *_assignments(settings))

    def cut(self, *link: str) -> None:
        """Makes a link drop everything silently. Give its two ends, or its name."""
        self._change("cut", *link)

    def down(self, *link: str) -> None:
        """Takes a link's carrier away, so that routes go round it."""
        self._change("down", *link)

    def restore(self, *link: str) -> None:
        """Undoes `cut` or `down`."""
        self._change("restore", *link)

    def partition(self, *groups: Iterable[str], one_way: bool = False) -> None:
        """Keeps groups of hosts apart. A lone group is cut off from all other hosts."""
        words = (it if isinstance(it, str) else ",".join(it) for it in groups)
        self._change("partition", *words, one_way=one_way)

    def heal(self) -> None:
        """Ends every partition."""
        self._change("heal")

    def kill(self, target: str) -> None:
        """Kills a process of the scenario. The target is PROCESS, PROCESS@HOST or a host."""
        self._change("kill", target)

    def restart(self, target: str) -> None:
        """Starts a process again, which may not be ready yet when this returns."""
        self._change("restart", target)

    def pause(self, target: str) -> None:
        """Stops a process as SIGSTOP does."""
        self._change("pause", target)

    def resume(self, target: str) -> None:
        """Undoes `pause`."""
        self._change("resume", target)

    def crash(self, target: str) -> None:
        """Cuts the power of a host, or of a process's hosts. `restart` brings them back."""
        self._change("crash", target)

    def limit(self, host: str, *words: str, **limits: Value) -> None:
        """Changes a host's limits, as in `limit("db", "storage.sync=200ms", cpu=0.5)`."""
        self._change("limit", host, *words, *_assignments(limits))

    def mark(self, text: str) -> None:
        """Notes this instant among the events."""
        self._change("mark", text)

    def status(self) -> dict[str, Any]:
        """What `skewlab status --json` prints."""
        return dict(self._session.ask("Status")[0])

    def verdict(self) -> Verdict:
        """Whether the machine has distorted the lab so far."""
        return Verdict(**self._session.ask("Verdict")[0])

    def address(self, host: str) -> str:
        """The address of a host. Its name resolves only inside the lab."""
        for it in self.status()["hosts"]:
            if it["name"].lower() == host.lower() and it["address"]:
                return str(it["address"])
        raise LabError(f"the lab has no host {host!r} with an address")

    def forward(
        self, host: str, port: int, *, origin: str | None = None
    ) -> tuple[str, int]:
        """An address on this machine that leads to a host's TCP port.

        Connections start in `origin`, and cross the links from there. Without it they cross none.
        """
        wanted = {"outer_port": 0, "host": host, "port": port, "origin": origin}
        return "127.0.0.1", self._session.ask({"Publish": wanted})[0]

    def socket(
        self,
        host: str,
        family: int = sockets.AF_INET,
        type: int = sockets.SOCK_STREAM,
        proto: int = 0,
    ) -> sockets.socket:
        """A new socket that belongs to the host. Give it an `address`, not a host's name."""
        wanted = {"host": host, "family": family, "kind": type, "protocol": proto}
        [file] = self._session.ask({"Socket": wanted})[1]
        return sockets.socket(fileno=file)

    def _on(
        self, host: str, command: Sequence[Word], options: Mapping[str, Any]
    ) -> list[Word]:
        if isinstance(command, str) or options.get("shell"):
            raise TypeError('give a list of words, such as ["sh", "-c", script]')
        if options.get("executable") or options.get("pass_fds"):
            raise TypeError("`executable` and `pass_fds` do not reach into a lab")
        # A mistake in the host's name must not pass for a status of the command.
        for file in self._session.ask({"Enter": {"host": host}})[1]:
            os.close(file)
        return [binary(), "on", f"--lab={self.name}", "--", host, *command]

    def run(
        self, host: str, command: Sequence[Word], **options: Any
    ) -> subprocess.CompletedProcess[Any]:
        """`subprocess.run` in a host. The command has no input unless the options give it some."""
        if options.get("input") is None:
            options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.run(self._on(host, command, options), **options)

    def spawn(
        self, host: str, command: Sequence[Word], **options: Any
    ) -> subprocess.Popen[Any]:
        """`subprocess.Popen` in a host. If it fails while nobody waits for it, the lab has a failure."""
        options.setdefault("stdin", subprocess.DEVNULL)
        # A Ctrl-C that is meant for the debugger must not end it.
        options.setdefault("start_new_session", True)
        self._spawned.append(Spawned(self._on(host, command, options), **options))
        return self._spawned[-1]

    def report(self) -> str:
        """The events so far, and the end of each process's log."""
        return str(self._session.report()["text"])

    def check(self) -> None:
        """Raises `LabError` if a background process has failed since the last check."""
        self._raise_for(self._spawned_failures(), self._session.report())

    def close(self) -> None:
        """Ends the lab, and then does as `check`."""
        failures = self._spawned_failures()
        for process in self._spawned:
            process.kill()
            process.wait()
        self._raise_for(failures, self._session.end())

    @property
    def closed(self) -> bool:
        """Whether the lab is known to have ended."""
        return self._session.last_report is not None

    def _spawned_failures(self) -> list[str]:
        failures = []
        for process in self._spawned:
            process.look()
            if process.failed_unseen:
                failures.append(f"{process.args!r} ended with {process.returncode}")
            process.failed_unseen = False
        return failures

    def _raise_for(self, failures: list[str], report: dict[str, Any]) -> None:
        failures += report["failures"][self._failures_told :]
        self._failures_told = len(report["failures"])
        if failures:
            raise LabError("\n".join(failures))

    def __enter__(self) -> Lab:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
