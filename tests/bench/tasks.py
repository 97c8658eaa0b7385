"""Tasks of 128 bytes through `gpool map` and echo-executor, beside a bare ring and ZeroMQ."""

import collections
import contextlib
import json
import statistics
import subprocess

import namespaces
from grid import BUILD, IS_ROOT, Grid
from lan import Lan
from xdp_guest import XdpGuest, why_no_xdp_guest

ROUNDS = 5
PEERS = BUILD / "tests/task-peers"
# How many tasks: one at a time, and pipelined.
COUNTS = {"ring": (1_000_000, 2_000_000), "xdp": (30_000, 500_000), "udp": (30_000, 500_000),
          "zmq": (2000, 100_000)}
GUEST_COUNTS = {"udp": (2000, 30_000), "xdp": (2000, 30_000)}
CURVE = "ZeroMQ with CURVE, veth"
Figures = collections.namedtuple("Figures", "p50_us p99_us rate")


class Bench:
    def __init__(self, grid, lan, counts, round_trips):
        self.grid, self.lan, self.counts, self.round_trips = grid, lan, counts, round_trips
        self.user = lan.start_grid(grid)
        self.user.run("serve", "echo", "--native", "--", BUILD / "echo-executor")
        self.plain_args = grid.worker.args
        for count in {count for pair in counts.values() for count in pair}:
            with open(grid.work / f"tasks-{count}", "w") as file:
                file.writelines(f"{number:0128}\n" for number in range(count))

    def use_xdp(self, wanted):
        args = self.plain_args + ["--xdp", "eth0"] * wanted
        if args != self.grid.worker.args:
            self.grid.worker.stop()
            self.grid.worker.args = args
            self.grid.worker.start()

    def map(self, link, pipelined, tracer=()):
        stats, count = self.grid.work / "stats", self.counts[link][pipelined]
        self.use_xdp(link == "xdp")
        with open(self.grid.work / f"tasks-{count}") as tasks:
            subprocess.run([*self.lan.enter("node" if link == "ring" else "client"), *tracer,
                            self.user.program, "map", "echo", "--link", link, "--stats", stats,
                            *["--interface", "eth0"] * (link == "xdp"),
                            *["--in-flight", "1"] * (not pipelined)],
                           stdin=tasks, stdout=subprocess.DEVNULL, env=self.user.env, check=True)
        shown = json.loads(stats.read_text())
        assert shown["links"] == {link: count}
        return Figures(shown["p50_us"], shown["p99_us"], count / shown["seconds"])

    def peer(self, host, *args):
        return Figures(*map(float, subprocess.check_output(
            [*self.lan.enter(host), PEERS, *args]).split()))

    def zeromq(self, host, security):
        self.use_xdp(False)
        args = [security, f"tcp://{Lan.ADDRESSES['node']}:7000", str(self.round_trips)]
        echo = self.grid.spawn([*self.lan.enter("node"), PEERS, "echo", *args], env=self.grid.env)
        figures = self.peer(host, "ask", *args)
        echo.wait()
        return figures

    def system_calls(self, pipelined):
        """For each task, of the client with all its threads and its start, and of the executor."""
        executor = next(pid for pid in self.grid.marked_pids()
                        if open(f"/proc/{pid}/comm").read() == "echo-executor\n")
        counts = [self.grid.work / name for name in ("client-calls", "executor-calls")]
        count = ["perf", "stat", "-x,", "-e", "raw_syscalls:sys_enter", "-o"]
        try:
            self.map("ring", pipelined, [*count, counts[1], "-p", str(executor), "--",
                                         *count, counts[0], "--"])
        except subprocess.CalledProcessError:
            return None
        return sum(int(path.read_text().splitlines()[2].split(",")[0])
                   for path in counts) / COUNTS["ring"][pipelined]


@contextlib.contextmanager
def bench_on_lan(grid, *sizes):
    lan = Lan()
    try:
        lan.create()
        yield Bench(grid, lan, *sizes)
    finally:
        grid.close()
        lan.destroy()


def trials_across(bench, links):
    return {CURVE: lambda: bench.zeromq("client", "curve"),
            **{link + ", pipelined" * pipelined: lambda args=(link, pipelined): bench.map(*args)
               for link in links for pipelined in (False, True)}}


def medians_of(trials):
    rounds = [{name: trial() for name, trial in trials.items()} for _ in range(ROUNDS)]
    return {name: Figures(*map(statistics.median, zip(*(each[name] for each in rounds))))
            for name in trials}


def report_links(report, where, got):
    report.figure(f"{where}, medians of {ROUNDS} rounds",
                  f"{'p50 µs':>10}{'p99 µs':>10}{'tasks/s':>12}")
    for name, each in got.items():
        report.figure(name, f"{each.p50_us:>10.2f}{each.p99_us:>10.1f}{each.rate:>12,.0f}")
    goals = [] if "ring" not in got else [
        ("median: ZeroMQ / ring", got["ZeroMQ, one host"].p50_us / got["ring"].p50_us, 20),
        ("rate: ring / ZeroMQ", got["ring"].rate / got["ZeroMQ, one host"].rate, 20),
        ("ring, pipelined: million tasks/s", got["ring, pipelined"].rate / 1e6, 2),
    ]
    if "xdp" in got:
        goals.append(("median: ZeroMQ with CURVE / xdp", got[CURVE].p50_us / got["xdp"].p50_us, 2))
    for what, value, least in goals:
        report.goal(what, f"{value:.1f}", least, value >= least)


def measure_in_guest(folder, report):
    if reason := why_no_xdp_guest():
        report.figure("xdp", f"not measured: it {reason}")
        return
    with contextlib.closing(XdpGuest(folder, "tests/bench/tasks.py")) as guest:
        guest.prepare()
        got = json.loads(guest.run_script().splitlines()[-1])
    report_links(report, "in an emulator", {name: Figures(*each) for name, each in got.items()})


def measure_system_calls(bench, report):
    for pipelined in (False, True):
        what = f"ring{', pipelined' * pipelined}: system calls a task"
        if None in (rounds := [bench.system_calls(pipelined) for _ in range(ROUNDS)]):
            report.figure(what, "not measured: perf cannot count them here")
        else:
            calls = statistics.median(rounds)
            report.goal(f"{what} ({min(rounds):.3f} to {max(rounds):.3f})", f"{calls:.4f}",
                        "< 0.01", calls < 0.01)


def measure(grid, report, with_xdp):
    if obstacle := "it needs root" * (not IS_ROOT) or namespaces.obstacle():
        print(f"Tasks are not measured: {obstacle}")
        return
    with bench_on_lan(grid, COUNTS, 10_000) as bench:
        report_links(report, "on this kernel", medians_of({
            "bare ring": lambda: bench.peer("node", "ring", "1000000"),
            "ZeroMQ, one host": lambda: bench.zeromq("node", "plain"),
            "ring": lambda: bench.map("ring", False),
            "ring, pipelined": lambda: bench.map("ring", True),
            **trials_across(bench, ["udp", "zmq"] + ["xdp"] * with_xdp)}))
        measure_system_calls(bench, report)
    if not with_xdp:
        measure_in_guest(grid.folder, report)


# The guest's part.
if __name__ == "__main__":
    with bench_on_lan(Grid("/var/tmp"), GUEST_COUNTS, 2000) as made:
        figures = medians_of(trials_across(made, GUEST_COUNTS))
    print(json.dumps(figures))
