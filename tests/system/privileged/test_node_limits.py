"""The limits of a node as a whole, a job's limit on processes, and what a logout removes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from grid import until

pytestmark = pytest.mark.usefixtures("needs_root")
HOG = [sys.executable, "-c", "import sys; held = b'x' * (int(sys.argv[1]) << 20)"]
FORK = """
import os, signal, sys
for count in range(500):
    try:
        os.fork() or signal.pause()
    except BlockingIOError:
        print(count, flush=True)
        while not os.path.exists("go"):
            signal.sigtimedwait([], 0.05)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(os.getpid(), signal.SIGTERM)
        sys.exit(1)
"""


@pytest.fixture
def limited(grid, request):
    """Yields a function from limits to a prefix that runs a command in cgroups with those limits.

    It supports only cgroup v1. test_pure_v2.py tests the same under cgroup v2.
    """
    made = []

    def make(**limits):
        own = dict(line.split(":", 2)[1:]
                   for line in Path("/proc/self/cgroup").read_text().splitlines())
        for name, value in limits.items():
            controller, setting = name.split("_", 1)
            names = next((each for each in own if controller in each.split(",")), None)
            if not names:
                pytest.skip(f"needs the {controller} controller in an old hierarchy")
            made.append(Path(f"/sys/fs/cgroup/{names}{own[names]}") / grid.folder.name)
            made[-1].mkdir()
            (made[-1] / f"{controller}.{setting}").write_text(str(value))
        return ["sh", "-ec", "".join(f"echo $$ > {folder}/cgroup.procs; " for folder in made)
                + 'exec "$@"', "sh"]

    yield make
    grid.close()
    for folder in made:
        until(lambda: subprocess.run(["rmdir", folder]).returncode == 0, "the cgroup to empty")


def test_a_node_offers_what_its_cgroup_has_less_a_reserve(grid, limited):
    me = grid.start_broker()
    grid.add_worker("small", place=limited(memory_limit_in_bytes="400M", cpu_cfs_quota_us=150000))
    assert (me.node("small")["mem_mib"], me.node("small")["cpus"]) == (400 - 64, 1)


def test_a_job_that_an_outer_limit_kills_is_told_that_the_cause_is_the_nodes(grid, limited):
    me = grid.start_broker()
    grid.add_worker("small", "--mem", "1G", "--cpus", 2,
                    place=limited(memory_limit_in_bytes="200M"))
    # The page cache of the job's file first takes the job to its own limit, which does no harm.
    script = 'dd if=/dev/zero of=large bs=1M count=150 conv=fsync; rm large; echo; '\
             'until [ -e go ]; do sleep 0.05; done; exec "$@"'
    job = me.submit("--mem", "140M", "--", "sh", "-c", script, "sh", *HOG, 120)
    until(lambda: me.run("logs", job).stdout.endswith("\n\n"), "its file")
    other = me.submit("--mem", "140M", "--", sys.executable, "-c",
                      "import time; held = b'x' * (80 << 20); print(flush=True); time.sleep(600)")
    until(lambda: me.run("logs", other).stdout, "the other job to hold its memory")
    (grid.work / "go").touch()
    shown = me.ended(job)
    assert shown["state"] == "NODE_FAIL" and "node small itself ran out of mem" in shown["reason"]
    assert me.ended(me.submit("--mem", "32M", "--", *HOG, 60))["state"] == "OUT_OF_MEMORY"


def test_an_outer_limit_is_named_even_without_job_cgroups(grid, limited, installed):
    me = grid.start_broker()
    grid.programs = installed
    (grid.folder / "state-small").mkdir()
    os.chown(grid.folder / "state-small", 65534, 65534)
    grid.add_worker("small", "--mem", "1G", place=[
        *limited(memory_limit_in_bytes="100M"), "setpriv", "--reuid=65534", "--regid=65534",
        "--clear-groups"])
    assert "itself ran out of memory" in me.ended(me.submit("--", *HOG, 150))["reason"]
    assert "signal 9" in me.ended(me.submit("--", "sh", "-c", "kill -9 $$"))["reason"]


def test_a_job_has_a_limit_on_processes_and_is_told_when_it_meets_it(grid, limited):
    me = grid.start_broker()
    grid.add_worker("small", "--cpus", 4, place=limited(pids_max=120))
    job = me.submit("--", sys.executable, "-c", FORK)
    until(lambda: "node small limits it to 60" in me.run("logs", job).stdout, "the job to be told")
    assert me.run("logs", job).stdout.startswith("59\n")
    assert me.run("run", "--", "sh", "-c", "echo room | cat").stdout == "room\n"
    (grid.work / "go").touch()
    assert me.ended(job)["reason"] == \
        "exit code 1; it had reached its limit of 60 processes and threads"
    assert me.ended(me.submit("--", "false"))["reason"] == "exit code 1"


@pytest.mark.usefixtures("needs_namespaces")
@pytest.mark.parametrize("removes", ["yes", "no"])
def test_what_logind_removes_at_a_logout_is_not_the_jobs(grid, removes):
    """The worker gets IPC objects of its own, from which the test removes what logind would."""
    me = grid.start_broker()
    worker = grid.add_worker("gpu1", place=["unshare", "--mount", "--ipc", "sh", "-ec", f"""
        mount -t tmpfs none /dev/shm; echo staged > /dev/shm/data
        mount -t tmpfs none /etc/systemd; mkdir /etc/systemd/logind.conf.d
        echo RemoveIPC={removes} > /etc/systemd/logind.conf.d/lab.conf; exec "$@"
        """, "sh"])
    ann = grid.add_user("ann")
    job = ann.submit("--", "sh", "-c", "ipcmk -M 4096 -S 1 -Q > /dev/null; touch /dev/shm/tensor; "
                     f"{grid.gated[2]}; ipcs | grep -c ^0x; ls /dev/shm; cat /dev/shm/data")
    grid.pid_of(job)
    subprocess.run(["nsenter", f"--target={worker.process.pid}", "--mount", "--ipc", "sh", "-ec",
                    "ipcrm --all; find /dev/shm -user nobody -delete"], check=True)
    is_kept = removes == "yes"
    assert ann.run("shell", job, "--", "ls", "/dev/shm").stdout == "data\n" + "tensor\n" * is_kept
    grid.finish(job)
    ann.run("wait", job)
    assert ann.run("logs", job).stdout.split() == (
        ["3", "data", "tensor", "staged"] if is_kept else ["0", "data", "staged"])
    # The same supervisor runs this job, whose account logind leaves alone.
    assert me.run("run", "--", "ls", "-A", "/dev/shm").stdout == "data\n"
