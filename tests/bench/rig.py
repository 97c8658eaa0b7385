"""What the benchmarks of jobs share: a grid with everything switched on, and ways to time it."""

import os
import random
import select
import statistics
import time
from pathlib import Path

from grid import BUILD, PATIENCE_S, stat_fields

SLOTS = 8
# Limits that are counted and never reached, and a price for every job.
RULES = """currency = EUR
[qos normal]
max_running_per_user = 1000000
max_submitted_per_user = 1000000
[partition priced]
nodes = all
cpus_per_gpu = 8
price = 2.50
"""
SLOW = ", 5 ms a sync"


def start_broker(grid, slow_disk=False, rules=RULES):
    grid.daemon_env = {**grid.env, "LD_PRELOAD": str(BUILD / "tests/libslow-disk.so") * slow_disk}
    return grid.start_broker(rules, env=grid.daemon_env)


def add_worker(grid, name="bench"):
    """Jobs without GPUs get SLOTS cores, since the node keeps the other half for its GPUs."""
    return grid.add_worker(name, "--cpus", 2 * SLOTS, "--gpus", "own:8", run_as=None,
                           env=grid.daemon_env)


def write_batch(grid, count):
    (path := grid.work / "batch").write_text("".join(
        f"-J run{n} -G 1 -t {1 + n % 600} -- python train.py --seed {n}\n" for n in range(count)))
    return path


def command_ms(command, env):
    """Started without subprocess, whose own work would be counted as the scheduler's."""
    command = [str(word) for word in command]
    quiet = [(os.POSIX_SPAWN_OPEN, fd, "/dev/null", os.O_WRONLY, 0) for fd in (1, 2)]
    began = time.monotonic_ns()
    status = os.waitpid(os.posix_spawn(command[0], command, env, file_actions=quiet), 0)[1]
    assert status == 0, command
    return (time.monotonic_ns() - began) / 1e6


def median_ms(count, *commands):
    """Of each (command, env). They take turns, since a machine's speed drifts."""
    rounds = [[command_ms(*command) for command in commands] for _ in range(count)]
    return [statistics.median(spans) for spans in zip(*rounds)]


class Stamp:
    """A job that reports the moment of its first instruction."""

    def __init__(self, grid):
        fifo = grid.work / "started"
        os.mkfifo(fifo)
        self.reader = os.open(fifo, os.O_RDWR)
        self.command = [BUILD / "tests/stamp", fifo]
        self.script = grid.work / "stamp.job"
        self.script.write_text("#!{} {}\n".format(*self.command))
        self.script.chmod(0o755)
        self.words = ["-D", grid.work, "-o", "/dev/null", self.script]
        self.pauses = random.Random(1)

    def delay_ms(self, command, env, longest_pause_s=0.1):
        began = time.monotonic_ns()
        command_ms(command, env)
        assert select.select([self.reader], [], [], PATIENCE_S)[0], "the job did not start"
        delay_ms = (int(os.read(self.reader, 64)) - began) / 1e6
        # Long enough for the job's end, and out of step with any timer of the scheduler's.
        time.sleep(self.pauses.uniform(0.4, 1) * longest_pause_s)
        return delay_ms


def status_field(path, name):
    line = next(line for line in path.read_text().splitlines() if line.startswith(name + ":"))
    return int(line.split()[1])


def memory_mb(daemon, kind="RssAnon"):
    return status_field(Path(f"/proc/{daemon.process.pid}/status"), kind) * 1024 / 1e6


def processor_s(daemon):
    fields = stat_fields(daemon.process.pid)
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
