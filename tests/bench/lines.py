"""Tasks of 128 bytes through served line programs, bare and with ids, beside an earlier build."""

import json
import statistics
import subprocess

from grid import BUILD

ROUNDS = 5
ECHO = "import sys, time\nfor line in sys.stdin: {}; sys.stdout.write(line)"
# Each program, and how many tasks it gets in a round.
PROGRAMS = {
    "sed": (["sed", "s/x/y/"], 20_000),
    "Python": (["/usr/bin/python3", "-c", ECHO.format("pass")], 20_000),
    "Python, 1 ms a task": (["/usr/bin/python3", "-c", ECHO.format("time.sleep(0.001)")], 1000),
    "Python, 10 ms a task": (["/usr/bin/python3", "-c", ECHO.format("time.sleep(0.01)")], 100),
}


def rate_of(user, service, count):
    stats = user.grid.work / "stats"
    tasks = "".join(f"{number:0128}\n" for number in range(count))
    done = subprocess.run([user.program, "map", service, "--stats", stats], input=tasks, text=True,
                          stdout=subprocess.PIPE, env=user.env, check=True)
    assert done.stdout == tasks
    return count / json.loads(stats.read_text())["seconds"]


def measure(grid, report, baseline):
    user = grid.start_broker()
    grid.add_worker("this", "--cpus", 8)
    ways = {"bare": ["-w", "this"], "ids": ["-w", "this", "--ids"]}
    if baseline:
        grid.programs = baseline
        grid.add_worker("earlier", "--cpus", 8)
        grid.programs = BUILD
        ways["baseline"] = ["-w", "earlier"]
    report.figure(f"line programs, tasks/s, medians of {ROUNDS} rounds",
                  "".join(f"{way:>12}" for way in ways))
    for name, (command, count) in PROGRAMS.items():
        for way, options in ways.items():
            user.run("serve", way, *options, "--", *command,
                     program=(baseline if way == "baseline" else BUILD) / "gpool")
            rate_of(user, way, 10)
        rounds = [[rate_of(user, way, count) for way in ways] for _ in range(ROUNDS)]
        report.figure(name, "".join(f"{statistics.median(each):>12,.0f}" for each in zip(*rounds)))
        for way in ways:
            user.run("serve", way, "--stop")
