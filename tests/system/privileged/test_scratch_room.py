"""Jobs' files on disks that fill up: a node's scratch folder and cache, and a user's own."""

import os

from grid import until
from trees import MIB, contents, copies, delivered, noise, write


def start(grid):
    me = grid.start_broker("heartbeat = 1s")
    grid.worker = grid.add_worker("gpu1", "--cpus", 2)
    write(grid.work, {"in": b""})
    return me


def test_a_full_scratch_disk_sets_the_node_aside_until_there_is_room(grid, small_disk):
    disk = small_disk("scratch")
    me = start(grid)
    disk.fill()
    assert "scratch folder" in me.reach_node("gpu1", "draining")["reason"]
    job = me.submit("--send", "in", "--", "true")
    assert me.show(job)["reason"] == "ReqNodeNotAvail"
    disk.empty()
    assert [me.ended(job)[field] for field in ("state", "attempts")] == ["COMPLETED", 1]


def test_a_full_cache_disk_does_so_once_a_job_needs_it(grid, small_disk):
    disk = small_disk("state-gpu1", "200m")
    me = start(grid)
    with open(disk.folder / "filler", "wb") as filler:
        room = os.statvfs(disk.folder)
        os.posix_fallocate(filler.fileno(), 0, room.f_bavail * room.f_frsize - 8 * MIB)
    job = me.submit("--send", "in", "--", "true")
    assert "cache" in me.reach_node("gpu1", "draining")["reason"]
    disk.empty()
    assert [me.ended(job)[field] for field in ("state", "attempts")] == ["COMPLETED", 1]


def test_a_job_whose_files_do_not_fit_holds_up_no_other(grid, small_disk):
    disk = small_disk("scratch")
    me = start(grid)
    write(grid.folder, {"scratch/filler": bytes(20 * MIB), "work/large": bytes(16 * MIB)})
    job = me.submit("--send", "large", "--", "true")
    me.run("run", "--send", "in", "--", "true")
    until(lambda: me.show(job)["reason"] == "NoDiskSpace", "the node to be passed over")
    assert "they need 16.0 MiB" in me.run("why", job).stdout
    disk.empty()
    me.run("wait", job)


def test_the_oldest_copies_give_way_to_new_jobs(grid, small_disk):
    small_disk("scratch")
    me = start(grid)
    for count in 1, 2, 3:
        me.run("run", "--send", "in", "--fetch", "log", "--", "sh", "-c",
               "touch log; head -c 6M /dev/zero > rest")
        until(lambda: len(delivered(grid.worker)) == count, "the node to keep the copy")
    write(grid.work, {"large": noise(12 * MIB)})
    me.run("run", "--send", "large", "--", "true")
    assert "no longer has the job's copy" in me.refused("fetch", 1, "rest")
    me.run("fetch", 1, "log")
    for job in 2, 3:
        assert me.json("fetch", job, "rest")["bytes"] == 6 * MIB

    # Old copies are also deleted to make room for what a running job writes.
    job = me.submit("--send", "in", "--", "sh", "-c", 'head -c 19M /dev/zero > big; "$@"', "sh",
                    *grid.gated)
    until(lambda: [path.name.split("-")[1] for path in sorted(copies(grid))] == ["3", str(job)],
          "the older copy to go")


def test_a_fetch_onto_a_full_disk_changes_nothing_there(grid, small_disk):
    disk = small_disk("users")
    me = start(grid)
    write(disk.folder, {"out": b"old", "filler": bytes(28 * MIB)})
    me.run("wait", me.submit("--send", "in", "--", "sh", "-c", "head -c 5M /dev/urandom > out"))
    assert "has less room" in me.refused("fetch", 1, cwd=disk.folder)
    disk.fill()
    assert "fetch from job 1" in me.refused("fetch", 1, cwd=disk.folder)
    disk.empty()
    assert os.listdir(disk.folder) == ["out"] and contents(disk.folder) == {"out": "old"}


def test_a_fetch_reaches_a_folder_that_is_a_mount_point(grid, small_disk):
    disk = small_disk("work/out")
    me = start(grid)
    write(disk.folder, {"result": b"old"})
    me.run("run", "--send", "in", "--", "sh", "-c", "mkdir out; printf new > out/result")
    assert contents(disk.folder) == {"result": "new"}
    assert contents(grid.work / ".gpool-replaced/1") == {"out/result": "old"}
