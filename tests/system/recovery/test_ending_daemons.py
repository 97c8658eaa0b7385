"""Starting and stopping while an earlier daemon is ending, and still holds its lock."""

import contextlib
import ctypes
import os
import signal
from pathlib import Path

import pytest

from grid import PATIENCE_S, Daemon, User, is_alive, stat_fields, until

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_O_TRACEEXIT = 17, 0x4206, 0x40
LIBC = ctypes.CDLL(None)


def ptrace(request, pid, data=0):
    return LIBC.ptrace(*map(ctypes.c_long, (request, pid, 0, data))) == 0


@contextlib.contextmanager
def ending(daemon, how):
    """Signals the daemon, and holds it at its exit, with its lock, until the block ends.

    A broker with a million jobs lingers like that by itself, while their memory is freed.
    """
    pid = daemon.process.pid
    if not ptrace(PTRACE_SEIZE, pid, PTRACE_O_TRACEEXIT):
        pytest.skip("needs the right to trace a child")
    os.kill(pid, how)
    until(lambda: stat_fields(pid)[0] == "t", "the daemon to reach its exit")
    try:
        yield
    finally:
        assert ptrace(PTRACE_DETACH, pid)
        daemon.process.wait(PATIENCE_S)


def await_waiting(process):
    """Waits until the process has a pidfd, which shows that it is waiting for another to end."""
    def has_pidfd():
        assert process.poll() is None, process.communicate()
        with contextlib.suppress(FileNotFoundError):
            return any("pidfd" in os.readlink(fd)
                       for fd in Path(f"/proc/{process.pid}/fd").iterdir())
        return False

    until(has_pidfd, "the command to wait")


@pytest.fixture
def me(grid):
    user = User(grid, "me")
    user.run("up", "--gpus", "a100:1")
    yield user
    user.run("down")


def as_our_child(me, role):
    """Starts that daemon of `gpool up` again, since only a child may be traced."""
    pid = me.json("status")[role]["pid"]
    os.kill(pid, signal.SIGTERM)
    until(lambda: not is_alive(pid), f"the {role} to stop")
    # The leak checker cannot run in a process that is traced.
    env = {**me.env, "ASAN_OPTIONS": me.env["ASAN_OPTIONS"] + ":detect_leaks=0"}
    daemon = Daemon(me.grid, f"gpool-{role}", role, [], env=env)
    daemon.command[2] = me.home / role
    daemon.start()
    return daemon


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("role", ["broker", "worker"])
def test_up_waits_for_a_daemon_that_is_ending_and_starts_another(me, role, how):
    job = me.submit("--hold", "-G", 1, "--", "true")
    with ending(old := as_our_child(me, role), how):
        up = me.start("up")
        await_waiting(up)
    assert up.wait(PATIENCE_S) == 0, up.communicate()
    assert me.json("status")[role]["pid"] not in (None, old.process.pid)
    me.run("release", job)
    me.run("wait", job)


def test_status_calls_a_killed_worker_stopped_and_down_waits_for_it(me):
    with ending(as_our_child(me, "worker"), signal.SIGKILL):
        assert me.json("status")["worker"]["pid"] is None
        down = me.start("down")
        await_waiting(down)
    assert down.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("role", ["broker", "worker"])
def test_a_daemon_waits_for_a_killed_predecessor_but_not_for_a_live_one(grid, role):
    me = grid.start_broker()
    old = {"broker": grid.broker, "worker": grid.add_worker("gpu1")}[role]
    assert f"process {old.process.pid} already uses" in old.do(status=1)
    new = Daemon(grid, f"gpool-{role}", old.name, old.args)
    with ending(old, signal.SIGKILL):
        new.launch()
        new.await_log(f"waiting for process {old.process.pid}, which is ending")
    assert new.process.stdout.readline(), new.log()
    me.run("run", "--", "true")


@pytest.mark.early
def test_up_names_the_broker_if_that_dies_while_it_waits(me):
    broker, worker = (me.json("status")[role]["pid"] for role in ("broker", "worker"))
    os.kill(worker, signal.SIGSTOP)
    try:
        os.kill(broker, signal.SIGKILL)
        up = me.start("up")
        started = until(lambda: (shown := me.json("status", status=None)["broker"])["reachable"]
                        and shown["pid"], "the next broker")
        os.kill(started, signal.SIGKILL)
        assert "the broker has stopped; see" in up.communicate(timeout=PATIENCE_S)[1]
    finally:
        os.kill(worker, signal.SIGCONT)
