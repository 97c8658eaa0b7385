"""Disks that fill up."""

import contextlib
import os
import subprocess

import pytest

from grid import until


class Disk:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "gpool-test", folder], check=True)

    def fill(self):
        with open(self.folder / "filler", "ab",
                  buffering=0) as filler, contextlib.suppress(OSError):
            for _ in range(32 * 256 + 1):
                filler.write(bytes(4096))
        assert os.statvfs(self.folder).f_bfree == 0

    def empty(self):
        (self.folder / "filler").unlink()


@pytest.fixture
def small_disk(grid, needs_namespaces):
    """Puts a small disk at a path in the grid's folder."""
    disks = []

    def mount(name):
        disks.append(Disk(grid.folder / name))
        return disks[-1]

    yield mount
    try:
        grid.close()
    finally:
        for disk in disks:
            subprocess.run(["umount", "--lazy", disk.folder], check=True)


def test_a_broker_with_a_full_disk_refuses_new_jobs_and_loses_none(grid, small_disk):
    disk = small_disk("state-broker")
    me = grid.start_broker()
    grid.add_worker("gpu1", "--cpus", 4)
    gate = me.submit_gated("-c", 4)
    array = me.submit("--array", "1-1000", "-o", "/dev/null", "--", "printenv", "GPOOL_JOB_ID")
    disk.fill()
    assert "the broker's disk is full" in me.refused("submit", "--", "true")
    assert "disk is full" in me.run("status").stderr

    grid.broker.kill()
    grid.broker.start()
    grid.finish(gate)
    me.run("wait", array)
    assert [job["state"] for job in me.json("queue", "--all")] == ["COMPLETED"] * 1001
    assert me.run("logs", array + 999).stdout == f"{array + 999}\n"
    me.run("admin", "backup", grid.folder / "backup")

    disk.empty()
    assert me.ended(me.submit("--", "true"))["id"] == array + 1000
    assert "ok: all" in grid.broker.do("--check")


def test_a_broker_that_fills_its_own_disk_keeps_room_for_what_it_has_taken(grid, small_disk):
    small_disk("state-broker")
    me = grid.start_broker()
    script, taken = "exit 0\n#" + "x" * 1000000, 0
    while (result := me.run("submit", "--array", "1-4", "-o", "/dev/null", "-", stdin=script,
                            status=None)).returncode == 0:
        taken += 4
        assert taken < 400
    assert "disk is full" in result.stderr and taken >= 40
    grid.add_worker("gpu1", "--cpus", 4)
    me.run("wait", "--all")
    assert len(me.json("queue", "--all")) == taken


def test_a_worker_with_a_full_disk_is_set_aside_and_does_not_eat_the_queue(grid, small_disk):
    disk = small_disk("state-gpu1")
    me = grid.start_broker("heartbeat = 1s")
    worker = grid.add_worker("gpu1", "--gpus", "h100:4", "--cpus", 8)
    running = me.submit("-G", 1, "--", "sh", "-c", f"{grid.gated[2]}; echo result")
    grid.pid_of(running)
    disk.fill()
    array = me.submit("-G", 1, "--array", "1-30", "--", "true")
    assert me.reach_node("gpu1", "draining")["reason"] == \
        "set aside: the disk with the worker's state is full"

    worker.kill()
    worker.start()
    grid.finish(running)
    shown = me.ended(running)
    assert shown["state"] == "COMPLETED" and "log on the node is incomplete" in shown["reason"]
    assert (grid.work / f"gpool-{running}.out").read_text() == "result\n"
    assert {(job["state"], job["attempts"]) for job in me.json("queue")} <= {("PENDING", 0)}

    # The fault passes by itself, and the drain does not.
    me.run("admin", "drain", "gpu1")
    disk.empty()
    until(lambda: me.node("gpu1")["reason"] == f"drained by {me.name}", "the fault to pass")
    assert len(me.json("queue")) == 30
    me.run("admin", "resume", "gpu1")
    me.run("wait", array)


def test_a_node_that_cannot_write_scripts_hands_its_jobs_on(grid, small_disk):
    disk = small_disk("tmp")
    disk.folder.chmod(0o1777)
    disk.fill()
    me = grid.start_broker()
    grid.add_worker("bad", "--gpus", "h100:4", "--cpus", 8, place=[
        "unshare", "-m", "sh", "-c", f'mount --bind {disk.folder} /var/tmp && exec "$@"', "sh"])
    grid.add_worker("good", "--gpus", "t4:1")
    me.run("wait", me.submit("-G", 1, "--array", "1-20", "-", stdin="true"))
    assert {(job["node"], job["attempts"]) for job in me.json("queue", "--all")} == {("good", 1)}
    assert "node bad is set aside: cannot write /var/tmp/" in grid.broker.log()


def test_old_logs_go_when_they_take_a_tenth_of_the_disk(grid, small_disk):
    small_disk("state-gpu1")
    me = grid.start_broker()
    worker = grid.add_worker("gpu1")
    for job in 1, 2, 3:
        me.run("wait", me.submit("-o", "/dev/null", "--", "head", "-c", "1500000", "/dev/zero"))
        os.utime(worker.state / f"logs/{job}-1.out", (job, job))
    me.run("run", "--", "true")
    worker.stop()
    worker.start()
    assert sorted(log.name for log in (worker.state / "logs").iterdir()) == ["2-1.out", "3-1.out"]
    assert "only the end of the log is here" in me.run("logs", 1).stderr


def test_a_full_disk_for_output_files_holds_jobs_and_fails_none(grid, small_disk, me):
    disk = small_disk("scratch")
    subprocess.run(["mount", "-o", "remount,nr_inodes=2", disk.folder], check=True)
    disk.fill()
    array = me.submit("--array", "1-20", "-o", disk.folder / "%a.out", "--", "true")
    until(lambda: all("No space left" in (job["reason"] or "") for job in me.json("queue")),
          "holds")
    assert len(me.json("queue")) == 20 and me.node("gpu1")["state"] == "up"
    subprocess.run(["mount", "-o", "remount,nr_inodes=100", disk.folder], check=True)
    me.run("release", array)
    me.run("wait", array)
