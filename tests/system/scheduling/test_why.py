"""gpool why."""

import pytest


def test_it_names_who_is_ahead_each_kind_of_node_and_the_start(grid, me):
    grid.add_worker("gpu2", "--gpus", "l40:4", "--cpus", 8, "--mem", "64G")
    grid.add_worker("gpu3", "--gpus", "l40:4", "--cpus", 8, "--mem", "64G")
    grid.add_worker("gpu4", "--gpus", "t4:1", "--cpus", 8, "--mem", "64G")
    me.run("admin", "drain", "gpu3")
    alice, bob = grid.add_user("alice"), grid.add_user("bob")
    first = me.show(alice.submit_gated("-G", "a100:2", "-t", "1h"))
    alice.submit_gated("-G", "l40:3", "-t", "5h")
    job = alice.submit("-G", 2, "-t", "1h", "--", "true")
    assert alice.json("why", job)["expected_start_at"] == pytest.approx(first["started_at"] + 3600,
                                                                        abs=1)
    bob.submit("-G", 2, "-t", "1h", "--array", "1-2", "--", "true")

    why = alice.json("why", job)
    text = alice.run("why", job).stdout
    assert (why["ordinal"], why["jobs_ahead"], why["reason"]) == (3, 2, "Priority")
    assert why["expected_start_at"] >= first["started_at"] + 2 * 3600
    for words in ("Its ordinal is 3, because alice has 2 jobs running",
                  "ahead of it for the same GPUs: 2 from bob",
                  "a100 GPUs: 1 node is busy (gpu1 has 0 GPUs",
                  "(gpu2 has 1 GPU, 2 cores and 16G of memory free",
                  "1 node is not taking jobs (gpu3 is drained)", "t4 GPUs: 1 node is too small",
                  "Expected start: about ", "It would start now with: -G 1"):
        assert words in text
    assert "Priority" in alice.run("queue").stdout.splitlines()[-1]


@pytest.mark.parametrize("blockers, asked, advice", [
    (["-G 1 -t 1h", "-G 2"], "-G 1 -t 3h", "-t 5"),
    (["-c 6 --mem 1G"], "-G 1 -c 4", "-c 2"),
    (["-c 1 --mem 60G"], "-G 1 --mem 32G", "--mem 4G"),
    (["-G 1"], "-G a100:2", "-G a100:1"),
])
def test_the_smaller_request_that_it_suggests_does_start(grid, me, blockers, asked, advice):
    for options in blockers:
        me.submit_gated(*options.split())
    job = me.submit_gated(*asked.split())
    suggested = me.json("why", job)["would_start_with"][0]
    assert suggested.startswith(advice)
    me.run("cancel", job)
    assert me.show(me.submit_gated(*asked.split(), *suggested.split()))["state"] == "RUNNING"


def test_it_says_what_it_cannot_tell_and_when_a_job_does_not_wait(grid, me):
    running, waiting = me.submit_gated("-G", 2), me.submit_gated("-G", 2)
    held = me.submit("--hold", "--", "true")
    assert "It is next in line for 2 GPUs." in me.run("why", waiting).stdout
    assert "Expected start: unknown" in me.run("why", waiting).stdout
    assert f"'gpool release {held}'" in me.run("why", held).stdout
    assert "is not waiting: it has been running on gpu1" in me.run("why", running).stdout
    me.run("cancel", held)
    assert "it ended as CANCELLED" in me.run("why", held).stdout
    assert "there is no job 99" in me.refused("why", 99)


def test_the_expected_start_counts_limits_and_reservations(grid, me):
    grid.reload("[qos normal]\nmax_gpus_per_user = 2")
    me.submit_gated("-G", 1, "-t", "10m")
    longer = me.show(me.submit_gated("-G", 1, "-t", "2h"))
    job = me.submit("-G", 2, "-t", "2h", "--", "true")
    assert me.json("why", job)["expected_start_at"] == pytest.approx(longer["started_at"] + 7200,
                                                                     abs=1)
    made = me.json_of("admin", "reserve", "fans", "--maintenance", "--nodes", "all", "--start",
                      "now+3h", "--duration", "2d")
    assert me.json("why", job)["expected_start_at"] == made["end_at"]


@pytest.mark.parametrize("each, flood, own, ahead", [(600, 1, 300, 12300), (10, 30000, 10, 419)])
def test_the_jobs_ahead_in_a_very_long_queue_are_estimated(grid, me, each, flood, own, ahead):
    me.run("admin", "drain", "gpu1")
    for number, count in enumerate([flood] + [each] * 40):
        grid.add_user(f"user{number}").submit("-a", f"1-{count}", "-G", 1, "--", "true")
    why = me.json("why", me.submit("-a", f"1-{own}", "-G", 1, "--", "true") + own - 1)
    assert why["jobs_ahead"] == pytest.approx(ahead, rel=0.06) and why["jobs_ahead_estimated"]
    assert f"About {why['jobs_ahead']} waiting jobs" in " ".join(why["explanation"])
