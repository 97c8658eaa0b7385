"""A worker or a client whose link to the broker is cut."""

import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from cable import Cable
from freezing import is_frozen
from grid import PATIENCE_S, is_alive, until


@pytest.fixture
def cable(needs_namespaces):
    made = Cable()
    try:
        made.create(with_relay=True)
        yield made
    finally:
        made.destroy()


def start(grid, cable, config=""):
    """Starts a grid whose node `far`, which has the faster GPUs, is across the cable."""
    grid.place = cable.enter("first")
    me = grid.start_broker(f"heartbeat = 1s\n{config}", Cable.ADDRESSES["first"])
    grid.far = grid.add_worker("far", "--gpus", "h100:2", "--cpus", 8, place=cable.enter("second"))
    grid.add_worker("near", "--gpus", "t4:2", "--cpus", 8)
    return me


def test_a_job_finishes_out_of_reach_and_is_reported_once(cable, grid):
    me = start(grid, cable)
    script = f"echo before; {grid.gated[2]}; echo $GPOOL_JOB_ID >> ran; seq 20000; exit 3"
    jobs = [me.submit("-G", 1, *options, "--", "sh", "-c", script)
            for options in ([], ["--requeue"])]
    pids = [grid.pid_of(job) for job in jobs]
    follower = me.start("logs", "-f", jobs[0])
    assert follower.stdout.readline() == "before\n"

    cable.cut()
    until(lambda: me.show(jobs[0])["unreachable"], "the heartbeats to be missed")
    grid.far.await_log("it does not answer")
    assert [(job["state"], job["node"]) for job in me.json("queue")] == [("RUNNING", "far")] * 2
    assert all(map(is_alive, pids))
    grid.finish(*jobs)
    until(lambda: not any(map(is_alive, pids)), "the jobs to finish")

    cable.reconnect()
    numbers = "".join(f"{i + 1}\n" for i in range(20000))
    assert follower.stdout.read() == numbers
    for job in jobs:
        shown = me.ended(job)
        assert (shown["state"], shown["exit_code"], shown["attempts"]) == ("FAILED", 3, 1)
        assert me.run("logs", job).stdout == "before\n" + numbers
        assert grid.broker.log().count(f"job {job} ended") == 1
    assert sorted(map(int, (grid.work / "ran").read_text().split())) == jobs


def test_a_requeued_job_moves_only_after_its_first_attempt_is_frozen(cable, grid):
    me = start(grid, cable, "requeue_after = 6s")
    moves = me.submit("-G", 1, "--requeue", "--", "sh", "-c",
                      'trap "" TERM; echo on $GPOOL_NODE; '
                      f'[ $GPOOL_NODE = near ] || {{ {grid.gated[2]}; }}')
    stays = me.submit_gated("-G", 1)
    first, other = grid.pid_of(moves), grid.pid_of(stays)
    follower = me.start("logs", "-f", moves)
    assert follower.stdout.readline() == "on far\n"

    cable.cut()
    shown = me.ended(moves)
    assert (shown["state"], shown["node"], shown["attempts"]) == ("COMPLETED", "near", 2)
    assert [(each["node"], each["reason"], each["ended_by"])
            for each in shown["earlier_attempts"]] == \
        [("far", "node far was unreachable for 0:06", "the broker")]
    assert is_frozen(first) and not is_frozen(other) and me.show(stays)["unreachable"]
    assert follower.stdout.read() == "on near\n" and "was requeued" in follower.stderr.read()
    lines = (grid.work / f"gpool-{moves}.out").read_text().splitlines()
    assert lines == ["on far", "on near"]

    cable.reconnect()
    until(lambda: not is_alive(first), "the first attempt to be ended")
    grid.finish(stays)
    me.run("wait", stays)
    assert me.show(moves) == shown and me.reach_node("far", "up")["free_gpus"] == 2


def test_an_operator_declares_a_node_lost(cable, grid):
    me = start(grid, cable)
    job = me.submit("-G", 2, "--", "sh", "-c", f"echo began; {grid.gated[2]}")
    pid = grid.pid_of(job)
    assert "is connected, so it is not lost" in me.refused("admin", "lost", "far")
    assert "operators only" in grid.add_user("ann").refused("admin", "lost", "far")

    cable.cut()
    me.reach_node("far", "unreachable")
    assert "1 job on far ended" in me.run("admin", "lost", "far").stderr
    shown = me.show(job)
    cause = f"node far was declared lost by {me.name}"
    assert (shown["state"], shown["reason"], shown["ended_by"]) == ("NODE_FAIL", cause, me.name)
    assert me.run("logs", job, status=1).stdout == f"gpool: job {job}: {cause}\n"
    assert me.node("far")["reason"] == f"declared lost by {me.name}"

    # The node was still running. Its old job must be stopped before its GPUs are used again.
    after = me.submit("-G", "h100:2", "--", "sh", "-c", f"! [ -e /proc/{pid} ]")
    cable.reconnect()
    me.run("wait", after)
    assert me.show(job) == shown and me.node("far")["reason"] is None
    assert (grid.work / f"gpool-{job}.out").read_text().endswith(f"gpool: job {job}: {cause}\n")


@pytest.mark.parametrize("beyond", ["node", "client"])
def test_input_and_output_arrive_whole_across_a_cut(cable, grid, beyond):
    me = start(grid, cable)
    data, copy = random.Random(5).randbytes(12 << 20), grid.work / "copy"
    me.place = cable.enter("second" if beyond == "client" else "first")
    # The job stops reading in the middle, so the cut comes with all the buffers full.
    run = me.start("run", "-w", "far" if beyond == "node" else "near", "sh", "-c",
                   f"{{ head -c 2000000; {grid.gated[2]}; cat; }} | tee copy",
                   stdin=subprocess.PIPE, text=False)
    me.place = cable.enter("first")
    with ThreadPoolExecutor() as pool:
        streams = pool.submit(run.communicate, data, PATIENCE_S)
        grid.pid_of(1)
        cable.cut()
        grid.finish(1)
        grid.far.await_log("it does not answer")
        assert copy.stat().st_size < len(data)
        cable.reconnect()
        out, err = streams.result()
    assert run.returncode == 0, err
    assert out == data
