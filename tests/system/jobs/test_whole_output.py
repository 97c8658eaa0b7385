"""gpool run and gpool logs deliver all of a job's output, or fail."""

import os
import resource
import signal
import subprocess

import pytest

from grid import BUILD, PATIENCE_S, until

MIB = 1 << 20


def numbers(count):
    return subprocess.run(["seq", str(count)], capture_output=True, text=True).stdout


def node_log(grid, pattern="1-1-*.out"):
    return until(lambda: next((grid.worker.state / "logs").glob(pattern), None), "the job's log")


@pytest.mark.parametrize("stream", [1, 2])
def test_a_job_waits_for_a_slow_reader_even_across_a_restart(grid, stream):
    me = grid.start_broker()
    grid.worker = grid.add_worker("gpu1", "--output-buffer", "1M")
    run = me.start("run", "sh", "-c", f"echo a; read go; echo b; read go; seq 1500000 >&{stream}",
                   stdin=subprocess.PIPE)
    for word in "ab":
        assert run.stdout.readline() == f"{word}\n"
        print(file=run.stdin, flush=True)
    log = node_log(grid, "1-1-*.out" if stream == 1 else "1-1-*.err")
    until(lambda: log.stat().st_size >= MIB, "the buffer to fill")
    grid.worker.kill()
    grid.worker.start()
    assert me.show(1)["state"] == "RUNNING" and log.stat().st_size < 2 * MIB
    assert run.communicate(timeout=PATIENCE_S)[stream - 1] == numbers(1500000)
    assert run.returncode == 0


def test_a_reader_waits_for_the_node_of_a_finished_job_and_a_new_one_fails(grid, me):
    run = me.start("run", "seq", 300000, stdin=subprocess.DEVNULL)
    until(lambda: me.json("queue", "--all"), "the job")
    me.ended(1)
    grid.worker.stop()
    me.reach_node("gpu1", "unreachable")
    for options in [], ["-f"]:
        tail = me.run("logs", *options, 1, status=1)
        assert tail.stdout.endswith("300000\n") and "only the end of the log" in tail.stderr
    with open(grid.work / "all", "w") as file:
        reader = grid.spawn(["cat"], stdin=run.stdout, stdout=file)
    assert "waiting for it" in run.stderr.readline()
    grid.worker.start()
    assert run.wait(PATIENCE_S) == reader.wait(PATIENCE_S) == 0
    assert (grid.work / "all").read_text() == numbers(300000)


@pytest.mark.parametrize("is_log_kept", [True, False])
def test_a_slow_reader_gets_the_rest_of_each_attempt(grid, me, is_log_kept):
    script = "seq 300000; touch done-$GPOOL_ATTEMPT; [ $GPOOL_ATTEMPT = 3 ] || exec sleep 600"
    run = me.start("run", "sh", "-c", script, stdin=subprocess.DEVNULL)
    for attempt in 1, 2:
        until((grid.work / f"done-{attempt}").exists, "an attempt to write")
        me.slurm("scontrol", "requeue", 1)
    assert me.ended(1)["state"] == "COMPLETED"
    if not is_log_kept:
        node_log(grid, "1-2-*.out").unlink()
    out, err = run.communicate(timeout=PATIENCE_S)
    assert (out, run.returncode) == (numbers(300000) * (2 + is_log_kept), 1 - is_log_kept)
    assert is_log_kept or "earlier attempt is not here" in err


def test_a_log_whose_start_was_trimmed_is_a_failure(grid, me):
    me.run("run", "seq", 20000)
    # The hole stands for output that was trimmed away.
    os.truncate(node_log(grid), 1024 * MIB + 7)
    logs = me.start("logs", 1)
    assert "7 bytes of the log are missing" in logs.stderr.readline()
    os.truncate(node_log(grid), 0)
    logs.communicate(timeout=PATIENCE_S)
    assert logs.returncode == 1


def test_output_that_the_node_could_not_write_is_a_failure(grid, me):
    assert "/dev/full is incomplete" in me.run("run", "-o", "/dev/full", "echo", status=1).stderr
    job = "echo $$ > pid-2; read go; seq 100000"
    run = me.start("run", "sh", "-c", job, stdin=subprocess.PIPE)
    resource.prlimit(grid.supervisor_of(grid.pid_of(2)), resource.RLIMIT_FSIZE, (100000, 100000))
    assert "log on the node is incomplete" in run.communicate("\n", PATIENCE_S)[1]
    assert run.returncode == 1
    assert "is incomplete" in me.run("logs", 2, status=1).stderr


def test_a_failed_write_of_its_own_is_a_failure_and_ends_the_job(me):
    for job, (redirect, cause) in enumerate([("| head -c 1", "Broken pipe"), (">&-", "Bad file"),
                                             ("> /dev/full", "No space")], 1):
        script = f"{BUILD}/gpool run -- sh -c 'seq 99999; exec sleep 600' {redirect}"
        assert cause in me.run("-o", "pipefail", "-c", script, program="bash", status=1).stderr
        assert me.ended(job)["state"] == "CANCELLED"
    script = f"{BUILD}/gpool logs 1 > /dev/full"
    assert "No space" in me.run("-c", script, program="sh", status=1).stderr


def test_a_job_can_open_its_streams_by_name(me):
    result = me.run("run", "sh", "-c", "echo out > /dev/stdout; echo err > /dev/stderr")
    assert (result.stdout, result.stderr) == ("out\n", "err\n")


def test_a_reader_that_is_ahead_of_a_log_that_lost_its_end_raises_no_alarm(grid, me):
    job = me.submit("-o", "/dev/null", "--", "sh", "-c", f"seq 999; {grid.gated[2]}")
    pid, reader = grid.pid_of(job), me.start("logs", "-f", job)
    while reader.stdout.readline() != "999\n":
        pass
    # A node that loses power is left with less of the log than it has sent.
    os.truncate(next(grid.worker.state.glob(f"logs/{job}-*.out")), 0)
    os.kill(grid.supervisor_of(pid), signal.SIGKILL)
    assert "on its way" not in reader.communicate()[1] and reader.returncode == 0
