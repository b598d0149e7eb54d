"""Real databases on modelled storage, crashed at random instants under load."""

import base64
import contextlib
import glob
import itertools
import json
import os
import random
import shutil
import socket
import struct
import threading
import time
from http.client import HTTPConnection, HTTPException

import pytest

CRASHES = int(os.environ.get("SKEWLAB_TEST_CRASHES", 3))
POSTGRES = max(glob.glob("/usr/lib/postgresql/*/bin"), default="")

SQLITE_SERVER = """
import socket, sqlite3
db = sqlite3.connect("db", isolation_level=None)
db.executescript("pragma journal_mode=wal; pragma synchronous=full; pragma wal_autocheckpoint=20;"
                 "create table if not exists t (n)")
assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
listener = socket.create_server(("", 7000))
while True:
    with listener.accept()[0] as client:
        for line in client.makefile():
            client.sendall(f"{[row[0] for row in db.execute(line)]}\\n".encode())
"""


class Client:
    def __init__(self, address):
        self.sock = socket.create_connection(address, timeout=120)
        self.input = self.sock.makefile("rb")

    def line(self):
        line = self.input.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError
        return line.strip()

    def close(self):
        self.input.close()
        self.sock.close()


class SQLite(Client):
    def ask(self, query):
        self.sock.sendall(query.encode() + b"\n")
        return json.loads(self.line())

    def add(self, number):
        self.ask(f"insert into t values ({number})")

    def read(self):
        return self.ask("select n from t")


class Redis(Client):
    def ask(self, command):
        self.sock.sendall(command.encode() + b"\r\n")
        answer = self.line()
        if answer.startswith(b"-"):
            raise ConnectionError(answer)
        return int(answer[1:])

    def add(self, number):
        self.ask(f"SADD t {number}")

    def read(self):
        return [int(self.line() and self.line()) for _ in range(self.ask("SMEMBERS t"))]


class Postgres(Client):
    def __init__(self, address):
        super().__init__(address)
        self.ask(b"", b"\0\3\0\0user\0postgres\0")
        self.ask(b"Q", b"create table if not exists t (n int)")

    def ask(self, kind, body):
        self.sock.sendall(kind + struct.pack(">I", len(body) + 5) + body + b"\0")
        rows = []
        while len(head := self.input.read(5)) == 5 and head[:1] != b"E":
            body = self.input.read(int.from_bytes(head[1:], "big") - 4)
            rows += [int(body[6:])] if head[:1] == b"D" else []
            if head[:1] == b"Z":
                return rows
        raise ConnectionError

    def add(self, number):
        self.ask(b"Q", b"insert into t values (%d)" % number)

    def read(self):
        return self.ask(b"Q", b"select n from t")


class Etcd(HTTPConnection):
    def __init__(self, address):
        super().__init__(*address, timeout=120)

    def ask(self, path, **fields):
        body = {key: base64.b64encode(it).decode() for key, it in fields.items()}
        self.request("POST", f"/v3/kv/{path}", json.dumps(body))
        answer = self.getresponse()
        if answer.status != 200:
            raise ConnectionError(answer.read())
        return json.load(answer)

    def add(self, number):
        self.ask("put", key=b"%d" % number)

    def read(self):
        found = self.ask("range", key=b"0", range_end=b":").get("kvs", [])
        return [int(base64.b64decode(it["key"])) for it in found]


def redis(mode):
    options = "--port 7000 --protected-mode no --appendonly yes --appendfsync"
    return "redis-server", Redis, f"exec redis-server {options} {mode}"


DATABASES = {
    "sqlite": ("python3", SQLite, 'exec python3 -c "$SQLITE_SERVER"'),
    "etcd": (
        "etcd",
        Etcd,
        "exec etcd --listen-client-urls http://0.0.0.0:7000 --advertise-client-urls http://db:7000"
        " --heartbeat-interval 10 --election-timeout 100 --snapshot-count 500",
    ),
    "postgres": (
        f"{POSTGRES}/postgres",
        Postgres,
        f"""test -e data || {{ {POSTGRES}/initdb -N -U postgres data
        echo host all all all trust >data/pg_hba.conf; sync; }}
        rm -f data/postmaster.pid; exec {POSTGRES}/postgres -D data -p 7000 -h '*' -k ''""",
    ),
    "redis-always": redis("always"),
    "redis-everysec": redis("everysec"),
}


def until_it_answers(kind, address, work):
    for _ in range(5000 * CRASHES):
        try:
            client = kind(address)
            try:
                return work(client)
            finally:
                client.close()
        except (OSError, HTTPException):
            time.sleep(0.02)
    raise TimeoutError


@pytest.mark.parametrize("name", DATABASES)
def test_acknowledged_writes_survive_if_they_were_synced(skewlab, tmp_path, name):
    program, kind, script = DATABASES[name]
    if not shutil.which(program) or not os.access("/dev/fuse", os.W_OK):
        pytest.skip(f"needs {program} and FUSE")
    (tmp_path / "db.toml").write_text(f"""
        topology = {{ hosts = ["client", "db"], links = [{{ between = ["client", "db"] }}] }}
        limit = [{{ host = "db", storage.sync = "1ms" }}]
        [[process]]
        name = "server"
        host = "db"
        background = true
        dir = "{{trial.scratch}}"
        {'user = "nobody"' if name == "postgres" and os.geteuid() == 0 else ""}
        env.SQLITE_SERVER = {json.dumps(SQLITE_SERVER)}
        command = ["sh", "-ec", {json.dumps(script)}]
    """)
    lab = skewlab.up(tmp_path / "db.toml")
    address = lab.forward("db", 7000, origin="client")
    numbers, acknowledged, is_over = itertools.count(), [], threading.Event()

    clients = []

    def write(client):
        clients.append(client)
        while not is_over.is_set():
            client.add(number := next(numbers))
            acknowledged.append(number)

    writer = threading.Thread(
        target=until_it_answers, args=(kind, address, write), daemon=True
    )
    writer.start()
    instants = random.Random(1)
    for _ in range(CRASHES):
        # An answer may still be on its way from before the crash.
        enough = len(acknowledged) + 3
        while len(acknowledged) < enough:
            lab.check()
            assert writer.is_alive()
            time.sleep(0.01)
        time.sleep(instants.uniform(0, 0.3))
        lab.crash("db")
        lab.restart("db")
        # A client that waits for an answer is never told of the crash.
        with contextlib.suppress(OSError, AttributeError):
            clients[-1].sock.shutdown(socket.SHUT_RDWR)
    is_over.set()
    writer.join()
    lost = set(acknowledged) - set(until_it_answers(kind, address, kind.read))
    print(f"{name}: {CRASHES} crashes lost {len(lost)} of {len(acknowledged)} writes")
    assert bool(lost) == (name == "redis-everysec")
