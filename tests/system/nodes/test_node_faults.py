"""Reboots, wrong clocks, upgrades and drains."""

import os
import shutil
import signal
import time

import pytest
import zmq

from freezing import is_frozen
from grid import BUILD, is_alive, until
from peer import Keys

THIRTEEN_HOURS_S = 13 * 3600


def power_off(grid, worker, job_pids):
    worker.kill()
    for pid in job_pids:
        os.kill(grid.supervisor_of(pid), signal.SIGKILL)
    until(lambda: not any(map(is_alive, job_pids)), "the jobs to die")


def test_a_rebooted_worker_with_less_memory_takes_jobs_again(grid):
    me = grid.start_broker()
    boot = grid.folder / "boot"
    boot.write_text("first-boot\n")
    worker = grid.add_worker("gpu1", "--gpus", "a100:2", "--cpus", 8,
                             env=grid.other_machine(OTHER_BOOT_FILE=boot))
    script = ["--", "sh", "-c", f"echo attempt $GPOOL_ATTEMPT; {grid.gated[2]}"]
    fails, again = me.submit("-G", 1, *script), me.submit("-G", 1, "--requeue", *script)
    waiting = me.submit("-G", 2, "--", "true")
    pids = [grid.pid_of(fails), grid.pid_of(again)]
    until(lambda: all(me.run("logs", job).stdout for job in (fails, again)), "their output")
    memory_mib = me.node("gpu1")["mem_mib"]

    power_off(grid, worker, pids)
    grid.finish(again)
    boot.write_text("second-boot\n")
    worker.options["env"]["OTHER_LESS_PAGES"] = "2560"
    worker.start()
    shown = me.ended(fails)
    assert (shown["state"], shown["reason"], shown["ended_by"]) == \
        ("NODE_FAIL", "node gpu1 restarted", "node gpu1")
    log = f"attempt 1\ngpool: job {fails}: node gpu1 restarted\n"
    assert me.run("logs", fails).stdout == log
    until(lambda: (grid.work / f"gpool-{fails}.out").read_text() == log, "the note in its file")
    me.run("wait", again, waiting)
    assert me.show(again)["attempts"] == 2 and "Attempt 1" in me.run("show", again).stdout
    assert me.node("gpu1")["mem_mib"] == memory_mib - 2560 * os.sysconf("SC_PAGE_SIZE") // 2**20


def test_a_lost_nodes_jobs_requeue_unless_cancelled_and_not_for_ever(grid):
    me = grid.start_broker("heartbeat = 1s")
    worker = grid.add_worker("gpu1", "--gpus", "h100:2", "--cpus", 8)
    grid.add_worker("gpu2", "--gpus", "t4:2", "--cpus", 8)
    moves, cancelled = (me.submit_gated("-G", 1, "--requeue") for _ in range(2))
    power_off(grid, worker, [grid.pid_of(moves), grid.pid_of(cancelled)])
    me.reach_node("gpu1", "unreachable")
    me.run("cancel", cancelled)
    grid.finish(moves)
    me.run("admin", "lost", "gpu1")
    assert (me.ended(moves)["state"], me.show(moves)["node"]) == ("COMPLETED", "gpu2")
    assert (me.show(cancelled)["state"], me.show(cancelled)["attempts"]) == ("CANCELLED", 1)

    shown = me.ended(me.submit("--requeue", "--", "sh", "-c", "kill -9 $PPID; sleep 100"))
    assert (shown["state"], shown["attempts"], len(shown["earlier_attempts"])) == \
        ("NODE_FAIL", 10, 9)
    assert me.ended(me.submit("--requeue", "--", "false"))["attempts"] == 1


@pytest.mark.parametrize("off_s", [THIRTEEN_HOURS_S, -THIRTEEN_HOURS_S])
def test_a_clock_that_is_13_hours_off_and_is_then_corrected(grid, off_s):
    me = grid.start_broker()
    clock = grid.folder / "clock"
    clock.write_text(str(off_s))
    worker = grid.add_worker("gpu1", "--cpus", 8, env=grid.other_machine(OTHER_CLOCK_FILE=clock))
    assert time.strftime("%Y-%m-%dT%H", time.gmtime()) not in worker.log().splitlines()[-1]
    began = time.time()
    limited = me.submit("-t", "1s", "--", "sleep", 100)
    job = me.submit_gated("--requeue")
    pid = grid.pid_of(job)
    shown = me.ended(limited)
    assert shown["state"] == "TIMEOUT"
    assert began <= shown["started_at"] <= shown["ended_at"] - 1 <= time.time() - 1

    # The job ends while the worker is down, and the clock jumps before that is reported.
    worker.stop()
    ending = time.time()
    supervisor = grid.supervisor_of(pid)
    grid.finish(job)
    until(lambda: not is_alive(supervisor), "the job to end")
    clock.write_text("0")
    worker.start()
    shown = me.ended(job)
    # The broker counts the measured run time from the dispatch, so the end can be a little early.
    assert shown["state"] == "COMPLETED" and ending - 5 <= shown["ended_at"] <= time.time()


@pytest.mark.parametrize("killed", [["broker"], ["worker"], ["broker", "worker"]])
def test_replacing_the_programs_under_running_jobs(grid, installed, killed):
    prefix = shutil.copytree(installed.parent, grid.folder / "prefix")
    me = grid.start_broker()
    grid.worker = grid.add_worker("gpu1", "--cpus", 8)
    for daemon in grid.worker, grid.broker:
        daemon.stop()
        daemon.command[0] = prefix / "bin" / daemon.command[0].name
    grid.broker.start()
    grid.worker.start()
    job = me.submit("--", "sh", "-c", f"seq 30000; {grid.gated[2]}; seq 30000; exit 5")
    pid = grid.pid_of(job)

    shutil.rmtree(prefix)
    shutil.copytree(installed.parent, prefix)
    me.run("wait", me.submit("--array", "1-4", "--", "true"))
    for name in killed:
        getattr(grid, name).kill()
    for name in killed:
        getattr(grid, name).start()
    assert me.submit("--", "true") == job + 5 and is_alive(pid) and grid.pid_of(job) == pid
    grid.finish(job)
    assert me.ended(job)["exit_code"] == 5 and grid.broker.log().count(f"job {job} ended") == 1
    assert me.run("logs", job).stdout == "".join(f"{i + 1}\n" for i in range(30000)) * 2


def test_a_broker_of_another_protocol_is_reported_with_both_versions(grid, me):
    grid.broker.stop()
    with zmq.Context.instance().socket(zmq.ROUTER) as later:
        later.linger = 0
        later.curve_secretkey = Keys.load(grid.broker.state).transport_secret
        later.curve_server = True
        later.bind(f"tcp://{grid.address}")
        command = me.start("queue")

        def answer():
            if later.poll(10):
                later.send_multipart([later.recv_multipart()[0], b"GP\0\7"])
            return command.poll() is not None and "protocol 7" in grid.worker.log()

        until(answer, "both to be refused")
    for text in command.stderr.read(), grid.worker.log():
        assert "speaks protocol 7 and this program 3; upgrade the older" in text


def test_a_drain_outlasts_restarts_and_only_an_operator_ends_it(grid, me):
    running = me.submit_gated("-G", 1)
    grid.pid_of(running)
    assert "1 job on gpu1 will keep running" in \
        me.run("admin", "drain", "gpu1", "--reason", "new\x1b fans").stderr
    waiting = me.submit("--", "true")
    for daemon in grid.broker, grid.worker:
        daemon.kill()
        daemon.start()
    grid.finish(running)
    me.run("wait", running)
    assert me.reach_node("gpu1", "draining")["reason"] == f"drained by {me.name}: new\x1b fans"
    assert "new\\x1b fans" in me.run("nodes").stdout and me.json("gpus", "--free") == []
    assert me.show(waiting)["reason"] == "ReqNodeNotAvail"

    assert "operators only" in grid.add_user("ann").refused("admin", "resume", "gpu1")
    assert "has no node 'gpu9'" in me.refused("admin", "resume", "gpu9")
    me.run("admin", "resume", "gpu1")
    me.run("wait", waiting)


@pytest.mark.parametrize("trap", ["trap 'exit 0' TERM;", ""])
def test_a_shutdown_is_the_nodes_fault_whichever_process_gets_sigterm_first(grid, me, trap):
    job = me.submit("--", "sh", "-c", f"{trap} {grid.gated[2]}")
    pid = grid.pid_of(job)
    supervisor = grid.supervisor_of(pid)
    os.kill(supervisor, signal.SIGSTOP)
    os.kill(pid, signal.SIGTERM)
    until(lambda: not is_alive(pid), "the job to end")
    os.kill(supervisor, signal.SIGTERM)
    os.kill(supervisor, signal.SIGCONT)
    assert "as at a shutdown" in me.ended(job)["reason"]


def test_a_job_that_has_completed_does_not_run_again_for_its_leftover_processes(grid, me):
    job = me.submit("--requeue", "--", "sh", "-c",
                    "echo $PPID > supervisor; "
                    "(trap 'touch told' TERM; while :; do sleep 0.1; done) &")
    until(lambda: (grid.work / "told").exists(), "the background process to get SIGTERM")
    os.kill(int((grid.work / "supervisor").read_text()), signal.SIGKILL)
    assert (me.ended(job)["state"], me.show(job)["attempts"]) == ("COMPLETED", 1)


def test_a_requeued_job_that_waits_has_the_log_of_its_last_attempt(grid, me):
    job = me.submit("--requeue", "--", "sh", "-c", f"echo first; {grid.gated[2]}")
    pid = grid.pid_of(job)
    until(lambda: me.run("logs", job).stdout, "its output")
    me.run("admin", "drain", "gpu1")
    os.kill(grid.supervisor_of(pid), signal.SIGKILL)
    me.reach(job, "PENDING")
    log = f"first\ngpool: job {job}: its supervisor on node gpu1 was killed\n"
    assert me.run("logs", job).stdout == log
    me.run("cancel", job)
    assert me.run("logs", job).stdout == f"{log}gpool: job {job}: cancelled by {me.name}\n"


def test_limits_and_leases_hold_while_the_output_files_hang(grid):
    me = grid.start_broker("heartbeat = 1s\nrequeue_after = 6s")
    stall = grid.work / "stall"
    worker = grid.add_worker("gpu1", "--cpus", 8, env={
        **grid.env, "LD_PRELOAD": str(BUILD / "tests/libbroken-disk.so"),
        "HUNG_DISK_MARK": str(stall)})
    writer = ["--", "sh", "-c",
              "echo $$ > pid-$GPOOL_JOB_ID; while echo hung; do sleep 0.05; done"]
    leased, cancelled, limited = (me.submit(*options, *writer)
                                  for options in (["--requeue"], [], ["-t", "3s"]))
    pids = {job: grid.pid_of(job) for job in (leased, cancelled, limited)}
    stall.touch()
    me.run("cancel", cancelled)
    until(lambda: not is_alive(pids[cancelled]) and not is_alive(pids[limited]),
          "two to be stopped")
    worker.stop()
    me.reach(leased, "PENDING")
    assert is_frozen(pids[leased])

    stall.unlink()
    worker.start()
    assert [me.ended(job)["state"] for job in (cancelled, limited)] == ["CANCELLED", "TIMEOUT"]
