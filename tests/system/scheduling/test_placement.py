"""Plans, learned run times and node load, in a live grid."""

import pytest

from grid import until

PLACEMENTS = ["min-min", "qos-min-min", "balanced-min-min", "ga-adaptive", "ga-linear",
              "ga-quantum"]


@pytest.fixture
def uneven(grid):
    """The operator of a grid with one fast GPU and one slow."""
    me = grid.start_broker("heartbeat = 1s")
    grid.fast = grid.add_worker("fast", "--gpus", "a100:1", "--cpus", 4)
    grid.add_worker("slow", "--gpus", "t4:1", "--cpus", 4)
    return me


def submit_batch(grid, user, *options):
    command = " ".join(f"'{word}'" for word in grid.gated)
    return user.submit("-G", 1, "-o", "/dev/null", "--batch", "-",
                       stdin="".join(f"{each} -- {command}\n" for each in options))


def running(user):
    return {job["node"]: job["id"] for job in user.json("queue") if job["state"] == "RUNNING"}


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_each_placement_gives_a_batchs_turns_to_jobs_that_suit_the_gpus(grid, uneven, placement):
    grid.reload(f"heartbeat = 1s\nplacement = {placement}")
    first = submit_batch(grid, uneven, *(f"--estimate a100={fast}h,t4={slow}h" for fast, slow in (
        (2, 40), (3, 50), (4, 60), (9, 4), (9, 5))))
    longest_first = PLACEMENTS.index(placement) >= 2
    assert running(uneven) == {"fast": first + 2 * longest_first, "slow": first + 3 + longest_first}
    assert f"planned by {placement}" in uneven.run("why", first + 1).stdout
    grid.finish(*range(first, first + 5))
    uneven.run("wait", first)
    assert [uneven.show(first + i)["node"] for i in range(3)] == ["fast"] * 3


def test_a_plan_leaves_a_slow_gpu_idle_until_the_fast_node_fails(grid, uneven):
    first = submit_batch(grid, uneven, *["--estimate a100=1h,t4=20h"] * 3)
    assert running(uneven) == {"fast": first}
    assert "leaves GPUs idle" in uneven.run("why", first + 1).stdout
    grid.fast.kill()
    until(lambda: "slow" in running(uneven), "the broker to plan again")


def test_a_job_waits_for_a_faster_gpu_only_while_that_is_on_time(grid, uneven):
    holder = uneven.submit_gated("-G", 1, "--estimate", "1h")
    waiter = uneven.submit_gated("-G", 1, "--estimate", "a100=1h,t4=20h")
    assert "much sooner on node fast" in uneven.run("why", waiter).stdout
    grid.finish(holder, waiter)
    assert uneven.ended(waiter)["node"] == "fast"

    uneven.submit_gated("-G", 1, "--estimate", "1s")
    assert uneven.run("run", "-G", 1, "--estimate", "a100=1h,t4=20h", "--", "printenv",
                      "GPOOL_NODE").stdout == "slow\n"


def test_run_times_are_learned_and_survive_a_restart(grid, uneven):
    def node_for(user, name):
        return user.run("run", "-J", name, "-G", 1, "--", "sh", "-c", "echo $GPOOL_NODE; false",
                        status=1).stdout.strip()

    # The job on the fast GPU starts before the other, and ends after it.
    slower = uneven.submit_gated("-J", "odd", "-G", "a100:1")
    grid.pid_of(slower)
    uneven.run("run", "-J", "odd", "-G", "t4:1", "--", "true")
    grid.finish(slower)
    uneven.run("wait", slower)
    grid.broker.kill()
    grid.broker.start()
    for name in "fast", "slow":
        uneven.reach_node(name, "up")
    assert [node_for(uneven, "odd"), node_for(uneven, "other"),
            node_for(grid.add_user("ann"), "odd")] == ["slow", "fast", "fast"]


def test_a_node_with_more_processes_than_cores_is_passed_over(grid):
    me, load = grid.start_broker("heartbeat = 1s"), grid.folder / "load"
    load.write_text("0.00 0.00 0.00\n")
    grid.add_worker("one", "--gpus", "a100:1", load=True,
                    env=grid.other_machine(OTHER_LOAD_FILE=load))
    grid.add_worker("two", "--gpus", "a100:1")

    def chosen():
        return me.run("run", "-G", 1, "--estimate", "1h", "--", "printenv", "GPOOL_NODE").stdout

    assert chosen() == "one\n"
    for average, node in (100000, "two"), (0, "one"):
        load.write_text(f"{average}.00 0.00 0.00\n")
        until(lambda: chosen() == f"{node}\n", f"jobs to go to node {node}")
