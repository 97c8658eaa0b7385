"""Crashes and restarts of the daemons, and the store that they come back from."""

import os
import random
import resource
import shutil
import signal
import subprocess

import lmdb
import pytest

from grid import PATIENCE_S, BUILD, Daemon, is_alive, until


def test_killing_the_broker_loses_no_acknowledged_job(grid, me):
    busy = me.submit_gated("-G", 2)
    pid = grid.pid_of(busy)
    jobs = [me.submit("-G", 1, "--", "sh", "-c", "echo $GPOOL_JOB_ID >> ran") for _ in range(50)]
    grid.broker.kill()
    assert is_alive(pid)

    grid.broker.start()
    assert [job["id"] for job in me.json("queue")] == [busy] + jobs
    until(lambda: not me.show(busy)["unreachable"], "the worker to dial again")
    assert is_alive(pid) and me.submit("--", "true") == jobs[-1] + 1
    grid.finish(busy)
    me.run("wait", "--all")
    assert sorted(map(int, (grid.work / "ran").read_text().split())) == jobs


def test_no_reply_or_dispatch_leaves_before_its_commit(grid, me):
    grid.broker.stop()
    broken = grid.folder / "disk-is-broken"
    grid.broker.options["env"] = {**grid.env, "BROKEN_DISK_MARK": str(broken),
                                  "LD_PRELOAD": str(BUILD / "tests/libbroken-disk.so")}
    grid.broker.start()
    me.run("run", "--", "true")

    broken.touch()
    submit = me.start("submit", "--", "sh", "-c", "echo once >> ran")
    assert grid.broker.process.wait() == 1 and "cannot save" in grid.broker.log()
    assert "waiting for it" in submit.stderr.readline()
    assert submit.poll() is None and not (grid.work / "ran").exists()

    broken.unlink()
    grid.broker.start()
    me.run("wait", int(submit.communicate()[0]))
    assert (grid.work / "ran").read_text() == "once\n"


def test_holds_cancels_and_batches_survive_a_restart(grid, me):
    me.submit_gated("-G", 2)
    batch = me.submit("--batch", "-", stdin="".join(
        f"-J line{i} -G 1 --mem {i + 1} -- echo {i}\n" for i in range(200)))
    me.run("hold", batch + 3)
    me.run("cancel", batch + 5)

    def listing():
        return [{**job, "usage": None} for job in me.json("queue", "--all")]

    before = listing()
    grid.broker.kill()
    grid.broker.start()
    until(lambda: me.json("nodes")[0]["state"] == "up", "the worker")
    assert listing() == before

    grid.finish(1)
    me.run("wait", batch + 199)
    assert me.run("logs", batch + 199).stdout == "199\n"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_jobs_outlive_their_worker(grid, me, how):
    gate = " ".join(grid.gated[2:])
    ends_alone = me.submit("--", "sh", "-c", f"echo before; {gate}; echo after; exit 7")
    carries_on, cancelled = me.submit_gated("-G", 1), me.submit_gated("-G", 1)
    pids = [grid.pid_of(job) for job in (ends_alone, carries_on, cancelled)]
    grid.worker.stop(how)
    grid.finish(ends_alone)
    until(lambda: not is_alive(pids[0]), "the first job to end")
    if how == signal.SIGTERM:
        until(lambda: me.show(cancelled)["unreachable"], "the goodbye")
        assert "stops when it is back" in me.run("cancel", cancelled).stderr
    me.run("cancel", cancelled)

    grid.worker.start()
    assert me.ended(ends_alone)["exit_code"] == 7
    assert me.run("logs", ends_alone).stdout == "before\nafter\n"
    assert me.ended(cancelled)["state"] == "CANCELLED"
    assert [is_alive(pid) for pid in pids] == [False, True, False]
    grid.finish(carries_on)
    assert me.ended(carries_on)["state"] == "COMPLETED"


def test_a_silent_worker_keeps_its_jobs_and_gets_no_more(grid):
    me = grid.start_broker("heartbeat = 1s")
    worker = grid.add_worker("gpu1", "--gpus", "a100:2", "--cpus", "8")
    job = me.submit_gated("-G", 1)
    grid.pid_of(job)
    worker.process.send_signal(signal.SIGSTOP)
    try:
        until(lambda: me.show(job)["unreachable"], "the heartbeats to be missed")
        later = me.submit("-G", 1, "--", "true")
        assert me.show(later)["reason"] == "ReqNodeNotAvail"
        assert [gpu["job"] for gpu in me.json("gpus")] == [job, None]
    finally:
        worker.process.send_signal(signal.SIGCONT)
    grid.finish(job)
    me.run("wait", job, later)


@pytest.mark.parametrize("how, cause",
                         [(signal.SIGKILL, "was killed"), (signal.SIGTERM, "SIGTERM")])
@pytest.mark.parametrize("adopted", [False, True])
def test_a_job_whose_supervisor_is_ended_ends_with_that_cause(grid, me, how, cause, adopted):
    job = me.submit("-G", 1, "--", "sh", "-c", 'echo $PPID > supervisor; "$@" & wait', "sh",
                    *grid.gated)
    pid = grid.pid_of(job)
    if adopted:
        grid.worker.stop()
        grid.worker.start()
    os.kill(int((grid.work / "supervisor").read_text()), how)
    shown = me.ended(job)
    assert shown["state"] == "NODE_FAIL" and cause in shown["reason"]
    until(lambda: not is_alive(pid), "the job's child to end")


def test_a_node_that_is_short_of_descriptors_fails_no_job(grid):
    me = grid.start_broker()
    worker = grid.add_worker("gpu1", "--cpus", 64)
    resource.prlimit(worker.process.pid, resource.RLIMIT_NOFILE, (40, 40))
    me.run("wait", me.submit("--array", "1-200", "-o", "/dev/null", "--", "true"))
    assert "goes back to the queue" in worker.log()


def test_a_copy_of_a_connected_worker_is_refused(grid, me):
    copy = Daemon(grid, "gpool-worker", "copy", grid.worker.args)
    shutil.copytree(grid.worker.state, copy.state)
    copy.launch()
    copy.await_log("node gpu1 is still connected")
    me.run("run", "--", "true")
    assert "unreachable" not in grid.broker.log()


def test_every_task_runs_once_through_random_kills(grid, me):
    ran = grid.work / "ran"
    ran.touch()
    me.submit("--array", "1-1500", "-o", "/dev/null", "--", "sh", "-c",
              "echo $GPOOL_ARRAY_TASK_ID >> ran")
    rng = random.Random(1)
    for lines in sorted(rng.sample(range(1400), 12)):
        until(lambda: ran.read_text().count("\n") >= lines, "progress")
        victims = rng.choice([[grid.broker], [grid.worker], [grid.broker, grid.worker]])
        for daemon in victims:
            daemon.kill()
        for daemon in victims:
            daemon.start()
    me.run("wait", 1)
    assert sorted(map(int, ran.read_text().split())) == list(range(1, 1501))


def test_gpool_run_outlasts_a_restart(grid, me):
    run = me.start("run", "--", "sh", "-c", f"echo one; {grid.gated[2]}; echo two")
    assert run.stdout.readline() == "one\n"
    grid.broker.kill()
    grid.finish(1)
    grid.broker.start()
    assert (run.communicate()[0], run.returncode) == ("two\n", 0)


def restart_with_changed_record(grid, table, change):
    grid.broker.stop()
    with lmdb.open(str(grid.broker.state / "store.mdb"), subdir=False, max_dbs=40) as store:
        with store.begin(db=store.open_db(table), write=True) as transaction:
            key, value = next(iter(transaction.cursor()))
            transaction.put(key, change(value))
    result = subprocess.run(grid.broker.command, capture_output=True, text=True, env=grid.env,
                            timeout=PATIENCE_S)
    assert result.returncode == 1
    return result.stderr


def test_an_altered_record_is_named(grid, me):
    me.submit("--hold", "--batch", "-", stdin="-J right -- true\n" * 2)
    error = restart_with_changed_record(grid, b"specs", lambda old: old.replace(b"right", b"wrong"))
    assert "record 0000000000000001 of table 'specs'" in error and "damaged" in error


def test_an_altered_record_that_a_restart_does_not_read_is_named_when_it_is_read(grid, me):
    job = me.submit("--hold", "-J", "right", "--", "true")
    grid.broker.stop()
    store = grid.broker.state / "store.mdb"
    store.write_bytes(store.read_bytes().replace(b"right", b"wrong"))
    grid.broker.start()
    me.start("show", job)
    assert grid.broker.process.wait(PATIENCE_S) == 1
    assert "record 0000000000000001 of table 'specs'" in grid.broker.log()


def test_a_store_of_a_later_format_is_refused(grid, me):
    error = restart_with_changed_record(grid, b"format", lambda old: b"\0\0\0\3")
    assert "has format 3 and this gpool reads format 2" in error
