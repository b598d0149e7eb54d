import re
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import build_opener, ProxyHandler

import pytest
import skewlab as package
from skewlab import Lab, LabError

APP = Path(__file__).with_name("app.toml")


def fetch(address, timeout=60):
    began = time.monotonic()
    url = "http://%s:%d/" % address
    build_opener(ProxyHandler({})).open(url, timeout=timeout).close()
    return time.monotonic() - began


def test_it_has_every_fault():
    text = subprocess.check_output([package.binary(), "do", "--help"], text=True)
    kinds = set(re.findall(r"^  (\w+)  ", text, re.MULTILINE)) - {"help"}
    assert len(kinds) > 10 and not kinds - set(dir(Lab))


def test_only_a_connection_with_an_origin_crosses_the_links(skewlab):
    lab = skewlab.up("app.toml")
    far, near = (
        lab.forward("server", 8000, origin="client"),
        lab.forward("server", 8000),
    )
    lab.set("client", "server", delay="100ms")
    assert fetch(far) >= 0.4
    lab.partition(["client"], ["server"])
    fetch(near)
    with pytest.raises(OSError):
        fetch(far, timeout=0.5)
    lab.heal()
    fetch(far)
    with pytest.raises(OSError, match="reset"):
        fetch(lab.forward("server", 8001))


def test_a_forwarded_connection_ends_as_its_other_side_did(skewlab):
    lab = skewlab.up("app.toml")
    with lab.socket("server") as listener:
        listener.bind(("", 9000))
        listener.listen()
        address = lab.forward("server", 9000, origin="client")
        lab.cut("client", "server")
        with socket.create_connection(address) as aborted:
            aborted.sendall(b"ghost")
            aborted.setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )
        time.sleep(0.2)
        lab.restore("client", "server")
        for _ in range(10):
            with socket.create_connection(address) as client:
                client.sendall(b"first")
                with listener.accept()[0] as server:
                    assert server.recv(4) == b"firs"
                    server.sendall(b"refused")
                # The unread byte has made that a reset.
                with pytest.raises(ConnectionError):
                    for _ in range(10_000):
                        client.sendall(bytes(1000))
                        time.sleep(0.001)
                assert client.recv(9) == b"refused"
        with (
            socket.create_connection(address) as client,
            listener.accept()[0] as server,
        ):
            client.shutdown(socket.SHUT_WR)
            assert server.recv(1) == b""
            server.sendall(b"late")
            server.close()
            assert client.makefile("rb").read() == b"late"


def test_a_socket_belongs_to_its_host(skewlab):
    lab = skewlab.up("app.toml")
    a, b = (lab.socket(it, type=socket.SOCK_DGRAM) for it in ("client", "server"))
    with a, b:
        b.bind((lab.address("server"), 53))
        lab.cut("client", "server")
        a.sendto(b"lost", b.getsockname())
        lab.restore("client", "server")
        a.sendto(b"kept", b.getsockname())
        data, (source, _) = b.recvfrom(9)
    assert (data, source) == (b"kept", lab.address("client"))
    assert lab.status()["links"][0]["dropped_loss"] == 1
    verdict = lab.verdict()
    assert bool(verdict) == (verdict.reason is None) and verdict.added_delay_ms >= 0


def test_commands_get_their_input_folder_variables_and_signals(skewlab, tmp_path):
    lab = skewlab.up("app.toml")
    script = 'read line; echo "$line $X $PWD $SKEWLAB_HOST"; exit 7'
    options = {"input": "in\n", "env": {"X": "x"}, "cwd": tmp_path, "text": True}
    done = lab.run("client", ["sh", "-c", script], capture_output=True, **options)
    assert (done.returncode, done.stdout) == (7, f"in x {tmp_path} client\n")
    script = "trap 'exit 5' USR1; echo; sleep 600"
    for sent, status in (
        (signal.SIGUSR1, 5),
        (signal.SIGTERM, -15),
        (signal.SIGKILL, -9),
    ):
        with lab.spawn("client", ["sh", "-c", script], stdout=subprocess.PIPE) as child:
            child.stdout.readline()
            time.sleep(0.2)
            child.send_signal(sent)
            # The pipe ends only once `sleep` is gone too.
            assert (child.stdout.read(), child.wait()) == (b"", status)


def test_mistakes_are_errors():
    with pytest.raises(LabError, match="missing.toml"):
        package.up("missing.toml")
    with package.up(APP) as lab:
        for mistake in lambda: lab.run("clint", ["true"]), lambda: lab.kill("clint"):
            with pytest.raises(LabError, match="clint"):
                mistake()
        with pytest.raises(LabError, match="70000"):
            lab.forward("server", 70000)
        assert lab.forward("server", 80) == lab.forward("server", 80)
    with pytest.raises(LabError, match="has ended"):
        lab.heal()


def test_a_lab_ends_with_a_python_that_is_killed():
    script = f"import skewlab; lab = skewlab.up({str(APP)!r}); print(lab.name); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-uc", script], **pipes) as python:
        on = [package.binary(), "on", "--lab", python.stdout.readline().strip()]
        stay = ["client", "sh", "-c", "echo; sleep 600"]
        with subprocess.Popen(on + stay, **pipes) as command:
            assert command.stdout.readline() == "\n"
            python.kill()
            assert command.wait(60) != 0
