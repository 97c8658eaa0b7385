"""The ordinal-per-user order, as its users see it."""

from grid import until


def flood(grid, gpus):
    grid.start_broker()
    grid.add_worker("gpu1", "--gpus", f"a100:{gpus}", "--cpus", "8")
    a, b, c = (grid.add_user(name) for name in "ABC")
    names = {a.submit_gated("-G", 1): f"A{i}" for i in range(1, 101)}
    for user, name in (b, "B1"), (b, "B2"), (c, "C1"):
        names[user.submit_gated("-G", 1)] = name
    return a, names, {name: job for job, name in names.items()}


def running(user):
    return [job["id"] for job in user.json("queue") if job["state"] == "RUNNING"]


def test_the_queue_reads_in_fair_order(grid):
    a, names, ids = flood(grid, gpus=2)
    queue = a.json("queue")
    assert [names[job["id"]] for job in queue] == \
        ["A1", "A2", "B1", "C1", "B2"] + [f"A{i}" for i in range(3, 101)]
    assert [job["state"] for job in queue] == ["RUNNING"] * 2 + ["PENDING"] * 101
    assert [job["ordinal"] for job in queue[:7]] == [1, 2, 1, 1, 2, 3, 4]

    grid.finish(ids["A1"])
    a.run("wait", ids["A1"])
    assert [a.show(ids[name])["ordinal"] for name in ("A1", "A2", "A3")] == [None, 1, 2]
    assert running(a) == [ids["A2"], ids["B1"]]


def test_a_flood_never_keeps_the_others_out_even_across_restarts(grid):
    a, names, _ = flood(grid, gpus=1)
    started = []
    for turn in range(6):
        [job] = until(lambda: running(a), "the next job")
        started.append(names[job])
        if turn % 2:
            grid.broker.kill()
            grid.broker.start()
        grid.finish(job)
        grid.operator.run("wait", job)
    assert started == ["A1", "B1", "C1", "A2", "B2", "A3"]


def test_a_held_job_takes_no_place_and_gets_its_own_back(grid, me):
    first = me.submit_gated("-G", 2, "--array", "1-4")
    me.run("hold", first + 1)
    assert [(job["id"] - first, job["ordinal"], job["reason"]) for job in me.json("queue")] == \
        [(0, 1, None), (2, 2, "Resources"), (3, 3, "Priority"), (1, None, "JobHeldUser")]
    me.run("release", first)
    assert [job["id"] - first for job in me.json("queue")] == [0, 1, 2, 3]
