"""What moves a job in the queue: policies, nice, priority, dependencies, throttles, deadlines."""

import pytest

from grid import until


def order(user):
    return [job["id"] for job in user.json("queue") if job["state"] == "PENDING"]


def reason(user, job):
    return user.show(job)["reason"]


def restart(grid):
    grid.broker.kill()
    grid.broker.start()


def test_the_queue_follows_the_policy_through_reloads_and_restarts(grid, me):
    alice = grid.add_user("alice")
    blocker = me.submit_gated("-G", 2)
    late = me.submit("-G", 2, "-t", "2h", "--deadline", "now+9h", "--", "true")
    soon = me.submit("-G", 2, "-t", "3h", "--deadline", "now+5h", "--", "true")
    short = alice.submit("-G", 2, "-t", "1h", "--", "true")
    for policy, expected in [("ordinal", [short, late, soon]), ("fcfs", [late, soon, short]),
                             ("sjf", [short, late, soon]), ("edf", [soon, late, short])]:
        grid.reload(f"policy = {policy}")
        assert order(me) == expected
        restart(grid)
        assert order(me) == expected
    grid.finish(blocker)
    assert sorted(expected, key=lambda job: me.ended(job)["started_at"]) == expected


def test_nice_reorders_only_ones_own_jobs_and_an_operator_moves_anyones(grid, me):
    alice, bob = grid.add_user("alice"), grid.add_user("bob")
    me.submit_gated("-G", 2)
    a1, b1, a2, b2 = (user.submit("-G", 2, "--", "true") for user in (alice, bob, alice, bob))
    a3 = alice.submit("-G", 2, "--nice=-100", "--", "true")
    assert [job for job in order(me) if job in (a1, a2, a3)] == [a3, a1, a2]
    assert order(me).index(b1) < 2 and order(me).index(b2) < 4

    assert "for operators only" in bob.refused("admin", "priority", b2, 5)
    me.run("admin", "priority", b2, 5)
    me.run("admin", "priority", a3, -1)
    restart(grid)
    assert (order(me)[0], order(me)[-1], bob.show(b2)["priority"]) == (b2, a3, 5)


@pytest.mark.parametrize("status, met", [(0, "afterok"), (1, "afternotok")])
def test_each_kind_waits_for_its_own_event_and_an_unmeetable_one_says_so(grid, me, status, met):
    first = me.submit("--hold", "--", "sh", "-c", f"{grid.gated[2]}; exit {status}")
    jobs = {kind: me.submit("-d", f"{kind}:{first}", "--", "true")
            for kind in ("after", "afterany", "afterok", "afternotok")}
    assert {(reason(me, job), me.show(job)["ordinal"]) for job in jobs.values()} == \
        {("Dependency", None)}
    me.run("release", first)
    me.run("wait", jobs.pop("after"))
    restart(grid)
    assert {reason(me, job) for job in jobs.values()} == {"Dependency"}
    assert f"It waits for job {first} to end." in me.run("why", jobs["afterany"]).stdout

    grid.finish(first)
    me.run("wait", jobs.pop("afterany"), jobs.pop(met))
    (kind, never), = jobs.items()
    restart(grid)
    assert reason(me, never) == "DependencyNeverSatisfied"
    assert "can never be met" in me.run("why", never).stdout
    assert "can never be met" in me.run("submit", "-d", f"{kind}:{first}", "--", "true").stderr
    me.run("run", "-d", f"{met}:{first}", "--", "true")
    assert "there is no job 99" in me.refused("submit", "-d", "afterok:99", "--", "true")


def test_all_any_a_whole_array_and_one_task(grid, me):
    array, other = me.submit_gated("--array", "3-4"), me.submit_gated()
    task, whole, either, both = (me.submit("-d", text, "--", "true") for text in (
        f"afterok:{array}_4", f"afterok:{array}", f"afterok:{other}?afterok:{array}",
        f"afterok:{array},afterany:{other}"))
    for finished, freed, waiting in [(array + 1, [task], [whole, either, both]),
                                     (array, [whole, either], [both]), (other, [both], [])]:
        grid.finish(finished)
        me.run("wait", *freed)
        assert order(me) == waiting


def test_aftercorr_pairs_tasks_by_index(grid, me):
    first = me.submit("--array", "1-4", "--", "sh", "-c",
                      f"{grid.gated[2]}; [ $GPOOL_ARRAY_TASK_ID != 4 ]")
    second = me.submit("--array", "2-4", "-d", f"aftercorr:{first}", "--", "true")
    grid.finish(first + 2, first + 3)
    me.run("wait", f"{second}_3")
    me.ended(f"{first}_4")
    assert [reason(me, f"{second}_{i}") for i in (2, 4)] == ["Dependency",
                                                             "DependencyNeverSatisfied"]
    assert "an array with a task 5" in \
        me.refused("submit", "--array", "4-5", "-d", f"aftercorr:{first}", "--", "true")


def test_singletons_of_one_user_and_name_run_one_after_another(grid, me):
    jobs = [me.submit_gated("-J", "chain", "-d", "singleton") for _ in range(3)]
    me.run("run", "-J", "other", "-d", "singleton", "--", "true")
    grid.add_user("bob").run("run", "-J", "chain", "-d", "singleton", "--", "true")
    for i, job in enumerate(jobs):
        me.reach(job, "RUNNING")
        assert order(me) == jobs[i + 1:]
        grid.finish(job)


def test_after_can_add_a_delay(me):
    first = me.submit_gated()
    second = me.submit("-d", f"after:{first}+1s", "--", "true")
    assert me.ended(second)["started_at"] >= me.show(first)["started_at"] + 1


def test_a_throttle_bounds_an_array_across_a_restart(grid, me):
    array = me.submit_gated("--array", "1-6%2")
    assert [job["reason"] for job in me.json("queue")] == [None] * 2 + ["JobArrayTaskLimit"] * 4
    assert "lets only 2 tasks run at a time" in me.run("why", array).stdout
    grid.finish(array + 1)
    me.reach(array + 2, "RUNNING")
    restart(grid)
    grid.finish(*range(array, array + 6))
    me.run("wait", array)
    jobs = me.json("queue", "--all")
    assert max(sum(other["started_at"] <= job["started_at"] < other["ended_at"] for other in jobs)
               for job in jobs) == 2


def test_a_job_that_could_no_longer_meet_its_deadline_is_cancelled(grid, me):
    me.submit_gated("-G", 2)
    assert "cannot end by its deadline" in \
        me.refused("submit", "-t", "2h", "--deadline", "now+1h", "--", "true")
    patient = me.submit("-G", 1, "--deadline", "now+1h", "--", "true")
    job = until(lambda: me.run("submit", "-G", 1, "-t", "1h", "--deadline", "now+3602", "--",
                               "true", status=None).stdout.strip(), "a prompt submission")
    shown = me.ended(job)
    assert (shown["state"], shown["ended_by"]) == ("CANCELLED", "the broker")
    assert "could no longer end by its deadline" in shown["reason"] and order(me) == [patient]


def test_a_failed_task_blocks_the_chain_of_jobs_that_wait_for_its_array(grid, me):
    array = me.submit_gated("--array", "1-3")
    second = me.submit("-d", f"afterok:{array}", "--", "true")
    third = me.submit("-d", f"afterok:{second}", "--", "true")
    cleanup = me.submit("-d", f"afterany:{third}", "--", "true")
    me.run("cancel", array + 2)
    me.ended(array + 2)
    for _ in range(2):
        assert [reason(me, job) for job in (second, third, cleanup)] == \
            ["DependencyNeverSatisfied"] * 2 + ["Dependency"]
        restart(grid)
    assert f"job {second} to complete, but that job can never start" in me.run("why", third).stdout
