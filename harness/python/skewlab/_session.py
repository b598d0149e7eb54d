"""One `skewlab up`, and the requests to its control socket."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from typing import Any

# How long a lab that has stopped answering may take to say why.
ENDING_SECONDS = 10


class LabError(Exception):
    """The lab could not start, has ended, refused a request, or had a process fail."""


class Session:
    def __init__(self, command: Sequence[str]) -> None:
        self._errors = tempfile.TemporaryFile("a+", errors="replace")
        # In a session of its own, it does not hear a Ctrl-C that is meant for the debugger. It still
        # ends with this process, which holds its input open.
        self._up = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=True,
        )
        self._owner = os.getpid()
        self.last_report: dict[str, Any] | None = None
        try:
            assert self._up.stdout
            ready = json.loads(self._up.stdout.readline() or "null")
        except BaseException:
            self.end()
            raise
        if not ready:
            raise LabError("\n".join(self.end()["failures"]))
        self._control = "\0" + ready["control"]

    def ask(self, request: object) -> tuple[Any, list[int]]:
        """Gives the answer, and the open files that came with it."""
        try:
            if self.last_report is not None:
                raise ConnectionError
            with socket.socket(socket.AF_UNIX) as lab:
                # A default timeout of the test's must not cut a slow restart short.
                lab.settimeout(None)
                lab.connect(self._control)
                lab.sendall(json.dumps(request).encode())
                lab.shutdown(socket.SHUT_WR)
                first, files, _, _ = socket.recv_fds(lab, 1, 2)
                if not first:
                    raise ConnectionError
                with lab.makefile("rb") as rest:
                    [(outcome, answer)] = json.loads(first + rest.read()).items()
        except ConnectionError:
            if os.getpid() == self._owner:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._up.wait(ENDING_SECONDS)
            if self._up.returncode is None:
                raise LabError("the lab does not answer") from None
            failures = self.end()["failures"]
            raise LabError("\n".join(["the lab has ended", *failures])) from None
        if outcome != "Done":
            raise LabError(answer)
        for file in files:
            os.set_inheritable(file, False)
        return answer, files

    def report(self) -> dict[str, Any]:
        """The failures so far, and a text with the events and the logs."""
        try:
            return dict(self.ask("Report")[0])
        except LabError:
            if self.last_report is None:
                raise
            return self.last_report

    def end(self) -> dict[str, Any]:
        """Waits until the lab is gone, and gives its last report."""
        if os.getpid() != self._owner:
            raise LabError("only the process that built a lab can close it")
        if self.last_report is None:
            self._up.send_signal(signal.SIGTERM)
            assert self._up.stdin and self._up.stdout
            with self._up, self._errors:
                lines = self._up.stdout.read().splitlines()
                status = self._up.wait()
                self._errors.seek(0)
                errors = self._errors.read().strip()
            last = json.loads(lines[-1]) if lines else None
            self.last_report = {"failures": [], "text": "", **(last or {})}
            if status != 0 and not self.last_report["failures"]:
                self.last_report["failures"] = [f"{errors}\n(exit status {status})"]
        return self.last_report
