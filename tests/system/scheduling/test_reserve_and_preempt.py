"""Reservations, preemption, and GPUs that are held idle."""

import datetime

import pytest

from driver import Driver, cards
from grid import until

URGENT = "preempt_grace = {}\n[qos high]\npriority = 10"


def reserve(me, *args):
    return me.json_of("admin", "reserve", *args)


def test_reserved_gpus_are_only_for_their_people(grid, me):
    alice, bob = grid.add_user("alice"), grid.add_user("bob")
    made = reserve(me, "paper", "--users", "alice", "--gpus", "a100:1", "--duration", "1h")
    assert made["nodes"] == [{"name": "gpu1", "gpus": 1, "gpu_model": "a100"}]
    running, kept_out = bob.submit_gated("-G", 1), bob.submit("-G", 1, "--", "true")
    grid.broker.kill()
    grid.broker.start()
    alice.run("run", "-G", 1, "--", "true")
    assert [bob.show(job)["state"] for job in (running, kept_out)] == ["RUNNING", "PENDING"]
    assert "reserved (reservation paper lasts from " in bob.run("why", kept_out).stdout
    assert bob.json("reservations") == [made]
    assert "only 1 such GPU" in me.refused("admin", "reserve", "more", "-u", "bob", "-G", 2,
                                           "--duration", "1h")
    assert "operators only" in bob.refused("admin", "reserve", "paper", "--cancel")
    me.run("admin", "reserve", "paper", "--cancel")
    bob.run("wait", kept_out)


def test_before_maintenance_only_jobs_that_end_in_time_start(grid, me):
    running = me.submit_gated("-G", 1)
    told = me.run("admin", "reserve", "fans", "--maintenance", "--nodes", "gpu[1-2]", "--start",
                  "now+1h", "--duration", "2h")
    assert "holds only 1 of the nodes that were named" in told.stderr
    assert "1 running job on its nodes may last into it" in told.stderr
    long, endless = me.submit("-G", 1, "-t", "2h", "--", "true"), me.submit("--", "true")
    me.run("run", "-G", 1, "-t", "30m", "--", "true")
    assert [me.show(job)["reason"] for job in (running, long, endless)] == \
        [None, "Reservation", "Reservation"]
    why = me.json("why", long)
    assert why["expected_start_at"] == me.json("reservations")[0]["end_at"]
    me.run("run", "-G", 1, *why["would_start_with"][0].split(), "--", "true")


def test_a_reservation_ends_by_itself(me):
    end = reserve(me, "short", "--maintenance", "--nodes", "all", "--duration", "3s")["end_at"]
    assert me.ended(me.submit("--", "true"))["started_at"] >= end
    assert me.json("reservations") == []
    yesterday = datetime.date.today() - datetime.timedelta(1)
    for options, words in [(["--maintenance", "--nodes", "gpu9", "--duration", 9], "no node"),
                           (["-u", "nobody2", "-G", 1, "--duration", 9], "no user or group"),
                           (["--maintenance", "-G", 1, "--end", yesterday], "in the future")]:
        assert words in me.refused("admin", "reserve", "x", *options)


def start(grid, grace):
    me = grid.start_broker(URGENT.format(grace))
    grid.add_worker("gpu1", "--gpus", "a100:2", "--cpus", 8)
    return me


def trapping(grid, trap):
    return ["--", "sh", "-c", f"{trap}; echo attempt $GPOOL_ATTEMPT; {grid.gated[2]}"]


def test_a_preempted_job_gets_its_signal_and_starts_again_under_its_id(grid):
    me, bob = start(grid, "10m"), grid.add_user("bob")
    safe = bob.submit_gated("-G", 1)
    job = bob.submit("-G", 1, "--preemptible", "--signal", "B:USR1",
                     *trapping(grid, "trap 'echo saving; until [ -e saved ]; do sleep 0.05; done; "
                                     "exit 0' USR1"))
    grid.pid_of(job)
    equal = me.submit("-G", 1, "--", "true")
    too_big = me.submit("-G", 2, "-q", "high", "--", "true")
    assert bob.show(job)["reason"] is None
    me.run("cancel", equal, too_big)

    urgent = me.submit_gated("-G", 1, "-q", "high")
    until(lambda: "saving" in bob.run("logs", job).stdout, "its signal")
    assert "being stopped for it" in me.run("why", urgent).stdout
    grid.broker.kill()
    grid.broker.start()
    (grid.work / "saved").touch()
    me.reach(urgent, "RUNNING")
    assert [bob.show(each)["state"] for each in (safe, job)] == ["RUNNING", "PENDING"]

    grid.finish(urgent, job)
    shown = bob.ended(job)
    assert (shown["state"], shown["attempts"]) == ("COMPLETED", 2)
    assert f"preempted by job {urgent}" in shown["earlier_attempts"][0]["reason"]
    output = (grid.work / f"gpool-{job}.out").read_text()
    assert output.startswith("attempt 1\nsaving\n") and output.endswith("attempt 2\n")


def test_one_that_ignores_its_signal_is_killed_after_the_grace(grid):
    me = start(grid, "2s")
    job = me.submit("-G", 2, "--preemptible", "--no-requeue", *trapping(grid, "trap '' TERM"))
    grid.pid_of(job)
    urgent = me.ended(me.submit("-G", 1, "-q", "high", "--", "true"))
    assert urgent["started_at"] - urgent["submitted_at"] >= 2
    assert (me.show(job)["state"], me.show(job)["ended_by"]) == ("PREEMPTED", me.name)


def test_a_cancel_during_the_grace_is_final_and_does_not_wait_for_it(grid):
    me = start(grid, "10m")
    job = me.submit("-G", 2, "--preemptible", "--signal=B:USR1", *trapping(grid, "trap : USR1"))
    grid.pid_of(job)
    urgent = me.submit("-G", 1, "-q", "high", "--", "true")
    until(lambda: me.show(job)["reason"], "the preemption")
    me.run("cancel", job)
    me.run("wait", urgent)
    assert me.show(job)["state"] == "CANCELLED"


def test_a_signal_comes_before_the_time_limit(grid, me):
    shown = me.ended(me.submit("-t", "1h", "--signal", "USR2@3598", "--", "sh", "-c",
                               "trap 'exit 0' USR2; while :; do sleep 0.05; done"))
    assert shown["state"] == "COMPLETED" and shown["ended_at"] - shown["started_at"] > 1.9


def test_a_job_that_holds_gpus_idle_is_warned_and_then_ended(grid):
    me = grid.start_broker("heartbeat = 1s\nidle_warning = 1s\nidle_end = 3s")
    driver = Driver(grid, cards(3))
    driver.cards[1].percent, driver.cards[2].percent = 40, -1
    driver.save()
    grid.add_worker("gpu1", "--cpus", 8, env=driver.env)
    idle, *others = [me.submit("-G", gpus, "--", *grid.gated) for gpus in (1, 1, 1, 0)]
    assert me.show(idle)["gpu_uuids"] == ["GPU-0"]
    shown = me.ended(idle)
    assert (shown["state"], shown["ended_by"]) == ("CANCELLED", "the broker")
    warning, ending = me.run("logs", idle).stdout.splitlines()[-2:]
    assert "idle for 0:01; it will be ended at 0:03" in warning and "idle for 0:03" in ending
    assert {(me.show(job)["state"], me.run("logs", job).stdout) for job in others} == \
        {("RUNNING", "")}


def eight_gpus(grid, config=""):
    me = grid.start_broker(config)
    grid.add_worker("gpu1", "--gpus", "a100:8", "--cpus", 64, "--mem", "64G")
    return me, grid.add_user("alice"), grid.add_user("bob")


def starts(user, options):
    return user.show(user.submit_gated(*options.split()))["state"] == "RUNNING"


@pytest.mark.parametrize("backfill", ["easy", "predictive", "off"])
def test_no_outsider_who_waits_keeps_people_from_their_reserved_gpus(grid, backfill):
    me, alice, bob = eight_gpus(grid, f"backfill = {backfill}")
    reserve(me, "paper", "-u", "alice", "-G", 4, "--duration", "3d")
    assert starts(bob, "-G 4 -t 10h") and not starts(me, "-G 4 -t 10h")
    array = alice.submit_gated("-G", 1, "-t", "1d", "--array", "1-5")
    assert [alice.show(array + i)["state"] for i in range(5)] == ["RUNNING"] * 4 + ["PENDING"]


def test_a_job_starts_when_its_reservation_does(grid):
    me, alice, bob = eight_gpus(grid, "backfill = off")
    assert starts(bob, "-G 4") and not starts(me, "-G 2 -c 40")
    job = alice.submit("-G", 1, "--", "true")
    made = reserve(me, "paper", "-u", "alice", "-G", 1, "--start", "now+2", "--duration", "1h")
    assert alice.ended(job)["started_at"] >= made["start_at"]


def test_reservations_add_up_only_where_they_overlap_and_a_job_fills_one(grid):
    me, alice, bob = eight_gpus(grid)
    for name, day in ("first", 1), ("second", 2):
        reserve(me, name, "-u", "alice", "-G", 4, "--start", f"now+{day}d", "--duration", "1h")
    job = bob.submit_gated("-G", 4, "-t", "3d")
    assert bob.show(job)["state"] == "RUNNING"
    grid.finish(job)
    bob.run("wait", job)

    reserve(me, "hers", "-u", "alice", "-G", 2, "--duration", "1h")
    reserve(me, "theirs", "-u", f"alice,{me.name}", "-G", 2, "--duration", "1h")
    assert starts(alice, "-G 2 -t 1h") and not starts(bob, "-G 5 -t 1h")
    assert starts(bob, "-G 4 -t 1h") and starts(me, "-G 2 -t 1h")
    assert "is in reservation" in \
        me.refused("admin", "reserve", "all", "-u", "bob", "--nodes", "gpu1", "--duration", "1h")


def test_a_reservation_in_use_hinders_no_preemption_beside_it(grid):
    me, alice, bob = eight_gpus(grid, URGENT.format("1s"))
    reserve(me, "paper", "-u", "alice", "-G", 4, "--duration", "3d")
    theirs = bob.submit_gated("-G", 4, "-t", "1h", "--preemptible")
    hers = alice.submit_gated("-G", 4, "-t", "2d", "--preemptible")
    me.reach(me.submit_gated("-G", 4, "-q", "high"), "RUNNING")
    assert (bob.show(theirs)["state"], alice.show(hers)["reason"]) == ("PENDING", None)


def test_no_more_are_preempted_than_the_limits_let_start(grid):
    me, alice, bob = eight_gpus(grid, URGENT.format("10m") + "\nmax_running_per_user = 1")
    first = alice.submit("-G", 2, "--array", "1-4", "--preemptible", "--signal", "B:USR1",
                         *trapping(grid, "trap : USR1"))
    for task in range(4):
        grid.pid_of(first + task)
    urgent = [bob.submit_gated("-G", 2, "-q", "high", "-t", f"{hours}h") for hours in (1, 2, 3)]
    assert sum(bool(job["reason"]) for job in me.json("queue", "-u", "alice")) == 1
    why = bob.json("why", urgent[0])
    assert why["expected_start_at"] - why["submitted_at"] == pytest.approx(600, abs=60)
    me.run("cancel", first)
