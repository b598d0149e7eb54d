import shutil
import socket
import time

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("redis-server"), reason="needs Redis")


def call(address, line):
    with socket.create_connection(address, timeout=30) as server:
        server.sendall(line.encode() + b"\r\n")
        return server.recv(4096).decode()


def test_sentinel_fails_over_to_the_replica(skewlab):
    lab = skewlab.up("redis.toml")
    db1, db2 = (lab.forward(it, 6379, origin="client") for it in ("db1", "db2"))
    sentinel = lab.forward("watch", 26379, origin="client")
    assert call(db1, "SET key before") == "+OK\r\n"
    while "before" not in call(db2, "GET key"):
        time.sleep(0.05)
    assert "READONLY" in call(db2, "SET key after")

    lab.partition(["db1"])
    deadline = time.monotonic() + 120
    while lab.address("db2") not in call(
        sentinel, "SENTINEL get-master-addr-by-name db"
    ):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    lab.heal()
    get = ["redis-cli", "-h", "db2", "getset", "key", "after"]
    assert lab.run("client", get, capture_output=True).stdout == b"before\n"
