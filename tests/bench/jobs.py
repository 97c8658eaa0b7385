"""Short jobs on one node, beside bare posix_spawn, Slurm and task-spooler."""

import contextlib
import shutil
import statistics
import subprocess
import time
from pathlib import Path

import rig
import slurm
from grid import BUILD, seconds_for, until
from rig import SLOTS

ROUNDS = 5
SLURM_ARRAY_JOBS = 400
SPOOLER_JOBS = 800  # it holds fewer than 1,000
HEARTBEAT_S = 5
IDLE_S = 20


@contextlib.contextmanager
def slurm_beside(grid):
    """None where it cannot run."""
    if obstacle := slurm.obstacle():
        print(f"Slurm is not measured: {obstacle}")
    peer = None if obstacle else slurm.Slurm(grid, SLOTS)
    try:
        yield peer
    finally:
        if peer:
            peer.stop()


@contextlib.contextmanager
def spooler_beside(grid):
    """The command and its environment; None where it is not installed."""
    program = shutil.which("tsp")
    env = {**grid.env, "TS_SOCKET": str(grid.folder / "tsp"), "TMPDIR": str(grid.folder)}
    if not program:
        print("task-spooler is not measured: it is not installed")
        yield None
        return
    rig.command_ms([program, "-S", SLOTS], env)
    try:
        yield program, env
    finally:
        rig.command_ms([program, "-K"], env)


def true_script(grid):
    (script := grid.work / "true.job").write_text("#!/bin/true\n")
    return script


def bare_rate(grid, count):
    command = [BUILD / "tests/bare-spawn", str(count), str(SLOTS)]
    return count / seconds_for(lambda: subprocess.run(command, env=grid.env, check=True))


def gpool_rate(user, count):
    return count / seconds_for(lambda: user.run(
        "wait", user.submit("-o", "/dev/null", f"--array=1-{count}", "--", "/bin/true")))


def slurm_rate(grid, peer):
    def run_array():
        assert peer.run("sbatch", "-o", "/dev/null", f"--array=1-{SLURM_ARRAY_JOBS}",
                        true_script(grid))
        # Asking more often would take the controller's time from the jobs.
        while not peer.is_empty():
            time.sleep(0.1)

    return SLURM_ARRAY_JOBS / seconds_for(run_array)


def spooler_rate(program, env):
    loop = f"for n in $(seq {SPOOLER_JOBS}); do {program} -n /bin/true; done; {program} -w"
    return SPOOLER_JOBS * 1000 / rig.command_ms(["/bin/sh", "-c", loop], env)


def compare_with_bare(grid, user, report, count, label=""):
    rounds = [(bare_rate(grid, count), gpool_rate(user, count)) for _ in range(ROUNDS)]
    bare, own = (statistics.median(rates) for rates in zip(*rounds))
    shares = sorted(own / bare for bare, own in rounds)
    share = statistics.median(shares)
    report.figure(f"array of {count:,}{label}, jobs/s: gpool; posix_spawn",
                  f"{own:.0f}; {bare:.0f}")
    report.goal(f"    gpool / posix_spawn ({shares[0]:.0%} to {shares[-1]:.0%})", f"{share:.0%}",
                not label and "70%", share >= 0.7)
    assert user.json_of("admin", "audit")["charge_count"] > 0, "the jobs were not billed"
    return own


def measure_rate(grid, report):
    user = rig.start_broker(grid)
    worker = rig.add_worker(grid)
    report.figure("limits that are not enforced",
                  ", ".join(user.node("bench")["not_enforced"]) or "none")
    compare_with_bare(grid, user, report, 1000)
    rate = compare_with_bare(grid, user, report, 10_000)
    with spooler_beside(grid) as spooler:
        if spooler:
            report.figure("jobs/s: task-spooler", f"{spooler_rate(*spooler):.0f}")
    with slurm_beside(grid) as peer:
        if peer:
            theirs = slurm_rate(grid, peer)
            report.figure(f"jobs/s: {peer.version()}", f"{theirs:.1f}")
            report.goal("    gpool / Slurm", f"{rate / theirs:.1f}", "35", rate >= 35 * theirs)
    report_idle(report, {"broker": grid.broker, "worker": worker})


def measure_delay(grid, report, slow_disk=False):
    label = rig.SLOW * slow_disk
    user = rig.start_broker(grid, slow_disk)
    rig.add_worker(grid)
    stamp = rig.Stamp(grid)
    submit = [BUILD / "gpool", "submit", *stamp.words], user.env
    with spooler_beside(grid) as spooler:
        ways = [submit] + ([([spooler[0], "-n", stamp.script], spooler[1])] if spooler else [])
        own, *theirs = map(statistics.median, zip(*([stamp.delay_ms(*way) for way in ways]
                                                    for _ in range(100))))
    report.figure(f"submit to start{label}, median ms: gpool", f"{own:.2f}")
    for spooler_ms in theirs:
        report.goal(f"    gpool / task-spooler ({spooler_ms:.2f} ms)", f"{own / spooler_ms:.2f}",
                    not label and "3", own <= 3 * spooler_ms)
    with slurm_beside(grid) as peer:
        if not peer:
            return
        sbatch = [shutil.which("sbatch"), *stamp.words], peer.env
        if not slow_disk:
            slurm_ms = statistics.median(stamp.delay_ms(*sbatch, 0.8) for _ in range(15))
            report.figure(f"    Slurm / gpool ({slurm_ms:.0f} ms)", f"{slurm_ms / own:.0f}")
        # Held, so that no job competes with the next command.
        own, sbatch_ms = rig.median_ms(200, *((command[:-1] + ["--hold", stamp.script], env)
                                              for command, env in (submit, sbatch)))
        report.goal(f"one submit{label}, median ms: gpool; sbatch", f"{own:.2f}; {sbatch_ms:.2f}",
                    not label and "no slower", own <= sbatch_ms)


def measure_batch(grid, report, slow_disk=False):
    user = rig.start_broker(grid, slow_disk)
    rig.add_worker(grid)
    user.run("admin", "drain", "bench")
    for count in 10_000, 100_000:
        path = rig.write_batch(grid, count)
        span_ms, = rig.median_ms(3, ([BUILD / "gpool", "submit", "--batch", path], user.env))
        rate = count * 1000 / span_ms
        report.goal(f"--batch of {count:,} distinct jobs{rig.SLOW * slow_disk}, jobs/s",
                    f"{rate:,.0f}", count > 10_000 and not slow_disk and "100,000",
                    rate >= 100_000)


def measure_slow_rate(grid, report):
    user = rig.start_broker(grid, slow_disk=True)
    rig.add_worker(grid)
    for count in 100, 1000:
        compare_with_bare(grid, user, report, count, rig.SLOW)


def measure_listing(grid, report):
    """Separate submissions, so that neither side folds them into one row."""
    user = rig.start_broker(grid)
    rig.add_worker(grid)
    user.run("admin", "drain", "bench")
    script, waiting = true_script(grid), 0
    with slurm_beside(grid) as peer:
        commands = [([BUILD / "gpool", "queue"], user.env)]
        if peer:
            peer.run("scontrol", "update", "PartitionName=all", "State=DOWN")
            commands.append(([shutil.which("squeue")], peer.env))
        for count in 1000, 10_000:
            subprocess.run([BUILD / "tests/flood", grid.folder, "10", str((count - waiting) // 10),
                            "own"], env=user.env, check=True)
            if peer:
                subprocess.run(f"seq {count - waiting} | xargs -P 4 -I % sbatch -Q {script}",
                               shell=True, env=peer.env, cwd=grid.work, check=True)
                until(lambda: peer.run("squeue", "-h").count("\n") == count, "Slurm's queue")
            waiting = count
            report_listing(report, user, count, commands)


def report_listing(report, user, count, commands):
    assert user.run("queue").stdout.count("\n") == count + 1
    own, *theirs = rig.median_ms(15, *commands)
    report.figure(f"gpool queue with {count:,} waiting, median ms", f"{own:.1f}")
    for squeue_ms in theirs:
        report.goal(f"    gpool / squeue ({squeue_ms:.1f} ms)", f"{own / squeue_ms:.2f}",
                    count > 1000 and "0.2", own <= squeue_ms / 5)


def wakeups(daemon):
    return sum(rig.status_field(task / "status", "voluntary_ctxt_switches")
               for task in Path(f"/proc/{daemon.process.pid}/task").iterdir())


def report_idle(report, daemons):
    """Counts the separate moments at which each woke."""
    counts = {name: wakeups(daemon) for name, daemon in daemons.items()}
    last_woke, moments = dict.fromkeys(daemons, 0), dict.fromkeys(daemons, 0)
    end, beats = time.monotonic() + IDLE_S, IDLE_S // HEARTBEAT_S + 1
    while (now := time.monotonic()) < end:
        for name, daemon in daemons.items():
            if (count := wakeups(daemon)) != counts[name]:
                moments[name] += now - last_woke[name] > 0.05
                counts[name], last_woke[name] = count, now
        time.sleep(0.01)
    for name, daemon in daemons.items():
        rss = rig.memory_mb(daemon, "VmRSS")
        report.goal(f"idle {name} after all that, RSS in MB", f"{rss:.1f}", "under 10", rss < 10)
        report.goal(f"idle {name}, times awake in {IDLE_S} s", moments[name],
                    f"at most {beats} (the heartbeats)", moments[name] <= beats)
