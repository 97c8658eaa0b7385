"""Services, and streams of tasks for them."""

import json
import subprocess
import threading
from pathlib import Path

from grid import BUILD, PATIENCE_S, until

ECHO = ["--native", "--", BUILD / "echo-executor"]


def python(body, before=""):
    """The arguments of `gpool serve` for a Python program that runs `body` for each `line`."""
    return ["--", "/usr/bin/python3", "-Sc",
            f"import os, sys, time\n{before}\nfor line in sys.stdin:\n line = line[:-1]; {body}"]


def serve(user, name, *args):
    return int(user.run("serve", name, *args).stdout)


def numbers(first, end):
    return "".join(f"{number}\n" for number in range(first, end))


def processes(grid, program, job=None):
    """The pids of the grid's processes that run this program, and belong to `job` if given."""
    found = []
    for pid in grid.marked_pids():
        try:
            if Path(f"/proc/{pid}/comm").read_text().strip() == program and (
                    not job or environment(pid).get("GPOOL_JOB_ID") == str(job)):
                found.append(pid)
        except OSError:
            continue
    return found


def process(grid, program, job=None):
    return until(lambda: processes(grid, program, job), f"{program} to run")[0]


def environment(pid):
    return dict(entry.partition("=")[::2] for entry in
                Path(f"/proc/{pid}/environ").read_text(errors="replace").split("\0"))


class Stream:
    """A `gpool map` whose input stays open."""

    def __init__(self, user, name, *options):
        self.stats_path = user.grid.work / f"stats-{id(self)}"
        self.process = user.start("map", name, "--stats", self.stats_path, *options,
                                  stdin=subprocess.PIPE)
        self.unread = ""

    def send(self, text):
        def write():
            self.process.stdin.write(text)
            self.process.stdin.flush()

        self.unread = text
        self.writer = threading.Thread(target=write, daemon=True)
        self.writer.start()
        return self

    def expect_echo(self, share=1):
        """Checks that this fraction of the input that is still unanswered comes back as is."""
        size = int(len(self.unread) * share)
        is_same = self.process.stdout.read(size) == self.unread[:size]
        assert is_same, self.process.poll() and self.process.stderr.read()
        self.unread = self.unread[size:]
        if not self.unread:
            self.writer.join()
        return self

    def echo(self, text):
        return self.send(text).expect_echo()

    def finish(self):
        """Closes the input, waits for success, and returns what --stats wrote."""
        self.process.stdin.close()
        assert self.process.stdout.read() == ""
        self.notes = self.process.stderr.read()
        assert self.process.wait(PATIENCE_S) == 0, self.notes
        return json.loads(self.stats_path.read_text())
