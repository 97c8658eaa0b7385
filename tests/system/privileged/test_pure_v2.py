"""Isolation where all controllers are in the unified hierarchy, whatever the host itself has."""

import contextlib
import itertools
import json

import pytest

from driver import Card
from guest import Guest, system_files, why_no_guest

TOP = "/sys/fs/cgroup"
# As on real machines, the device files are not numbered in bus order.
CARDS = [Card("GPU-0", bus=1, minor=1), Card("GPU-1", bus=2, minor=0)]
SCRIPTS = {
    "gated": """
        echo $PPID > supervisor-$GPOOL_JOB_ID
        echo $$ > pid-$GPOOL_JOB_ID
        until [ -e go-$GPOOL_JOB_ID ]; do sleep 0.2; done
        exec "$@"
        """,
    "hog": "exec dd if=/dev/zero of=/dev/null bs=$1 count=1",
    # Starts a process that leaves its session and parent, ignores SIGTERM, and has no environment.
    "escape": """
        (setsid env -i sh -c 'trap "" TERM; echo $$ > escaped-$0; while :; do sleep 9; done' \\
            $GPOOL_JOB_ID > /dev/null 2>&1 &)
        until [ -s escaped-$GPOOL_JOB_ID ]; do sleep 0.05; done
        exec "$@"
        """,
    # The device files have no driver, so even an allowed one fails, but not with EPERM.
    "reach": """
        head -c1 /dev/zero > /dev/null || echo broken
        for f in /dev/nvidia*; do cat $f 2>&1 | grep -q "not permitted" || echo $f; done
        """,
    "widen": "taskset -p 7 $$ > /dev/null; grep Cpus_allowed_list /proc/$$/status | cut -f2",
}
numbers = itertools.count()


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    if reason := why_no_guest():
        pytest.skip(reason)
    files = {f"/bin/{name}": f"#!/bin/sh\n{text}\n" for name, text in SCRIPTS.items()}
    files["/etc/driver"] = "".join(f"{line}\n" for card in CARDS for line in card.lines())
    made = Guest(tmp_path_factory.mktemp("guest"), {**system_files(), **files})
    try:
        made.answer()
        made.sh("for n in 0 1; do mknod -m 666 /dev/nvidia$n c 195 $n; done")
        made.gpool("up", "--no-worker")
        yield made
    finally:
        made.close()


def test_the_guest_receives_whole_commands_while_orphans_end(guest):
    text = "x" * 200
    for _ in range(10):
        guest.sh("for n in 1 2 3 4 5 6 7 8 9; do sleep 0.0$n & done")
        assert [guest.sh(f"echo {text}") for _ in range(3)] == [f"{text}\n"] * 3


class Node:
    """A worker of its own in the guest's grid, and the jobs on it."""

    def __init__(self, guest, cgroup):
        self.guest, self.cgroup = guest, cgroup
        self.name = f"node{next(numbers)}"
        self.token = guest.gpool("admin", "invite", "worker").split()[-1]
        self.pid = None

    def start(self, cgroup=None):
        self.pid = int(self.guest.sh(
            f"mkfifo ready; STANDIN_DRIVER=/etc/driver sh -c 'echo 0 > $0/cgroup.procs && "
            f"exec \"$@\"' {cgroup or self.cgroup} gpool-worker --state /tmp/{self.name} "
            f"--name {self.name} --join {self.token} --run-as nobody --ready-fd 1 "
            f"> ready 2>> /tmp/log & read -r line < ready; rm ready; "
            f'[ -n "$line" ] && echo $! || ! cat /tmp/log'))

    def stop(self, how="TERM"):
        self.guest.sh(f"kill -{how} {self.pid}")
        self.guest.until(f"! [ -e /proc/{self.pid} ]")
        self.pid = None

    def not_enforced(self):
        [node] = [node for node in self.guest.json("nodes") if node["name"] == self.name]
        return node["not_enforced"]

    def submit(self, *args, mem="32M"):
        return int(self.guest.gpool("submit", "--mem", mem, *args))

    def run(self, *args):
        return self.guest.gpool("run", "--mem", "32M", *args).split()

    def noted(self, what, job):
        return int(self.guest.until(f"grep . {what}-{job}"))

    def is_alive(self, pid):
        return self.guest.attempt(f"grep -q '^State:.[^Z]' /proc/{pid}/status")[0] == 0

    def ended(self, job):
        """Takes the job's end from `gpool wait` alone, since each command is slow in a guest."""
        waited = json.loads(self.guest.attempt(f"gpool wait --json {job} 2> /dev/null")[1])
        return waited["failures"][0] if waited["failure_count"] else {"state": "COMPLETED"}

    def finish(self, job):
        self.guest.sh(f"touch go-{job}")
        return self.ended(job)["state"]

    def cgroup_of(self, pid):
        return TOP + self.guest.sh(f"cat /proc/{pid}/cgroup").strip().removeprefix("0::")

    def await_no_cgroups(self):
        self.guest.until(f"grep -qx 'nr_descendants 0' {self.cgroup}/cgroup.stat")


@pytest.fixture
def node(guest, request):
    """A worker that starts in the root cgroup, in a cgroup of its own, or in a shared one."""
    made = Node(guest, TOP if request.param == "root" else f"{TOP}/{request.param}")
    if request.param == "root":
        guest.sh(f"echo -memory -cpuset -pids > {TOP}/cgroup.subtree_control")
    else:
        guest.sh(f"echo +memory +cpuset +pids > {TOP}/cgroup.subtree_control && "
                 f"mkdir -p {made.cgroup}")
    if request.param == "shared":
        guest.sh(f"sleep 1000 & echo $! > {made.cgroup}/cgroup.procs")
    try:
        made.start()
        yield made
    finally:
        print(guest.sh(f"cat /tmp/log; rm /tmp/log; find {TOP} -type d"))
        # What a failed test leaves must not fail the next.
        guest.attempt(f"kill -9 {made.pid or ''}; gpool cancel --all; "
                      f"for each in {TOP}/*/cgroup.kill; do echo 1 > $each; done")
        guest.until(f"find {TOP} -mindepth 1 -depth -type d -exec rmdir {{}} +")


def check_memory(node):
    neighbour = node.submit("-G", 1, "--", "gated", "hog", "16M")
    node.noted("pid", neighbour)
    for command in ["hog", "64M"], ["sh", "-c", "hog 64M; sleep 1000"]:
        shown = node.ended(node.submit("--", *command))
        assert shown["state"] == "OUT_OF_MEMORY" and "more than its 32M" in shown["reason"]
    assert node.finish(neighbour) == "COMPLETED"


def check_outer_limits(node):
    node.guest.sh(f"cd {node.cgroup}; echo 64 > pids.max; echo 100M > memory.max")
    forks = "for n in $(seq 40); do sleep 1 & done; wait"
    shown = node.ended(node.submit("--", "sh", "-c", forks, mem="90M"))
    assert "limit of 32 processes" in shown["reason"]
    shown = node.ended(node.submit("--", "hog", "120M", mem="128M"))
    assert shown["state"] == "NODE_FAIL" and "itself ran out of memory" in shown["reason"]
    node.guest.sh(f"cd {node.cgroup}; echo max > pids.max; echo max > memory.max")


def check_cores_and_gpus(node, has_cpuset=True):
    assert node.run("--", "reach") == []
    first = node.submit("-G", 1, "--", "gated", "sh", "-c", "reach; widen")
    node.noted("pid", first)
    second = node.run("-G", 1, "--", "sh", "-c", "reach; widen")
    assert node.finish(first) == "COMPLETED"
    first = node.guest.gpool("logs", first).split()
    assert (first[:-1], second[:-1]) == (["/dev/nvidia1"], ["/dev/nvidia0"])
    cores = {first[-1], second[-1]}
    assert (len(cores) == 2 and cores < {"0", "1", "2"}) if has_cpuset else cores == {"0-2"}


def check_killed_supervisor(node):
    job = node.submit("--", "escape", "gated")
    pid = node.noted("escaped", job)
    node.guest.sh(f"kill -9 {node.noted('supervisor', job)}")
    assert node.ended(job)["state"] == "NODE_FAIL" and not node.is_alive(pid)


@contextlib.contextmanager
def checking_an_escape(node):
    """Checks that an escaped process is killed. Other checks run in its 10 s of grace."""
    job = node.submit("--", "escape", "true")
    pid = node.noted("escaped", job)
    yield
    assert node.ended(job)["state"] == "COMPLETED" and not node.is_alive(pid)


def check_restart(node, how, cgroup=None):
    before = node.not_enforced()
    job = node.submit("--", "gated", "hog", "64M")
    pid = node.noted("pid", job)
    node.stop(how)
    node.start(cgroup)
    assert node.is_alive(pid) and node.not_enforced() == before
    assert node.finish(job) == ("COMPLETED" if "memory" in before else "OUT_OF_MEMORY")


@pytest.mark.parametrize("node", ["root"], indirect=True)
def test_in_the_root_cgroup_all_is_enforced(node):
    assert node.not_enforced() == []
    with checking_an_escape(node):
        check_memory(node)
        check_cores_and_gpus(node)
        check_killed_supervisor(node)
        check_restart(node, "KILL")

    last = node.submit("--", "gated")
    node.noted("pid", last)
    node.stop()
    node.guest.sh(f"touch go-{last}")
    node.await_no_cgroups()


@pytest.mark.parametrize("node", ["delegated"], indirect=True)
def test_alone_in_a_cgroup_it_steps_aside_and_back(node):
    leaf = node.cgroup_of(node.pid)
    assert leaf.startswith(node.cgroup + "/") and node.not_enforced() == []
    # Restart in the leaf: the kernel allows no process in a cgroup that delegates a controller.
    check_restart(node, "KILL", leaf)
    assert node.cgroup_of(node.pid) == leaf
    check_memory(node)
    check_cores_and_gpus(node)
    check_killed_supervisor(node)
    check_outer_limits(node)

    node.stop()
    node.await_no_cgroups()
    node.start()
    assert node.cgroup_of(node.pid) == leaf and node.not_enforced() == []


@pytest.mark.parametrize("node", ["service/gpool-daemons"], indirect=True)
def test_started_in_a_subgroup_it_uses_the_cgroup_above(node):
    assert node.not_enforced() == [] and node.cgroup_of(node.pid) == node.cgroup
    check_restart(node, "TERM")


@pytest.mark.parametrize("node", ["shared"], indirect=True)
def test_in_a_shared_cgroup_it_says_what_it_lacks_and_jobs_run(node):
    assert node.not_enforced() == ["processes", "memory", "cores"]
    assert "memory, cores (the worker shares" in node.guest.gpool("nodes")
    assert node.cgroup_of(node.pid) == node.cgroup
    check_cores_and_gpus(node, has_cpuset=False)
    check_killed_supervisor(node)
    check_restart(node, "KILL")

    node.stop()
    node.await_no_cgroups()
    assert node.guest.sh(f"cd {node.cgroup}; cat cgroup.type cgroup.subtree_control") == "domain\n"
