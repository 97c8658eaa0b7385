"""gpool beside its peers, in one run, with durability and signatures on."""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import console
import jobs
import lines
import matrices
import replays
import scale
import soak
import staging
import tasks
from grid import IS_ROOT, Grid


class Report:
    def __init__(self):
        self.missed = 0

    def figure(self, what, value):
        print(f"{what:<60}{value:>14}", flush=True)

    def goal(self, what, value, goal, met):
        """Just a figure if `goal` is false."""
        self.missed += bool(goal) and not met
        verdict = f"   goal {goal}: {'met' if met else 'MISSED'}" if goal else ""
        self.figure(what, f"{value:>14}{verdict}")


def main():
    measurements = {
        "rate": jobs.measure_rate, "delay": jobs.measure_delay, "batch": jobs.measure_batch,
        "listing": jobs.measure_listing, "queue": scale.measure_queue,
        "batch-queue": scale.measure_batch_queue,
        "fleet": scale.measure_fleet, "history": scale.measure_history,
        "slow-rate": jobs.measure_slow_rate,
        "slow-delay": partial(jobs.measure_delay, slow_disk=True),
        "slow-batch": partial(jobs.measure_batch, slow_disk=True),
        "slow-queue": partial(scale.measure_queue, slow_disk=True),
        "slow-fleet": partial(scale.measure_fleet, slow_disk=True),
        "staging": staging.measure, "sweep": replays.measure_sweep,
        "tasks": lambda grid, report: tasks.measure(grid, report, options.xdp),
        "lines": lambda grid, report: lines.measure(grid, report, options.baseline),
        "console": console.measure,
        "soak": lambda grid, report: soak.measure(grid, report, options.minutes)}
    with_data = {"matrices": matrices.measure, "traces": replays.measure}
    parser = argparse.ArgumentParser(prog="tests/bench/run")
    parser.add_argument("parts", nargs="*", help=", ".join([*measurements, *with_data]))
    parser.add_argument("--data", type=Path, help="the folder of public benchmarks and traces")
    parser.add_argument("--xdp", action="store_true",
                        help="measure AF_XDP on this kernel, whose faults can stop the host, "
                             "and not in an emulator")
    parser.add_argument("--baseline", type=Path, help="an earlier build, to compare lines with")
    parser.add_argument("--minutes", type=int, default=60, help="of soak, which runs only if named")
    options = parser.parse_args()
    if options.data:
        measurements |= {name: partial(each, data=options.data)
                         for name, each in with_data.items()}
    if not set(options.parts) <= set(measurements):
        parser.error(f"name any of {', '.join(measurements)}; matrices and traces need --data")
    print(f"{os.cpu_count()} cores")
    if not options.parts and not options.data:
        print("Matrices and traces are not measured: they need --data")
    report = Report()
    for part in options.parts or [name for name in measurements if name != "soak"]:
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
