"""Real gpool processes in a private folder, for the system tests and the benchmark."""

import contextlib
import json
import os
import pwd
import re
import signal
import subprocess
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("GPOOL_BUILD", ROOT / "build")).resolve()
ACCOUNT = pwd.getpwuid(os.geteuid()).pw_name
IS_ROOT = os.geteuid() == 0
# The account under which a test's worker runs the jobs of other users.
GUEST = "nobody" if IS_ROOT else ACCOUNT
# How long a test waits for anything before it fails.
PATIENCE_S = int(os.environ.get("GPOOL_TEST_PATIENCE_S", 60))


def until(condition, what, patience_s=PATIENCE_S):
    """Waits until condition() is true, and returns its value. `what` describes it in a failure."""
    began = time.monotonic()
    while not (value := condition()):
        waited_s = time.monotonic() - began
        assert waited_s < patience_s, f"timed out waiting for {what}"
        # Most conditions start a program, so poll less often as the wait grows.
        time.sleep(min(0.01 + waited_s / 5, 0.15))
    return value


def seconds_for(action):
    began = time.monotonic()
    action()
    return time.monotonic() - began


def stat_fields(pid):
    """The fields of /proc/PID/stat that follow the command's name: state, parent, and so on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def is_alive(pid):
    try:
        return stat_fields(pid)[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def pid_outside(namespace, pid):
    """Translates a pid in another pid namespace, such as a sandbox's, into our own namespace."""
    if namespace == os.readlink("/proc/self/ns/pid"):
        return pid
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (os.readlink(process / "ns/pid") == namespace
                    and re.search(rf"^NSpid:.*\t{pid}$", (process / "status").read_text(), re.M)):
                return int(process.name)
    raise AssertionError(f"process {pid} of {namespace} has ended")


def neutral_environment():
    """Our environment, without the variables that could point a command at a real grid or job."""
    return {name: value for name, value in os.environ.items()
            if not re.match("GPOOL_(?!TEST_|BUILD)|SLURM_|SBATCH_", name)}


class User:
    """A user of the grid, who has a GPOOL_HOME and runs gpool commands."""

    def __init__(self, grid, name, site=None):
        self.grid = grid
        self.name = name
        self.site = site
        self.home = grid.folder / "-".join(filter(None, ["home", name, site]))
        self.place = None  # a command prefix that overrides Grid.place
        self.program = BUILD / "gpool"
        self.env = {**grid.env, "GPOOL_HOME": str(self.home)}

    def start(self, *args, env=None, cwd=None, program=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        return self.grid.spawn([*(self.place or self.grid.place), program or self.program, *args],
                               env={**self.env, **(env or {})}, cwd=cwd or self.grid.work,
                               **options)

    def run(self, *args, status=0, stdin=None, **options):
        process = self.start(*args, stdin=subprocess.PIPE, **options)
        out, err = process.communicate(stdin, timeout=PATIENCE_S)
        assert status in (None, process.returncode), f"gpool {args}: {process.returncode}: {err}"
        return subprocess.CompletedProcess(args, process.returncode, out, err)

    def refused(self, *args, status=1, **options):
        """Runs a command that must fail with one line of error, and returns that line."""
        result = self.run(*args, status=status, **options)
        # On a slow machine, `gpool map` first reports that it is waiting for a replica.
        said = re.sub(r"^gpool: waiting for a replica .*\n", "", result.stderr)
        assert result.stdout == "" and said.count("\n") == 1, result
        return said

    def json(self, command, *args, **options):
        return json.loads(self.run(command, "--json", *args, **options).stdout)

    def json_of(self, *args, **options):
        """Like json(), but puts --json last, for subcommands such as `admin audit`."""
        return json.loads(self.run(*args, "--json", **options).stdout)

    def submit(self, *args, **options):
        return int(self.run("submit", *args, **options).stdout)

    def submit_gated(self, *options, **named):
        """Submits jobs that each run until Grid.finish is called with their id."""
        return self.submit(*options, "-o", "/dev/null", "--", *self.grid.gated, **named)

    def slurm(self, front_end, *args, **options):
        return self.run(*args, program=BUILD / "slurm" / front_end, **options)

    def sbatch(self, script, *args, **options):
        """Submits a bash script on sbatch's standard input, and returns the job's id."""
        return int(self.slurm("sbatch", "--parsable", *args, stdin=f"#!/bin/bash\n{script}\n",
                              **options).stdout)

    def output_of(self, script, *args, state="COMPLETED", **options):
        """Runs a bash script as a job, checks its final state, and returns its log."""
        job = self.ended(self.sbatch(script, *args, **options))
        output = self.run("logs", job["id"]).stdout
        assert job["state"] == state, (job, output)
        return output

    def invite(self, *args):
        return self.run("admin", "invite", *args).stdout.strip()

    def show(self, job):
        return self.json("show", job)

    def reach(self, job, state):
        """Waits until the job is in this state, and returns what `gpool show` says of it."""
        return until(lambda: (shown := self.show(job))["state"] == state and shown,
                     f"job {job} to be {state}")

    def node(self, name):
        return next(node for node in self.json("nodes") if node["name"] == name)

    def reach_node(self, name, state):
        return until(lambda: (node := self.node(name))["state"] == state and node,
                     f"node {name} to be {state}")

    def ended(self, job):
        """Waits until the job has ended, and returns what `gpool show` says of it."""
        self.run("wait", job, status=None)
        return self.show(job)


class Daemon:
    """A broker or worker in the foreground, which can be stopped and started again."""

    def __init__(self, grid, program, name, args, place=None, **options):
        self.grid = grid
        self.name = name
        self.state = grid.folder / f"state-{name}"
        self.log_path = grid.folder / f"{name}.log"
        self.command = [grid.programs / program, "--state", self.state, "--ready-fd", "1"]
        self.place = place or grid.place
        self.args = list(args)
        self.options = {"env": grid.env, **options}
        self.process = None
        grid.daemons.append(self)

    def launch(self):
        with open(self.log_path, "a") as log:
            self.process = self.grid.spawn([*self.place, *self.command, *self.args], stderr=log,
                                           stdout=subprocess.PIPE, text=True, **self.options)

    def start(self):
        """Starts the daemon, waits until it is ready, and returns the line that announces that."""
        self.launch()
        line = self.process.stdout.readline().strip()
        assert line, self.log()
        return line

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        status = self.process.wait(PATIENCE_S)
        assert status == (0 if how == signal.SIGTERM else -how), self.log()

    def kill(self):
        self.stop(signal.SIGKILL)

    def do(self, *args, status=0):
        """Runs a one-off command such as --check on the state folder, and returns its output."""
        result = subprocess.run([*self.command[:3], *map(str, args)], capture_output=True,
                                text=True, env=self.grid.env, timeout=PATIENCE_S)
        assert result.returncode == status, result
        return result.stdout + result.stderr

    def log(self):
        return self.log_path.read_text()

    def await_log(self, text):
        until(lambda: text in self.log(), f"'{text}' in the log of {self.name}")


class Grid:
    """A broker, its workers and its users, with all of their files in one folder.

    Every process inherits GPOOL_TEST_GRID, by which close() finds and kills any that remain.
    """

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.chmod(0o755)
        self.work = self.folder / "work"
        self.work.mkdir()
        self.work.chmod(0o1777)
        self.mark = f"GPOOL_TEST_GRID={self.folder}"
        self.env = {**neutral_environment(), "GPOOL_TEST_GRID": str(self.folder),
                    # With the default socket, a new user would join this machine's real grid.
                    "GPOOL_JOIN_SOCKET": str(self.folder / "run/join"),
                    "GPOOL_HOME": str(self.folder / "home-of-nobody"),
                    "PATH": f"{ROOT}/tests/standin/bin:{os.environ['PATH']}"}
        # A job's command that records its pid, and then runs until finish() is called.
        self.gated = ["sh", "-c", f"readlink /proc/self/ns/pid > {self.work}/ns-$GPOOL_JOB_ID; "
                      f'echo $$ > {self.work}/pid-$GPOOL_JOB_ID; '
                      f'until [ -e {self.work}/go-$GPOOL_JOB_ID ]; do sleep 0.05; done']
        self.programs = BUILD  # the folder that holds the daemons' programs
        self.place = []  # a prefix for every command, such as nsenter and its options
        self.rules = self.folder / "rules.ini"
        self.processes = []
        self.daemons = []
        self.broker = self.operator = self.address = None

    def spawn(self, command, **options):
        process = subprocess.Popen([str(word) for word in command], **options)
        self.processes = [p for p in self.processes if p.returncode is None] + [process]
        return process

    def start_broker(self, config="", host="127.0.0.1", client=None, **options):
        """Starts the broker with these rules, and returns the grid's first operator, who uses the
        program `client` if that is given."""
        self.rules.write_text(f"[grid]\n{config}\n")
        self.broker = Daemon(self, "gpool-broker", "broker",
                             ["--config", self.rules, "--listen", f"{host}:0"], **options)
        self.address = self.broker.args[-1] = self.broker.start()
        token = subprocess.run([BUILD / "gpool-broker", "--state", self.broker.state, "--init"],
                               capture_output=True, text=True, check=True, env=self.env).stdout
        self.operator = User(self, ACCOUNT)
        self.operator.program = client or self.operator.program
        self.operator.run("join", token)
        return self.operator

    def reload(self, config):
        self.rules.write_text(f"[grid]\n{config}\n")
        self.operator.run("admin", "reload")

    def other_machine(self, **variables):
        """An environment that fakes the clock, boot id or memory; see standin/other_machine.c."""
        return {**self.env, "LD_PRELOAD": str(BUILD / "tests/libother-machine.so"),
                **{name: str(value) for name, value in variables.items()}}

    def add_user(self, name, *options, by=None):
        if name == ACCOUNT and not by:
            raise unittest.SkipTest(f"it invents a user {name}, which is this account's name")
        user = User(self, name, by and by.site)
        user.run("join", (by or self.operator).invite("user", name, *options))
        return user

    def add_site(self, name, operator):
        """Adds a site to the grid, and returns that site's first operator."""
        user = User(self, operator, name)
        user.run("join", "--name", operator, self.operator.invite("site", name))
        return user

    def add_worker(self, name, *args, token=None, run_as=GUEST, owned=True, load=False,
                   **options):
        args = ["--name", name, "--join", token or self.operator.invite("worker"), *args]
        args += ["--scratch", self.folder / "scratch"] + ["--ignore-load"] * (not load)
        args += ["--run-as", run_as] * bool(run_as) + ["--owner", self.operator.name] * owned
        worker = Daemon(self, "gpool-worker", name, args, **options)
        worker.start()
        return worker

    def finish(self, *jobs):
        for job in jobs:
            (self.work / f"go-{job}").touch()

    def pid_of(self, job):
        path, namespace = self.work / f"pid-{job}", self.work / f"ns-{job}"
        pid = int(until(lambda: path.exists() and path.read_text(), f"job {job} to start"))
        return pid_outside(namespace.read_text().strip(), pid) if namespace.exists() else pid

    def marked_pids(self):
        """The processes that belong to this grid, going by their environment."""
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if self.mark.encode() in path.read_bytes().split(b"\0"):
                    found.append(int(path.parent.name))
        return found

    def supervisor_of(self, job_pid):
        """The job's parent. It must belong to this grid, since a test may send it a signal."""
        parent = int(stat_fields(job_pid)[1])
        assert parent in self.marked_pids(), f"process {job_pid} has lost its supervisor"
        return parent

    def _end_the_rest(self):
        pids = self.marked_pids()
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not pids

    def cgroups(self):
        """The cgroups that the workers have made and listed in their state folders."""
        return [Path(line) for listing in self.folder.glob("**/cgroups")
                for line in listing.read_text().splitlines()]

    def remove_cgroups(self):
        """Removes the cgroups that killed supervisors left, and returns whether all are gone."""
        for top in self.cgroups():
            for folder, _, _ in os.walk(top, topdown=False):
                with contextlib.suppress(OSError):
                    os.rmdir(folder)
        return not any(top.exists() for top in self.cgroups())

    def close(self):
        try:
            for daemon in reversed(self.daemons):
                if daemon.process and daemon.process.returncode is None:
                    daemon.stop()
        finally:
            until(self._end_the_rest, "the grid's processes to end")
            for process in self.processes:
                process.wait()
            until(self.remove_cgroups, "the grid's cgroups to empty")
