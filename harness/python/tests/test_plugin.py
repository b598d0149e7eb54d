from pathlib import Path

import pytest

APP = Path(__file__).with_name("app.toml").read_text()

CRASH = """
import time

def crash(lab):
    lab.run("server", ["pkill", "-KILL", "-f", "http[.]server"])
    while lab.status()["processes"][0]["state"] == "running":
        time.sleep(0.01)
"""


@pytest.fixture
def run(pytester):
    def run(tests, *options):
        folder = pytester.mkdir("suite")
        (folder / "app.toml").write_text(APP)
        (folder / "test_it.py").write_text(CRASH + tests)
        return pytester.runpytest_subprocess(*options)

    return run


def test_a_failed_test_shows_the_faults_and_the_logs(run):
    result = run("""
def test_it(skewlab):
    lab = skewlab.up("app.toml")
    lab.run("client", ["curl", "-s", "server:8000/wanted"])
    lab.cut("client", "server")
    assert False
""")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["* s  cut client*server*", "*GET /wanted*404*"])


def test_a_background_failure_fails_its_own_test_and_no_other(run):
    result = run("""
import pytest

@pytest.fixture(scope="module")
def shared(skewlab_module):
    return skewlab_module.up("app.toml")

def test_own(skewlab):
    crash(skewlab.up("app.toml"))

def test_shared(shared):
    crash(shared)

def test_skipped(skewlab):
    crash(skewlab.up("app.toml"))
    pytest.skip()

def test_next(shared):
    assert shared.status()["processes"][0]["state"] == "failed"

def test_spawned(shared):
    import os
    child = shared.spawn("client", ["false"])
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    child.terminate()
""")
    result.assert_outcomes(failed=4, passed=1)
    result.stdout.fnmatch_lines(["*process web@server failed*SIGKILL*"])


def test_each_test_has_its_own_lab_under_xdist(run):
    pytest.importorskip("xdist")
    tests = """
import pytest

@pytest.mark.parametrize("turn", range(4))
def test_it(skewlab, turn):
    lab = skewlab.up("app.toml")
    assert lab.status()["partitions"] == []
    lab.partition(["client"])
"""
    run(tests, "-n", "2").assert_outcomes(passed=4)
