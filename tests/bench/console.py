"""The console in tmux on a long queue, beside `gpool queue`."""

import statistics
import subprocess
import time

from grid import PATIENCE_S, seconds_for
from tmux import Window

ROUNDS = 5
USERS = 10


def milliseconds_until(window, action, text):
    """Without the pauses of Window.shows. It includes starting tmux's client twice."""
    began = time.monotonic()
    action()
    while text not in window.text():
        assert time.monotonic() - began < PATIENCE_S, text
    return 1000 * (time.monotonic() - began)


def one_round(me, jobs):
    window = Window(me, "console", "--view", "queue")
    figures = {"gpool queue": None,
               "the first frame": milliseconds_until(window, lambda: None, "waiting")}
    figures["the whole queue"] = figures["the first frame"] + milliseconds_until(
        window, lambda: None, f"1/{jobs}")
    for what, action, text in [
        ("to its end", lambda: window.press("End"), f"{jobs}/{jobs}"),
        ("a sort by name", lambda: window.press("s", "s", "s"), "NAME▲"),
        ("a filter", lambda: window.type("fuser3\n"), f"1/{jobs // USERS}\n"),
        ("a new job", lambda: me.submit("--hold", "--", "true"), f"{jobs + 1} waiting"),
    ]:
        figures[what] = milliseconds_until(window, action, text)
    window.tmux("kill-server")
    me.run("cancel", "--all")
    figures["gpool queue"] = 1000 * seconds_for(lambda: me.run("queue", stdout=subprocess.DEVNULL))
    return figures


def measure(grid, report):
    me = grid.start_broker()
    grid.add_worker("gpu1", "--gpus", "a100:8")
    me.run("admin", "drain", "gpu1")
    users, jobs = [grid.add_user(f"user{number}") for number in range(USERS)], 0
    for wanted in 10_000, 100_000:
        for user in users:
            user.submit("-G", 1, "--array", f"1-{(wanted - jobs) // USERS}", "--", "true")
        jobs = wanted
        rounds = [one_round(me, jobs) for _ in range(ROUNDS)]
        got = {what: statistics.median(each[what] for each in rounds) for what in rounds[0]}
        for what, value in got.items():
            report.figure(f"{jobs:,} jobs: {what}",
                          f"{value:.0f} ms, {value / got['gpool queue']:.0%} of gpool queue's")
