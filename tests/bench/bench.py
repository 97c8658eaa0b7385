"""gpool beside bare posix_spawn, Slurm and scp, in one run, with durability and signatures on."""

import argparse
import functools
import os
import random
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import console
import matrices
import replays
import slurm
import staging
import tasks
from grid import BUILD, IS_ROOT, PATIENCE_S, Grid, seconds_for, until

SLOTS = 8
ROUNDS = 5
ARRAY_JOBS = 5000
SLURM_ARRAY_JOBS = 400
STARTS = {"gpool": 200, "Slurm": 25}
HEARTBEAT_S = 5
IDLE_S = 30


def bare_rate(grid):
    command = [BUILD / "tests/bare-spawn", str(ARRAY_JOBS), str(SLOTS)]
    return ARRAY_JOBS / seconds_for(lambda: subprocess.run(command, env=grid.env, check=True))


def gpool_rate(user):
    def run_array():
        user.run("wait", user.submit("-o", "/dev/null", f"--array=1-{ARRAY_JOBS}", "--",
                                     "/bin/true"))

    return ARRAY_JOBS / seconds_for(run_array)


def slurm_rate(grid, peer):
    script = grid.work / "true.job"
    script.write_text("#!/bin/true\n")

    def run_array():
        assert peer.run("sbatch", "-o", "/dev/null", f"--array=1-{SLURM_ARRAY_JOBS}", script)
        # Asking more often would take the controller's time from the jobs.
        while not peer.is_empty():
            time.sleep(0.1)

    return SLURM_ARRAY_JOBS / seconds_for(run_array)


def start_delay_ms(grid, submit, env, settle, count):
    """The median time from starting the submit command to the job's first instruction."""
    fifo, script = grid.work / "started", grid.work / "stamp.job"
    if not fifo.exists():
        os.mkfifo(fifo)
    script.write_text(f"#!{BUILD}/tests/stamp {fifo}\n")
    reader = os.open(fifo, os.O_RDWR)
    # Started without subprocess, whose own work would be counted as the scheduler's.
    command = [str(word) for word in (*submit, "-D", grid.work, "-o", "/dev/null", script)]
    quiet = [(os.POSIX_SPAWN_OPEN, 1, "/dev/null", os.O_WRONLY, 0)]
    pauses = random.Random(1)
    delays = []
    for _ in range(count):
        began = time.monotonic_ns()
        assert os.waitpid(os.posix_spawn(command[0], command, env, file_actions=quiet), 0)[1] == 0
        assert select.select([reader], [], [], PATIENCE_S)[0], "the job did not start"
        delays.append((int(os.read(reader, 64)) - began) / 1e6)
        settle()
        # Out of step with any timer of the scheduler's.
        time.sleep(pauses.uniform(0, 20 / count))
    os.close(reader)
    return statistics.median(delays)


def status_field(path, name):
    line = next(line for line in path.read_text().splitlines() if line.startswith(name + ":"))
    return int(line.split()[1])


def wakeups(pid):
    return sum(status_field(task / "status", "voluntary_ctxt_switches")
               for task in Path(f"/proc/{pid}/task").iterdir())


def watch_idle(daemons):
    """For each daemon: resident MB, and the number of separate moments at which it woke."""
    pids = [daemon.process.pid for daemon in daemons]
    counts, last_woke, moments = [wakeups(pid) for pid in pids], [0] * len(pids), [0] * len(pids)
    end = time.monotonic() + IDLE_S
    while (now := time.monotonic()) < end:
        for i, pid in enumerate(pids):
            if (count := wakeups(pid)) != counts[i]:
                moments[i] += now - last_woke[i] > 0.05
                counts[i], last_woke[i] = count, now
        time.sleep(0.01)
    return [(status_field(Path(f"/proc/{pid}/status"), "VmRSS") * 1024 / 1e6, woke)
            for pid, woke in zip(pids, moments)]


class Report:
    def __init__(self):
        self.missed = 0

    def figure(self, what, value):
        print(f"{what:<52}{value:>10}", flush=True)

    def goal(self, what, value, goal, met):
        self.missed += not met
        print(f"{what:<52}{value:>10}   goal {goal}: {'met' if met else 'MISSED'}", flush=True)


def compare_with_bare(grid, user, report):
    rounds = [(bare_rate(grid), gpool_rate(user)) for _ in range(ROUNDS)]
    bare, own = (statistics.median(rates) for rates in zip(*rounds))
    shares = sorted(own / bare for bare, own in rounds)
    share = statistics.median(shares)
    report.figure("array of /bin/true, jobs/s: posix_spawn", f"{bare:.0f}")
    report.figure("array of /bin/true, jobs/s: gpool", f"{own:.0f}")
    report.goal(f"gpool / posix_spawn ({ROUNDS} rounds, {shares[0]:.0%} to {shares[-1]:.0%})",
                f"{share:.0%}", "50%", share >= 0.5)
    return own


def compare_with_slurm(grid, rate, delay_ms, report):
    peer = slurm.Slurm(grid, SLOTS)
    try:
        peer_rate = slurm_rate(grid, peer)
        peer_ms = start_delay_ms(grid, [shutil.which("sbatch")], peer.env,
                                 lambda: until(peer.is_empty, "Slurm"), STARTS["Slurm"])
        report.figure(f"array of /bin/true, jobs/s: {peer.version()}", f"{peer_rate:.1f}")
        report.goal("gpool / Slurm", f"{rate / peer_rate:.1f}", "25", rate >= 25 * peer_rate)
        report.figure("submit to start, median ms: Slurm", f"{peer_ms:.0f}")
        report.goal("Slurm / gpool", f"{peer_ms / delay_ms:.0f}", "50", peer_ms >= 50 * delay_ms)
    finally:
        peer.stop()


def measure(grid, report):
    user = grid.start_broker()
    worker = grid.add_worker("bench", "--cpus", SLOTS, run_as=None)
    rate = compare_with_bare(grid, user, report)
    delay_ms = start_delay_ms(grid, [BUILD / "gpool", "submit"], user.env,
                              lambda: user.run("wait", "--all"), STARTS["gpool"])
    report.figure("submit to start, median ms: gpool", f"{delay_ms:.1f}")
    if obstacle := slurm.obstacle():
        print(f"Slurm is not measured: {obstacle}")
    else:
        compare_with_slurm(grid, rate, delay_ms, report)
    beats = IDLE_S // HEARTBEAT_S + 1
    for name, (rss, woke) in zip(("broker", "worker"), watch_idle([grid.broker, worker])):
        report.goal(f"idle {name} after all that, RSS in MB", f"{rss:.1f}", "under 10", rss < 10)
        report.goal(f"idle {name}, times awake in {IDLE_S} s", woke,
                    f"at most {beats} (the heartbeats)", woke <= beats)


def restart_cost(grid):
    """The median milliseconds until the broker is ready again, and then its own memory in MB."""
    def restart():
        grid.broker.kill()
        return 1000 * seconds_for(grid.broker.start)

    delay_ms = statistics.median(restart() for _ in range(9))
    status = Path(f"/proc/{grid.broker.process.pid}/status")
    return delay_ms, status_field(status, "RssAnon") * 1024 / 1e6


def measure_history(grid, report):
    user, finished, costs = grid.start_broker(), 0, []
    for count in 100_000, 1_000_000:
        for finished in range(finished + 10_000, count + 1, 10_000):
            user.run("cancel", user.submit("--batch", "-", stdin="-- true\n" * 10_000))
        costs.append(restart_cost(grid))
        report.figure(f"restart with {count:,} finished jobs: ms", f"{costs[-1][0]:.1f}")
        report.figure("    and the broker's own memory in MB", f"{costs[-1][1]:.1f}")
    growth = max(large / small for small, large in zip(*costs))
    report.goal("the larger growth of those two", f"{growth:.2f}", "under 1.5", growth < 1.5)


def measure_core(report):
    for waiting, nodes in (100_000, 500), (1_000_000, 5000):
        step_us, megabytes = subprocess.check_output(
            [BUILD / "tests/core-scale", str(waiting), str(nodes)], text=True).split()
        report.figure(f"core, {waiting:,} waiting on {nodes:,} nodes: µs a job", step_us)
        report.figure("    and its peak memory in MB", megabytes)


def main():
    measurements = {"jobs": measure, "history": measure_history, "staging": staging.measure,
                    "core": lambda _, report: measure_core(report), "sweep": replays.measure_sweep,
                    "tasks": lambda grid, report: tasks.measure(grid, report, options.xdp),
                    "console": console.measure}
    with_data = {"matrices": matrices.measure, "traces": replays.measure}
    parser = argparse.ArgumentParser(prog="tests/bench/run")
    parser.add_argument("parts", nargs="*", help=", ".join([*measurements, *with_data]))
    parser.add_argument("--data", type=Path, help="the folder of public benchmarks and traces")
    parser.add_argument("--xdp", action="store_true",
                        help="measure AF_XDP on this kernel, whose faults can stop the host, "
                             "and not in an emulator")
    options = parser.parse_args()
    if options.data:
        measurements |= {name: functools.partial(each, data=options.data)
                         for name, each in with_data.items()}
    if not set(options.parts) <= set(measurements):
        parser.error(f"name any of {', '.join(measurements)}; matrices and traces need --data")
    print(f"{os.cpu_count()} cores, {SLOTS} slots")
    if not options.parts and not options.data:
        print("Matrices and traces are not measured: they need --data")
    report = Report()
    for part in options.parts or measurements:
        # Not /tmp, which may be in memory, where a sync costs nothing.
        # Each site has its own /var/tmp, which would hide the folder.
        disk = "/var/cache" if part == "staging" and IS_ROOT else "/var/tmp"
        with tempfile.TemporaryDirectory(prefix="gpool-bench-", dir=disk) as folder:
            grid = Grid(folder)
            try:
                measurements[part](grid, report)
            finally:
                grid.close()
    return 1 if report.missed else 0


if __name__ == "__main__":
    sys.exit(main())
