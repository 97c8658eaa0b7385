"""Runs the commands that a page of the manual shows, and compares their output with the page's.

In a ```console block, `root@gpu2$ COMMAND` runs as that account on that server (machines.py), and
a bare `$` means alice@gpu1. The lines up to the next prompt are its standard output and standard
error, and a line of `...` stands for any lines. A block like ```python train.py is a file, which is
written into the directory of the next command. Other blocks are not run.
"""

import contextlib
import re
import shlex
from dataclasses import dataclass

from grid import PATIENCE_S, until

BLOCK = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```$", re.M | re.S)
PROMPT = re.compile(r"^(\w+@\w+)?\$ ((?:.*\\\n)*.*)\n", re.M)

# These only report, so they are repeated until the grid has reached the state that the page shows.
REPORTS = re.compile(r"(gpool (balance|console|doctor|gpus|logs|nodes|queue|show|sites|status|"
                     r"usage|why)|sacct|sinfo|squeue)\b")

# A page shows a token cut short. Later commands get the real token or fingerprint in its place.
CREDENTIAL = re.compile(r"gpool1-[\w.-]+|\b[0-9a-f]{32}\b")

VARYING = {
    "CREDENTIAL": CREDENTIAL.pattern + r"|(?<=token=)[\w.-]+",
    "DATE": r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d)?",
    # Time limits are whole minutes, and so are compared.
    "SECONDS": r"(?<![\d:])0:\d\d\b|\b\d+(\.\d+)? m?s\b",
    "TIME_LEFT": r"(?<=\(in )[\d:]+",
    # Prices and credits are whole amounts, and so are compared.
    "BILLED": r"\b\d+\.(?!000)\d{3}\b",
    "EPOCH": r"\b\d{10}\b",
    "COMPRESSED_SIZE": r"(?<=sent )\d+ B",
    "PID": r"(?<=process )\d+",
    "PORT": r"(?<=127\.0\.0\.1:)\d{5}\b",
}

# What gpool says about the ways in which machines.py differs from a real server.
STAND_IN_REMARKS = re.compile(r"^.*warning: .* run as root, and can read .*\n"
                              r"|(; | +)declared cores, memory(; not enforced: .*)?", re.M)


@dataclass
class Step:
    place: str
    command: str
    output: str = ""


def steps_of(page):
    files = []
    for language, name, text in BLOCK.findall(page):
        if name:
            files.append(f"printf %s {shlex.quote(text)} > {name}")
        elif language == "console":
            before, *parts = PROMPT.split(text)
            assert not before, f"this output has no command: {before}"
            for place, command, output in zip(parts[::3], parts[1::3], parts[2::3]):
                place = place or "alice@gpu1"
                yield from (Step(place, writing) for writing in files)
                files.clear()
                yield Step(place, command, output)


def comparable(output):
    """Leaves out what varies from run to run, and the widths of columns, which vary with it."""
    for name, pattern in VARYING.items():
        output = re.sub(pattern, name, output)
    return [" ".join(line.split()) for line in output.strip().splitlines()]


def agree(shown, printed):
    pattern = "".join(r"(.*\n)*" if line == "..." else re.escape(line) + r"\n"
                      for line in comparable(shown))
    return re.fullmatch(pattern, "".join(line + "\n" for line in comparable(printed))) is not None


class Reader:
    """Follows pages on some machines."""

    def __init__(self, machines, patience_s=PATIENCE_S):
        self.machines, self.patience_s = machines, patience_s
        self.credentials = {}  # the real one for each that a page shows

    def follow(self, page, leave_out=None):
        steps = [step for step in steps_of(page) if not (leave_out and leave_out in step.command)]
        assert steps, "the page has no commands to run"
        for step in steps:
            self._take(step)

    def _take(self, step):
        command = CREDENTIAL.sub(lambda shown: self.credentials[shown[0]], step.command)
        output, printed = None, ""

        def as_shown():
            nonlocal output, printed
            if not output or REPORTS.match(command):
                output = self.machines.run(step.place, command)
            printed = STAND_IN_REMARKS.sub("", output.read_text())
            return agree(step.output, printed)

        if REPORTS.match(command) or command.endswith("&"):
            # The assertion below says more than a timeout would.
            with contextlib.suppress(AssertionError):
                until(as_shown, command, self.patience_s)
        else:
            as_shown()
        assert agree(step.output, printed), (
            f"{step.place}$ {step.command}\nThe page shows:\n{step.output}It printed:\n{printed}")
        for shown, real in zip(CREDENTIAL.findall(step.output), CREDENTIAL.findall(printed)):
            assert self.credentials.setdefault(shown, real) == real, f"{shown} has two meanings"
