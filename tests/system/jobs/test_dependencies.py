"""Waits that cannot end by themselves, and dependencies in bulk."""

from grid import until


def test_every_wait_fails_with_the_cause_along_a_whole_chain(grid, me):
    first = me.submit("--", "sh", "-c", f"{grid.gated[2]}; exit 3")
    second = me.submit("-d", f"afterok:{first}", "--", "true")
    third = me.submit("-d", f"afterok:{second}", "--array", "1-2", "--", "true")
    last = me.submit("-d", f"afterany:{third}", "--", "true")
    after_last = ["-d", f"afterany:{last}", "--", "true"]
    waits = [me.start(*words) for words in (["wait", third], ["wait", last], ["wait", "--all"],
                                            ["logs", "-f", last], ["submit", "-W", *after_last],
                                            ["run", *after_last], ["shell", last, "--", "true"])]
    until(lambda: len(me.json("queue")) == 7, "both further jobs")
    grid.finish(first)
    for wait in waits:
        assert f"job {first} ended as FAILED" in wait.communicate()[1] and wait.returncode == 1
    assert len(me.json("queue")) == 5, "run leaves no job behind"

    grid.broker.kill()
    grid.broker.start()
    assert f"job {first} ended as FAILED" in me.refused("wait", last)
    assert f"job {first} ended as FAILED" in me.run("why", last).stdout
    me.run("cancel", third)
    me.run("wait", last)


def test_a_wait_for_an_array_outlasts_the_tasks_that_can_still_run(grid, me):
    first = me.submit_gated("--array", "1-2")
    second = me.submit("--array", "1-2", "-d", f"aftercorr:{first}", "--", "true")
    me.run("cancel", f"{first}_1")
    me.ended(f"{first}_1")
    wait = me.start("wait", second)
    grid.finish(first + 1)
    assert f"job {second} cannot start" in wait.communicate()[1] and wait.returncode == 1
    assert me.show(second + 1)["state"] == "COMPLETED"


def test_kill_on_invalid_dep_cancels(grid, me):
    kill = "--kill-on-invalid-dep=yes"
    first = me.submit("--hold", "--", "false")
    second = me.sbatch(f"#SBATCH {kill}\ntrue", "-d", f"afterok:{first}")
    third = me.submit(kill, "-d", f"afterok:{second}", "--", "true")
    cleanup = me.submit(kill, "-d", f"afterany:{third}", "--", "true")
    stays = me.submit("--kill-on-invalid-dep=no", "-d", f"afterok:{first}", "--", "true")
    grid.broker.kill()
    grid.broker.start()
    me.run("release", first)
    me.run("wait", cleanup)
    assert [me.show(job)["state"] for job in (second, third, stays)] == \
        ["CANCELLED", "CANCELLED", "PENDING"]
    assert f"can never be met, since job {first} ended as FAILED" in me.show(second)["reason"]
    assert me.show(me.submit(kill, "-d", f"afterok:{first}", "--", "true"))["state"] == "CANCELLED"
    assert "yes or no" in me.run("submit", "--kill-on-invalid-dep=maybe", "--", "true",
                                 status=2).stderr


def test_a_wait_names_the_obstacles_that_only_a_person_can_remove(grid):
    me = grid.start_broker("heartbeat = 1s")
    grid.add_worker("gpu1", "--gpus", "a100:1")
    held = me.submit("--hold", "-G", 1, "-t", "2h", "--", "echo", "ran")
    later = me.submit("-d", f"afterok:{held}", "--", "true")
    waits = [me.start(*words) for words in (["wait", later], ["wait", "--all"],
                                            ["logs", "-f", held])]
    for wait in waits:
        line = wait.stderr.readline()
        assert "is held until 'gpool release'" in line and f"gpool why {held}" in line
    grid.reload("heartbeat = 1s\n[partition a100]\nmax_time = 1h")
    me.run("release", held)
    for wait in waits:
        assert "no longer allow it" in wait.stderr.readline()
    grid.reload("heartbeat = 1s")
    assert [(wait.communicate(), wait.returncode) for wait in waits] == \
        [(("", ""), 0), (("", ""), 0), (("ran\n", ""), 0)]


def test_large_batches_after_a_large_array(grid):
    """If the broker did work for each pair of jobs, these commands would time out."""
    me = grid.start_broker()
    array = me.submit("--hold", "--array", "1-100000", "--", "true")
    lines = "".join(f"-d afterany:{array},after:{array}_{i + 1} -- true\n" for i in range(5000))
    early = me.submit("--batch", "-", stdin=lines)
    me.run("cancel", array)
    late = me.submit("--batch", "-", stdin=lines)
    alike = me.submit("-d", f"afterany:{array}", "--batch", "-", stdin="-- true\n" * 5000)
    grid.broker.kill()
    grid.broker.start()
    assert {me.show(batch + 4999)["reason"] for batch in (early, late, alike)} == \
        {"ReqNodeNotAvail"}
