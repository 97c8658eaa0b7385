"""Disks that fill up."""

import os
import subprocess

from grid import until
from trees import MIB, copies, noise, write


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

    # The node recovers from the fault by itself, but stays drained.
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
    grid.add_worker("bad", "--gpus", "h100:4", "--cpus", 8,
                    env={**grid.env, "TMPDIR": str(disk.folder)})
    grid.add_worker("good", "--gpus", "t4:1")
    me.run("wait", me.submit("-G", 1, "--array", "1-20", "-", stdin="true"))
    assert {(job["node"], job["attempts"]) for job in me.json("queue", "--all")} == {("good", 1)}
    assert f"node bad is set aside: cannot write {disk.folder}/" in grid.broker.log()


def test_old_logs_go_when_they_take_a_tenth_of_the_disk(grid, small_disk):
    small_disk("state-gpu1")
    me = grid.start_broker()
    worker = grid.add_worker("gpu1")
    for job in 1, 2, 3:
        me.run("wait", me.submit("-o", "/dev/null", "--", "head", "-c", "1500000", "/dev/zero"))
        os.utime(next(worker.state.glob(f"logs/{job}-1-*.out")), (job, job))
    me.run("run", "--", "true")
    worker.stop()
    worker.start()
    assert sorted(log.name[:3] for log in (worker.state / "logs").iterdir()) == ["2-1", "3-1"]
    assert "only the end of the log is here" in me.run("logs", 1, status=1).stderr


def test_a_full_disk_for_output_files_makes_jobs_wait_and_fails_none(grid, small_disk, me):
    disk = small_disk("outputs")
    subprocess.run(["mount", "-o", "remount,nr_inodes=2", disk.folder], check=True)
    disk.fill()
    array = me.submit("--array", "1-20", "-o", disk.folder / "secret-%a.out", "--", "true")
    until(lambda: all(job["reason"] == "NoDiskSpace" for job in me.json("queue")), "all to wait")
    assert "secret" not in me.run("why", array).stdout + grid.broker.log()
    me.run("run", "--", "true")
    assert len(me.json("queue")) == 20 and me.node("gpu1")["state"] == "up"
    subprocess.run(["mount", "-o", "remount,nr_inodes=100", disk.folder], check=True)
    me.run("wait", array)


def test_one_users_outputs_leave_room_at_the_broker_and_fetched_ones_make_more(grid, small_disk):
    small_disk("state-broker")
    me = grid.start_broker("send_quota = 6M")
    worker = grid.add_worker("gpu1", "--no-shared-fs", "--cpus", 1)
    write(grid.work, {"in": b"", "large": noise(5 * MIB)})
    jobs = []
    for _ in range(3):
        jobs.append(me.submit("--send", "in", "--fetch", "out", "--", "sh", "-c",
                              "head -c 5M /dev/urandom > out"))
        me.run("wait", jobs[-1])
        until(lambda: not os.listdir(worker.state / "stages"), "the node to be done with it")
    assert "fetch those of your other jobs" in me.refused("fetch", jobs[2])
    me.run("fetch", jobs[0])
    worker.stop()
    worker.start()
    until(lambda: not copies(grid), "the node to try again")
    me.run("fetch", jobs[1])
    me.run("fetch", jobs[2])
    assert "made room for newer ones" in me.refused("fetch", jobs[0])
    grid.add_user("bob").run("run", "--send", "large", "--", "true")


def test_files_fill_neither_a_workers_disk_nor_twice_their_size_of_a_users(grid, small_disk):
    small_disk("state-gpu1")
    disk = small_disk("users")
    me = grid.start_broker()
    grid.add_worker("gpu1", "--no-shared-fs")
    write(grid.work, {"in": b"", "large": noise(31 * MIB)})
    job = me.submit("--send", "large", "--", "true")
    until(lambda: me.show(job)["reason"] == "NoDiskSpace", "the job to be handed back")
    me.run("cancel", job)
    job = me.submit("--send", "in", "--fetch", "out", "--", "sh", "-c",
                    "head -c 20M /dev/urandom > out")
    me.run("wait", job)
    me.run("fetch", job, "--into", disk.folder)
    assert os.path.getsize(disk.folder / "out") == 20 * MIB
