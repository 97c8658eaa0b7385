"""A wide job among a stream of narrow ones."""

import pytest

from grid import until


def start(grid, config=""):
    grid.start_broker(config)
    grid.add_worker("gpu1", "--gpus", "a100:8", "--cpus", "64")
    return grid.add_user("narrow"), grid.add_user("wide")


def running(user):
    return [job["id"] for job in user.json("queue", "--user", user.name)
            if job["state"] == "RUNNING"]


def end_one_by_one(grid, user, jobs):
    for job in jobs:
        grid.finish(job)
        user.run("wait", job)


def test_it_starts_when_the_running_jobs_reach_their_limits(grid):
    narrow, wide = start(grid)
    held = [narrow.submit("--hold", "-G", 1, "-t", f"{seconds}s", "--array", "1-4", "--", "sleep",
                          600) for seconds in (2, 4)]
    big = wide.submit("--hold", "-G", 8, "--", "true")
    stream = narrow.submit("--hold", "-G", 1, "-t", "1h", "--array", "1-500", "--", "sleep", 600)
    grid.operator.run("release", *held, big, stream)

    started_at = wide.ended(big)["started_at"]
    jobs = narrow.json("queue", "--all", "--user", "narrow")
    before = [job for job in jobs if job["started_at"] and job["started_at"] < started_at]
    assert [job["id"] for job in before] == list(range(held[0], big))
    assert {job["state"] for job in before} == {"TIMEOUT"}


@pytest.mark.parametrize("limit", ["2h", "unlimited"])
def test_the_stream_waits_and_short_jobs_fill_the_gaps(grid, limit):
    narrow, wide = start(grid)
    first = narrow.submit_gated("-G", 1, "-t", limit, "--array", "1-500")
    big = wide.submit_gated("-G", 8)

    end_one_by_one(grid, narrow, range(first + 1, first + 8))
    assert running(narrow) == [first]
    assert wide.show(big)["reason"] == "Resources"
    narrow.run("wait", narrow.submit("-G", 1, "-t", "30m", "--array", "1-20", "--", "true"))

    grid.finish(first)
    wide.reach(big, "RUNNING")
    assert running(narrow) == []


@pytest.mark.parametrize("patience, starts", [("1s", True), ("12h", False)])
def test_patience_lets_it_start_though_its_owner_has_a_job_running(grid, patience, starts):
    narrow, wide = start(grid, f"patience = {patience}")
    # The owner runs so many jobs that, by ordinal, the wide job is behind the stream.
    wide.submit_gated("-J", "notebook", "-c", 1, "--mem", "1M", "--array", "1-9")
    first = narrow.submit_gated("-G", 1, "-c", 1, "--array", "1-8")
    big = wide.submit_gated("-G", 8)
    narrow.submit_gated("-G", 1, "-c", 1, "--array", "1-500")
    if starts:
        until(lambda: next(job["id"] for job in wide.json("queue") if job["state"] == "PENDING")
              == big, "the wide job to lead the queue")

    grid.finish(*range(first, first + 8))
    narrow.run("wait", first)
    assert wide.show(big)["state"] == ("RUNNING" if starts else "PENDING")


def test_a_wait_for_a100s_holds_up_no_l40_job(grid):
    narrow, wide = start(grid)
    grid.add_worker("gpu2", "--gpus", "l40:8", "--cpus", "64")
    narrow.submit_gated("-G", "a100:1")
    wide.submit_gated("-G", "a100:8", "--array", "1-5000")
    assert narrow.show(narrow.submit_gated("-G", "a100:1"))["state"] == "PENDING"
    for user in narrow, wide:
        assert user.show(user.submit_gated("-G", "l40:4"))["state"] == "RUNNING"
