#!/usr/bin/env python3
"""Prints examples/workload.csv: a made-up week of a lab's jobs, for `gpool sim`."""

import csv
import random
import sys

DAY_S = 24 * 3600
# For each user: the jobs' name, the submissions in a week, the jobs in each submission,
# the numbers of GPUs that a job may ask for, and the usual run time in minutes.
HABITS: dict[str, tuple[str, int, int, list[int], int]] = {
    "sweeper": ("sweep", 4, 60, [1], 110),
    "tuner": ("tune", 6, 16, [1], 70),
    "pretrainer": ("pretrain", 4, 1, [4, 8], 700),
    "finetuner": ("finetune", 25, 1, [1, 2, 4], 200),
    "evaluator": ("evaluate", 50, 1, [1], 25),
    "debugger": ("debug", 70, 1, [1, 1, 2], 6),
}


def make_jobs(chance: random.Random) -> list[list[object]]:
    jobs: list[list[object]] = []
    for user, (name, submissions, size, widths, minutes) in HABITS.items():
        for number in range(submissions):
            arrival_s = chance.randrange(7) * DAY_S + int(chance.triangular(8, 23, 14) * 3600)
            gpus = chance.choice(widths)
            for _ in range(size):
                run_s = int(minutes * 60 * chance.lognormvariate(0, 0.6))
                estimate_s = int(run_s * chance.uniform(0.9, 1.1)) if size > 1 else ""
                limit_s = (run_s * 4 // 3600 + 1) * 3600
                jobs.append([arrival_s, user, name, f"{name}{number}" * (size > 1), gpus, run_s,
                             "a100", estimate_s, limit_s, 500])
    return sorted(jobs, key=lambda job: job[:2])


def main() -> None:
    out = csv.writer(sys.stdout, lineterminator="\n")
    out.writerow(["arrival_s", "user", "name", "batch", "gpus", "run_s", "gpu_model",
                  "estimate_s", "time_limit_s", "send_mib"])
    out.writerows(make_jobs(random.Random(1)))


if __name__ == "__main__":
    main()
