"""What becomes of a --requeue job whose node does not reach the broker for requeue_after."""

import os
import signal
import time

from freezing import is_frozen
from grid import is_alive, stat_fields, until

RULES = "heartbeat = 1s\nrequeue_after = 6s\n[partition a100]\nprice = 3600"


def submit_marked(grid, user, *options):
    """Submits a gated job that records any SIGTERM. Its child keeps writing the node's name."""
    job = user.submit("-G", 1, "--requeue", *options, "--", "sh", "-c",
                      'trap "echo term >> marks-$GPOOL_JOB_ID" TERM; '
                      "while :; do echo $GPOOL_NODE >> marks-$GPOOL_JOB_ID; sleep 0.05; done & "
                      + grid.gated[2])
    return job, grid.pid_of(job), grid.work / f"marks-{job}"


def test_a_job_is_frozen_while_the_broker_is_away_and_that_time_counts_for_nothing(grid):
    me = grid.start_broker(RULES)
    worker = grid.add_worker("gpu1", "--gpus", "a100:2", "--cpus", 4)
    cancelled, _, _ = submit_marked(grid, me)
    job, pid, _ = submit_marked(grid, me, "-t", "6s")
    began = time.monotonic()
    grid.broker.kill()
    until(lambda: is_frozen(pid), "the job to be frozen")
    frozen_at = time.monotonic()
    grid.finish(job)
    until(lambda: time.monotonic() > began + 7, "the limit to pass on the wall clock")
    assert is_frozen(pid)

    frozen_s = time.monotonic() - frozen_at
    worker.stop()
    grid.broker.start()
    me.run("cancel", cancelled)
    worker.start()
    assert me.ended(cancelled)["state"] == "CANCELLED"
    shown = me.ended(job)
    assert f"job {job} continues" in worker.log()
    assert f"job {cancelled} continues" not in worker.log()
    assert (shown["state"], shown["attempts"], shown["earlier_attempts"]) == ("COMPLETED", 1, [])
    assert 1 < float(shown["cost"]) < shown["ended_at"] - shown["started_at"] - frozen_s


def test_a_frozen_job_goes_on_unless_another_attempt_has_taken_its_place(grid):
    me = grid.start_broker(RULES)
    away = grid.add_worker("away", "--gpus", "a100:3", "--cpus", 6)
    moves, first_pid, moved_marks = submit_marked(grid, me)
    stays, pid, marks = submit_marked(grid, me, "--nodelist", "away")
    cancelled, cancelled_pid, _ = submit_marked(grid, me, "--nodelist", "away")
    grid.add_worker("other", "--gpus", "a100:1")
    away.kill()
    until(lambda: "other" in moved_marks.read_text(), "one job to start elsewhere")
    assert is_frozen(first_pid) and is_frozen(pid) and me.show(stays)["state"] == "PENDING"
    me.run("cancel", cancelled)

    size = marks.stat().st_size
    away.start()
    until(lambda: marks.stat().st_size > size, "the other job to go on")
    until(lambda: not is_alive(first_pid) and not is_alive(cancelled_pid), "two to be ended")
    assert set(moved_marks.read_text().partition("other")[2].split()) <= {"other"}
    assert grid.pid_of(stays) == pid
    grid.finish(moves, stays)
    assert [(shown["state"], shown["node"], shown["attempts"], len(shown["earlier_attempts"]))
            for shown in map(me.ended, (moves, stays))] == \
        [("COMPLETED", "other", 2, 1), ("COMPLETED", "away", 1, 0)]
    assert me.json_of("admin", "audit")["balanced"]


def test_a_job_with_a_lease_dies_with_its_supervisor_even_if_no_worker_is_there(grid, me):
    job = me.submit("--requeue", "--", "sh", "-c", 'echo $PPID > supervisor; "$@" & wait', "sh",
                    *grid.gated)
    child = grid.pid_of(job)
    until(lambda: "S" == stat_fields(int((grid.work / "supervisor").read_text()))[0],
          "its supervisor to watch it")
    grid.worker.kill()
    os.kill(int((grid.work / "supervisor").read_text()), signal.SIGKILL)
    until(lambda: not is_alive(child), "the job's child to be killed")
