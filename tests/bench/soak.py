"""Mixed load while daemons are killed at random. Nothing may be lost, doubled or leaked."""

import collections
import itertools
import os
import random
import re
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import rig
from grid import BUILD


class Load:
    """Each submission has a name of its own, and each job writes its id to one file."""

    def __init__(self, grid, user, seed):
        self.user, self.rng = user, random.Random(seed)
        self.command = ["sh", "-c", f"echo $GPOOL_JOB_ID | tee -a {grid.work}/ran; sleep 0.$1", "-"]
        self.sizes, self.unanswered, self.cancelled = {}, set(), set()  # by name
        self.last = None

    def attempt(self, *args, **options):
        return self.user.run(*args, status=None, **options)

    def submit(self, name):
        rng, size = self.rng, self.rng.choice([1, 1, 1, 4, 12])
        options = ["-J", name, "-o", "/dev/null", "-G", rng.choice([0, 1, 1, 2]), "-c", 1, "-t", 60]
        options += ["-d", f"afterany:{self.last}"] * bool(self.last and rng.random() < 0.2)
        options += ["--hold"] * (is_held := rng.random() < 0.1)
        command = [*self.command, str(rng.randrange(4))]
        if size == 4:
            line = "-- sh -c '{2}' {3} {4}\n".format(*command)
            result = self.attempt("submit", *options, "--batch", "-", stdin=line * size)
        elif rng.random() < 0.3:
            result = self.attempt("--parsable", *options, "-a", f"1-{size}", "--wrap",
                                  "srun sh -c '{2}' {3} {4}".format(*command),
                                  program=BUILD / "slurm/sbatch")
        else:
            result = self.attempt("submit", *options, *["-a", f"1-{size}"] * (size > 1),
                                  "--", *command)
        self.sizes[name] = size
        if result.returncode:
            assert re.search("(cannot reach|lost) the broker", result.stderr), result
            self.unanswered.add(name)
        self.last = result.stdout.strip() or self.last
        return is_held

    def run(self, end):
        for number in itertools.count():
            if time.monotonic() >= end:
                break
            name = f"{self.user.name}-{number}"
            if self.submit(name):
                self.attempt("release", "--all")
            if name not in self.unanswered and self.rng.random() < 0.05:
                self.cancelled.add(name)
                self.attempt("cancel", self.last)
            self.attempt(*self.rng.choice([["queue"], ["gpus"]] + [
                [verb, self.last] for verb in ("why", "logs", "show", "wait", "wait")]))
            time.sleep(self.rng.uniform(0, 1))
        self.user.run("release", "--all")


def footprint(pid):
    folder = Path(f"/proc/{pid}")
    return rig.status_field(folder / "status", "RssAnon") / 1000, len(os.listdir(folder / "fd"))


def oldest_supervisor(worker):
    """A list of its footprint, which is empty if there is none."""
    found = subprocess.run(["pgrep", "--oldest", "--parent", str(worker.process.pid), "supervis"],
                           capture_output=True, text=True).stdout.split()
    try:
        return [footprint(pid) for pid in found]
    except (OSError, StopIteration):
        return []


def kill_and_sample(grid, workers, began, span_s):
    """A leak shows only in a process that lives, so one worker is spared, and later the broker."""
    rng, kills, samples = random.Random(0), collections.Counter(), collections.defaultdict(list)
    while (share := (time.monotonic() - began) / span_s) < 1:
        time.sleep(rng.uniform(0, 10))
        victim = rng.choice(workers[1:] + [grid.broker] * 2 * (share < 0.5))
        victim.kill()
        time.sleep(rng.uniform(0, 2))
        victim.start()
        kills["broker" if victim is grid.broker else "workers"] += 1
        samples["worker"].append(footprint(workers[0].process.pid))
        samples["oldest supervisor"] += oldest_supervisor(workers[0])
        samples["broker"] += [footprint(grid.broker.process.pid)] * (share >= 0.5)
    return kills, samples


def report_flatness(report, name, samples):
    quarter = len(samples) // 4
    early, late = ([statistics.median(column) for column in zip(*part)]
                   for part in (samples[quarter:2 * quarter], samples[-quarter:]))
    for what, before, after, slack in zip(("MB", "descriptors"), early, late, (0.3, 4)):
        report.goal(f"{name}, {what}: second quarter of its life; last",
                    f"{before:.2f}; {after:.2f}", "flat", after <= 1.1 * before + slack)


def report_jobs(grid, report, loads):
    jobs = grid.operator.json("queue", "--all")
    runs = collections.Counter(map(int, (grid.work / "ran").read_text().split()))
    found = collections.Counter(job["name"] for job in jobs)
    sizes = {name: size for load in loads for name, size in load.sizes.items()}
    cancelled = set().union(*(load.cancelled for load in loads))
    unanswered = set().union(*(load.unanswered for load in loads))
    assert len(unanswered) < len(sizes) / 4, "most submissions must get through"
    lost = sum(max(size - found[name], 0) for name, size in sizes.items()
               if found[name] or name not in unanswered)
    lost += sum(not runs[job["id"]] if job["state"] == "COMPLETED" else job["name"] not in cancelled
                for job in jobs)
    doubled = sum(found[name] > size for name, size in sizes.items())
    doubled += sum(count > 1 for count in runs.values())
    report.figure("jobs; submissions that got no reply",
                  f"{len(jobs):,}; {len(unanswered)}")
    report.goal("jobs lost; doubled", f"{lost}; {doubled}", "none", not lost and not doubled)
    audit = grid.operator.json_of("admin", "audit")
    charged = sum(Decimal(job["cost"]) > 0 for job in jobs), sum(job["attempts"] for job in jobs)
    report.goal("charges; attempts", f"{audit['charge_count']:,}; {charged[1]:,}",
                "balanced, and at most one each", audit["balanced"]
                and 0 < charged[0] <= audit["charge_count"] <= charged[1])


def measure(grid, report, minutes):
    rig.start_broker(grid)
    workers = [grid.add_worker(f"node{number}", "--cpus", 8, "--gpus", "own:4")
               for number in range(3)]
    (grid.work / "ran").touch()
    (grid.work / "ran").chmod(0o666)
    loads = [Load(grid, grid.add_user(f"user{seed}"), seed) for seed in range(4)]
    began = time.monotonic()
    with ThreadPoolExecutor(len(loads)) as pool:
        running = [pool.submit(load.run, began + 60 * minutes) for load in loads]
        kills, samples = kill_and_sample(grid, workers, began, 60 * minutes)
        for each in running:
            each.result()
    for load in loads:
        load.attempt("wait", "--all")
    report.figure(f"kills in {minutes} minutes: of the broker; of workers",
                  f"{kills['broker']}; {kills['workers']}")
    report_jobs(grid, report, loads)
    for name, each in samples.items():
        report_flatness(report, name, each)
    grid.broker.do("--check")
