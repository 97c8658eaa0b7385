"""What a job can use, reach and leave behind."""

import os
import shutil
import signal
import stat
import sys
from pathlib import Path

import pytest

from driver import Driver, cards
from grid import IS_ROOT, Daemon, is_alive, until

# Starts a process that leaves its session and parent, ignores SIGTERM, and clears its environment.
ESCAPE = ("(setsid env -i $GPOOL_TEST_MARK sh -c 'trap \"\" TERM; echo $$ > escaped-$0; "
          "while :; do sleep 0.1; done' $GPOOL_JOB_ID > /dev/null 2>&1 &); "
          "until [ -s escaped-$GPOOL_JOB_ID ]; do sleep 0.02; done")
TWO_SOCKETS = """<?xml version="1.0"?>
<topology version="2.0">
<object type="Machine" {both} allowed_cpuset="{all:#x}" allowed_nodeset="0x1">
<object type="NUMANode" os_index="0" {both}/>
{sockets}
</object></topology>"""
SOCKET = """<object type="Package" os_index="{core}" {sets}>
<object type="PU" os_index="{core}" {sets}/>
<object type="PCIDev" pci_busid="0000:{bus:02x}:00.0" pci_type="0302 [10de:20b2] [10de:1463] a1"/>
</object>"""


def escaped_pid(grid, job):
    path = grid.work / f"escaped-{job}"
    return int(until(lambda: path.exists() and path.read_text(), f"job {job} to escape"))


def need_enforced(me, what):
    if what in me.json("nodes")[0]["not_enforced"]:
        pytest.skip(f"needs the right to make cgroups that limit {what}")


def hog(mib):
    return [sys.executable, "-c", f"import time; held = b'x' * ({mib} << 20); time.sleep(2)"]


def add_plain_worker(grid, installed):
    """Adds a worker that has no right to make cgroups."""
    args = ["--name", "desktop", "--join", grid.operator.invite("worker"), "--gpus", "a100:4",
            "--cpus", 4, "--run-as", "nobody"]
    worker = Daemon(grid, "gpool-worker", "desktop", args, user="nobody")
    worker.command[0] = installed / "gpool-worker"
    worker.state.mkdir()
    shutil.chown(worker.state, "nobody")
    worker.start()


@pytest.fixture(params=["with cgroups", "without privilege"])
def any_worker(grid, request):
    me = grid.start_broker("heartbeat = 1s")
    if request.param == "without privilege" and IS_ROOT:
        add_plain_worker(grid, request.getfixturevalue("installed"))
    else:
        grid.add_worker("gpu1", "--gpus", "a100:4", "--cpus", 4)
    if request.param == "with cgroups":
        need_enforced(me, "processes")
    me.env["GPOOL_TEST_MARK"] = grid.mark
    return me


def test_no_ending_leaves_a_process_and_the_gpu_waits_until_then(grid, any_worker):
    me = any_worker
    cancelled = me.submit("-G", 1, "--", "sh", "-c", f"{ESCAPE}; sleep 100")
    timed_out = me.submit("-G", 1, "-t", "2s", "--", "sh", "-c", f"{ESCAPE}; sleep 100")
    exited = me.submit("-G", 2, "--", "sh", "-c", ESCAPE)
    pids = [escaped_pid(grid, job) for job in (cancelled, timed_out, exited)]
    me.run("cancel", cancelled)
    after = me.submit("-G", 4, "--", "sh", "-c",
                      " && ".join(f"! [ -e /proc/{pid} ]" for pid in pids))
    assert [me.ended(job)["state"] for job in (cancelled, timed_out, exited, after)] == \
        ["CANCELLED", "TIMEOUT", "COMPLETED", "COMPLETED"]
    assert not any(map(is_alive, pids))

    assert (me.show(cancelled)["ended_by"], me.show(exited)["ended_by"]) == (me.name, None)
    assert me.show(timed_out)["ended_by"] == f"node {me.show(timed_out)['node']}"
    for job, cause in [(cancelled, f"cancelled by {me.name}"), (timed_out, "time limit of 0:02")]:
        reason = me.show(job)["reason"]
        assert cause in reason
        for log in me.run("logs", job).stdout, (grid.work / f"gpool-{job}.out").read_text():
            assert log.splitlines()[-1] == f"gpool: job {job}: {reason}"


def test_killing_the_supervisor_leaves_no_process(grid, any_worker):
    me = any_worker
    has_cgroup = "processes" not in me.json("nodes")[0]["not_enforced"]
    # Without a cgroup, the worker recognises the job's processes only by their environment.
    escape = ESCAPE if has_cgroup else ESCAPE.replace("env -i", "env")
    job = me.submit("--", "sh", "-c", f"echo $PPID > supervisor; printf half; {escape}; sleep 100")
    pid = escaped_pid(grid, job)
    until(lambda: me.run("logs", job).stdout, "its output")
    os.kill(int((grid.work / "supervisor").read_text()), signal.SIGKILL)
    shown = me.ended(job)
    assert shown["state"] == "NODE_FAIL" and not is_alive(pid)
    note = f"gpool: job {job}: {shown['reason']}\n"
    assert me.run("logs", job).stdout == "half\n" + note
    until(lambda: (grid.work / f"gpool-{job}.out").read_text().endswith(note), "the note")


def test_core_time_and_memory_are_sampled(grid, any_worker):
    me = any_worker
    job = me.submit("--mem", "300M", "--", sys.executable, "-c",
                    "import os, time\nheld = b'x' * (100 << 20)\n"
                    "while time.process_time() < 0.5: pass\n"
                    "while not os.path.exists('go'): time.sleep(0.05)")
    until(lambda: (used := me.show(job)["usage"]) and (used["mem_mib"] or 0) >= 100, "a sample")
    (grid.work / "go").touch()
    used = me.ended(job)["usage"]
    assert 100 <= used["peak_mem_mib"] < 200 and 0.5 <= used["cpu_s"] < 10
    assert used["gpu_percent"] is None and "Memory used  at most 1" in me.run("show", job).stdout


def test_a_worker_without_privilege_says_what_it_cannot_enforce(grid, needs_root, installed):
    me = grid.start_broker()
    add_plain_worker(grid, installed)
    assert me.json("nodes")[0]["not_enforced"] == ["processes", "memory", "cores", "gpus"]
    assert "not enforced: processes, memory, cores, gpus (cannot make" in me.run("nodes").stdout


def test_a_job_over_its_memory_is_killed_and_its_neighbour_is_not(grid, me):
    need_enforced(me, "memory")
    within = me.submit("--mem", "200M", "--", *hog(100))
    over = me.submit("--mem", "64M", "--", *hog(200))
    child = me.submit("--mem", "64M", "--", "sh", "-c", '"$@"; sleep 100', "sh", *hog(200))
    for job in over, child:
        shown = me.ended(job)
        assert (shown["state"], shown["ended_by"]) == ("OUT_OF_MEMORY", "node gpu1")
        assert "more than its 64M of memory" in shown["reason"]
        assert me.run("logs", job).stdout.endswith(f"gpool: job {job}: {shown['reason']}\n")
    me.run("wait", within)
    me.run("wait", me.submit("--mem", "64M", "--array", "1-6", "--", "true"))


def test_what_a_job_leaves_in_memory_does_not_count_against_the_next(grid):
    me = grid.start_broker()
    grid.add_worker("gpu1", "--cpus", 1)
    need_enforced(me, "memory")
    left = Path("/dev/shm") / grid.folder.name
    try:
        me.run("run", "--mem", "100M", "--", "sh", "-c", f"head -c 80M /dev/zero > {left}")
        me.run("run", "--mem", "100M", "--", *hog(60))
    finally:
        left.unlink(missing_ok=True)


def test_a_job_is_pinned_to_the_cores_near_its_gpu(grid):
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2 or cores[1] > 31:
        pytest.skip("needs two cores")

    def sets(mask):
        return (f'cpuset="{mask:#x}" complete_cpuset="{mask:#x}" '
                'nodeset="0x1" complete_nodeset="0x1"')

    # The first GPU is near the second core, so that taking the first free core would be wrong.
    sockets = [SOCKET.format(core=core, bus=bus, sets=sets(1 << core))
               for core, bus in zip(cores, (2, 1))]
    every = sum(1 << core for core in cores)
    topology = grid.folder / "topology.xml"
    topology.write_text(TWO_SOCKETS.format(both=sets(every), all=every, sockets="".join(sockets)))
    me = grid.start_broker()
    grid.add_worker("gpu1", "--cpus", 2,
                    env={**Driver(grid, cards(2)).env, "HWLOC_XMLFILE": str(topology)})
    jobs = [me.submit_gated("-G", 1), me.submit_gated("-G", 1)]
    assert [(me.show(job)["gpu_uuids"], os.sched_getaffinity(grid.pid_of(job)))
            for job in jobs] == \
        [(["GPU-0"], {cores[1]}), (["GPU-1"], {cores[0]})]

    need_enforced(me, "cores")
    os.sched_setaffinity(grid.pid_of(jobs[0]), cores)
    assert os.sched_getaffinity(grid.pid_of(jobs[0])) == {cores[1]}


def test_pinned_cores_stay_taken_across_a_restart(grid):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    me = grid.start_broker()
    worker = grid.add_worker("cpu1")
    first = grid.pid_of(me.submit_gated())
    worker.kill()
    worker.start()
    second = grid.pid_of(me.submit_gated())
    assert os.sched_getaffinity(first).isdisjoint(os.sched_getaffinity(second))


def test_cores_that_do_not_exist_are_not_pinned(grid):
    me = grid.start_broker()
    grid.add_worker("cpu1", "--cpus", 4096)
    assert os.sched_getaffinity(grid.pid_of(me.submit_gated())) == os.sched_getaffinity(0)
    assert "cores" in me.json("nodes")[0]["not_enforced"]


def test_a_job_can_open_only_its_own_gpus(grid, needs_root):
    gpus = cards(3)
    # As on real machines, the device files are not numbered in bus order.
    for gpu, minor in zip(gpus, (202, 200, 201)):
        gpu.minor = minor
    me = grid.start_broker()
    grid.add_worker("gpu1", "--cpus", 8, env=Driver(grid, gpus).env)
    need_enforced(me, "gpus")
    for minor in 200, 201, 202:
        os.mknod(grid.work / f"nvidia{minor}", stat.S_IFCHR | 0o666, os.makedev(195, minor))

    def reach(*options):
        """The device files have no driver, so even an allowed one fails, but not with EPERM."""
        return me.run("run", *options, "--", "sh", "-c",
                      'echo "$CUDA_VISIBLE_DEVICES"; head -c1 /dev/zero > /dev/null || echo no; '
                      'for f in nvidia*; do cat $f 2>&1 | grep -q "not permitted" || echo $f; done'
                      ).stdout.split("\n")[:-1]

    assert reach() == [""]
    assert reach("-G", 1) == ["0", "nvidia202"]
    grid.pid_of(me.submit_gated("-G", 1))
    assert reach("-G", 2) == ["0,1", "nvidia200", "nvidia201"]


def test_a_job_reaches_no_key_no_other_spool_and_no_stray_descriptor(grid, needs_root):
    me = grid.start_broker()
    with open(grid.folder / "secret", "w") as stray:
        worker = grid.add_worker("gpu1", "--cpus", 8, pass_fds=[stray.fileno()])
    ann, bob = grid.add_user("daemon"), grid.add_user("bob")
    job = ann.submit("-", stdin=f"echo $0 > script; echo private; {grid.gated[2]}")
    pid = grid.pid_of(job)
    until(lambda: me.run("logs", job).stdout, "its output")
    [log] = (worker.state / "logs").iterdir()
    supervisor = grid.supervisor_of(pid)
    for path in [worker.state / "key", worker.state / "store.mdb", worker.state / "store.journal",
                 log,
                 next((worker.state / "slots").iterdir()),
                 (grid.work / "script").read_text().strip(),
                 f"/proc/{pid}/environ", f"/proc/{supervisor}/fd/4"]:
        assert "Permission denied" in bob.run("run", "--", "cat", path, status=1).stderr
    assert bob.run("run", "--", "sh", "-c", "ls /proc/$$/fd").stdout.split() == ["0", "1", "2"]
    grid.finish(job)
    ann.run("wait", job)


def test_a_job_cannot_move_itself_into_the_workers_cgroup(grid, needs_root):
    me = grid.start_broker()
    grid.add_worker("gpu1")
    need_enforced(me, "processes")
    bob = grid.add_user("bob")
    lists = [path for top in grid.cgroups() for path in top.glob("**/cgroup.procs")]
    assert any(path.parent.name == "daemons" for path in lists)
    for path in lists:
        refusal = bob.run("run", "--", "sh", "-c", f"echo $$ > {path}", status=2).stderr
        assert f"cannot create {path}: Permission denied" in refusal


def test_no_cgroup_outlives_the_worker_and_its_jobs(grid, me):
    need_enforced(me, "processes")
    me.run("wait", me.submit("--array", "1-20", "--", "true"))
    job = me.submit_gated()
    grid.pid_of(job)
    grid.worker.stop()
    assert any(top.exists() for top in grid.cgroups())
    grid.finish(job)
    until(lambda: not any(top.exists() for top in grid.cgroups()), "the cgroups to go")


def test_cgroups_that_were_removed_under_the_worker_are_made_again(grid, me):
    need_enforced(me, "processes")
    assert grid.remove_cgroups()
    assert "job-" in me.run("run", "--", "cat", "/proc/self/cgroup").stdout
