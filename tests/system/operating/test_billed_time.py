"""An attempt is billed for the time that its node measured, and for no more than its limit."""

import signal
import time
from decimal import Decimal

import pytest

from grid import is_alive, until
from peer import pb
from records import records, rewrite


@pytest.fixture
def priced(grid):
    """Returns the operator of a new grid on which a GPU costs 1 a second."""
    me = grid.start_broker("[partition a100]\nprice = 3600")
    grid.worker = grid.add_worker("gpu1", "--gpus", "a100:4", "--cpus", 8)
    return me


def billed_s(me, job):
    """Returns the job's billed time, after checking that every report agrees on it."""
    cost = me.ended(job)["cost"]
    row = next(row for row in me.json("usage", "--by", "job") if row["job"] == job)
    assert row["cost"] == cost and row["elapsed_s"] == pytest.approx(float(cost), abs=0.001)
    seconds = int(row["elapsed_s"])
    assert int(me.slurm("sacct", "-nXP", "-j", job, "-o", "ElapsedRaw").stdout) == seconds
    assert ["Run", "time", f"0:{seconds:02}"] in map(str.split,
                                                     me.run("show", job).stdout.splitlines())
    assert me.json_of("admin", "audit")["balanced"]
    return float(cost)


def test_the_time_that_a_worker_was_stopped_is_not_billed(grid, priced):
    grid.worker.process.send_signal(signal.SIGSTOP)
    job, limited = (priced.submit("-G", 1, "-t", limit, "--", "true") for limit in ("1h", "1s"))
    priced.reach(limited, "RUNNING")
    until(lambda: Decimal(priced.show(job)["cost"]) > 2, "two seconds to pass")
    assert priced.show(limited)["cost"] == "1.000"
    continued_at = time.time()
    grid.worker.process.send_signal(signal.SIGCONT)
    priced.run("wait", job)
    assert time.time() - continued_at > billed_s(priced, job)
    assert priced.show(job)["started_at"] > priced.show(job)["submitted_at"] + 1


def test_the_time_that_the_broker_was_stopped_is_not_billed(grid, priced):
    submitted_at = time.time()
    job = priced.submit_gated("-G", 1)
    pid = grid.pid_of(job)
    grid.broker.process.send_signal(signal.SIGSTOP)
    grid.finish(job)
    until(lambda: not is_alive(pid), "the job to end")
    ended_at = time.time()
    until(lambda: time.time() > ended_at + 2, "two seconds to pass")
    grid.broker.process.send_signal(signal.SIGCONT)
    assert 0 < billed_s(priced, job) < ended_at - submitted_at + 1
    assert priced.show(job)["ended_at"] < ended_at + 1


def test_the_grace_after_the_limit_is_not_billed(priced):
    told = priced.json("submit", "-G", 1, "-t", "1s", "--", "sh", "-c",
                       "trap 'sleep 0.3; exit' TERM; sleep 60 & wait")
    job = told["id"]
    assert told["price"]["most_in_all"] == "1.000" and billed_s(priced, job) == 1
    assert priced.show(job)["state"] == "TIMEOUT"


def test_a_record_without_a_measure_keeps_the_time_from_its_start_to_its_end(grid, priced):
    priced.run("run", "-G", 1, "-t", "5s", "--", "true")
    grid.broker.stop()
    (key, record), = records(grid.broker, b"jobs", pb.JobRecord).items()
    record.is_measured, record.ran_us = False, 0
    record.started_us = record.ended_us - 60 * 10**6
    rewrite(grid.broker, b"jobs", key, record)
    grid.broker.start()
    assert priced.show(1)["cost"] == priced.json("usage")[0]["cost"] == "60.000"


def test_a_lenders_receipt_is_for_the_billed_time(grid, lab):
    me = grid.operator
    job = me.submit("--site", "b", "-G", 1, "-t", "1s", "--", "sh", "-c",
                    "trap 'sleep 0.3; exit' TERM; sleep 60 & wait")
    assert me.ended(job)["state"] == "TIMEOUT"
    (row,) = me.json("usage", "--by", "lender,borrower")
    assert row["signed_gpu_hours"] == row["gpu_hours"] == pytest.approx(1 / 3600)
