"""A restore from a backup starts no job by itself, and undoes no drain or revocation."""

import os
import shutil
import signal

from grid import until
from peer import Client, pb
from records import records, repeat, rewrite

NOTE_RUN = ["--", "sh", "-c", "echo $GPOOL_JOB_ID >> ran"]


def back_up(grid):
    grid.operator.run("admin", "backup", grid.folder / "backup")


def restore(grid):
    """Restores the backup into an empty state folder, and returns what the restore prints."""
    grid.broker.kill()
    shutil.rmtree(grid.broker.state)
    said = grid.broker.do("--restore", grid.folder / "backup")
    grid.broker.start()
    return said


def await_nodes(me):
    until(lambda: all(node["state"] != "unreachable" for node in me.json("nodes")), "the nodes")


def test_no_job_starts_from_a_backup_until_it_is_released(grid, me):
    ann, bob = grid.add_user("ann"), grid.add_user("bob")
    running = me.submit_gated("-G", 2, "--requeue")
    pid = grid.pid_of(running)
    cancelled, anns, bobs = (user.submit("-G", 1, *NOTE_RUN) for user in (me, ann, bob))
    dependent = me.submit("-d", f"afterany:{cancelled}", *NOTE_RUN)
    held = me.submit("--hold", *NOTE_RUN)
    back_up(grid)
    for user in me, ann, bob:
        user.run("hold", "--all")
    me.run("cancel", dependent, cancelled)

    assert "gpool release --restored" in restore(grid)
    await_nodes(me)
    os.kill(grid.supervisor_of(pid), signal.SIGKILL)
    me.reach(running, "PENDING")
    me.run("cancel", cancelled)
    me.run("run", "-G", 2, "--", "true")
    assert [me.show(job)["reason"] for job in (running, anns, bobs, dependent)] == ["Restored"] * 4
    assert not (grid.work / "ran").exists()
    assert "5 jobs from a backup cannot start" in me.run("status").stderr
    assert f"'gpool release {anns}'" in ann.run("why", anns).stdout
    wait = ann.start("wait", anns)
    assert "comes from a backup" in wait.stderr.readline()

    # `gpool release` survives a restart, and a user can release only their own jobs.
    me.run("admin", "drain", "gpu1")
    assert ann.json("release", "--restored") == {"jobs": 1}
    grid.broker.kill()
    grid.broker.start()
    me.run("admin", "resume", "gpu1")
    assert wait.wait() == 0 and bob.show(bobs)["reason"] == "Restored"
    grid.finish(running)
    assert me.json("release", "--restored") == {"jobs": 4}
    me.run("wait", running, bobs, dependent)
    assert me.show(held)["reason"] == "JobHeldUser" and me.run("status").stderr == ""
    assert sorted(map(int, (grid.work / "ran").read_text().split())) == [anns, bobs, dependent]


def test_drains_and_revocations_since_the_backup_come_back(grid, me):
    grid.add_worker("gpu2", "--gpus", "none")
    ann, bea = grid.add_user("ann"), grid.add_site("b", "bea")
    me.run("admin", "drain", "gpu2")
    back_up(grid)
    me.run("admin", "drain", "gpu1", "--reason", "fans")
    me.run("admin", "resume", "gpu2")
    me.run("admin", "revoke", "ann")
    me.run("admin", "revoke", "b")
    me.run("run", "--", "true")
    until(lambda: "drain" in str(records(grid.worker, b"node")), "the node to save its drain")

    restore(grid)
    await_nodes(me)
    assert "fans" in me.node("gpu1")["reason"] and me.node("gpu2")["state"] == "up"
    for revoked in ann, bea:
        assert "revoked" in revoked.refused("queue")


def test_a_job_that_is_known_only_from_its_node_stays_readable(grid, me):
    ann = grid.add_user("ann")
    back_up(grid)
    (grid.work / "project").mkdir()
    gate = f"until [ -e {grid.work}/go ]; do sleep 0.05; done"
    failed = ann.submit("-o", "/dev/null", "--", "sh", "-c", "seq 9999; exit 3")
    batch = ann.submit("--wait", "--batch", "-", stdin="-- true one\n-- true two\n")
    array = ann.submit("--array", "0-1", "--send", ".", "--fetch", "out-*", "--", "sh", "-c",
                       f"echo task $SLURM_ARRAY_TASK_ID; {gate}; touch out-$SLURM_ARRAY_TASK_ID; "
                       f"exit $SLURM_ARRAY_TASK_ID", cwd=grid.work / "project")
    until(lambda: all(ann.run("logs", array + task).stdout for task in (0, 1)), "the array")
    ann.ended(failed)

    restore(grid)
    await_nodes(me)
    assert ann.show(failed)["exit_code"] == 3 and ann.run("logs", failed).stdout[:4] == "1\n2\n"
    assert ann.run("wait", batch) and ann.show(batch + 1)["command"] == ["true", "two"]
    assert me.run("logs", array + 1).stdout == "task 1\n"
    ann.run("shell", array + 1, "--", "true")
    (grid.work / "go").touch()
    assert ann.json("wait", array, status=1)["failure_count"] == 1
    ann.run("fetch", array + 1, cwd=grid.work / "project", status=None)
    assert (grid.work / "project/out-1").exists()

    assert records(grid.broker, b"reported")
    grid.reload("keep_finished = 1s")
    until(lambda: not records(grid.broker, b"reported"), "the broker to prune the signatures")


def test_jobs_come_back_that_ran_under_a_loan_which_the_backup_lacks(grid, lab):
    me = grid.operator
    in_backup = me.submit("--site", "b", "--hold", "--", "true")
    lab.run("admin", "trust", "home", "--withdraw")
    back_up(grid)
    lab.run("admin", "trust", "home")
    me.run("release", in_backup)
    newer = me.submit("--site", "b", "--", "true")
    me.run("wait", in_backup, newer)

    restore(grid)
    await_nodes(me)
    assert [me.show(job)["state"] for job in (in_backup, newer)] == ["COMPLETED"] * 2


def test_a_stager_is_not_turned_away_before_its_node_has_reported(grid, me):
    def refusal():
        query = pb.FilesQuery(job=pb.JobRef(id=7), serial=1, outputs=True)
        return Client.greeted(grid.worker.state).ask(open_files=query).refusal

    back_up(grid)
    grid.worker.stop()
    restore(grid)
    assert refusal().retry_ms
    grid.worker.start()
    await_nodes(me)
    assert "no use for the files" in refusal().text and not refusal().retry_ms


def test_a_node_with_very_much_to_report_keeps_its_connection(grid):
    me = grid.start_broker("heartbeat = 1s")
    worker = grid.add_worker("gpu1")
    back_up(grid)
    job = me.submit("--wait", "--", "true")
    until(lambda: records(worker, b"settled"), "the worker to store the acknowledged end")
    worker.stop()
    # Signing this many endings takes longer than the broker waits for a heartbeat.
    for table in b"taken", b"settled":
        repeat(worker, table, 150_000)
    restore(grid)
    worker.start()
    assert me.show(job)["state"] == "COMPLETED" and "missed its heartbeats" not in grid.broker.log()


def test_restored_jobs_do_not_wait_for_a_worker_that_was_revoked_before_it_registered(grid, me):
    grid.add_worker("gpu2", "--gpus", "none").stop()
    grid.broker.stop()
    rewrite(grid.broker, b"nodes", max(records(grid.broker, b"nodes")), None)
    grid.broker.start()
    me.run("admin", "revoke", "gpu2")
    job = me.submit("--hold", "--", "true")
    back_up(grid)

    restore(grid)
    assert [node["name"] for node in me.json("nodes")] == ["gpu1"]
    me.run("release", job)
    me.run("wait", job)
